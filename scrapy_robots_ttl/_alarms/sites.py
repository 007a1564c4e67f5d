"""What each site has given and cost. It is in a temporary database, so memory stays bounded."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from .._text import Word

# The facts of a site are the bits of one int, which the garbage collector does not track.
HAS_START_REQUEST = 1
GAVE_PAGE = 2
GAVE_FILE = 4
GAVE_SITEMAP = 8
#: It has sent a request on to another origin.
REDIRECTS = 16
#: Its last check failed, and it has given no page since.
IS_FAILING = 32
#: A try has reached the site itself, and not only the HTTP cache.
WAS_ASKED = 64
IS_SHUT_OUT = 128
#: A timer will look whether it has shut us out.
HAS_TIMER = 256
#: After a file of it failed, one that an earlier run got was asked for.
HAD_FILE_CHECK = 512
#: A page has come at a later try, so some of its failures pass.
HAS_RECOVERED = 1024

_MAX_RECENT = 2000


class Loss(Word):
    """Why a request was lost."""

    BAN = "ban"
    DRIFT = "drift"
    NEW_RULE = "new_rule"
    DISALLOWED = "disallowed"
    RESERVED = "reserved"
    UNAVAILABLE = "unavailable"
    DENIED = "denied"
    BACKOFF = "backoff"
    MAX_DELAY = "max_delay"
    CHALLENGE = "challenge"
    CLOSED = "closed"
    GIVEN_UP = "given_up"


class Miss(NamedTuple):
    """A request that did not get what it asked for."""

    origin: str
    loss: Loss
    #: The cause in words.
    cause: str
    #: It is no loss if any of these facts holds of its site in the end.
    excused_by: int = 0
    #: False where the site need not give pages, as a host of images, or is not to blame.
    can_shut_out: bool = True


_MISS = ", ".join(Miss._fields)


class Sites:
    def __init__(self) -> None:
        # The empty name is a temporary file. `scrapy shell` crawls in a thread of its own.
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA journal_mode = OFF")
        self._db.execute("CREATE TABLE facts (origin PRIMARY KEY, facts) WITHOUT ROWID")
        for table in ("lost", "undecided"):
            self._db.execute(f"CREATE TABLE {table} ({_MISS}, requests, UNIQUE ({_MISS}))")
        #: Newer than the database, to which they go all at once.
        self.recent: dict[str, int] = {}
        self._last_row_seen = 0

    def facts(self, origin: str) -> int:
        if origin in self.recent:
            return self.recent[origin]
        if len(self.recent) >= _MAX_RECENT:
            self._db.execute("BEGIN")
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", self.recent.items())
            self._db.execute("COMMIT")
            self.recent.clear()
        row = self._db.execute("SELECT facts FROM facts WHERE origin = ?", (origin,)).fetchone()
        return self.recent.setdefault(origin, row[0] if row else 0)

    def mark(self, origin: str, add: int = 0, remove: int = 0) -> None:
        self.recent[origin] = (self.facts(origin) | add) & ~remove

    def add(self, miss: Miss, requests: int) -> None:
        table = "undecided" if miss.excused_by else "lost"
        self._db.execute(
            f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)"
            f" ON CONFLICT ({_MISS}) DO UPDATE SET requests = requests + excluded.requests",
            (miss.origin, miss.loss.value, *miss[2:], requests),
        )

    def take_undecided(self) -> Iterator[tuple[Miss, int]]:
        yield from self._misses("undecided")
        self._db.execute("DELETE FROM undecided")

    def with_new_losses(self) -> Iterator[str]:
        """The origins that have a kind of loss which they did not have at the last call."""
        query = "SELECT rowid, origin FROM lost WHERE rowid > ?"
        for row, origin in self._db.execute(query, (self._last_row_seen,)):
            self._last_row_seen = row
            yield origin

    def losses(self, origin: str | None = None) -> Iterator[tuple[Miss, int]]:
        """Of one site or of all, the costliest first."""
        if origin is None:
            return self._misses("lost ORDER BY requests DESC, rowid")
        return self._misses("lost WHERE origin = ? ORDER BY requests DESC", origin)

    def _misses(self, source: str, *values: object) -> Iterator[tuple[Miss, int]]:
        for origin, loss, *rest, requests in self._db.execute(f"SELECT * FROM {source}", values):
            yield Miss(origin, Loss(loss), *rest), requests

    def close(self) -> None:
        self._db.close()
