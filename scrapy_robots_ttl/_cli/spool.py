"""Values that are too many for memory, filed by key in a temporary SQLite table."""

import marshal
import sqlite3
import weakref
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any


class Spool:
    """A value is text, bytes, a number or a plain tuple of those.

    The values of a key come back by their *rank*, and then in the order that they were added.
    """

    def __init__(self) -> None:
        # A temporary file, which the garbage collector may close from any thread.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE spool (key, rank, value)")
        weakref.finalize(self, self._db.close)

    def add(self, key: str, value: Any, rank: int = 0) -> None:
        row = (_as_bytes(key), rank, marshal.dumps(value))
        self._db.execute("INSERT INTO spool VALUES (?, ?, ?)", row)

    def get(self, key: str) -> Iterator[Any]:
        # Built at the first look-up, since an index makes adding several times slower.
        self._db.execute("CREATE INDEX IF NOT EXISTS by_key ON spool (key, rank)")
        query = "SELECT value FROM spool WHERE key = ? ORDER BY rank, rowid"
        for (value,) in self._db.execute(query, (_as_bytes(key),)):
            yield marshal.loads(value)

    def groups(self) -> Iterator[tuple[str, Iterator[Any]]]:
        """Each key in order, with its values."""
        rows = self._db.execute("SELECT key, value FROM spool ORDER BY key, rank, rowid")
        for key, group in groupby(rows, itemgetter(0)):
            yield key.decode(errors="surrogatepass"), (marshal.loads(row[1]) for row in group)


def _as_bytes(key: str) -> bytes:
    """SQLite refuses text with a lone surrogate, which a line of JSON can hold."""
    return key.encode(errors="surrogatepass")
