"""What a worker does each second: show that it is alive, and put right what has gone wrong."""

import logging
import math
import threading
from collections.abc import Callable

from .._pace.link import QueueLink
from .redis_index import Index
from .redis_lanes import RedisLanes

_HEARTBEAT_SECONDS = 1.0
#: After Redis has been away, every worker looks dead until its next heartbeat.
_GRACE_SECONDS = 5.0


class Heartbeat:
    def __init__(
        self, link: QueueLink, lanes: RedisLanes, index: Index, each_beat: Callable[[], None]
    ) -> None:
        self._link = link
        self._lanes = lanes
        self._index = index
        self._each_beat = each_beat
        self._reap_from = -math.inf
        self._stopped = threading.Event()
        # A thread, so that a worker whose reactor is stalled is not taken for dead.
        self._thread = threading.Thread(
            target=self._show_alive, name="robots-ttl-queue", daemon=True
        )

    def start(self) -> None:
        self._thread.start()
        self._beat()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show_alive(self) -> None:
        while not self._stopped.wait(_HEARTBEAT_SECONDS):
            self._lanes.show_alive()

    def _beat(self) -> None:
        if self._stopped.is_set():
            return
        self._link.runtime.later(_HEARTBEAT_SECONDS, self._beat)
        if self._lanes.is_down and self._lanes.has_answered.is_set() and self._lanes.reconnect():
            self._reap_from = self._link.runtime.monotonic() + _GRACE_SECONDS
            self._link.log(logging.INFO, "The queue's Redis is back.")
            self._link.engine.wake()
        self._each_beat()

    def reconcile(self, held: list[str], taken: list[bytes]) -> None:
        """Tell Redis what this worker has, and put back what dead workers had."""
        may_reap = self._link.runtime.monotonic() >= self._reap_from
        needs_rebuild = self._lanes.ask("reconcile", int(may_reap), len(held), *held, *taken)
        if needs_rebuild:
            self._lanes.attempt(self._index.rebuild)
