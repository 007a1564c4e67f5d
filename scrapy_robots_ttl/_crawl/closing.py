"""How far the crawl's close has come, and closing the crawl or one site on our own account."""

from collections.abc import Callable
from enum import IntEnum, auto

from scrapy.crawler import Crawler

from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import CloseOn, CloseScope

#: The finish reason when the audit log cannot be written.
AUDIT_FAILED = "robots_audit_failed"
#: The finish reason when our hooks in Scrapy do not work.
UNJUDGED = "robots_unjudged"
#: The finish reason when only kept requests are left.
KEPT = "robots_kept"

_ENGINE_POLL_SECONDS = 0.05


class Shutdown(IntEnum):
    """It only ever moves down this list."""

    NOT_BEGUN = auto()
    #: Ctrl-C or a limit. A request that would wait goes back to the scheduler. One from outside
    #: the scheduler cannot, so it is finished at its host's pace.
    DRAINING = auto()
    #: We closed the crawl, or it has closed. Nothing leaves: a request goes back, or fails aloud.
    HALTED = auto()


class Closer:
    def __init__(
        self,
        crawler: Crawler,
        runtime: Runtime,
        config: Config,
        on_origin_closed: Callable[[str, CloseOn], None],
    ) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._config = config
        self._on_origin_closed = on_origin_closed
        self._shutdown = Shutdown.NOT_BEGUN
        self._engine_is_closing = False
        #: Under ROBOTS_TTL_CLOSE_SCOPE = "origin": those that get no more requests, and why.
        self.closed_origins: dict[str, CloseOn] = {}

    @property
    def is_closing(self) -> bool:
        return self._shutdown is not Shutdown.NOT_BEGUN

    @property
    def is_halted(self) -> bool:
        return self._shutdown is Shutdown.HALTED

    def note(self, event: CloseOn, origin: str) -> None:
        """Apply ROBOTS_TTL_CLOSE_ON to something that happened at *origin*."""
        if event not in self._config.close_on:
            return
        if self._config.close_scope is CloseScope.SPIDER:
            self.halt(f"robots_{event}")
        elif origin and origin not in self.closed_origins:
            self.closed_origins[origin] = event
            self._on_origin_closed(origin, event)

    def halt(self, reason: str) -> None:
        if self.is_halted:
            return
        self._crawler.engine.pause()  # so that what goes back to the scheduler stays there
        self._advance(Shutdown.HALTED)
        # Not at once: the close waits for the request that is being handled now.
        self._runtime.later(0, lambda: self._close_engine(reason))

    def engine_is_closing(self) -> None:
        self._engine_is_closing = True
        self._advance(Shutdown.DRAINING)

    def engine_has_closed(self) -> None:
        self._advance(Shutdown.HALTED)

    def _advance(self, to: Shutdown) -> None:
        if self._shutdown < to:
            self._shutdown = to
            self._runtime.interrupt.fire()

    def _close_engine(self, reason: str) -> None:
        engine = self._crawler.engine
        if self._engine_is_closing:
            return
        if engine.running:
            self._runtime.spawn(engine.close_spider_async(reason=reason), until_close=False)
        else:  # an engine that is closed before it has started never stops
            self._runtime.later(_ENGINE_POLL_SECONDS, lambda: self._close_engine(reason))
