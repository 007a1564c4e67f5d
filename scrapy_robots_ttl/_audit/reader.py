"""Several audit logs as one stream of entries. A damaged line is named, and the rest is read."""

import json
import math
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._cli import files, output
from .._cli.spool import Spool
from .entries import AuditLine, FileLine, PauseLine, Problem, StartLine, damaged, parse
from .pace import LoggedPause
from .recorded import RecordedFiles


class LogLine(NamedTuple):
    log: str
    number: int
    text: str
    entry: AuditLine | Problem


class Logs:
    """It keeps the files and the pauses that it passes, which requests are held against."""

    def __init__(self, paths: Sequence[str]) -> None:
        """A path that cannot be opened is refused at once."""
        # Oldest first: after a rotation, a run's robots.txt is in the file before its decisions.
        self._paths = sorted(paths, key=_first_time)
        self.files = RecordedFiles()
        self._pauses = Spool()

    def read(self, progress_label: str | None = None) -> Iterator[LogLine]:
        """A log or a run that was given before, under any name, is left out."""
        for line in _without_copies(self._paths, progress_label):
            log, number, text, entry = line
            if isinstance(entry, FileLine) and not self.files.add(entry):
                changed = Problem(
                    "changed_file", "the body does not match its sha256", entry.source
                )
                line = LogLine(log, number, text, changed)
            elif isinstance(entry, PauseLine):
                pause = LoggedPause(
                    entry.time, entry.run, entry.seconds, entry.asked_by, log, number
                )
                self._pauses.add(entry.pace_group, tuple(pause), rank=pause.time)
            yield line

    def pauses_of(self, pace_group: str) -> Iterator[LoggedPause]:
        """In order of time."""
        return map(LoggedPause._make, self._pauses.get(pace_group))


def is_empty(path: str) -> bool:
    return not files.is_stream(path) and next(_lines_of(path), None) is None


def _first_time(path: str) -> float:
    if files.is_stream(path):
        return math.inf
    times = (line.entry.time for line in _lines_of(path) if isinstance(line.entry, AuditLine))
    return next(times, math.inf)


def _without_copies(paths: Sequence[str], progress_label: str | None) -> Iterator[LogLine]:
    """Skips each stretch of lines that repeats an earlier stretch, at 8 bytes for each line read.

    Equal lines alone prove nothing: versions 1 and 2 have no ids, so two requests for one URL in
    one millisecond are two equal lines. A copy begins where a log or a run begins.
    """
    hashes = array("q")
    # Where each start line is in the hashes, so that many runs need no search.
    starts: dict[str, int] = {}
    copied = 0
    for path in paths:
        # The hashes of the stretch that the coming lines may repeat.
        original: Iterator[int] | None = None
        for line in _lines_of(path, progress_label):
            digest = hash(line.text)
            if isinstance(line.entry, StartLine):
                original = _from(starts.setdefault(line.text, len(hashes)), hashes)
            elif original is None:
                original = _from(hashes.index(digest) if digest in hashes else len(hashes), hashes)
            if next(original, None) == digest:
                copied += 1
            else:
                hashes.append(digest)
                yield line
    if copied:
        output.note(f"lines that were given more than once count once ({copied} left out)")


def _from(start: int, hashes: Sequence[int]) -> Iterator[int]:
    return (hashes[index] for index in range(start, len(hashes)))


def _lines_of(path: str, progress_label: str | None = None) -> Iterator[LogLine]:
    """Those that are not blank."""
    number = 0
    try:
        for number, text in enumerate(files.lines(path, progress_label), 1):
            text = text.removeprefix("\ufeff")  # each of several joined files may have the mark
            if stripped := text.strip():
                yield LogLine(path, number, stripped, entry_of(text))
    except files.BrokenGzip as error:
        yield LogLine(path, number + 1, path, Problem("torn_line", str(error)))


def entry_of(text: str) -> AuditLine | Problem:
    try:
        # msgspec's own decoder refuses the lone surrogates that stand for a file's odd bytes.
        return parse(json.loads(text))
    except (ValueError, RecursionError):
        if text.endswith("\n") or len(text) == files.MAX_LINE:
            return damaged("not JSON")
        return Problem("torn_line", "the last line is cut short, as by a crash")
