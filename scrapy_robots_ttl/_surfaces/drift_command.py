"""``scrapy robots drift``: each spider's surfaces, and real URLs, against freshly fetched rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scrapy.exceptions import UsageError

from .._cli import output, targets
from .._cli.exits import Exit
from .._cli.inquiry import Call, Question, Subject, about
from .._gate.decision import BY_RULE, Decision, Reason, rule_fields
from .._gate.reasons import rule_words
from .._gate.verdict import Verdict
from .._origin import origin_of
from .._robotstxt.change import RulesChange
from .._rules.effective import EffectiveRules
from .._settings.components import has_middleware
from .._text import shown
from .comparison import Comparison, compare, print_all
from .registry import Surface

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


def run(call: Call) -> Exit:
    if call.opts.lost_only and not call.opts.urls:
        raise UsageError("--lost-only goes by real URLs; add --urls with a list or an audit log")
    if call.opts.lost_only and call.opts.fail_on:
        raise UsageError("--lost-only and --fail-on contradict each other; leave one out")
    names = [] if call.opts.spider else sorted(call.process.spider_loader.list())
    everyone = [call.subject(name) for name in names] or [call.subject()]
    for subject in everyone:
        if subject.no_middleware_warning:
            output.note(about(subject.name, subject.no_middleware_warning))
    questions = _questions(call, _checkable(call, everyone))
    call.ask(questions, afresh=True)

    results = [result for question in questions for result in question.results()]
    checked = {one.subject.name for one in questions if one.origins or one.results()}
    if call.args:  # the surfaces of other sites were not asked about
        checked.update(subject.name for subject in everyone if subject.surfaces)
    uncovered = [subject for subject in everyone if not has_middleware(subject.settings)]
    summary: dict[str, Any] = {
        "not_covered": [subject.name for subject in uncovered if subject.name],
        "no_surfaces": [one.name for one in everyone if one.name and one.name not in checked],
        "urls_checked": sum(one.urls_checked for one in questions) if call.opts.urls else None,
    }
    if call.as_json:
        output.document(results=[result.fields() for result in results], **summary)
    else:
        _print(results, **summary)
    codes = [_exit_code(call, result) for result in results]
    if any(subject.is_strict_without_middleware for subject in uncovered):
        codes.append(Exit.USAGE)
    return max(codes, default=Exit.FINE)


def _fails_on(call: Call, word: str) -> bool:
    return word in (call.opts.fail_on or ())


def _checkable(call: Call, everyone: list[Subject]) -> list[Subject]:
    """Those that have surfaces, listed URLs or a stored copy to hold against the rules."""
    watched = [one for one in everyone if one.config.store and _fails_on(call, "change")]
    if _fails_on(call, "change") and (call.opts.file or not watched):
        raise UsageError("--fail-on change needs a ROBOTS_TTL_STORE to compare with, and no --file")
    if subjects := [one for one in everyone if call.opts.urls or one.surfaces or one in watched]:
        return subjects
    names = ", ".join(subject.name for subject in everyone if subject.name)
    raise UsageError(
        "no surfaces are declared, in ROBOTS_TTL_SURFACES or robots_surfaces; "
        "learn them with scrapy robots surfaces FILE, or give --urls FILE"
        + (f". Not checked: {names}" if names else "")
    )


@dataclass
class Result:
    """What was found for one spider on one site."""

    spider: str | None
    #: None if the spider has bare paths and no site is known for them.
    origin: str | None
    trouble: str | None = None
    #: How many of the listed URLs are this spider's on this site.
    listed: int = 0
    rows: list[Comparison] = field(default_factory=list)
    over_max_delay: bool = False
    change: RulesChange | None = None
    #: The refused URLs of the list. The first with a reason, surface and rule stands for all.
    refused: Counter[Decision] = field(default_factory=Counter)
    _first_refused: dict[object, Decision] = field(default_factory=dict)
    #: Those that a rule refuses, by surface.
    refused_by_rule: Counter[Surface | None] = field(default_factory=Counter)
    #: Refused by a rule, on a surface that is declared disallowed: expected, and so no loss.
    refused_as_declared: int = 0

    def add_refusal(self, verdict: Verdict) -> None:
        surface, parsed, rule = verdict.surface, verdict.rules.parsed, None
        if verdict.reason in BY_RULE and parsed is not None:
            if surface is not None and not surface.allowed:
                self.refused_as_declared += 1
                return
            rule = parsed.group.deciding_rule(verdict.url)
            self.refused_by_rule[surface] += 1
        cause = (verdict.reason, surface, rule)
        if cause not in self._first_refused:
            self._first_refused[cause] = targets.decision_to_show(verdict)
        self.refused[self._first_refused[cause]] += 1

    def fields(self) -> dict[str, object]:
        change = self.change or RulesChange("", added=(), removed=())
        return {
            "spider": self.spider,
            "origin": None if self.origin == targets.NOWHERE else self.origin,
            "trouble": self.trouble,
            "over_max_delay": self.over_max_delay,
            "surfaces": [row.fields() for row in self.rows],
            "added": [rule_fields(rule) for rule in change.added],
            "removed": [rule_fields(rule) for rule in change.removed],
            "turned": dict(change.surfaces),
            "refused": [
                {
                    "surface": first.surface and first.surface.name,
                    "rule": rule_fields(first.rule),
                    "urls": count,
                    "url": first.url,
                    "reason": first.reason,
                }
                for first, count in self.refused.most_common()
            ],
            "refused_as_declared": self.refused_as_declared,
        }

    def print(self) -> None:
        site = "the saved file" if self.origin == targets.NOWHERE else self.origin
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
            print_all(self.rows, self.refused_by_rule if self.listed else None)
        if self.refused:
            total, commonest = self.refused.total(), self.refused.most_common()
            rows = [(count, one.surface or "-", one.why, one.url) for one, count in commonest]
            output.say(f"A crawl would now refuse {total} of the {self.listed} listed URLs:")
            output.table(("refused", "surface", "by", "such as"), rows)
            steps = (_NEXT_STEPS.get(one.reason) for one in self.refused)
            for step in dict.fromkeys(filter(None, steps)):
                output.say(step)
        output.say()


class _DriftQuestion(Question):
    """One spider's sites, and its results as the answers come."""

    def __init__(self, subject: Subject, compared: list[str]) -> None:
        """The surfaces are compared on the origins in *compared*. Others only have listed URLs."""
        super().__init__(subject, compared)
        self.urls_checked = 0
        self._compared = set(compared)
        #: A list can name very many sites, so those with nothing to tell have none.
        self._results: dict[str, Result] = {}

    def on_rules(self, rules: EffectiveRules) -> None:
        if rules.trouble is not None:  # a stale copy says nothing about today
            trouble = f"robots.txt cannot be read: {shown(rules.trouble.reason)}"
            self._result(rules.origin).trouble = trouble
            return
        self.urls_checked += self.origins[rules.origin]
        if rules.origin in self._compared:
            self._result(rules.origin).rows = compare(self.subject.surfaces, rules)
        if self.subject.is_refused_for_pace(rules):
            self._result(rules.origin).over_max_delay = True

    def on_verdict(self, verdict: Verdict) -> None:
        if not verdict.allowed and verdict.rules.trouble is None:
            self._result(verdict.rules.origin).add_refusal(verdict)

    def on_change(self, change: RulesChange) -> None:
        self._result(change.origin).change = change

    def results(self) -> list[Result]:
        name = self.subject.name
        if self.subject.surfaces.bare and not self.origins:
            return [Result(name, None, "no site is known for its paths; give the URL")]
        return [self._results[origin] for origin in self.origins if origin in self._results]

    def _result(self, origin: str) -> Result:
        if origin not in self._results:
            self._results[origin] = Result(self.subject.name, origin, listed=self.origins[origin])
        return self._results[origin]


