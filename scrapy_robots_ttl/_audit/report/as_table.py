"""The report for a terminal: each site, and last, where it stays in view, a table of them all."""

from ..._cli import output
from ..._reporting.fates import Fate
from . import words
from .account import Account
from .site import Change, Site


def write(account: Account) -> None:
    overview: list[tuple[str, ...]] = []
    for site in account.sites():
        if overview:
            output.say()
        _print_site(site)
        overview.append(words.overview_row(site))
    if not overview:
        output.say(words.nothing_found(account))
    if len(overview) > 1:
        output.say()
        output.table(words.OVERVIEW_HEADINGS, overview)


def _print_site(site: Site) -> None:
    output.say(f"== {site.origin}, {words.period(site.first, site.last)}")
    output.say(words.summary(site))
    output.say(
        f"Sent: {site.fates[Fate.SENT]:,}. Refused: {site.fates[Fate.REFUSED]:,}. "
        f"Pace: {words.pace_of(site)}. Least gap: {words.seconds(site.pacing.least_gap)}."
    )
    for name, value in words.facts(site).items():
        output.say(f"{name}: {value}")
    if caveat := words.caveat(site):
        output.say(caveat)
    for table in words.tables(site):
        output.say()
        output.say(f"{table.title}:")
        output.table(table.headings, table.rows)
    if site.changes:
        output.say()
        output.say("Changes of robots.txt:")
    for change in site.changes:
        _print_change(change)


def _print_change(change: Change) -> None:
    output.say(words.change_title(change))
    lines = words.diff(change)
    for line in lines[: words.MAX_ROWS]:
        output.say(f"  {line.sign} line {line.number}: {line.text}")
    if len(lines) > words.MAX_ROWS:
        output.say(f"  and {words.counted(len(lines) - words.MAX_ROWS, 'more line')}")
