"""The report as one HTML file, to send to someone. ``page.html`` is its template."""

import sys
import tempfile
from itertools import chain, islice
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..._text import escaped
from . import words
from .chart import Chart
from .logs import Logs


class _Row(NamedTuple):
    """A site in the overview."""

    number: int
    cells: tuple[str, ...]
    tone: str
    first: int
    last: int
    sent: int
    refused: int

    @property
    def has_faults(self) -> bool:
        return self.tone == "faults"


def write(logs: Logs) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        finalize=_spelled_out,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html", globals={"words": words, "Chart": Chart})
    macros: Any = template.module
    sites = logs.sites()
    first_two = list(islice(sites, 2))
    rows: list[_Row] = []
    # The overview comes first and is known last, so the sections wait in a file.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as sections:
        for number, site in enumerate(chain(first_two, sites), 1):
            cells, tone = words.overview_row(site), words.tone(site)
            rows.append(_Row(number, cells, tone, site.first, site.last, site.sent, site.refused))
            if len(first_two) > 1:
                sections.write(macros.section(site, number))
            else:
                sections.write(macros.details(site))
        sections.seek(0)
        for piece in template.generate(logs=logs, rows=rows, sections=map(Markup, sections)):
            # As ASCII, so that the encoding of stdout does not matter.
            sys.stdout.write(piece.encode("ascii", "xmlcharrefreplace").decode())


def _spelled_out(value: object) -> object:
    """Autoescaping leaves control characters, which can hide or reorder text."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return escaped(value)
    return value
