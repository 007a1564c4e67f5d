"""One SQLite file, shared by the processes of one machine."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"rTTL", "big")
_BUSY_SECONDS = 5.0
_TICK = 0.001  # of SQLite's clock
_WALL_CLOCK = "((julianday('now') - 2440587.5) * 86400)"
#: A file of an earlier release gains the tables that it lacks.
_SCHEMA = (
    "TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, data BLOB NOT NULL,"
    " written_at REAL NOT NULL, expires_at REAL NOT NULL)",
    "INDEX IF NOT EXISTS records_by_expiry ON records (expires_at)",
    "TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL,"
    " expires_at REAL NOT NULL) WITHOUT ROWID",
    "TABLE IF NOT EXISTS notices (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL,"
    " expires_at REAL NOT NULL)",
    # One row: the store's time at its last write, and how far it is ahead of the wall clock.
    "TABLE IF NOT EXISTS clock AS SELECT 0.0 AS last_write, 0.0 AS ahead",
)


class Put(NamedTuple):
    data: bytes
    age: float
    keep: float
    #: By ``time.monotonic``. Time spent waiting to be written must not make the data newer.
    asked_at: float


class SqliteStore:
    """Its clock never goes back, so that a wall clock that is set back lengthens no wait."""

    _synchronous = "NORMAL"

    def __init__(self, path: str) -> None:
        self._path = path
        self._connect()

    def _connect(self) -> None:
        self._db = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._last_notice = 0
        try:
            self._run(f"PRAGMA synchronous = {self._synchronous}")
            self._claim_file()
            self._use_write_ahead_log()
        except BaseException:
            self._db.close()
            raise

    def _claim_file(self) -> None:
        """Create our tables, unless the file is another program's or a later release's."""
        self._run("BEGIN IMMEDIATE")
        with self._db:
            [(owner, version, objects)] = self._run(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            )
            if owner != _APPLICATION_ID and (owner, version, objects) != (0, 0, 0):
                raise sqlite3.DatabaseError(
                    "the file is another program's database; name a new file"
                )
            if version > FORMAT:
                raise ValueError(f"it has the newer format {version}; upgrade scrapy-robots-ttl")
            for statement in _SCHEMA:
                self._run("CREATE " + statement)
            # Also on every later opening: it proves that the file can be written.
            self._run(f"PRAGMA application_id = {_APPLICATION_ID}")
            self._run(f"PRAGMA user_version = {FORMAT}")

    def _use_write_ahead_log(self) -> None:
        # This switch ignores the busy timeout, and workers that start together meet here.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._run("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[float]:
        """A transaction that holds the write lock, and the time at which it got it."""
        self._run("BEGIN IMMEDIATE")
        with self._db:
            self._run(
                f"UPDATE clock SET ahead = max(ahead, last_write - {_WALL_CLOCK}),"
                f" last_write = max(last_write, {_WALL_CLOCK} + ahead)"
            )
            yield self._run("SELECT last_write FROM clock")[0][0]

    def _now(self) -> float:
        [(now, last_write)] = self._run(f"SELECT {_WALL_CLOCK} + ahead, last_write FROM clock")
        if now >= last_write:
            return float(now)
        with self._writing() as corrected:
            return corrected

    # Records

    def get(self, key: str) -> tuple[bytes, float] | None:
        # Most lookups miss, and those need no second statement for the time.
        query = "SELECT CAST(data AS BLOB), written_at, expires_at FROM records WHERE key = ?"
        rows = self._run(query, key)
        if not rows:
            return None
        [(data, written_at, expires_at)], now = rows, self._now()
        return (data, now - written_at) if expires_at > now else None

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        self._put_all({key: Put(data, age, keep, time.monotonic())})

    def _put_all(self, puts: dict[str, Put]) -> None:
        with self._writing() as now:
            monotonic_now = time.monotonic()
            self._run("DELETE FROM records WHERE expires_at <= ?", now)
            self._run("DELETE FROM leases WHERE expires_at <= ?", now)
            for key, put in puts.items():
                asked_at = now - (monotonic_now - put.asked_at)
                written_at = asked_at - put.age
                self._run(
                    "INSERT OR REPLACE INTO records SELECT ?, ?, ?, ? WHERE NOT EXISTS"
                    " (SELECT 1 FROM records WHERE key = ? AND written_at > ? AND written_at <= ?)",
                    *(key, put.data, written_at, asked_at + put.keep),
                    *(key, written_at + _TICK, now),
                )

    def delete(self, key: str) -> None:
        self._run("DELETE FROM records WHERE key = ?", key)

    def keys(self) -> list[str]:
        rows = self._run("SELECT key FROM records WHERE expires_at > ?", self._now())
        return [key for (key,) in rows]

    # Leases

    def acquire(self, name: str, holder: str, seconds: float) -> float:
        with self._writing() as now:
            query = (
                "SELECT expires_at FROM leases WHERE name = ? AND holder != ? AND expires_at > ?"
            )
            if taken := self._run(query, name, holder, now):
                return float(taken[0][0] - now)
            self._run("INSERT OR REPLACE INTO leases VALUES (?, ?, ?)", name, holder, now + seconds)
            return 0.0

    def release(self, name: str, holder: str, after: float) -> None:
        with self._writing() as now:
            opens_at = now + after + _TICK if after else now
            query = "UPDATE leases SET holder = '', expires_at = ? WHERE name = ? AND holder = ?"
            self._run(query, opens_at, name, holder)

    # Notices

    def post(self, data: bytes, seconds: float) -> None:
        with self._writing() as now:
            self._run("DELETE FROM notices WHERE expires_at <= ?", now)
            self._run("INSERT INTO notices VALUES (NULL, ?, ?)", data, now + seconds)

    def notices(self) -> list[tuple[bytes, float]]:
        query = "SELECT id, data, expires_at FROM notices WHERE id > ? ORDER BY id"
        rows = self._run(query, self._last_notice)
        if not rows:
            return []
        self._last_notice, now = rows[-1][0], self._now()
        return [(data, expires_at - now) for _, data, expires_at in rows if expires_at > now]

    def close(self) -> None:
        self._db.close()
