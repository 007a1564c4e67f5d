"""What a scheduler's queue and the rest of the crawl know of each other."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

from scrapy import Request, signals

from .._gate.closing import JOB_FAILED
from .._text import shown
from .waiting import Queued

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: With this many queued and none due, a spider that reads its start requests lazily is held.
_BACKLOG = 1000


class HostQueue(Protocol):
    """A scheduler's queue that can skip a host."""

    #: How many requests it holds for this process alone.
    backlog: int

    def host_changed(self, name: str, /) -> None:
        """The host's rank, or whether it is due, may have changed."""

    def with_requests(self, origins: Collection[str]) -> set[str]:
        """Those that have requests in it which are not kept."""

    def queued(self) -> dict[str, Queued]:
        """What waits in it, by the name that the pacer keeps the pace under."""

    def has_due(self) -> bool:
        """Whether a pop would give a request."""


class LastingQueue(Protocol):
    """A queue that outlives the run. Kept requests are no part of its length."""

    def set_aside(self, origin: str, request: Request) -> None:
        """Store it now, or raise ValueError. The scheduler's own push of it is then ignored."""

    def release(self, origin: str, *, starts: bool) -> bool:
        """The origin's kept start requests, or its others, become ordinary ones. Were there any?"""

    def kept(self) -> dict[str, int]:
        """How many are set aside, by origin."""


class QueueLink:
    """Scrapy builds its queues after our middleware, so each joins the crawl through this."""

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self.runtime, self.engine, self.log = crawl.runtime, crawl.engine, crawl.channels.log
        self.pacer = crawl.pacer
        #: Whether a queue has stopped the crawl. From then on no request counts as done.
        self.has_failed = False
        self._queues: list[HostQueue] = []
        self._lasting: LastingQueue | None = None

    # For a queue

    def join(self, queue: HostQueue) -> None:
        """From now on the queue hears of each change in a host."""
        self._queues.append(queue)
        self.pacer.listeners.append(queue.host_changed)

    def keep_in(self, queue: LastingQueue) -> None:
        self._lasting = queue

    def lose(self, requests: dict[str, int], cause: str, message: str) -> None:
        self.log(logging.ERROR, message)
        self.count_lost(requests, cause)

    def count_lost(self, requests: dict[str, int], cause: str) -> None:
        """*requests* are by origin. *cause* is a few words for the closing summary."""
        for origin, count in requests.items():
            self._crawl.alarms.give_up(origin, cause, count)

    def lose_unreadable(self, origin: str, error: Exception) -> None:
        self.lose(
            {origin: 1},
            "it could not be read from the queue",
            f"A queued request of {shown(origin)} cannot be read, and is lost: "
            f"{shown(repr(error))}. Has the spider changed since it was queued?",
        )

    def fail(self, message: str) -> None:
        """Stop the crawl, because its requests or its items cannot be stored."""
        if self.has_failed:
            return
        self.has_failed = True
        self.log(logging.ERROR, message)
        self._crawl.closer.halt(JOB_FAILED)
        # A close that is under way has its reason already, and may have put it in the stats.
        self._set_finish_reason()
        self._crawl.crawler.signals.connect(self._set_finish_reason, signals.spider_closed)

    def _set_finish_reason(self) -> None:
        self._crawl.crawler.stats.set_value("finish_reason", JOB_FAILED)

    # For the crawl

    def can_skip_hosts(self) -> bool:
        return bool(self._queues)

    def is_backed_up(self) -> bool:
        backlog = 0
        for queue in self._queues:  # Scrapy has one in memory, and with JOBDIR one on disk
            backlog += queue.backlog
        return backlog >= _BACKLOG and not any(queue.has_due() for queue in self._queues)

    def with_requests(self, origins: Collection[str]) -> set[str]:
        return {origin for queue in self._queues for origin in queue.with_requests(origins)}

    def queued(self) -> list[tuple[str, Queued]]:
        return [item for queue in self._queues for item in queue.queued().items()]

    def set_aside(self, origin: str, request: Request) -> None:
        """Raises ValueError if the request cannot be stored."""
        if self._lasting is None:
            raise ValueError("no queue outlives this run")
        self._lasting.set_aside(origin, request)

    def release(self, origin: str, *, starts: bool) -> bool:
        return self._lasting is not None and self._lasting.release(origin, starts=starts)

    def kept(self) -> dict[str, int]:
        return {} if self._lasting is None else self._lasting.kept()
