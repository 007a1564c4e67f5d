"""``scrapy robots [URL]``: all that a site's robots.txt says to our agent."""

from scrapy.exceptions import UsageError

from .._gate.decision import rule_fields
from .._gate.reasons import rule_words, trouble_words
from .._middleware import sitemaps_in
from .._robotstxt.groups import Group, as_rule
from .._robotstxt.lines import Line
from .._rules.effective import EffectiveRules, ParsedFile
from .._rules.policy import RulesState
from .._text import timestamp
from . import comparison, output, targets
from .comparison import Compared
from .exits import Exit
from .inquiry import Call, Question, Subject
from .replay import is_too_slow


def run(call: Call) -> Exit:
    subject = call.subject()
    origins = targets.origins(call.args) if call.args else call.origins_for_paths(subject)
    if not origins:
        raise UsageError("no site is known from start_urls or surfaces; give a URL or --file PATH")
    question = Question(subject, origins)
    call.ask([question])

    sites = [_Site(question.answers[origin], subject) for origin in origins]
    if call.as_json:
        output.document(sites=[site.fields() for site in sites])
    else:
        sites[0].print()
        for site in sites[1:]:
            output.say()
            site.print()
    return max(site.exit_code() for site in sites)


class _Site:
    def __init__(self, effective: EffectiveRules, subject: Subject) -> None:
        self._effective = effective
        self._subject = subject
        self._group = Group(b"", effective.agent)
        self._rows: list[Compared] = []
        if effective.parsed is not None:
            self._group = effective.parsed.group
            self._rows = comparison.compare(subject.surfaces, effective.origin, self._group)

    def exit_code(self) -> Exit:
        if self._effective.state in (RulesState.UNAVAILABLE, RulesState.OPEN):
            return Exit.UNAVAILABLE
        if any(row.drift for row in self._rows):
            return Exit.DRIFT
        return Exit.FINE

    def fields(self) -> dict[str, object]:
        effective, group = self._effective, self._group
        return {
            "origin": None if effective.origin == targets.NOWHERE else effective.origin,
            "agent": effective.agent,
            "source": effective.source,
            **self._fields_of_copy(),
            "trouble": trouble_words(effective),
            "rules": [_line_fields(line) for line in group.rules],
            "delay": group.delay,
            "delay_rule": group.delay_line and _line_fields(group.delay_line),
            "records": [{"line": line.number, "text": line.text} for line in group.records],
            "reservations": [_line_fields(line) for line in self._reservations()],
            "sitemaps": self._sitemaps(),
            "surfaces": [row.fields() for row in self._rows],
        }

    def print(self) -> None:
        effective = self._effective
        output.say(f"{effective.source}, for agent '{effective.agent}'")
        if trouble := trouble_words(effective):
            output.say(trouble)
        if effective.parsed is None:
            return
        output.say()
        self._print_rules(effective.parsed)
        output.say()
        self._print_pace()
        self._print_other_lines()
        if self._rows:
            output.say()
            comparison.print_table(self._rows)
            comparison.print_findings(self._rows)

    def _fields_of_copy(self) -> dict[str, object]:
        if self._effective.parsed is None:
            return {"status": None, "fetched_at": None, "sha256": None}
        copy = self._effective.parsed.copy
        fetched_at = timestamp(copy.fetched_at)
        return {"status": copy.status, "fetched_at": fetched_at, "sha256": copy.sha256}

    def _print_rules(self, parsed: ParsedFile) -> None:
        if self._group.rules:
            output.table(("line", "rule"), [(line.number, line.text) for line in self._group.rules])
        elif parsed.copy.is_file:
            output.say("No rule applies: every path is allowed.")
        else:
            output.say(f"There is no such file (HTTP {parsed.copy.status}): everything is allowed.")

    def _print_pace(self) -> None:
        group = self._group
        if group.delay_line is None:
            output.say("Pace: none asked for")
            return
        output.say(f"Pace: {group.delay:g} s ({_line_words(group.delay_line)})")
        if is_too_slow(self._effective, self._subject.policy):
            output.say("That is over ROBOTS_TTL_MAX_DELAY, so a crawl refuses every URL.")

    def _print_other_lines(self) -> None:
        group = self._group
        for line in group.records:
            output.say(f"Record: {_line_words(line)}")
        for line in self._reservations():
            output.say(f"Reserved: {_line_words(line)}")
        for line in group.malformed:
            output.say(f"Malformed: {_line_words(line)}")
        if self._subject.config.stance.purposes and group.notable_agents:
            output.say(f"Also disallowed something: {', '.join(group.notable_agents)}")
        for url in self._sitemaps():
            output.say(f"Sitemap: {url}")

    def _sitemaps(self) -> list[str]:
        return [url.removeprefix(targets.NOWHERE) for url in sitemaps_in(self._effective)]

    def _reservations(self) -> list[Line]:
        return sorted({line for layer in self._group.layers for line in layer.noes})


def _line_fields(line: Line) -> dict[str, object] | None:
    return rule_fields(as_rule(line))


def _line_words(line: Line) -> str:
    return rule_words(as_rule(line))
