"""The URLs in a list, an audit log or a feed, read one at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from scrapy.exceptions import UsageError

from .._audit import entries
from .._audit.log import UNCHECKED
from .._gate.decision import WITHOUT_CONSENT
from .._origin import origin_of
from . import feeds, files, output, targets
from .feeds import Item, Unreadable
from .targets import Typed

DEFAULT_FIELD = "url"
#: A URL that is already as the crawl would request it, which spares making a Request of it.
_PLAIN = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:[/?][A-Za-z0-9/?&=%+_.~-]*)?")
_CSV_NAME = re.compile(r"\.[ct]sv(?:\.gz)?$", re.IGNORECASE)
#: An array of items, or an indented object. A line such as "[1] a note" is neither.
_JSON_START = re.compile(r'\s*(?:\[\s*(?:[{"\]]|$)|\{[ \t]*\n)')
_MAX_URL = 65_536
#: The format is told from this many lines.
_FIRST_LINES = 20
_MAX_FIELDS_NAMED = 50


class Listed(NamedTuple):
    url: str
    #: From an audit log: whose request it was, and whether the rules let it out.
    spider: str | None = None
    was_allowed: bool = True


def read(
    path: str,
    known_origins: Callable[[], list[str]],
    mistakes: targets.Mistakes,
    field: str | None = None,
) -> Iterator[Listed]:
    """*path* is - for stdin. *field* names the field of a feed's items that holds the URL."""
    listing = _Listing(path, cache(known_origins), mistakes, field)
    yield from listing.urls()
    listing.finish()
    mistakes.close()


