"""The one timer against deadlocks with the project's own middlewares and download handlers.

Such a component may keep a page until another request is answered: a login, say. That request may
in turn be waiting for something that the page holds. We cannot see that one waits for the other,
so when nothing has moved for a while, the page lets go.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._limit import ConcurrencyLimit
from .passage import Passage, Stage

if TYPE_CHECKING:
    from scrapy import Request

    from .crawl import Crawl

_TICK_SECONDS = 0.1
#: How long a page with an earlier middleware blocks its host's queue.
_QUEUE_SECONDS = 1.0
#: How long a page with a later middleware keeps its host's turn from a request from outside the
#: scheduler. It is long, since that middleware could as well be fetching the page itself.
_TURN_SECONDS = 60.0
#: How long such a request waits for room under CONCURRENT_REQUESTS while no download ends.
_WIRE_SECONDS = 10.0


class Deadlocks:
    def __init__(
        self, crawl: Crawl, passages: dict[Request, Passage], on_wire: ConcurrencyLimit
    ) -> None:
        self._crawl = crawl
        self._passages = passages
        self._on_wire = on_wire
        self._is_watching = False
        #: When each request was first seen at its present stage.
        self._since: dict[tuple[Passage, Stage], float] = {}

    def watch(self) -> None:
        """For as long as any request is in the downloader."""
        if not self._is_watching:
            self._is_watching = True
            self._crawl.runtime.later(_TICK_SECONDS, self._look)

    def _look(self) -> None:
        now, pacer = self._crawl.runtime.monotonic(), self._crawl.pacer
        stages = [(passage, passage.stage) for passage in self._passages.values()]
        self._since = {key: self._since.get(key, now) for key in stages}
        wanted_hosts = set()
        for (passage, stage), since in self._since.items():
            is_from_outside = passage.as_scheduled is None
            if stage is Stage.ENTERED and now >= since + _QUEUE_SECONDS:
                pacer.step_aside(passage)
            elif is_from_outside and passage in passage.host.line:
                if passage.is_from_middleware or now >= since + _TURN_SECONDS:
                    wanted_hosts.add(passage.host)
            elif is_from_outside and self._crawl.config.has_other_handlers:
                stands_still_since = max(since, self._on_wire.released_at)
                if now >= stands_still_since + _WIRE_SECONDS:
                    self._on_wire.let_past(passage)
        for page, stage in stages:
            if stage is Stage.PASSED and page.host in wanted_hosts:
                pacer.end_turn(page, was_sent=False)
        self._is_watching = False
        if stages:
            self.watch()
