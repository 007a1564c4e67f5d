"""The report as one HTML file, to send to someone: no script, and nothing remote.

It names no log, spider or job, which are the operator's own business.
"""

import html
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from ..._reporting.fates import Fate
from ..._text import escaped
from . import words
from .account import Account
from .chart import Chart
from .site import Change, Site
from .style import CSS

#: How a column is set, by its heading.
_COLUMN_CLASSES = {
    **dict.fromkeys(("count", "sent", "refused", "pace", "least gap", "longest"), "number"),
    **dict.fromkeys(("rule", "such as"), "code"),
    "outcome": "short",
    "site": "site",
}
#: A thousand sections would be hundreds of pages.
_MAX_SITES_PRINTED = 50
_SHORT_PRINT = (
    '<p class="soft short-print">In print, only the sites with something to note have a section '
    "after this table. On screen, all have.</p>"
)
_FOOTER = (
    "Made by scrapy-robots-ttl from the crawler's own audit log. Times are in UTC, and mark when "
    "a request left the crawler. The pace is the least time asked for between two requests, as by "
    "Crawl-delay. A refused request is one that the crawler itself did not send. Fetches of "
    "robots.txt are not counted."
)


def write(account: Account) -> None:
    sites = account.sites()
    first_two = list(islice(sites, 2))
    if len(first_two) == 2:
        _write_many(chain(first_two, sites), account)
    elif first_two:
        (site,) = first_two
        print(_start(site.origin, words.period(site.first, site.last), account))
        print(*_details(site), sep="\n")
    else:
        print(_start("No requests", words.nothing_found(account), account))
    print(f"<footer>{_FOOTER}</footer></main></body></html>")


@dataclass
class _Overview:
    first: int = sys.maxsize
    last: int = 0
    sent: int = 0
    refused: int = 0
    has_old_decisions: bool = False
    #: Rows of HTML. The sites with faults are listed first.
    with_faults: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def add(self, site: Site, anchor: str) -> None:
        self.first, self.last = min(self.first, site.first), max(self.last, site.last)
        self.sent += site.fates[Fate.SENT]
        self.refused += site.fates[Fate.REFUSED]
        self.has_old_decisions = self.has_old_decisions or bool(site.old_decisions)
        origin, *rest = map(_text, words.overview_row(site))
        cells = _cells("td", words.OVERVIEW_HEADINGS, [f'<a href="#{anchor}">{origin}</a>', *rest])
        if words.has_faults(site):
            self.with_faults.append(f'<tr class="faults">{cells}</tr>')
        else:
            self.others.append(f"<tr>{cells}</tr>")

    def summary(self) -> str:
        if self.with_faults:
            return _summary(
                f"On {words.counted(len(self.with_faults), 'site')}, listed first, requests came "
                "too soon or went out without the consent of robots.txt.",
                "faults",
            )
        if self.has_old_decisions:
            text = "No disallowed URL was requested. Whether each request kept the pace is unknown."
            return _summary(text, "unknown")
        return _summary("No disallowed URL was requested, and no request came too soon.")


def _write_many(sites: Iterable[Site], account: Account) -> None:
    overview = _Overview()
    # The overview comes first and is known last, so the sections wait in a file.
    with tempfile.TemporaryFile("w+", encoding="ascii") as sections:
        for number, site in enumerate(sites, 1):
            anchor = f"site-{number}"
            overview.add(site, anchor)
            print(*_section(site, anchor), sep="\n", file=sections)
        count = len(overview.with_faults) + len(overview.others)
        period = words.period(overview.first, overview.last)
        print(_start(words.counted(count, "site"), period, account, "many"))
        print(overview.summary())
        print(
            _figures(
                {
                    "Requests sent": f"{overview.sent:,}",
                    "Refused by the crawler": f"{overview.refused:,}",
                }
            )
        )
        if count > _MAX_SITES_PRINTED:
            print(_SHORT_PRINT)
        rows = chain(overview.with_faults, overview.others)
        sys.stdout.writelines(_table(words.OVERVIEW_HEADINGS, rows))
        sections.seek(0)
        shutil.copyfileobj(sections, sys.stdout)


