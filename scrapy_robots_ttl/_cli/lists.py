"""The URLs in a list, an audit log or a feed, read one at a time."""

from collections.abc import Iterator
from typing import Any

from scrapy.exceptions import UsageError

from .._audit import entries
from .._audit.log import UNCHECKED
from .._gate.decision import WITHOUT_CONSENT
from . import feeds, files, targets
from .output import note
from .targets import Listed, Typed

_SKIPPED_LINES_NAMED = 10


class Skipped:
    """The lines of a command's lists that hold no URL."""

    def __init__(self) -> None:
        self.count = self._problems = 0

    def add(self, problem: str, count: int = 1) -> None:
        self.count += count
        if self._problems < _SKIPPED_LINES_NAMED:
            note(f"skipped {problem}")
        self._problems += 1

    def note_the_rest(self) -> None:
        if self._problems > _SKIPPED_LINES_NAMED:
            note(f"skipped {self.count} lines in all that hold no URL")


def read(
    path: str, known_origins: targets.KnownOrigins, skipped: Skipped, field: str | None = None
) -> Iterator[Listed]:
    """*path* is - for stdin. *field* names the field of a feed's items that holds the URL."""
    return targets.completed(_items(path, skipped, field), known_origins, skipped.add)


def _items(path: str, skipped: Skipped, field: str | None) -> Iterator[Typed | Listed]:
    name = "stdin" if path == files.STDIN else path
    column, line = _Column(field or feeds.DEFAULT_FIELD), 0
    for line, item in feeds.items(name, targets.list_lines(path, f"{name}, ", skipped.add), field):
        where = f"{name}, line {line}: "
        if isinstance(item, feeds.Unreadable):
            skipped.add(f"{where}it {item.problem}")
        elif isinstance(item, dict) and entries.is_of_a_log(item):
            yield from _in_audit_line(item, where, skipped)
        else:
            value = column.of(item, line) if isinstance(item, dict) else item
            # An ItemLoader leaves a list in each field.
            for one in value if isinstance(value, list) else [value]:
                yield Typed(str(one).strip(), where)
    if not line:
        raise UsageError(f"{name} has no URL")
    column.report_empty_items(name, skipped)


def _in_audit_line(fields: dict[str, Any], where: str, skipped: Skipped) -> Iterator[Listed]:
    entry = entries.parse(fields)
    if isinstance(entry, entries.Problem):
        skipped.add(where + entry.detail)
    elif isinstance(entry, entries.DecisionLine) and entry.fate not in entries.ON_A_RESPONSE:
        was_judged = entry.reason not in WITHOUT_CONSENT and entry.reason != UNCHECKED
        yield Listed(entry.url, entry.spider, entry.allowed and was_judged)


class _Column:
    """The field of a feed's items that holds the URL, and the items that have nothing in it."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._exists = False
        self._empty = self._first_empty = 0
        #: The fields of the empty items, in order, as keys.
        self._other_fields: dict[str, None] = {}

    def of(self, item: dict[str, Any], line: int) -> object:
        name = self._field
        if name not in item:
            name = next((other for other in item if feeds.same_name(other, name)), name)
        self._exists = self._exists or name in item
        value = item.get(name)
        if value not in (None, "", [""]):
            return value
        self._empty += 1
        self._first_empty = self._first_empty or line
        if len(self._other_fields) < feeds.MAX_FIELDS_NAMED:
            self._other_fields.update(dict.fromkeys(item))
        return []

    def report_empty_items(self, name: str, skipped: Skipped) -> None:
        if self._empty and not self._exists:
            raise feeds.no_such_field(name, self._field, self._other_fields)
        # An item may have no files. CSV writes its empty file_urls as an empty cell, and an
        # ItemLoader leaves the field out, so only the name tells that the field is a list.
        if self._empty and not self._field.lower().endswith("urls"):
            which = f"the items of {name} with nothing in {self._field!r}"
            skipped.add(
                f"{which}: {self._empty}, the first at line {self._first_empty}", self._empty
            )
