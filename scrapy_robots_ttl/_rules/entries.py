"""The parsed rules in memory, bounded by an estimate of their size."""

from collections.abc import Callable
from dataclasses import dataclass

from cachetools import LRUCache

from .._core.decision import EffectiveRules, Rules
from .._core.record import Record
from .context import FetchContext

#: An origin and a product token: a site may serve each crawler its own file.
Key = tuple[str, str]

# What an entry and a parsed line weigh, measured with tracemalloc on real files.
_ENTRY_BYTES = 4000
_LINE_BYTES = 720


@dataclass(frozen=True, slots=True)
class Entry:
    record: Record
    #: The record's last good copy, parsed.
    rules: Rules | None
    #: What requests go by while the record is in date.
    effective: EffectiveRules
    context: FetchContext


class Entries(LRUCache[Key, Entry]):
    def __init__(self, max_bytes: int, evicted: Callable[[str], None]) -> None:
        super().__init__(max_bytes, lambda entry: min(_weight(entry), max_bytes))
        self._evicted = evicted
        self.has_overflowed = False

    def popitem(self) -> tuple[Key, Entry]:
        key, entry = super().popitem()
        self.has_overflowed = True
        self._evicted(key[0])
        return key, entry


def _weight(entry: Entry) -> int:
    if entry.rules is None:
        return _ENTRY_BYTES
    copy, group = entry.rules
    lines = (
        len(group.rules)
        + len(group.records)
        + len(group.sitemaps)
        + sum(len(layer.lines) for layer in group.layers)
    )
    return _ENTRY_BYTES + 2 * len(copy.body) + _LINE_BYTES * lines
