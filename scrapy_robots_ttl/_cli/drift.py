"""``scrapy robots drift``: each spider's surfaces against freshly fetched rules."""

from dataclasses import dataclass, field

from scrapy.exceptions import UsageError

from .._core.change import RulesChange
from .._core.text import shown
from .._reporting.audit import rule_fields
from .._settings.components import has_middleware
from . import comparison, output, targets
from .comparison import Compared
from .exits import Exit
from .inquiry import Call, Question, Subject


@dataclass
class _Result:
    spider: str | None
    origin: str | None
    trouble: str | None = None
    rows: list[Compared] = field(default_factory=list)
    change: RulesChange | None = None

    @property
    def exit_code(self) -> Exit:
        if self.trouble is not None:
            return Exit.USAGE if self.origin is None else Exit.UNAVAILABLE
        return Exit.DRIFT if any(row.drift for row in self.rows) else Exit.FINE


def run(call: Call) -> Exit:
    names = [call.opts.spider] if call.opts.spider else sorted(call.process.spider_loader.list())
    everyone = list(map(call.subject, names or [None]))
    uncovered = [s for s in everyone if s.name and not has_middleware(s.settings)]
    for subject in everyone:
        if subject.unused:
            output.note(
                f"spider {subject.name!r}: {subject.unused}" if subject.name else subject.unused
            )
    subjects = [s for s in everyone if s.config.surfaces]
    if not subjects:
        raise UsageError("no surfaces are declared, in ROBOTS_TTL_SURFACES or robots_surfaces")
    given = targets.origins(call.args)
    questions = [Question(subject, _origins(call, subject, given)) for subject in subjects]
    if not any(question.origins for question in questions):
        raise UsageError("no site is known for these surfaces; give its URL after drift")
    call.ask(questions, afresh=True)

    results = [result for question in questions for result in _results(question, given)]
    if call.as_json:
        output.document(
            results=[_fields(result) for result in results], not_covered=[s.name for s in uncovered]
        )
    else:
        for result in results:
            _print(result)
        if uncovered:
            listed = ", ".join(str(subject.name) for subject in uncovered)
            output.say(f"Not covered, since they crawl without the middleware: {listed}.")
        drifting = sum(bool(row.drift) for result in results for row in result.rows)
        unchecked = sum(result.trouble is not None for result in results)
        output.say(
            f"Surfaces compared: {sum(len(result.rows) for result in results)}. "
            f"Drifted: {drifting}." + (f" Sites not read: {unchecked}." if unchecked else "")
        )
    least = Exit.USAGE if any(s.is_strict_in_vain for s in uncovered) else Exit.FINE
    return max(least, *(result.exit_code for result in results))


def _origins(call: Call, subject: Subject, given: list[str]) -> list[str]:
    surfaces = subject.config.surfaces
    origins = [origin for origin in given or subject.origins if surfaces.of(origin)]
    return origins or ([targets.NOWHERE] if call.opts.file and not given else [])


def _results(question: Question, given: list[str]) -> list[_Result]:
    subject = question.subject
    if not question.origins and not given:
        return [_Result(subject.name, None, "no site is known for its paths; give the URL")]
    results = []
    for effective in map(question.answers.__getitem__, question.origins):
        result = _Result(subject.name, effective.origin)
        if effective.trouble is not None:  # a stale copy says nothing about today
            result.trouble = f"robots.txt cannot be read: {shown(effective.trouble.reason)}"
        elif effective.rules is not None:
            result.rows = comparison.compare(
                subject.config.surfaces, effective.origin, effective.rules.group
            )
            result.change = next(
                (c for c in question.changes if c.origin == effective.origin), None
            )
        results.append(result)
    return results


def _fields(result: _Result) -> dict[str, object]:
    change = result.change
    return {
        "spider": result.spider,
        "origin": None if result.origin == targets.NOWHERE else result.origin,
        "trouble": result.trouble,
        "surfaces": [row.fields() for row in result.rows],
        "added": [rule_fields(rule) for rule in change.added] if change else [],
        "removed": [rule_fields(rule) for rule in change.removed] if change else [],
    }


def _print(result: _Result) -> None:
    site = "the saved file" if result.origin == targets.NOWHERE else result.origin
    output.say(" on ".join(filter(None, (result.spider or "The project", site))))
    if result.trouble is not None:
        output.say(result.trouble)
    else:
        comparison.print_table(result.rows)
    if result.change is not None:
        for verb, rules in (("Added", result.change.added), ("Removed", result.change.removed)):
            for rule in rules:
                output.say(f"{verb} since the stored copy: {output.rule_words(rule)}")
    output.say()
