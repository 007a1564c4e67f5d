"""The way to the script in ``_redis_lanes.lua``, through Redis's outages."""

import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

import redis

FORMAT = 1
ID_LENGTH = 24
_TAKEN_OVER_AT_ONCE = 200


def new_id() -> bytes:
    """It goes before a request's data, so that equal priorities leave in order of arrival."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}".encode()


def refuse_newer(server: Any, key: str) -> None:
    version = server.get(f"{key}:robots_ttl:format")
    if version not in (None, b"%d" % FORMAT):
        raise ValueError(f"the queue {key} has a newer format, and is left untouched")


class RedisLanes:
    """While Redis is away, changes wait here in order, and questions get None."""

    def __init__(
        self, server: Any, key: str, worker: str, report: Callable[[Exception | None], None]
    ) -> None:
        self._server = server
        self._key = key
        self._worker = worker
        #: Hears of each failure, and with None of the recovery.
        self._report = report
        # Loaded again by redis-py whenever the server has forgotten it.
        self._script = server.register_script(
            files(__package__).joinpath("_redis_lanes.lua").read_bytes()
        )
        self.unsent: deque[tuple[object, ...]] = deque()
        self.is_down = False

    def _run(self, step: object, *arguments: object) -> Any:
        return self._script(keys=[self._key], args=[step, self._worker, *arguments])

    def attempt(self, work: Callable[[], Any]) -> Any:
        if self.is_down:
            return None
        try:
            return work()
        except redis.RedisError as error:  # also a server that is full, or has become a replica
            self.is_down = True
            self._report(error)
            return None

    def ask(self, step: str, *arguments: object) -> Any:
        return self.attempt(lambda: self._run(step, *arguments))

    def change(self, step: str, *arguments: object) -> None:
        self.ask(step, *arguments)
        if self.is_down:
            self.unsent.append((step, *arguments))

    def reconnect(self) -> None:
        with suppress(redis.RedisError):
            self._server.ping()
            while self.unsent:
                self._run(*self.unsent[0])
                self.unsent.popleft()
            self.is_down = False
            self._report(None)

    def show_alive(self) -> None:
        """The one method that another thread may call."""
        with suppress(redis.RedisError):
            self._run("alive")

    def left_over(self) -> list[bytes]:
        """The next requests under the key of scrapy-redis's own queues."""

        def read() -> Any:
            if self._server.type(self._key) == b"list":
                return self._server.lrange(self._key, -_TAKEN_OVER_AT_ONCE, -1)[::-1]
            return self._server.zrange(self._key, 0, _TAKEN_OVER_AT_ONCE - 1)

        return self.attempt(read) or []

    def clear(self) -> None:
        pattern = re.sub(r"[\[\]*?\\]", r"\\\g<0>", self._key) + ":robots_ttl:*"
        keys = [self._key, *self._server.scan_iter(match=pattern, count=1000)]
        for start in range(0, len(keys), 1000):
            self._server.unlink(*keys[start : start + 1000])
        self.unsent.clear()
