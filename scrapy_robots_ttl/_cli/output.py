"""Tables for people and JSON for programs. No text from outside can act on a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskProgressColumn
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


def say(*lines: str) -> None:
    print(*map(_encodable, lines), sep="\n")


def note(message: str) -> None:
    print(f"scrapy robots: {shown(message, limit=1000)}", file=sys.stderr)


def document(**fields: object) -> None:
    print(json.dumps({"version": FORMAT, **fields}, indent=2))


def long_document(name: str, values: Iterable[object], fields: Mapping[str, object]) -> int:
    """Prints a list as it comes, and then the other *fields*. Returns the list's length."""
    count = 0
    print(f'{{"version": {FORMAT}, "{name}": [', end="")
    for count, value in enumerate(values, 1):
        print("," * (count > 1) + "\n  " + json.dumps(value), end="")
    print("\n], " + json.dumps(fields).removeprefix("{"))
    return count


def totals(counts: dict[str, int]) -> None:
    say(" ".join(f"{name}: {count}." for name, count in counts.items()))


@contextmanager
def progress(what: str, total: int, *, counts: bool = False) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal's stderr, and the function that advances it."""
    if not sys.stderr.isatty() or total <= 1:
        yield lambda steps: None
        return
    how_far = MofNCompleteColumn() if counts else TaskProgressColumn()
    columns = [*Progress.get_default_columns()[:2], how_far]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        yield partial(bar.advance, bar.add_task(what, total=total))


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[_encodable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        drawn = Table(box=None, pad_edge=False, header_style="bold")
        for heading in headings:
            drawn.add_column(heading, overflow="fold")
        for row in cells:
            drawn.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
        Console().print(drawn)
        return
    lines = [headings, *cells]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
