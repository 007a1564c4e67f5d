"""The store "memory", and the temporary one of a crawl that has nowhere to keep a file."""

import time
from collections.abc import Callable

from cachetools import LRUCache

_OVERHEAD_BYTES = 500
#: The data, when it was written and when it expires. The garbage collector skips a plain tuple.
_Row = tuple[bytes, float, float]


class MemoryStore:
    def __init__(self, max_bytes: int, clock: Callable[[], float] = time.time) -> None:
        self._now = clock
        self._rows: LRUCache[str, _Row] = LRUCache(
            max_bytes, lambda row: min(len(row[0]) + _OVERHEAD_BYTES, max_bytes)
        )

    def get(self, key: str) -> tuple[bytes, float] | None:
        data, written_at, expires_at = self._rows.get(key, (b"", 0.0, 0.0))
        now = self._now()
        return (data, now - written_at) if expires_at > now else None

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        present, now = self.get(key), self._now()
        if present is None or not 0 <= present[1] < age:
            self._rows[key] = (data, now - age, now + keep)

    def delete(self, key: str) -> None:
        self._rows.pop(key, None)

    def keys(self) -> list[str]:
        return [key for key in list(self._rows) if self.get(key)]

    def acquire(self, name: str, holder: str, seconds: float) -> float:
        return 0.0  # no other crawl shares this store

    def release(self, name: str, holder: str, after: float) -> None:
        pass

    def close(self) -> None:
        self._rows.clear()
