"""The record that a new one is compared with, where crawls and commands share a store.

A change shows when a fetch replaces the stored record. If ``scrapy robots`` fetched first, the
next crawl would see no change. So the command keeps the older record beside the new one.
"""

from .._settings.mode import Mode
from ..stores._client import StoreClient
from .record import Record, key_of

#: The kind of key for a record whose replacement no crawl has reported yet.
_UNREPORTED = "unheard"


class Baselines:
    def __init__(self, store: StoreClient, mode: Mode, spider: str) -> None:
        self._store = store
        self._mode = mode
        #: The kind of key for the record that ``scrapy robots drift`` saw last, for this spider.
        self._seen_by_drift = f"drift:{spider}"

    async def for_record(
        self, origin: str, newest: Record, replaced: Record | None, keep: float
    ) -> Record | None:
        """The record to compare *newest* with. Call it before *newest* is stored."""
        if not self._store.is_shared or newest.denial is not None:
            return replaced
        unreported = await self._store.get(origin, newest.user_agent, _UNREPORTED)
        if self._mode.inquiry:
            return await self._for_command(origin, newest, replaced, unreported, keep)
        if unreported is None:
            return replaced
        await self._store.delete(key_of(origin, newest.user_agent, _UNREPORTED))
        return unreported

    async def _for_command(
        self,
        origin: str,
        newest: Record,
        replaced: Record | None,
        unreported: Record | None,
        keep: float,
    ) -> Record | None:
        if unreported is None and replaced is not None and _body(replaced) != _body(newest):
            await self._store.put(origin, replaced, keep, _UNREPORTED)
        if not self._mode.always_fetch:
            return replaced
        seen = await self._store.get(origin, newest.user_agent, self._seen_by_drift)
        await self._store.put(origin, newest, keep, self._seen_by_drift)
        return seen or unreported or replaced


def _body(record: Record) -> bytes | None:
    return record.copy.body if record.copy else None
