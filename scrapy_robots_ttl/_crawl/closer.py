"""Closing the crawl on our own account."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import internals

if TYPE_CHECKING:
    from .runtime import Runtime
    from .values import CloseOn


class Closer:
    def __init__(self, runtime: Runtime, close_on: frozenset[CloseOn]) -> None:
        self._runtime = runtime
        self._close_on = close_on
        #: Once there is one, no more pages are let out.
        self.reason: str | None = None

    def note(self, event: CloseOn) -> None:
        if event in self._close_on:
            self.close(f"robots_{event}")

    def close(self, reason: str) -> None:
        if self.reason is None:
            self.reason = reason
            self._close_engine(reason)

    def _close_engine(self, reason: str) -> None:
        engine = self._runtime.crawler.engine
        if internals.is_closing(engine):
            return
        # So that what goes back to the scheduler stays there.
        engine.pause()
        self._runtime.begin_stop()
        if engine.running:
            # In a turn of its own: the close waits for the request that caused it.
            self._runtime.later(0, lambda: self._spawn_close(reason))
        else:  # an engine closed before it has started never stops
            self._runtime.later(0.05, lambda: self._close_engine(reason))

    def _spawn_close(self, reason: str) -> None:
        engine = self._runtime.crawler.engine
        if not internals.is_closing(engine):
            self._runtime.spawn(engine.close_spider_async(reason=reason), until_stop=False)
