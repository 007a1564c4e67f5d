"""Parsed documents in memory, bounded by an estimate of their size."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .context import FetchContext
from .effective import Document
from .record import Record

D = TypeVar("D", bound=Document[Any])
#: An origin or a usage file's URL, and a product token: a site may serve each crawler its own file.
Key = tuple[str, str]
#: About 1,700 rules. Of a thousand real files, the longest has 700 for one agent.
_LARGE_BYTES = 1024 * 1024


@dataclass(slots=True)
class Entry(Generic[D]):
    record: Record
    #: What requests go by while the record is in date.
    document: D
    #: How it was fetched, for a refresh that no page causes.
    context: FetchContext
    weight: int

    def seconds_left(self, now: float) -> float:
        """0 once it is out of date, and if the clock was set back, which hides its true age."""
        until = self.document.good_until
        return until - now if self.record.checked_at <= now < until else 0


class _Pool(OrderedDict[Key, Entry[D]]):
    room = 0
    has_overflowed = False


class Memory(Generic[D]):
    """The least recently used entries go first, and the newest always stays.

    Large files have a bound of their own. One of them would evict many other hosts, and they are
    too slow to parse to be evicted by those.
    """

    def __init__(self, max_bytes: int, max_large_bytes: int, evicted: Callable[[str], None]):
        self.ordinary, self.large, self._evicted = _Pool[D](), _Pool[D](), evicted
        self.ordinary.room, self.large.room = max_bytes, max_large_bytes

    def get(self, key: Key) -> Entry[D] | None:
        for pool in (self.ordinary, self.large):
            if key in pool:
                pool.move_to_end(key)
                return pool[key]
        return None

    def put(self, key: Key, entry: Entry[D]) -> None:
        for pool in (self.ordinary, self.large):
            if key in pool:
                pool.room += pool.pop(key).weight
        pool = self.large if entry.weight > _LARGE_BYTES else self.ordinary
        pool.room -= entry.weight
        while pool.room < 0 and pool:
            self.evict_oldest(pool)
        pool[key] = entry

    def evict_oldest(self, pool: _Pool[D]) -> None:
        (name, _), entry = pool.popitem(last=False)
        pool.room += entry.weight
        pool.has_overflowed = True
        self._evicted(name)
