"""Several audit logs as one stream of entries. A damaged line is named, and the rest is read."""

import json
import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._cli import files, output
from .entries import DamagedLine, Entry, NewerFormat, StartLine, parse


@dataclass(frozen=True)
class Damage:
    """Stands in for a line that cannot be read."""

    #: "damaged_line", "torn_line" or "newer_format"
    kind: str
    detail: str


class LogLine(NamedTuple):
    log: str
    number: int
    entry: Entry | Damage


def read(paths: Sequence[str], progress_label: str | None = None) -> Iterator[LogLine]:
    """A log or a run that was given before, under any name, is left out.

    A path that cannot be opened is refused at once, before the first line.
    """
    # Oldest first: after a rotation, a run's robots.txt is in the file before its decisions.
    return _without_copies(sorted(paths, key=_first_time), progress_label)


def is_empty(path: str) -> bool:
    return not files.is_stream(path) and next(_lines_of(path), None) is None


def _first_time(path: str) -> float:
    if files.is_stream(path):
        return math.inf
    for _, line in _lines_of(path):
        if not isinstance(line.entry, Damage):
            return line.entry.time
    return math.inf


def _without_copies(paths: Sequence[str], progress_label: str | None) -> Iterator[LogLine]:
    copies = _Copies()
    for path in paths:
        is_first = True
        for text, line in _lines_of(path, progress_label):
            if is_first or isinstance(line.entry, StartLine):
                copies.look_for(text, is_start=isinstance(line.entry, StartLine))
                is_first = False
            if copies.is_new(text):
                yield line
    if copies.lines:
        output.note(f"lines that were given more than once count once ({copies.lines} left out)")


def _lines_of(path: str, progress_label: str | None = None) -> Iterator[tuple[str, LogLine]]:
    """Each line that is not blank, as text and as read."""
    number = 0
    try:
        for number, text in enumerate(files.lines(path, progress_label), 1):
            stripped = text.strip()
            if stripped:
                yield stripped, LogLine(path, number, _entry_of(text))
    except files.BrokenGzip as error:
        yield path, LogLine(path, number + 1, Damage("torn_line", str(error)))


def _entry_of(text: str) -> Entry | Damage:
    try:
        return parse(json.loads(text))
    except NewerFormat as error:
        return Damage("newer_format", str(error))
    except (DamagedLine, ValueError, RecursionError):
        if text.endswith("\n") or len(text) == files.MAX_LINE:
            return Damage("damaged_line", str(DamagedLine()))
        return Damage("torn_line", "the last line is cut short, as by a crash")


class _Copies:
    """Finds a stretch of lines that repeats an earlier stretch, at 8 bytes for each line read.

    Equal lines alone prove nothing: versions 1 and 2 have no ids, so two requests for one URL in
    one millisecond are two equal lines. A copy begins where a log or a run begins.
    """

    def __init__(self) -> None:
        self.lines = 0
        self._hashes = array("q")
        #: Where each start line is in the hashes, so that many runs need no search.
        self._starts: dict[str, int] = {}
        #: While a copy is being read, the hashes of its original.
        self._expected: Iterator[int] = iter(())

    def look_for(self, text: str, *, is_start: bool) -> None:
        """A copy may begin with this line."""
        end = len(self._hashes)
        if is_start:
            start = self._starts.setdefault(text, end)
        elif hash(text) in self._hashes:
            start = self._hashes.index(hash(text))
        else:
            start = end
        self._expected = (self._hashes[index] for index in range(start, end))

    def is_new(self, text: str) -> bool:
        if next(self._expected, None) == hash(text):
            self.lines += 1
            return False
        self._hashes.append(hash(text))
        return True
