"""One SQLite file, shared by the processes of one machine."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"rTTL", "big")
_BUSY_SECONDS = 5.0
_TICK = 0.001  # of SQLite's clock
_NOW = "((julianday('now') - 2440587.5) * 86400)"
_SCHEMA = (
    "CREATE TABLE records (key TEXT PRIMARY KEY, data BLOB NOT NULL,"
    " written_at REAL NOT NULL, expires_at REAL NOT NULL)",
    "CREATE INDEX records_by_expiry ON records (expires_at)",
    "CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, expires_at REAL NOT NULL)",
    "CREATE INDEX leases_by_expiry ON leases (expires_at)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)


class SqliteStore:
    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._last_notice = 0
        try:
            self._claim_file()
            self._use_write_ahead_log()
        except BaseException:
            self._db.close()
            raise

    def _claim_file(self) -> None:
        with self._writing():
            owner, version, objects = self._db.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if (owner, version, objects) == (0, 0, 0):
                for statement in _SCHEMA:
                    self._db.execute(statement)
            elif owner != _APPLICATION_ID:
                raise ValueError("the file is another program's database; name a new file")
            elif version > FORMAT:
                raise ValueError(f"it has the newer format {version}; upgrade scrapy-robots-ttl")
            # Added beside the tables of the first release, whose workers may share the file.
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS notices (id INTEGER PRIMARY KEY AUTOINCREMENT,"
                " data BLOB NOT NULL, expires_at REAL NOT NULL)"
            )
            # Also on every later opening: it proves that the file can be written.
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def _use_write_ahead_log(self) -> None:
        # This switch ignores the busy timeout, and workers that start together meet here.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._db.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _writing(self) -> Iterator[float]:
        """A transaction that holds the write lock, and the time at which it got it."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db.execute(f"SELECT {_NOW}").fetchone()[0]

    def get(self, key: str) -> tuple[bytes, float] | None:
        row: tuple[bytes, float] | None = self._db.execute(
            f"SELECT CAST(data AS BLOB), {_NOW} - written_at FROM records"
            f" WHERE key = ? AND expires_at > {_NOW}",
            (key,),
        ).fetchone()
        return row

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        # Read the clock first: time spent waiting for the lock must not make the data newer.
        written_at = self._db.execute(f"SELECT {_NOW}").fetchone()[0] - age
        with self._writing() as now:
            self._db.execute("DELETE FROM records WHERE expires_at <= ?", (now,))
            self._db.execute(
                "INSERT OR REPLACE INTO records SELECT :key, :data, :written_at, :now + :keep"
                " WHERE NOT EXISTS (SELECT 1 FROM records"
                "  WHERE key = :key AND written_at > :written_at AND written_at <= :now)",
                {"key": key, "data": data, "written_at": written_at, "now": now, "keep": keep},
            )

    def delete(self, key: str) -> None:
        self._db.execute("DELETE FROM records WHERE key = ?", (key,))

    def keys(self) -> list[str]:
        rows = self._db.execute(f"SELECT key FROM records WHERE expires_at > {_NOW}")
        return [key for (key,) in rows]

    def acquire(self, name: str, holder: str, seconds: float) -> float:
        with self._writing() as now:
            self._db.execute("DELETE FROM leases WHERE expires_at <= ?", (now,))
            taken = self._db.execute(
                "SELECT expires_at FROM leases WHERE name = ? AND holder != ?", (name, holder)
            ).fetchone()
            if taken is not None:
                return float(taken[0] - now)
            self._db.execute(
                "INSERT OR REPLACE INTO leases VALUES (?, ?, ?)", (name, holder, now + seconds)
            )
            return 0.0

    def release(self, name: str, holder: str, after: float) -> None:
        self._db.execute(
            f"UPDATE leases SET holder = '', expires_at = {_NOW} + ? WHERE name = ? AND holder = ?",
            (after + _TICK if after else 0, name, holder),
        )

    def post(self, data: bytes, seconds: float) -> None:
        with self._writing() as now:
            self._db.execute("DELETE FROM notices WHERE expires_at <= ?", (now,))
            self._db.execute("INSERT INTO notices VALUES (NULL, ?, ?)", (data, now + seconds))

    def notices(self) -> list[tuple[bytes, float]]:
        query = f"SELECT id, data, expires_at - {_NOW} FROM notices WHERE id > ? ORDER BY id"
        rows = self._db.execute(query, (self._last_notice,)).fetchall()
        self._last_notice = rows[-1][0] if rows else self._last_notice
        return [(data, left) for _, data, left in rows if left > 0]

    def close(self) -> None:
        self._db.close()
