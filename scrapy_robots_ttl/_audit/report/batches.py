"""The entries of the logs, sorted by site on disk.

Most lines differ from an earlier one only in their time and URL. Such lines make one batch, which
is stored and accounted for once.
"""

import marshal
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..entries import DecisionLine, PauseLine, ReplyLine

Event = DecisionLine | ReplyLine | PauseLine
_KINDS = (DecisionLine, ReplyLine, PauseLine)
#: The batches in memory go to disk at whichever of these comes first.
_MAX_BATCHES = 10_000
_MAX_LINES = 200_000


class Batch(NamedTuple):
    #: The first of its lines to be read.
    example: Event
    #: The time of each line, earliest first.
    times: Sequence[int]


class Batches:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file
        self._db.execute("CREATE TABLE batches (origin, first, kind, example, times)")
        self._open: dict[tuple[object, ...], tuple[Event, list[int]]] = {}
        self._lines = 0

    def add(self, event: Event) -> None:
        all_but_time_and_url = event[2:]
        _, times = self._open.setdefault(all_but_time_and_url, (event, []))
        times.append(event.time)
        self._lines += 1
        if len(self._open) >= _MAX_BATCHES or self._lines >= _MAX_LINES:
            self._store()

    def by_site(self) -> Iterator[tuple[str, Iterator[Batch]]]:
        """Each origin in order, with its batches in the order of their first lines."""
        self._store()
        query = "SELECT origin, kind, example, times FROM batches ORDER BY origin, first, rowid"
        for origin, rows in groupby(self._db.execute(query), itemgetter(0)):
            yield origin, (_unpack(kind, example, times) for _, kind, example, times in rows)

    def close(self) -> None:
        self._db.close()

    def _store(self) -> None:
        rows = (_pack(example, sorted(times)) for example, times in self._open.values())
        self._db.executemany("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", rows)
        self._open.clear()
        self._lines = 0


def _pack(example: Event, times: list[int]) -> tuple[str, int, int, bytes, bytes]:
    kind = _KINDS.index(type(example))
    values = marshal.dumps(tuple(example))
    return example.origin, times[0], kind, values, array("q", times).tobytes()


def _unpack(kind: int, values: bytes, times: bytes) -> Batch:
    return Batch(_KINDS[kind]._make(marshal.loads(values)), array("q", times))
