"""Parsed documents in memory, bounded by an estimate of their size."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .context import FetchContext
from .record import Record

D = TypeVar("D")
#: An origin or a usage file's URL, and a product token: a site may serve each crawler its own file.
Key = tuple[str, str]
#: About 1,700 rules. Of a thousand real files, the longest has 700 for one agent.
_LARGE_BYTES = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Entry(Generic[D]):
    record: Record
    #: What requests go by while the record is in date.
    document: D
    #: How it was fetched, for a refresh that no page causes.
    context: FetchContext
    weight: int


class Memory(Generic[D]):
    """The least recently used entries go first, and the newest always stays.

    Large files have a bound of their own. One of them would evict many other hosts, and they are
    too slow to parse to be evicted by those.
    """

    def __init__(
        self, max_bytes: int, max_large_bytes: int, evicted: Callable[[str], object] | None
    ) -> None:
        self.ordinary: OrderedDict[Key, Entry[D]] = OrderedDict()
        self._large: OrderedDict[Key, Entry[D]] = OrderedDict()
        #: Whether an ordinary entry, and a large one, has had to make room.
        self.has_overflowed = self.large_have_overflowed = False
        #: By whether it is for large entries.
        self._room = {False: max_bytes, True: max_large_bytes}
        self._evicted = evicted

    def get(self, key: Key) -> Entry[D] | None:
        for pool in (self.ordinary, self._large):
            if key in pool:
                pool.move_to_end(key)
                return pool[key]
        return None

    def put(self, key: Key, entry: Entry[D]) -> None:
        self._remove(key)
        is_large = entry.weight > _LARGE_BYTES
        pool = self._large if is_large else self.ordinary
        self._room[is_large] -= entry.weight
        while self._room[is_large] < 0 and pool:
            self.evict(next(iter(pool)))
        pool[key] = entry

    def evict(self, key: Key) -> None:
        self.has_overflowed |= key in self.ordinary
        self.large_have_overflowed |= key in self._large
        self._remove(key)
        if self._evicted is not None:
            self._evicted(key[0])

    def _remove(self, key: Key) -> None:
        entry = self.ordinary.pop(key, None) or self._large.pop(key, None)
        if entry is not None:
            self._room[entry.weight > _LARGE_BYTES] += entry.weight
