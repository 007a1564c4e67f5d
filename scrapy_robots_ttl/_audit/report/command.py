"""``scrapy robots report``, and its form for a terminal."""

from scrapy.exceptions import UsageError

from ..._cli import output
from ..._cli.exits import Exit
from ..._cli.inquiry import Call
from .. import reader
from . import as_html, as_json, words
from .logs import Logs
from .site import Site


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("report takes the paths of audit logs; ROBOTS_TTL_AUDIT_LOG writes one")
    logs = Logs(call.opts.url or [])
    for path in filter(reader.is_empty, call.args):
        output.note(f"{path} is empty")  # as logrotate leaves the current one
    logs.read(reader.read(call.args, "Reading the log"))
    WRITERS[call.opts.format or "table"](logs)
    if logs.other_sites and not logs.events:
        # Told only to the user, since the report must name no other site.
        output.note(
            "--url matches no request; is its scheme, host or port another than was crawled? "
            f"The logs have, among others: {', '.join(sorted(logs.other_sites))}"
        )
        return Exit.FAILED
    return Exit.FAILED if logs.damaged_lines else Exit.FINE


def _write_tables(logs: Logs) -> None:
    """Each site, and last, where it stays in view, a table of them all."""
    overview: list[tuple[str, ...]] = []
    for site in logs.sites():
        if overview:
            output.say()
        _print_site(site)
        overview.append(words.overview_row(site))
    if not overview:
        output.say(words.nothing_found(logs.prefixes))
    if len(overview) > 1:
        output.say()
        output.table(words.OVERVIEW_HEADINGS, overview)


def _print_site(site: Site) -> None:
    output.say(f"== {site.origin}, {words.period(site.first, site.last)}")
    output.say(words.headline(site))
    output.say(
        f"Sent: {site.sent:,}. Refused: {site.refused:,}. "
        f"Pace: {words.pace_of(site)}. Least gap: {words.seconds(site.least_gap)}."
    )
    for name, value in words.facts(site).items():
        output.say(f"{name}: {value}")
    for caveat in words.caveats(site):
        output.say(caveat)
    for title, headings, rows in words.tables(site):
        output.say("", f"{title}:")
        output.table(headings, rows)
    if site.changes:
        output.say("", "Changes of robots.txt:")
    for title, lines, more in map(words.diff, site.changes):
        output.say(title, *(f"  {sign} line {number}: {text}" for number, sign, text in lines))
        if more:
            output.say(f"  {more}")


WRITERS = {"table": _write_tables, "json": as_json.write, "html": as_html.write}
