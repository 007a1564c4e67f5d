"""How far the crawl's close has come, and closing the crawl or one site on our own account."""

import logging
from collections.abc import Callable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from .._channels import Channels
from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import CloseOn, CloseScope
from .._text import shown
from .engine import incompatible

#: The finish reason when the audit log cannot be written.
AUDIT_FAILED = "robots_audit_failed"
#: The finish reason when our hooks in Scrapy do not work.
UNJUDGED = "robots_unjudged"
#: The finish reason when a job or a fleet cannot store its requests or its items.
JOB_FAILED = "robots_job_failed"
#: The finish reason when only kept requests are left.
KEPT = "robots_kept"
#: In place of "finished", when the spider was shut out and no site of its own gave a page.
SHUT_OUT = "robots_shut_out"

_ENGINE_POLL_SECONDS = 0.05


class CrawlClosing(Exception):
    """The request must not wait, or leave, because the crawl is closing."""


class Closer:
    def __init__(
        self, crawler: Crawler, runtime: Runtime, config: Config, channels: Channels
    ) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._config = config
        self._channels = channels
        self._engine_is_closing = False
        #: After Ctrl-C or a limit, a request that would wait goes back to the scheduler. One from
        #: outside the scheduler cannot, so it is finished at its host's pace.
        self.is_closing = False
        #: We closed the crawl, or it has closed. Nothing leaves: it goes back, or fails aloud.
        self.is_halted = False
        #: Under ROBOTS_TTL_CLOSE_SCOPE = "origin": those that get no more requests, and why.
        self.closed_origins: dict[str, CloseOn] = {}
        self.on_origin_closed: list[Callable[[str, CloseOn], None]] = []

    def note(self, event: CloseOn, origin: str) -> None:
        """Apply ROBOTS_TTL_CLOSE_ON to something that happened at *origin*."""
        if event not in self._config.close_on:
            return
        if self._config.close_scope is CloseScope.SPIDER:
            self.halt(f"robots_{event}")
        elif origin and origin not in self.closed_origins:
            self.closed_origins[origin] = event
            self._channels.log_limited(
                logging.INFO,
                "sites that are closed",
                f"{shown(origin)} gets no more requests in this run: ROBOTS_TTL_CLOSE_ON has "
                f"'{event}', or strict mode is on. The other sites go on.",
            )
            for listener in self.on_origin_closed:
                listener(origin, event)

    def unjudged(self, request: Request) -> IgnoreRequest:
        """Stop for a page that has gone round the gate. Returns the exception for it."""
        cause = incompatible("a hook that we expect, or another component bypasses it")
        message = (
            f"{shown(request.url)} went round the robots.txt check, so the crawl stops. {cause}"
        )
        if not self.is_halted:
            self._channels.log(logging.ERROR, message)
            self.halt(UNJUDGED)
        return IgnoreRequest(message)

    def halt(self, reason: str) -> None:
        if self.is_halted:
            return
        self._crawler.engine.pause()  # so that what goes back to the scheduler stays there
        self.stop_sending()
        # Not at once: the close waits for the request that is being handled now.
        self._runtime.later(0, lambda: self._close_engine(reason))

    def engine_is_closing(self) -> None:
        self._engine_is_closing = self.is_closing = True
        self._runtime.interrupt.fire()

    def stop_sending(self) -> None:
        self.is_closing = self.is_halted = True
        self._runtime.interrupt.fire()

    def _close_engine(self, reason: str) -> None:
        engine = self._crawler.engine
        if self._engine_is_closing:
            return
        if engine.running:
            self._runtime.spawn(engine.close_spider_async(reason=reason), until_close=False)
        else:  # an engine that is closed before it has started never stops
            self._runtime.later(_ENGINE_POLL_SECONDS, lambda: self._close_engine(reason))
