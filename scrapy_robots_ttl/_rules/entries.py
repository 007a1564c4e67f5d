"""The parsed rules in memory, bounded by an estimate of their size."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

from .context import FetchContext
from .effective import EffectiveRules, ParsedFile
from .record import Record

#: An origin and a product token: a site may serve each crawler its own file.
Key = tuple[str, str]

# The most that an entry and a parsed line weigh, measured with tracemalloc on real files.
# A typical file takes about three fifths of its estimate.
_ENTRY_BYTES = 4000
_LINE_BYTES = 720
#: An entry is large above an eighth of the bound, but never below this.
_LEAST_LARGE_BYTES = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Entry:
    record: Record
    #: The record's last good copy, parsed.
    parsed: ParsedFile | None
    #: What requests go by while the record is in date.
    effective: EffectiveRules
    #: How it was fetched, for a refresh that no page causes.
    context: FetchContext

    def is_in_date(self, now: float) -> bool:
        # If the clock was set back past the fetch, the true age is unknown.
        return self.record.checked_at <= now < self.effective.good_until

    def expired(self) -> Entry:
        record = replace(self.record, checked_at=-math.inf)
        return replace(self, record=record, effective=replace(self.effective, good_until=0.0))

    @property
    def weight(self) -> int:
        if self.parsed is None:
            return _ENTRY_BYTES
        return weight_of(self.parsed)


def weight_of(parsed: ParsedFile) -> int:
    """An estimate of the bytes that a parsed file takes."""
    group = parsed.group
    lines = group.rule_count + len(group.records) + len(group.sitemaps)
    lines += sum(len(layer.lines) for layer in group.layers)
    return _ENTRY_BYTES + 2 * len(parsed.copy.body) + _LINE_BYTES * lines


class _Pool:
    """Entries within a bound. The least recently used go first, and the newest always stays."""

    def __init__(self, max_bytes: int, evicted: Callable[[str], None]) -> None:
        self.entries: OrderedDict[Key, Entry] = OrderedDict()
        self.has_overflowed = False
        self._room = max_bytes
        self._evicted = evicted

    def add(self, key: Key, entry: Entry) -> None:
        self._room -= entry.weight
        while self._room < 0 and self.entries:
            self.evict_one()
        self.entries[key] = entry

    def remove(self, key: Key) -> None:
        if key in self.entries:
            self._room += self.entries.pop(key).weight

    def evict_one(self) -> None:
        key = next(iter(self.entries))
        self.remove(key)
        self.has_overflowed = True
        self._evicted(key[0])


class Entries:
    """Large files have a pool of their own, so that one of them cannot evict every other host."""

    def __init__(self, max_bytes: int, evicted: Callable[[str], None]) -> None:
        self.ordinary = _Pool(max_bytes, evicted)
        self._large = _Pool(max_bytes, evicted)
        self._large_from = max(max_bytes // 8, _LEAST_LARGE_BYTES)

    def get(self, key: Key) -> Entry | None:
        for pool in (self.ordinary, self._large):
            if key in pool.entries:
                pool.entries.move_to_end(key)
                return pool.entries[key]
        return None

    def put(self, key: Key, entry: Entry) -> None:
        self.ordinary.remove(key)
        self._large.remove(key)
        pool = self._large if entry.weight > self._large_from else self.ordinary
        pool.add(key, entry)
