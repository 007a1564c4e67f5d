"""``scrapy robots [URL]``: all that a site's robots.txt says to our agent."""

from scrapy.exceptions import UsageError

from .._gate.decision import rule_fields
from .._gate.reasons import rule_words, trouble_words
from .._middleware import sitemaps_in
from .._robotstxt.groups import Group, as_rule
from .._robotstxt.lines import Line
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._surfaces import comparison
from .._surfaces.comparison import Comparison
from .._text import timestamp
from . import output, targets
from .exits import Exit
from .inquiry import Call, Subject


def run(call: Call) -> Exit:
    subject = call.subject()
    origins = targets.origins(call.args) if call.args else call.origins_for_paths(subject)
    if not origins:
        raise UsageError("no site is known from start_urls or surfaces; give a URL or --file PATH")
    sites = [
        (rules, comparison.compare(subject.surfaces, rules))
        for rules in call.rules(subject, origins)
    ]
    if call.as_json:
        output.document(sites=[_fields(*site) for site in sites])
    else:
        for number, site in enumerate(sites):
            if number:
                output.say()
            _print(*site, subject)
    if any(rules.state in (RulesState.UNAVAILABLE, RulesState.OPEN) for rules, _ in sites):
        return Exit.UNAVAILABLE
    return Exit.DRIFT if any(row.drift for _, rows in sites for row in rows) else Exit.FINE


def _fields(rules: EffectiveRules, rows: list[Comparison]) -> dict[str, object]:
    group = rules.parsed.group if rules.parsed else Group(b"", rules.agent)
    copy = rules.parsed.copy if rules.parsed else None
    return {
        "origin": None if rules.origin == targets.NOWHERE else rules.origin,
        "agent": rules.agent,
        "source": rules.source,
        "status": copy and copy.status,
        "fetched_at": copy and timestamp(copy.fetched_at),
        "sha256": copy and copy.sha256,
        "trouble": trouble_words(rules),
        "rules": [rule_fields(as_rule(line)) for line in group.rules],
        "delay": group.delay,
        "delay_rule": group.delay_line and rule_fields(as_rule(group.delay_line)),
        "records": [{"line": line.number, "text": line.text} for line in group.records],
        "reservations": [rule_fields(as_rule(line)) for line in _reservations(group)],
        "sitemaps": _sitemaps(rules),
        "surfaces": [row.fields() for row in rows],
    }


def _print(rules: EffectiveRules, rows: list[Comparison], subject: Subject) -> None:
    output.say(f"{rules.source}, for agent '{rules.agent}'")
    if trouble := trouble_words(rules):
        output.say(trouble)
    if rules.parsed is None:
        return
    copy, group = rules.parsed.copy, rules.parsed.group
    output.say()
    if group.rules:
        output.table(("line", "rule"), [(line.number, line.text) for line in group.rules])
    elif copy.is_file:
        output.say("No rule applies: every path is allowed.")
    else:
        output.say(f"There is no such file (HTTP {copy.status}): everything is allowed.")
    if group.delay_line is None:
        output.say("", "Pace: none asked for")
    else:
        output.say("", f"Pace: {group.delay:g} s ({rule_words(as_rule(group.delay_line))})")
    if subject.is_refused_for_pace(rules):
        output.say("That is over ROBOTS_TTL_MAX_DELAY, so a crawl refuses every URL.")
    others = {
        "Record": group.records,
        "Reserved": _reservations(group),
        "Malformed": group.malformed,
    }
    for label, lines in others.items():
        for line in lines:
            output.say(f"{label}: {rule_words(as_rule(line))}")
    if subject.config.usage_policy.purposes and group.notable_agents:
        output.say(f"Also disallowed something: {', '.join(group.notable_agents)}")
    for url in _sitemaps(rules):
        output.say(f"Sitemap: {url}")
    if rows:
        output.say()
        comparison.print_all(rows)


def _sitemaps(rules: EffectiveRules) -> list[str]:
    return [url.removeprefix(targets.NOWHERE) for url in sitemaps_in(rules)]


def _reservations(group: Group) -> list[Line]:
    return sorted({line for layer in group.layers for line in layer.noes})
