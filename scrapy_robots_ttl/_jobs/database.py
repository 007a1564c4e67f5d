"""The SQLite file that holds a job's requests while it runs, and after a kill."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

FORMAT = 1
FILE_NAME = "robots-ttl.sqlite3"
#: A process that was killed a moment ago may still hold the lock.
_BUSY_SECONDS = 1.0
_SCHEMA = (
    # A row is `taken` from its pop until Scrapy has finished with the request.
    "CREATE TABLE requests (id INTEGER PRIMARY KEY, lane TEXT NOT NULL, rank INTEGER NOT NULL,"
    " is_start INTEGER NOT NULL, key TEXT, data BLOB NOT NULL, position INTEGER NOT NULL,"
    " taken INTEGER NOT NULL DEFAULT 0)",
    "CREATE INDEX in_order ON requests (lane, rank, is_start, position) WHERE taken = 0",
    "CREATE UNIQUE INDEX kept_once ON requests (key) WHERE key IS NOT NULL AND taken = 0",
    # The keys of the requests that are or were kept, and whether start() may yield one again.
    "CREATE TABLE kept (key TEXT PRIMARY KEY, awaits_start INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE seen_file (size INTEGER)",
    "INSERT INTO seen_file VALUES (NULL)",
    f"PRAGMA user_version = {FORMAT}",
)
_ROW = "lane, rank, is_start, key, data"


class Row(NamedTuple):
    lane: str
    #: The priority, negated.
    rank: float
    #: At one priority, Scrapy takes start requests after the others.
    is_start: bool
    #: For a request that is or was kept, what equal requests have in common.
    key: str | None
    data: bytes


class JobDatabase:
    """All changes go into one transaction, which :meth:`commit` ends and begins again."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        #: Where a damaged file was moved to, if one was found.
        self.damaged_file = _move_aside_if_damaged(self.path)
        self._db = _connect(self.path)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("BEGIN IMMEDIATE")
        #: False if a run that did not stop cleanly has left it.
        self.is_new = not self._value("PRAGMA user_version")
        if self.is_new:
            for statement in _SCHEMA:
                self._db.execute(statement)
        self._ids = itertools.count(self._value("SELECT ifnull(max(id), 0) + 1 FROM requests"))
        #: How long ``requests.seen`` is in the state that a commit stores.
        self.seen_size: int = self._value("SELECT size FROM seen_file") or 0

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    # At the start

    def put_back_taken(self) -> None:
        # A taken request that an equal one waits behind is not needed.
        self._db.execute("UPDATE OR IGNORE requests SET taken = 0 WHERE taken = 1")
        self._db.execute("DELETE FROM requests WHERE taken = 1")

    def expect_kept_from_start(self) -> set[str]:
        """Expect start() to yield each kept request again. Returns the lanes that have any."""
        kept = "FROM requests WHERE key IS NOT NULL AND taken = 0"
        self._db.execute("DELETE FROM kept")
        self._db.execute(f"INSERT INTO kept SELECT key, 1 {kept}")
        return {lane for (lane,) in self._db.execute(f"SELECT DISTINCT lane {kept}")}

    def lanes(self) -> list[tuple[str, int, float]]:
        """The name, length and rank of each."""
        return self._db.execute(
            "SELECT lane, count(*), min(rank) FROM requests WHERE taken = 0 GROUP BY lane"
        ).fetchall()

    def salvage(self) -> Iterator[Row]:
        """The requests of the damaged file, up to the damage."""
        if self.damaged_file is None:
            return
        with suppress(sqlite3.DatabaseError), closing(_connect(self.damaged_file)) as damaged:
            damaged.execute("PRAGMA writable_schema = ON")  # or a short file is refused outright
            rows = damaged.execute(f"SELECT {_ROW} FROM requests")
            yield from map(Row._make, rows)

    # While the job runs

    def add(self, rows: Iterable[Row], *, is_lifo: bool) -> int:
        """Returns how many were added. A row is not if one with its key is waiting."""
        direction = -1 if is_lifo else 1
        values = ((n, *row, direction * n) for row, n in zip(rows, self._ids, strict=False))
        insert = "INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, 0)"
        return self._db.executemany(insert, values).rowcount

    def first_two(self, lane: str) -> list[tuple[int, Row]]:
        """The lane's next requests, each with its id."""
        found = self._db.execute(
            f"SELECT id, {_ROW} FROM requests WHERE lane = ? AND taken = 0"
            " ORDER BY rank, is_start, position LIMIT 2",
            (lane,),
        )
        return [(row_id, Row(*row)) for row_id, *row in found]

    def take(self, row_id: int) -> None:
        self._db.execute("UPDATE requests SET taken = 1 WHERE id = ?", (row_id,))

    def delete(self, row_id: int) -> None:
        self._db.execute("DELETE FROM requests WHERE id = ?", (row_id,))

    def note_kept(self, key: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO kept VALUES (?, 0)", (key,))

    def was_kept(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM kept WHERE key = ?", (key,)).fetchone() is not None

    def claim_start_request(self, key: str) -> bool:
        """True, once, if an earlier run kept a request with this key."""
        claim = "UPDATE kept SET awaits_start = 0 WHERE key = ? AND awaits_start = 1"
        return self._db.execute(claim, (key,)).rowcount > 0

    def commit(self, *, is_durable: bool = False) -> None:
        """A commit survives a kill. One that *is_durable* survives a power cut too."""
        self._db.execute("UPDATE seen_file SET size = ?", (self.seen_size,))
        self._db.execute("COMMIT")
        if is_durable:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._db.execute("BEGIN IMMEDIATE")

    # At the close

    def rows_of(self, lane: str, *, with_key: bool) -> Iterator[Row]:
        """The requests that wait in a lane, by priority and then oldest first."""
        rows = self._db.execute(
            f"SELECT {_ROW} FROM requests"
            " WHERE lane = ? AND taken = 0 AND (key IS NOT NULL) = ? ORDER BY rank, is_start, id",
            (lane, with_key),
        )
        return map(Row._make, rows)

    def close(self) -> None:
        """Changes since the last commit are undone."""
        self._db.close()


def is_newer(directory: Path) -> bool:
    """Whether a later release wrote it. Raises sqlite3.OperationalError if it is in use."""
    return bool((_pragma(directory / FILE_NAME, "user_version") or 0) > FORMAT)


def _pragma(path: Path, name: str) -> Any:
    """None if the file is missing, or too damaged to answer."""
    if not path.exists():
        return None
    try:
        with closing(_connect(path)) as database:
            return database.execute(f"PRAGMA {name}").fetchone()[0]
    except sqlite3.OperationalError:  # not damage: the file is locked, or cannot be opened
        raise
    except sqlite3.DatabaseError:
        return None


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
    # It keeps a second crawl out, and needs no shared memory, which a network drive lacks.
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def _move_aside_if_damaged(path: Path) -> Path | None:
    if not path.exists() or _pragma(path, "quick_check(1)") == "ok":
        return None
    damaged = path.with_name(f"damaged-{path.name}")
    with suppress(FileNotFoundError):
        Path(f"{path}-wal").replace(f"{damaged}-wal")
    return path.replace(damaged)
