"""Tables for people and JSON for programs. No text from outside can act on a terminal."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, ProgressColumn, TaskProgressColumn
from rich.table import Table
from rich.text import Text

from .._text import escaped, shown

FORMAT = 1
#: On a terminal, a cell that is one of these words is coloured.
_STYLES = {
    "allowed": "green",
    "overridden": "yellow",
    "refused": "red",
    "unavailable": "red",
    "partly refused": "red",
    "now allowed": "red",
    "partly allowed": "red",
}
#: A piped column is padded up to this, so that one long cell does not widen every row.
_MAX_PADDING = 60


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return escaped(text).encode(encoding, "backslashreplace").decode(encoding)


def say(line: str = "") -> None:
    print(_encodable(line))


def note(message: str) -> None:
    print(f"scrapy robots: {shown(message, limit=1000)}", file=sys.stderr)


def document(**fields: object) -> None:
    print(json.dumps({"version": FORMAT, **fields}, indent=2))


class StreamedDocument:
    """A JSON document whose one long list is printed as it grows."""

    def __init__(self, list_name: str) -> None:
        self.count = 0
        print(f'{{"version": {FORMAT}, "{list_name}": [', end="")

    def add(self, value: object) -> None:
        if self.count:
            print(",", end="")
        print("\n  " + json.dumps(value), end="")
        self.count += 1

    def end(self, **fields: object) -> None:
        members = [f", {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items()]
        print("\n]" + "".join(members) + "}")


def totals(counts: dict[str, int]) -> None:
    say(" ".join(f"{name}: {count}." for name, count in counts.items()))


@contextmanager
def progress(
    what: str, total: int | None, *, counts: bool = False
) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal's stderr, and the function that advances it."""
    if not sys.stderr.isatty() or total == 1:
        yield lambda steps: None
        return
    how_far: ProgressColumn = TaskProgressColumn()
    if counts:
        how_far = MofNCompleteColumn()
    columns = [*Progress.get_default_columns()[:2], how_far]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        yield partial(bar.advance, bar.add_task(what, total=total))


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[_encodable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _draw_table(headings, cells)
    else:
        _print_plain_table(headings, cells)


def _draw_table(headings: Sequence[str], cells: list[list[str]]) -> None:
    drawn = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in cells:
        drawn.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
    Console().print(drawn)


def _print_plain_table(headings: Sequence[str], cells: list[list[str]]) -> None:
    lines = [headings, *cells]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
