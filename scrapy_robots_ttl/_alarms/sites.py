"""What each site has given and cost. It is in a temporary database, so memory stays bounded."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from .loss import Loss

#: This many facts are remembered as written, which spares most pages a write.
_MAX_RECENT = 10_000


@dataclass(frozen=True)
class SiteLoss:
    origin: str
    loss: Loss
    #: The cause in words.
    cause: str
    requests: int


class SiteTable:
    def __init__(self) -> None:
        # The empty name is a temporary file. `scrapy shell` crawls in a thread of its own.
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE facts (fact, origin, PRIMARY KEY (fact, origin)) WITHOUT ROWID;
            CREATE TABLE losses (origin, loss, cause, requests, PRIMARY KEY (origin, loss, cause));
            """
        )
        self._recent: set[tuple[str, str]] = set()

    # Facts, each a word that holds of an origin or does not

    def add(self, fact: str, origin: str) -> bool:
        """True if it is new."""
        if (fact, origin) in self._recent:
            return False
        if len(self._recent) >= _MAX_RECENT:
            self._recent.clear()
        self._recent.add((fact, origin))
        added = self._db.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (fact, origin))
        return added.rowcount > 0

    def remove(self, fact: str, origin: str) -> bool:
        """True if it held."""
        self._recent.discard((fact, origin))
        removed = self._db.execute(
            "DELETE FROM facts WHERE fact = ? AND origin = ?", (fact, origin)
        )
        return removed.rowcount > 0

    def has(self, fact: str, origin: str) -> bool:
        query = "SELECT 1 FROM facts WHERE fact = ? AND origin = ?"
        return self._db.execute(query, (fact, origin)).fetchone() is not None

    def origins_with(self, fact: str) -> Iterator[str]:
        """The caller may add and remove facts meanwhile."""
        query = "SELECT min(origin) FROM facts WHERE fact = ? AND origin > ?"
        origin = ""
        while origin := self._db.execute(query, (fact, origin)).fetchone()[0]:
            yield origin

    # Losses

    def add_loss(self, loss: SiteLoss) -> None:
        self._db.execute(
            "INSERT INTO losses VALUES (?, ?, ?, ?) ON CONFLICT (origin, loss, cause)"
            " DO UPDATE SET requests = requests + excluded.requests",
            (loss.origin, loss.loss.value, loss.cause, loss.requests),
        )

    def losses_of(self, origin: str) -> list[SiteLoss]:
        """The costliest first."""
        query = "SELECT * FROM losses WHERE origin = ? ORDER BY requests DESC"
        return [_site_loss(*row) for row in self._db.execute(query, (origin,))]

    def worst_losses(self, count: int) -> list[SiteLoss]:
        query = "SELECT * FROM losses WHERE requests > 0 ORDER BY requests DESC, rowid LIMIT ?"
        return [_site_loss(*row) for row in self._db.execute(query, (count,))]

    def close(self) -> None:
        self._db.close()


def _site_loss(origin: str, loss: str, cause: str, requests: int) -> SiteLoss:
    return SiteLoss(origin, Loss(loss), cause, requests)