def _start(title: str, subtitle: str, account: Account, layout: str = "one") -> str:
    notes = [subtitle]
    if account.selection.has_paths:
        prefixes = " or ".join(account.selection.prefixes)
        notes.append(f"Only URLs that start with {prefixes} are counted.")
    if account.damaged_lines:
        lines = words.counted(account.damaged_lines, "line")
        notes.append(f"{lines} of the log could not be read, so requests may be missing.")
    paragraphs = "".join(f'<p class="soft">{_text(note)}</p>' for note in notes)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>Crawl report: {_text(title)}</title><style>{CSS}</style></head>\n"
        f'<body><main class="{layout}"><header><p class="kicker">Crawl report</p>'
        f"<h1>{_text(title)}</h1>{paragraphs}</header>"
    )


def _section(site: Site, anchor: str) -> Iterator[str]:
    kind = "plain"
    if words.has_faults(site) or site.changes or site.pauses:
        kind = "notable"
    yield f'<section id="{anchor}" class="{kind}"><h2>{_text(site.origin)}</h2>'
    yield f'<p class="soft">{words.period(site.first, site.last)}</p>'
    yield from _details(site)
    yield "</section>"


def _details(site: Site) -> Iterator[str]:
    yield _summary(words.summary(site), _tone(site))
    figures = {
        "Requests sent": f"{site.fates[Fate.SENT]:,}",
        "Refused by the crawler": f"{site.fates[Fate.REFUSED]:,}",
        "Pace": words.pace_of(site),
        "Least gap": words.seconds(site.pacing.least_gap),
    }
    yield _figures(figures)
    pairs = (f"<dt>{name}</dt><dd>{_text(value)}</dd>" for name, value in words.facts(site).items())
    yield f'<dl class="facts">{"".join(pairs)}</dl>'
    if caveat := words.caveat(site):
        yield f'<p class="soft">{_text(caveat)}</p>'
    if site.fates[Fate.SENT] > 1:
        yield Chart(site).html()
    for table in words.tables(site):
        rows = (f"<tr>{_cells('td', table.headings, map(_text, row))}</tr>" for row in table.rows)
        yield f"<h3>{table.title}</h3>{''.join(_table(table.headings, rows))}"
    if site.changes:
        yield "<h3>Changes of robots.txt</h3>"
    for change in site.changes:
        yield "".join(_diff(change))


def _tone(site: Site) -> str:
    if words.has_faults(site):
        return "faults"
    if site.old_decisions:
        return "unknown"
    return "fine"


def _diff(change: Change) -> Iterator[str]:
    yield f'<h4>{_text(words.change_title(change))}</h4><div class="diff">'
    lines = words.diff(change)
    for line in lines[: words.MAX_ROWS]:
        tag = {"+": "ins", "-": "del"}[line.sign]
        yield f"<{tag}><span>line {line.number}</span>{line.sign} {_text(line.text)}</{tag}>"
    if len(lines) > words.MAX_ROWS:
        yield f"<p>and {words.counted(len(lines) - words.MAX_ROWS, 'more line')}</p>"
    yield "</div>"


def _summary(text: str, tone: str = "fine") -> str:
    return f'<p class="summary {tone}">{_text(text)}</p>'


def _figures(figures: dict[str, str]) -> str:
    pairs = (f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
    return f'<dl class="figures">{"".join(pairs)}</dl>'


def _table(headings: Sequence[str], rows: Iterable[str]) -> Iterator[str]:
    yield f'<div class="scroll"><table><thead><tr>{_cells("th", headings, headings)}</tr></thead>\n'
    for row in rows:
        yield row + "\n"
    yield "</table></div>"


def _cells(tag: str, headings: Sequence[str], contents: Iterable[str]) -> str:
    """*contents* are HTML already."""
    return "".join(
        f'<{tag} class="{_COLUMN_CLASSES.get(heading, "text")}">{content}</{tag}>'
        for heading, content in zip(headings, contents, strict=True)
    )


def _text(text: str) -> str:
    """Any text as inert HTML. It is ASCII, so the encoding of stdout does not matter."""
    return html.escape(escaped(text)).encode("ascii", "xmlcharrefreplace").decode()
