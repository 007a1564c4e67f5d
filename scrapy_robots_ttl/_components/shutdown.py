"""How far the crawl's close has come, and closing it on our own account."""

from enum import IntEnum, auto

from scrapy.crawler import Crawler

from .. import signals
from .._core.decision import UNAVAILABLE, Reason
from .._scrapy.runtime import Runtime
from .._settings.values import CloseOn

#: Finish reasons. The first: the audit log cannot be written. The second: our hooks do not work.
AUDIT_FAILED = "robots_audit_failed"
UNJUDGED = "robots_unjudged"


class Shutdown(IntEnum):
    """It only ever moves down this list."""

    NOT_BEGUN = auto()
    #: Ctrl-C or a limit. A request that would wait goes back to the scheduler. One from outside
    #: the scheduler cannot, so it is finished at its host's pace.
    DRAINING = auto()
    #: We closed the crawl, or it has closed. Nothing leaves: a request goes back, or fails aloud.
    HALTED = auto()


class Closer:
    def __init__(self, crawler: Crawler, runtime: Runtime, close_on: frozenset[CloseOn]) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._close_on = close_on
        self.shutdown = Shutdown.NOT_BEGUN
        self._engine_is_closing = False
        crawler.signals.connect(self._drifted, signals.surface_drifted)
        crawler.signals.connect(self._challenged, signals.challenge_seen)

    def advance(self, to: Shutdown) -> None:
        if self.shutdown < to:
            self.shutdown = to
            self._runtime.interrupt.fire()

    def engine_closing(self) -> None:
        self._engine_is_closing = True
        self.advance(Shutdown.DRAINING)

    def _note(self, event: CloseOn) -> None:
        if event in self._close_on:
            self.halt(f"robots_{event}")

    def note_refusal(self, reason: Reason) -> None:
        self._note(CloseOn.UNAVAILABLE if reason in UNAVAILABLE else CloseOn.DISALLOWED)

    def _drifted(self) -> None:
        self._note(CloseOn.DRIFT)

    def _challenged(self) -> None:
        self._note(CloseOn.BLOCKED)

    def halt(self, reason: str) -> None:
        if self.shutdown is not Shutdown.HALTED:
            self._crawler.engine.pause()  # so that what goes back to the scheduler stays there
            self.advance(Shutdown.HALTED)
            # Not at once: the close waits for the request that is being handled now.
            self._runtime.later(0, lambda: self._close_engine(reason))

    def _close_engine(self, reason: str) -> None:
        engine = self._crawler.engine
        if self._engine_is_closing:
            return
        if engine.running:
            self._runtime.spawn(engine.close_spider_async(reason=reason), until_close=False)
        else:  # an engine that is closed before it has started never stops
            self._runtime.later(0.05, lambda: self._close_engine(reason))
