"""The store of a crawl that names none: a SQLite file that is only a cache."""

import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings
from scrapy.utils.conf import closest_scrapy_cfg
from scrapy.utils.project import project_data_dir

from .._runtime import logger
from .._text import shown
from ._sqlite import Put, SqliteStore

FILE_NAME = "robots_ttl.sqlite3"
_MAX_BYTES = 256 * 1024 * 1024
#: Records are written this many at a time, or by the first poll for notices after this long.
_BATCH, _BATCH_SECONDS = 200, 2.0


@dataclass(frozen=True)
class DefaultFile:
    """What ROBOTS_TTL_STORE stands for when it is not set."""

    #: None in a project, which has its data directory.
    jobdir: str | None

    @classmethod
    def of(cls, settings: BaseSettings) -> "DefaultFile | None":
        # Only get_project_settings() sets this, so settings that a test builds do not have it.
        if settings["SETTINGS_MODULE"] and closest_scrapy_cfg():
            return cls(None)
        return cls(str(settings["JOBDIR"])) if settings["JOBDIR"] else None

    def path(self) -> Path:
        return Path(self.jobdir or project_data_dir(), FILE_NAME).absolute()

    def __str__(self) -> str:
        try:
            return str(self.path())
        except OSError as error:  # the data directory cannot be made
            return str(Path(error.filename, FILE_NAME))


class DefaultStore(SqliteStore):
    """It is called on the reactor, so it waits little, and it never waits for the disk."""

    _synchronous = "OFF"

    def __init__(self, file: Path, max_bytes: int = _MAX_BYTES) -> None:
        self._file = file
        self._max_bytes = max_bytes
        self._unwritten: dict[str, Put] = {}
        self._flushed_at = time.monotonic()
        self._is_damaged = False
        try:
            super().__init__(str(file))
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            self._replace_file()

    def _connect(self) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        # A site's file may have needed a login. SQLite gives its WAL files the same mode.
        self._file.touch(mode=0o600)
        self._inode = self._file.stat().st_ino
        super()._connect()
        self._run("PRAGMA busy_timeout = 1000")

    # Damage

    def _run(self, statement: str, *values: object) -> list[Any]:
        if self._is_damaged and not self._db.in_transaction:
            self._replace_file()
        try:
            return super()._run(statement, *values)
        except sqlite3.DatabaseError as error:
            self._is_damaged = _is_damage(error)
            raise

    def _replace_file(self) -> None:
        logger.warning("The store %s was damaged, and starts empty.", shown(self._file))
        self._is_damaged = False
        self._db.close()
        with suppress(FileNotFoundError):
            if self._file.stat().st_ino == self._inode:  # or another crawl has replaced it
                for ending in ("-wal", "-shm", ""):
                    Path(f"{self._file}{ending}").unlink(missing_ok=True)
        self._connect()

    # Writing in batches, since a transaction costs several times what a row does

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        if key in self._unwritten or len(self._unwritten) >= _BATCH:
            self._flush()
        self._unwritten[key] = Put(data, age, keep, time.monotonic())

    def get(self, key: str) -> tuple[bytes, float] | None:
        if key in self._unwritten:
            self._flush()
        return super().get(key)

    def delete(self, key: str) -> None:
        self._unwritten.pop(key, None)
        super().delete(key)

    def keys(self) -> list[str]:
        self._flush()
        return super().keys()

    def post(self, data: bytes, seconds: float) -> None:
        self._flush()  # a notice may tell others to read a record
        super().post(data, seconds)

    def notices(self) -> list[tuple[bytes, float]]:
        if time.monotonic() > self._flushed_at + _BATCH_SECONDS:
            self._flush()
        return super().notices()

    def close(self) -> None:
        with suppress(sqlite3.Error, OSError):
            if self._is_damaged:
                self._replace_file()
            self._flush()
        super().close()

    def _flush(self) -> None:
        rows, self._unwritten = self._unwritten, {}
        self._flushed_at = time.monotonic()
        if not rows:
            return
        self._put_all(rows)
        while self._used_bytes() > self._max_bytes:
            # A row that is written anew gets a new rowid, so these were checked longest ago.
            oldest = self._run("SELECT rowid FROM records ORDER BY rowid LIMIT 20")
            if not oldest:
                return
            self._run("DELETE FROM records WHERE rowid <= ?", *oldest[-1])

    def _used_bytes(self) -> int:
        [(used,)] = self._run(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(used)


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    """sqlite3 raises this very class for damage, and subclasses for a lock or a full disk."""
    return type(error) is sqlite3.DatabaseError
