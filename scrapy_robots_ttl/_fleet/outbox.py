"""New requests that wait in memory while Redis is away or full."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from .._pace.link import QueueLink
from .script import QueueScript, is_full, redis_errors

_WARN_EVERY_SECONDS = 60.0


@dataclass(slots=True)
class Write:
    """The storing of one request. Each of these may raise RedisError."""

    attempt: Callable[[], object]
    #: For when an attempt got no answer, and so may have run.
    repeat: Callable[[], object]
    #: For a full Redis at the close, when the request would otherwise be lost.
    force: Callable[[], object]


class Backlog:
    """A full Redis is not an outage: pops go on, and make room for what waits here."""

    def __init__(self, link: QueueLink, script: QueueScript) -> None:
        self._link = link
        self._script = script
        self._writes: deque[Write] = deque()
        self._is_full = False
        self._warned_at = -math.inf

    def __len__(self) -> int:
        return len(self._writes)

    def submit(self, write: Write) -> object:
        """Returns what the write did, or None if it has to wait."""
        if self._can_write():
            try:
                return write.attempt()
            except redis_errors().RedisError as error:
                self._note_failure(write, error)
        self._writes.append(write)
        return None

    def _note_failure(self, write: Write, error: Exception) -> None:
        if not isinstance(error, redis_errors().ResponseError):
            write.attempt = write.repeat
        if not is_full(error):
            self._script.note_failure(error)
            return
        self._is_full = True
        now = self._link.runtime.monotonic()
        if now >= self._warned_at + _WARN_EVERY_SECONDS:
            self._warned_at = now
            self._link.log(
                logging.WARNING,
                "The queue's Redis failed to store a request, since it has reached its maxmemory. "
                "New requests wait in this process until those that are queued have made room. "
                "If this goes on, raise maxmemory.",
            )

    def flush(self) -> None:
        """Store as many as Redis takes."""
        self._is_full = False
        while self._writes and self._can_write():
            self.submit(self._writes.popleft())
            if not self._can_write():
                self._writes.rotate(1)  # it has gone to the back, and is to stay first

    def _can_write(self) -> bool:
        return not (self._script.is_down or self._is_full)

    def flush_even_if_full(self) -> None:
        self.flush()
        while self._writes:
            self._script.attempt(self._writes[0].force)
            if self._script.is_down:
                return
            self._writes.popleft()

    def clear(self) -> None:
        self._writes.clear()
