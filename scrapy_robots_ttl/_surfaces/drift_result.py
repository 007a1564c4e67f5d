"""What ``scrapy robots drift`` found for one spider on one site, and how it is printed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from .._cli import output
from .._cli.targets import NOWHERE
from .._gate.decision import BY_RULE, Decision, Reason, rule_fields
from .._gate.reasons import rule_words
from .._gate.verdict import Verdict
from .._robotstxt.change import RulesChange
from .._robotstxt.groups import Rule
from . import comparison
from .comparison import Comparison

_STOP_OR_DECLARE = (
    "Stop requesting the URLs that a rule refuses, or give them a surface with allowed=False. "
    "accept does not cover a real URL."
)
_NEXT_STEPS = {
    Reason.DISALLOWED: _STOP_OR_DECLARE,
    Reason.RESERVED: _STOP_OR_DECLARE,
    Reason.MAX_DELAY: "To crawl at the pace that the site asks for, raise ROBOTS_TTL_MAX_DELAY.",
    Reason.UNDECLARED: "Declare the URLs that are on no surface; see scrapy robots surfaces.",
    Reason.DECLARED_DISALLOWED: "To fetch what the site allows, declare its surface allowed=True.",
}


class _Cause(NamedTuple):
    reason: Reason
    surface: str | None
    rule: Rule | None


@dataclass
class Result:
    spider: str | None
    #: None if the spider has bare paths and no site is known for them.
    origin: str | None
    trouble: str | None = None
    #: How many of the listed URLs are this spider's on this site.
    listed: int = 0
    rows: list[Comparison] = field(default_factory=list)
    over_max_delay: bool = False
    change: RulesChange | None = None
    refused: Counter[_Cause] = field(default_factory=Counter)
    #: Refused by a rule, on a surface that is declared disallowed: expected, and so no loss.
    refused_as_declared: int = 0
    _examples: dict[_Cause, Decision] = field(default_factory=dict)

    def add_refusal(self, verdict: Verdict) -> None:
        surface, parsed, rule = verdict.surface, verdict.rules.parsed, None
        if verdict.reason in BY_RULE and parsed is not None:
            if surface is not None and not surface.allowed:
                self.refused_as_declared += 1
                return
            rule = parsed.group.deciding_rule(verdict.url)
        cause = _Cause(verdict.reason, surface.name if surface else None, rule)
        self.refused[cause] += 1
        if cause not in self._examples:
            self._examples[cause] = verdict.decision()

    def fields(self) -> dict[str, object]:
        change = self.change or RulesChange("", added=(), removed=())
        return {
            "spider": self.spider,
            "origin": None if self.origin == NOWHERE else self.origin,
            "trouble": self.trouble,
            "over_max_delay": self.over_max_delay,
            "surfaces": [row.fields() for row in self.rows],
            "added": [rule_fields(rule) for rule in change.added],
            "removed": [rule_fields(rule) for rule in change.removed],
            "turned": dict(change.surfaces),
            "refused": [
                {
                    "surface": cause.surface,
                    "rule": rule_fields(self._examples[cause].rule),
                    "urls": count,
                    "url": self._examples[cause].url.removeprefix(NOWHERE),
                    "reason": cause.reason,
                }
                for cause, count in self.refused.most_common()
            ],
            "refused_as_declared": self.refused_as_declared,
        }

    def print(self) -> None:
        site = "the saved file" if self.origin == NOWHERE else self.origin
        output.say((self.spider or "The project") + (f" on {site}" if site else ""))
        if self.trouble is not None:
            output.say(self.trouble)
        if self.over_max_delay:
            output.say("Its pace is over ROBOTS_TTL_MAX_DELAY, so a crawl refuses every URL.")
        if self.change is not None:
            for word, rules in (("Added", self.change.added), ("Removed", self.change.removed)):
                for rule in rules:
                    output.say(f"{word} since the stored copy: {rule_words(rule)}")
        if self.rows:
            by_rule = (cause for cause in self.refused.elements() if cause.reason in BY_RULE)
            by_surface = Counter(cause.surface or "" for cause in by_rule)
            comparison.print_all(self.rows, by_surface if self.listed else None)
        if self.refused:
            self._print_refusals()
        output.say()

    def _print_refusals(self) -> None:
        total, rows = self.refused.total(), []
        for cause, count in self.refused.most_common():
            first = self._examples[cause]
            rows.append((count, cause.surface or "-", first.why, first.url.removeprefix(NOWHERE)))
        output.say(f"A crawl would now refuse {total} of the {self.listed} listed URLs:")
        output.table(("refused", "surface", "by", "such as"), rows)
        steps = (_NEXT_STEPS.get(cause.reason) for cause in self.refused)
        for step in dict.fromkeys(filter(None, steps)):
            output.say(step)