class _Listing:
    """One file, while it is read."""

    def __init__(
        self,
        path: str,
        known_origins: Callable[[], list[str]],
        mistakes: targets.Mistakes,
        field: str | None,
    ) -> None:
        self._path = path
        self._name = files.name_of(path)
        self._known_origins = known_origins
        self._mistakes = mistakes
        self._is_field_given = field is not None
        self._field = field or DEFAULT_FIELD
        self._is_empty = True
        self._without_scheme = 0
        self._has_field = False
        self._items_without_field = 0
        self._first_without_field = 0
        #: The fields of those items, in order, as keys.
        self._other_fields: dict[str, None] = {}

    def urls(self) -> Iterator[Listed]:
        for item in self._items():
            self._is_empty = False
            if isinstance(item, Unreadable):
                self._skip(item.line, f"it {item.problem}")
            elif not isinstance(item.value, dict):
                yield from self._of_value(item.line, item.value)
            elif entries.is_of_a_log(item.value):
                yield from self._of_audit_line(item.line, item.value)
            else:
                yield from self._of_fields(item.line, item.value)

    def finish(self) -> None:
        if self._is_empty:
            raise UsageError(f"{self._name} has no URL")
        if self._items_without_field and not self._has_field:
            raise self._no_such_field(self._other_fields)
        if self._items_without_field:
            self._mistakes.note_many(
                self._items_without_field,
                f"the items of {self._name} with nothing in {self._field!r}: "
                f"{self._items_without_field}, the first at line {self._first_without_field}",
            )
        if self._without_scheme:
            output.note(
                f"https:// is assumed where the scheme is missing ({self._without_scheme} URLs)"
            )

    def _items(self) -> Iterator[Item | Unreadable]:
        lines = self._lines()
        first_lines = list(islice(lines, _FIRST_LINES))
        all_lines = chain(first_lines, lines)
        if _JSON_START.match("".join(first_lines)):
            return feeds.json_items(all_lines)
        header = self._csv_header(first_lines)
        if header is not None:
            return feeds.csv_items(all_lines, header)
        return _one_to_a_line(all_lines)

    def _lines(self) -> Iterator[str]:
        count = 0
        try:
            for line in files.lines(self._path, "Reading URLs"):
                count += 1
                yield line
        except files.BrokenGzip as error:
            self._skip(count + 1, str(error))

    def _csv_header(self, first_lines: list[str]) -> feeds.Header | None:
        """None if the file is no CSV. Raises UsageError if it is CSV without our field."""
        filled = [line.strip() for line in first_lines if not targets.is_blank_or_comment(line)]
        if not filled or any(line.startswith('{"') for line in filled[:2]):
            return None
        headers = list(feeds.possible_headers(first_lines))
        for header in headers:
            if header.has(self._field):
                return header
        if not self._is_meant_as_csv(filled[0]):
            return None
        widest = max((header.names for header in headers), key=_count_names, default=[])
        raise self._no_such_field(widest)

    def _is_meant_as_csv(self, first_line: str) -> bool:
        signs = [
            self._is_field_given,
            _CSV_NAME.search(self._path) is not None,
            not targets.looks_like_url(first_line),
        ]
        # One sign is not enough: a plain list may be saved as .csv, or start with a mistake.
        return sum(signs) >= 2

    def _of_audit_line(self, line: int, fields: dict[str, Any]) -> Iterator[Listed]:
        entry = entries.parse(fields)
        if isinstance(entry, entries.Damage):
            self._skip(line, entry.detail)
        elif isinstance(entry, entries.DecisionLine) and entry.fate not in entries.ON_A_RESPONSE:
            was_judged = entry.reason not in WITHOUT_CONSENT and entry.reason != UNCHECKED
            yield Listed(entry.url, entry.spider, entry.allowed and was_judged)

    def _of_fields(self, line: int, fields: dict[str, Any]) -> Iterator[Listed]:
        name = self._field
        if name not in fields:
            name = next((other for other in fields if feeds.same_name(other, name)), name)
        self._has_field = self._has_field or name in fields
        value = fields.get(name)
        if value not in (None, "", [], [""]):
            yield from self._of_value(line, value)
            return
        self._items_without_field += 1
        self._first_without_field = self._first_without_field or line
        if len(self._other_fields) < _MAX_FIELDS_NAMED:
            self._other_fields.update(dict.fromkeys(fields))

    def _of_value(self, line: int, value: object) -> Iterator[Listed]:
        # An ItemLoader leaves a list in each field.
        values = value if isinstance(value, list) else [value]
        for one in values:
            try:
                yield Listed(self._url(Typed(str(one).strip(), self._where(line))))
            except UsageError as mistake:
                self._mistakes.note(mistake)

    def _url(self, typed: Typed) -> str:
        if len(typed.text) > _MAX_URL:
            raise typed.mistake("is too long for a URL")
        if _PLAIN.fullmatch(typed.text) and _has_origin(typed.text):
            return typed.text
        url = targets.url(typed, self._known_origins)
        if targets.lacks_scheme(typed):
            self._without_scheme += 1
        return url

    def _skip(self, line: int, problem: str) -> None:
        self._mistakes.note(UsageError(self._where(line) + problem))

    def _where(self, line: int) -> str:
        return f"{self._name}, line {line}: "

    def _no_such_field(self, found: Iterable[str]) -> UsageError:
        names = ", ".join(islice(filter(None, found), _MAX_FIELDS_NAMED)) or "none"
        return UsageError(
            f"{self._name} has no field {self._field!r}; name the one that holds the URL with "
            f"--field. Its fields are: {names}"
        )


def _one_to_a_line(lines: Iterable[str]) -> Iterator[Item | Unreadable]:
    """URLs, or the JSON objects of an audit log or a JSON Lines feed."""
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if targets.is_blank_or_comment(text):
            continue
        if not text.startswith("{"):
            yield Item(number, text)
            continue
        try:
            yield Item(number, json.loads(text))
        except (ValueError, RecursionError):
            yield Unreadable(number, "is neither a URL nor a whole line of JSON")


def _count_names(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell and not targets.looks_like_url(cell))


def _has_origin(url: str) -> bool:
    try:
        origin_of(url)
    except ValueError:
        return False
    return True