def _questions(call: Call, subjects: list[Subject]) -> list[_DriftQuestion]:
    given = targets.origins(call.args)
    named = {origin for subject in subjects for origin in subject.origins}
    on_no_site = [targets.NOWHERE] if call.opts.file and not given else []
    questions = []
    for subject in subjects:
        origins = given or subject.origins + _origins_of_nobody(call, subject, named)
        if not _fails_on(call, "change"):
            origins = [origin for origin in origins if subject.surfaces.of(origin)]
        if not origins and subject.surfaces.bare:
            origins = on_no_site
        questions.append(_DriftQuestion(subject, origins))
    listed = call.listed(call.opts.urls or [], lambda: given or sorted(named) or on_no_site)
    _share_out(listed, questions)
    needs_a_site = given or any(subject.surfaces.bare for subject in subjects) or not named
    if needs_a_site and not any(question.origins for question in questions):
        raise UsageError("no site is known for these surfaces; give its URL after drift")
    return questions


def _share_out(listed: Iterable[targets.Listed], questions: list[_DriftQuestion]) -> None:
    """A URL is for the spider that logged it, or all that name its site, or all with surfaces."""
    by_spider = {one.subject.name: [one] for one in questions if one.subject.name}
    by_origin: dict[str, list[_DriftQuestion]] = {}
    for question in questions:
        for origin in question.subject.origins:
            by_origin.setdefault(origin, []).append(question)
    others = [one for one in questions if one.subject.surfaces] or questions
    for url, spider, was_allowed in listed:
        if was_allowed:  # what an audit log shows as refused already is no news
            for question in by_spider.get(spider or "") or by_origin.get(origin_of(url), others):
                question.add_url(url)


