"""The items of a list or a feed, as Scrapy or a spreadsheet saves it, one at a time."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from scrapy.exceptions import UsageError

from .files import MAX_LINE
from .targets import is_blank_or_comment, looks_like_url

DEFAULT_FIELD = "url"
MAX_FIELDS_NAMED = 50
#: The format is told from this many lines.
_FIRST_LINES = 20
#: An array of items, or an indented object. A line such as "[1] a note" is neither.
_JSON_START = re.compile(r'\s*(?:\[\s*(?:[{"\]]|$)|\{[ \t]*\n)')
#: Brackets are skipped like commas, since ``scrapy crawl -o`` appends one array to another.
_ITEM_START = re.compile(r"[^\s,\[\]]")
_ITEM_START_AFTER_DAMAGE = re.compile(r"\n[ \t\[]*\{")
_CHARACTERS_PER_READ = 64 * 1024
_CSV_NAME = re.compile(r"\.[ct]sv(?:\.gz)?$", re.IGNORECASE)
#: A header of one name fits them all and gets the first, which no URL holds.
_DELIMITERS = "\t,;|"
#: Scrapy's CSV exporter joins the values of a list with commas.
_BETWEEN_URLS = re.compile(r",\s*(?=https?://)")

#: The line on which each starts, and a dict of fields, any other value, or an Unreadable.
Items = Iterator[tuple[int, object]]


class Unreadable(NamedTuple):
    problem: str


def items(name: str, lines: Iterator[str], field: str | None) -> Items:
    """Raises UsageError for CSV that has no column for *field*."""
    first_lines = list(islice(lines, _FIRST_LINES))
    lines = chain(first_lines, lines)
    if _JSON_START.match("".join(first_lines)):
        return _json_items(lines)
    if header := _csv_header(name, first_lines, field):
        return _csv_items(lines, *header)
    return _one_to_a_line(lines)


def same_name(name: str, other: str) -> bool:
    return name.strip().casefold() == other.strip().casefold()


def no_such_field(name: str, field: str, found: Iterable[str]) -> UsageError:
    names = ", ".join(islice(filter(None, found), MAX_FIELDS_NAMED)) or "none"
    return UsageError(
        f"{name} has no field {field!r}; name the one that holds the URL with --field. "
        f"Its fields are: {names}"
    )


def _one_to_a_line(lines: Iterator[str]) -> Items:
    """URLs, or the JSON objects of an audit log or a JSON Lines feed."""
    for number, line in enumerate(map(str.strip, lines), 1):
        if is_blank_or_comment(line):
            continue
        try:
            yield number, json.loads(line) if line.startswith("{") else line
        except (ValueError, RecursionError):
            yield number, Unreadable("is neither a URL nor a whole line of JSON")


def _csv_header(
    name: str, first_lines: list[str], field: str | None
) -> tuple[int, str, list[str]] | None:
    """Its line, delimiter and names, or None if the file is no CSV."""
    filled = [line.strip() for line in first_lines if not is_blank_or_comment(line)]
    if not filled or any(line.startswith('{"') for line in filled[:2]):
        return None
    csv.field_size_limit(MAX_LINE)  # an item may hold a whole page
    rows = []
    for number, line in enumerate(first_lines, 1):  # a title may stand above the header
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                rows.append([cell.strip() for cell in cells])
                if any(same_name(cell, field or DEFAULT_FIELD) for cell in cells):
                    return number, delimiter, rows[-1]
        if looks_like_url(line.strip()):
            break  # the URLs have begun, and to take them for a title would lose them
    # One sign is not enough: a plain list may be saved as .csv, or start with a mistake.
    signs = [field is not None, bool(_CSV_NAME.search(name)), not looks_like_url(filled[0])]
    if sum(signs) < 2:
        return None
    names = [[cell for cell in row if cell and not looks_like_url(cell)] for row in rows]
    widest = max(names, key=len, default=[])
    raise no_such_field(name, field or DEFAULT_FIELD, widest)


def _csv_items(lines: Iterator[str], header_line: int, delimiter: str, names: list[str]) -> Items:
    below_header = islice(lines, header_line, None)
    rows = csv.reader(below_header, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = header_line + rows.line_num + 1
        try:
            cells = [cell.strip() for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            yield line, Unreadable(f"is no row of CSV ({error})")
            continue
        if any(cells[len(names) :]):
            yield line, Unreadable("has more cells than the header; is a value missing its quotes?")
        elif any(cells) and cells != names:  # a feed that was appended to has its header again
            fields: dict[str, list[str]] = {}
            for name, cell in zip(names, cells, strict=False):
                fields.setdefault(name, []).extend(_BETWEEN_URLS.split(cell))
            yield line, fields


def _json_items(lines: Iterator[str]) -> Items:
    """The values in a JSON array, indented or not. After damage, it goes on at the next item."""
    text, decoder, next_item = _JsonText(lines), json.JSONDecoder(), _ITEM_START
    while text.skip_to(next_item):
        next_item = _ITEM_START
        try:
            value, end = decoder.raw_decode(text.data, text.position)
        except (ValueError, RecursionError) as error:
            # No JSON string holds a line end, so an error before one is not for lack of text.
            is_damaged = "\n" in text.data[getattr(error, "pos", 0) :]
            if is_damaged or not text.read_more():
                yield text.line, Unreadable("starts an item that is damaged or cut short")
                next_item = _ITEM_START_AFTER_DAMAGE
        else:
            yield text.line, value
            text.move_to(end)


class _JsonText:
    """The part of a JSON feed that has been read, and our place in it."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self.data, self.position, self.line = "", 0, 1

    def move_to(self, position: int) -> None:
        self.line += self.data.count("\n", self.position, position)
        self.position = position

    def read_more(self) -> bool:
        """False at the end of the feed."""
        rest, more = self.data[self.position :], []
        # At least doubling it keeps a long item from being parsed again for each of its lines.
        wanted = max(len(rest), _CHARACTERS_PER_READ)
        while wanted > 0 and (line := next(self._lines, "")):
            more.append(line)
            wanted -= len(line)
        self.data, self.position = rest + "".join(more), 0
        return bool(more)

    def skip_to(self, pattern: re.Pattern[str]) -> bool:
        """Move to the last character of its next match. False at the end of the feed."""
        while not (found := pattern.search(self.data, self.position)):
            # The last line end stays, since a match may start with it.
            self.move_to(max(self.position, len(self.data) - 1))
            if not self.read_more():
                return False
        self.move_to(found.end() - 1)
        return True
