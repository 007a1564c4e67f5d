"""What a robots.txt says to one agent."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .._text import shown
from .agent import ANY, leading_token, product_token
from .lines import DELAY_KINDS, RULE_KINDS, SIGNAL_KINDS, Line, read_lines, seconds_of
from .patterns import Paths, rule_globs

if TYPE_CHECKING:
    from .._purposes.reservations import Reservations

#: The group of this agent says what may be used for AI training, by whoever it is.
TRAINING_TOKEN = "__usage_ai-training"
#: Enough to tell a crawl with no purpose that a signal reserves something.
_SAYS_NO = re.compile(r'[=:]\s*"?(?:no?|immediate|reference)\b', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rule:
    """A line of a robots.txt, as written less any comment. Line 0 is from anywhere else."""

    __module__ = "scrapy_robots_ttl"

    line: int
    text: str
    allow: bool

    def __str__(self) -> str:
        if not self.line:
            return f'"{shown(self.text)}"'
        return f'"{shown(self.text)}" (line {self.line})'


def as_rule(line: Line) -> Rule:
    return Rule(line.number, line.text, line.kind == "allow")


class Layer(NamedTuple):
    """One mechanism's answer for one purpose, as Allow and Disallow rules: a no disallows."""

    paths: Paths
    #: The line behind each rule of *paths*.
    lines: list[Line]
    #: Those of the lines that say no.
    noes: list[Line]
    #: The agent that the lines are for, if they count only through ROBOTS_TTL_ALSO_OBEY.
    agent: str | None = None


class Group:
    """All that one file says to one product token, its groups merged."""

    def __init__(self, body: bytes, agent: str, reader: Reservations | None = None) -> None:
        """*reader* is given by a crawl with a purpose, and reads what the file reserves."""
        other_agents = (reader.agents if reader else {TRAINING_TOKEN}) - {agent}
        by_agent, site_wide = _grouped(read_lines(body), {*other_agents, agent, ANY})
        lines = by_agent.get(agent, by_agent.get(ANY, []))
        if any(map(_names_a_license, lines)):
            site_wide = [line for line in site_wide if line.kind != "license"]
        lines = lines + site_wide
        other_rules = {
            token: _of_kind(own, *RULE_KINDS)
            for token, own in by_agent.items()
            if token in other_agents
        }

        # A broad crawl holds many thousands of groups, for the garbage collector to walk. So a
        # group keeps no list, and each rule as one string, in well under half the room of a Line.
        rules = _of_kind(lines, *RULE_KINDS)
        self._rules = tuple(map(_packed, rules))
        self.rule_count = len(rules)
        self.paths = Paths(rule_globs(value, kind == "allow") for _, kind, value, _ in rules)
        #: Lines that are neither rules nor a pace, such as Content-Signal and License.
        self.records = tuple(_of_kind(lines, *SIGNAL_KINDS, "license", "record"))
        self.sitemaps = tuple(line.value for line in _of_kind(site_wide, "sitemap"))
        #: The longest gap between requests that the file asks for, and the line that asks.
        longest = max(_of_kind(lines, *DELAY_KINDS), key=seconds_of, default=None)
        self.delay = seconds_of(longest) if longest else 0.0
        self.delay_line = longest if self.delay else None

        #: Other agents that bear on purposes, and that the file disallows something.
        self.notable_agents = tuple(
            token for token, rules in other_rules.items() if _of_kind(rules, "disallow")
        )
        #: Each refuses some paths for the crawl's purpose.
        self.layers = reader.layers(self.records, other_rules) if reader else ()
        #: For a crawl with a purpose: the signals that cannot be read.
        self.malformed = reader.malformed(self.records) if reader else ()
        #: For a crawl with no purpose: a line that says no to some purpose.
        self.first_reservation: Line | None = None
        if reader is None:
            noes = [line for line in _of_kind(lines, *SIGNAL_KINDS) if _SAYS_NO.search(line.value)]
            noes += _of_kind(other_rules.get(TRAINING_TOKEN, []), "disallow")
            self.first_reservation = noes[0] if noes else None

    @property
    def rules(self) -> list[Line]:
        """Allow and Disallow lines."""
        return list(map(_unpacked, self._rules))

    @property
    def license_urls(self) -> list[str]:
        """The RSL documents that apply, as written: the group's own, or else the site's."""
        return list(dict.fromkeys(line.value for line in self.records if _names_a_license(line)))

    def allows(self, url: str) -> bool:
        """By Allow and Disallow alone."""
        return self.paths.refusing(url) is None

    def rule_for(self, url: str) -> Rule | None:
        index = self.paths.deciding(url)
        return None if index is None else as_rule(_unpacked(self._rules[index]))

    def is_reserved(self, url: str) -> bool:
        return self.reservation_for(url) is not None

    def reservation_for(self, url: str) -> Rule | None:
        for layer in self.layers:
            index = layer.paths.refusing(url)
            if index is not None:
                return as_rule(layer.lines[index])
        return None

    def reserving_agent(self, url: str) -> str | None:
        """The other crawler whose rule :meth:`reservation_for` gives, if it is such a rule."""
        return next((one.agent for one in self.layers if one.paths.refusing(url) is not None), None)

    def permits(self, url: str) -> bool:
        """Allowed, and not reserved."""
        return self.allows(url) and not self.is_reserved(url)

    def deciding_rule(self, url: str) -> Rule | None:
        """The line behind :meth:`permits`."""
        reservation = self.reservation_for(url)
        if reservation is not None and self.allows(url):
            return reservation
        return self.rule_for(url)