def _origins_of_nobody(call: Call, subject: Subject, named: set[str]) -> list[str]:
    """Those of project-wide surfaces that no spider names. Any spider may link to them."""
    origins = [origin for origin in subject.surfaces.origins if origin not in named]
    if origins and call.opts.spider:
        output.note(
            f"not checked, since only the project's settings name them: {', '.join(origins)}. "
            "If this spider visits them, give their URLs after drift"
        )
        return []
    return origins


def _print(
    results: list[Result], not_covered: list[str], no_surfaces: list[str], urls_checked: int | None
) -> None:
    for result in results:
        result.print()
    if not_covered:
        output.say(
            f"Not covered, since they crawl without the middleware: {', '.join(not_covered)}."
        )
    if no_surfaces:
        output.say(
            f"Not checked, since they declare no surfaces: {', '.join(no_surfaces)}. "
            "Learn some with: scrapy robots surfaces FILE --spider NAME"
        )
    rows = [row for result in results for row in result.rows]
    totals = {"Surfaces compared": len(rows), "Drifted": sum(bool(row.drift) for row in rows)}
    if urls_checked is not None:
        totals["URLs checked"] = urls_checked
        totals["Now refused"] = sum(result.refused.total() for result in results)
    others = {
        "Refused as declared": sum(result.refused_as_declared for result in results),
        "With overlaps": sum(bool(row.overlaps) for row in rows),
        "Unknown": sum(not row.is_proven for row in rows),
        "Changed files": sum(result.change is not None for result in results),
        "Sites not read": sum(result.trouble is not None for result in results),
    }
    output.totals(totals | {name: count for name, count in others.items() if count})


def _exit_code(call: Call, result: Result) -> Exit:
    if result.origin is None:
        return Exit.USAGE
    if result.trouble is not None:
        return Exit.UNAVAILABLE
    has_drift = not call.opts.lost_only and any(row.drift for row in result.rows)
    may_overlap = any(row.overlaps or not row.is_proven for row in result.rows)
    has_overlap = _fails_on(call, "overlap") and may_overlap
    has_change = _fails_on(call, "change") and result.change is not None
    return Exit.DRIFT if result.refused or has_drift or has_overlap or has_change else Exit.FINE
