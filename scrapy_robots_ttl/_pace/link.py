"""What a scheduler's queue and the rest of the crawl know of each other."""

from collections.abc import Callable
from typing import Protocol

from scrapy import Request

from .._channels import Channels
from .._gate.engine import Engine
from .._runtime import Runtime
from .due import DuePolicy
from .lanes import lane_of
from .pacer import Pacer
from .waiting import Queued

#: With this many queued and none due, a spider that reads its start requests lazily is held.
_BACKLOG = 1000


class HostQueue(Protocol):
    """A scheduler's queue that can skip a host."""

    def host_changed(self, name: str, /) -> None:
        """The host's rank, or whether it is due, may have changed."""

    def done(self, request: Request) -> None:
        """The request is going on the wire, or has left the downloader."""

    def queued(self) -> dict[str, Queued]:
        """What waits in it, by the name that the pacer keeps the pace under."""

    def has_due(self) -> bool:
        """Whether a pop would give a request."""

    @property
    def backlog(self) -> int:
        """How many requests it holds for this process alone."""


class LastingQueue(Protocol):
    """A queue that outlives the run. Kept requests are no part of its length."""

    def set_aside(self, origin: str, request: Request) -> None:
        """Store it now, or raise ValueError. The scheduler's own push of it is then ignored."""

    def release(self, origin: str) -> None:
        """The origin's kept requests become ordinary ones."""

    def kept(self) -> dict[str, int]:
        """How many are set aside, by origin."""


class QueueLink:
    """Scrapy builds its queues after our middleware, so each joins the crawl through this."""

    def __init__(
        self,
        runtime: Runtime,
        engine: Engine,
        pacer: Pacer,
        channels: Channels,
        halt: Callable[[str], None],
    ) -> None:
        self.runtime = runtime
        self.engine = engine
        self.pacer = pacer
        self.policy = DuePolicy(runtime, pacer)
        self.log = channels.log
        #: Stops the crawl, with a finish reason.
        self.halt = halt
        self._queues: list[HostQueue] = []
        self._lasting: list[LastingQueue] = []

    # For a queue

    def join(self, queue: HostQueue) -> None:
        """From now on the queue hears of each change in a host."""
        self._queues.append(queue)
        self.pacer.listeners.append(queue.host_changed)

    def keep_in(self, queue: LastingQueue) -> None:
        self._lasting.append(queue)

    # For the crawl

    def can_skip_hosts(self) -> bool:
        return bool(self._queues)

    def is_backed_up(self) -> bool:
        is_long = sum(queue.backlog for queue in self._queues) >= _BACKLOG
        return is_long and not any(queue.has_due() for queue in self._queues)

    def done(self, request: Request) -> None:
        self.policy.note_judged(lane_of(request))
        for queue in self._queues:
            queue.done(request)

    def queued(self) -> list[tuple[str, Queued]]:
        return [item for queue in self._queues for item in queue.queued().items()]

    def set_aside(self, origin: str, request: Request) -> None:
        """Raises ValueError if the request cannot be stored."""
        if not self._lasting:
            raise ValueError("no queue outlives this run")
        self._lasting[0].set_aside(origin, request)

    def release(self, origin: str) -> None:
        for queue in self._lasting:
            queue.release(origin)

    def kept(self) -> dict[str, int]:
        if not self._lasting:
            return {}
        return self._lasting[0].kept()