def _grouped(lines: Iterable[Line], wanted: set[str]) -> tuple[dict[str, list[Line]], list[Line]]:
    """The lines for each of the *wanted* agents that has a group, and those for everyone.

    By RFC 9309 only a rule ends a run of User-agent lines, so here both agents get the Disallow.
    The RFC does not cover other lines, and the site clearly means each delay for one agent.

        User-agent: a
        Crawl-delay: 1

        User-agent: b
        Crawl-delay: 600
        Disallow: /private
    """
    by_agent: dict[str, list[Line]] = {}
    site_wide: list[Line] = []
    # The agents of the latest run, which ends at a rule; at a rule or a signal; at any line.
    for_rules: set[str] = set()
    for_signals: set[str] = set()
    directly_above: set[str] = set()
    owners = dict.fromkeys([*RULE_KINDS, "record"], for_rules)
    owners |= dict.fromkeys(SIGNAL_KINDS, for_signals)
    owners |= dict.fromkeys([*DELAY_KINDS, "license"], directly_above)
    kinds_since_agent: set[str] = set()
    is_in_group = False
    for line in lines:
        if line.kind == "user_agent":
            if not kinds_since_agent.isdisjoint(RULE_KINDS):
                for_rules.clear()
            if not kinds_since_agent.isdisjoint(RULE_KINDS + SIGNAL_KINDS):
                for_signals.clear()
            if kinds_since_agent:
                directly_above.clear()
            kinds_since_agent.clear()
            token = ANY if line.value.split(None, 1)[:1] == [ANY] else leading_token(line.value)
            if token in wanted:
                by_agent.setdefault(token, [])
                for run in (for_rules, for_signals, directly_above):
                    run.add(token)
            is_in_group = True
        elif not is_in_group or line.kind == "sitemap":
            # A rule or a delay above the first group is for nobody.
            if line.value and line.kind not in RULE_KINDS + DELAY_KINDS:
                site_wide.append(line)
        else:
            kinds_since_agent.add(line.kind)
            if line.value:
                for agent in owners[line.kind]:
                    by_agent[agent].append(line)
    return by_agent, site_wide


def _packed(line: Line) -> str:
    """A line's value is the end of its text."""
    return f"{line.number} {line.kind} {len(line.text) - len(line.value)} {line.text}"


def _unpacked(packed: str) -> Line:
    number, kind, value_at, text = packed.split(" ", 3)
    return Line(int(number), kind, text[int(value_at) :], text)


def _of_kind(lines: list[Line], *kinds: str) -> list[Line]:
    return [line for line in lines if line.kind in kinds]


def _names_a_license(line: Line) -> bool:
    """False for prose, such as "License: public domain"."""
    return line.kind == "license" and line.value.lower().startswith(("https://", "http://", "/"))


@dataclass(eq=False)
class CheckResult:
    """The answer of :meth:`RobotsTxt.check`. It is true if the URL is allowed."""

    __module__ = "scrapy_robots_ttl"

    allowed: bool
    #: The rule that decided, or None if no rule matches.
    rule: Rule | None

    def __bool__(self) -> bool:
        return self.allowed


class RobotsTxt:
    """A robots.txt file, for use without a crawler."""

    __module__ = "scrapy_robots_ttl"

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._groups: dict[str, Group] = {}

    # A request's meta can hold one, and a job stores that. The groups are only a cache.
    def __getstate__(self) -> dict[str, bytes]:
        return {"_body": self._body}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        self._body, self._groups = state["_body"], {}

    def check(self, url: str, agent: str) -> CheckResult:
        """May *agent*, a product token or a whole User-Agent, fetch *url*, or this bare path?"""
        token = product_token(agent)
        if token not in self._groups:
            self._groups[token] = Group(self._body, token)
        rule = self._groups[token].rule_for(url)
        return CheckResult(rule is None or rule.allow, rule)
