"""The way to the script in ``queue.lua``, through Redis's outages."""

import copy
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from typing import Any, TypeVar

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from .._jobs.equality import RequestKeys
from .._settings.values import ConfigError
from .._text import shown

T = TypeVar("T")
#: Every call blocks the reactor, and scrapy-redis would wait 30 s, twice.
_TIMEOUT_SECONDS = 2.0
ID_LENGTH = 24
#: After an origin, it names the origin's kept start requests.
STARTS = " starts"


def redis_errors() -> Any:
    """The redis package is optional, so it is imported only once a Redis queue is in use."""
    return import_module("redis.exceptions")


def with_short_timeouts(client: Any, **options: object) -> Any:
    """A client like this one, with connections of its own that give up quickly."""
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    pool = copy.copy(client.connection_pool)
    pool.connection_kwargs = {
        **pool.connection_kwargs,
        "socket_timeout": _TIMEOUT_SECONDS,
        "socket_connect_timeout": _TIMEOUT_SECONDS,
        # A command that timed out may have run, so only its caller can tell whether to repeat it.
        "retry": Retry(NoBackoff(), 0),
        **options,
    }
    pool.reset()
    twin = copy.copy(client)
    twin.connection_pool, twin.connection = pool, None
    return twin


class QueueScript:
    """While Redis is away, changes wait here in order, and questions get None."""

    def __init__(self, server: Any, key: str, worker: str) -> None:
        self.server = server
        #: The key of scrapy-redis's own queue. Each of our keys starts with the prefix.
        self.stock_key = key
        self.prefix = f"{key}:robots_ttl:"
        self._worker = worker
        # redis-py loads it again whenever the server has forgotten it.
        self._lua = server.register_script(files(__package__).joinpath("queue.lua").read_bytes())
        self.unsent: deque[tuple[object, ...]] = deque()
        #: Why Redis counts as away, while it does.
        self.failure: Exception | None = None
        #: Set by the heartbeat's thread, so that the reactor does not wait on a hung server.
        self.has_answered = threading.Event()

    def run(self, step: object, *arguments: object) -> Any:
        """Raises RedisError."""
        return self._lua(keys=[self.stock_key], args=[step, self._worker, *arguments])

    def attempt(self, work: Callable[..., T], *arguments: object) -> T | None:
        """None if Redis is away, or turns out to be."""
        if self.failure:
            return None
        try:
            return work(*arguments)
        except redis_errors().RedisError as error:  # also a server that has become a replica
            self.failure = error
            self.has_answered.clear()
            return None

    def ask(self, step: str, *arguments: object) -> Any:
        return self.attempt(self.run, step, *arguments)

    def change(self, step: str, *arguments: object) -> Any:
        """Like :meth:`ask`, but if Redis is away the step runs when it is back."""
        reply = self.ask(step, *arguments)
        if self.failure:
            self.unsent.append((step, *arguments))
        return reply

    def reconnect(self) -> bool:
        """Send the changes that have waited. False if Redis is still away."""
        try:
            self.run("alive")
            while self.unsent:
                self.run(*self.unsent[0])
                self.unsent.popleft()
        except redis_errors().RedisError:
            self.has_answered.clear()
            return False
        self.failure = None
        return True

    def show_alive(self) -> None:
        """The one method that another thread may call."""
        with suppress(redis_errors().RedisError):
            self.run("alive")
            self.has_answered.set()

    def text(self, reply: bytes) -> str:
        """By REDIS_ENCODING, in which redis-py has sent it."""
        return str(self.server.get_encoder().decode(reply, force=True))

    def scan(self) -> Iterator[str]:
        """All of this queue's keys, without the prefix."""
        pattern = re.sub(r"[\[\]*?\\]", r"\\\g<0>", self.prefix) + "*"
        for key in self.server.scan_iter(match=pattern, count=1000):
            yield self.text(key).removeprefix(self.prefix)

    def delete(self, keys: list[str]) -> None:
        for start in range(0, len(keys), 1000):
            self.server.unlink(*(self.prefix + key for key in keys[start : start + 1000]))

    def clear(self) -> None:
        self.server.unlink(self.stock_key)
        # Without `pushes` the other workers would take this for a loss of Redis's data.
        self.delete([key for key in self.scan() if key != "v2:pushes"])
        self.unsent.clear()


def new_id() -> bytes:
    """Ids rise with time, so that requests of one priority leave in order of arrival."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}".encode()


class RequestCodec:
    def __init__(self, spider: Spider, serializer: Any, encoder: Any) -> None:
        """*encoder* is that of scrapy-redis's client: REDIS_ENCODING and REDIS_DECODE_RESPONSES."""
        self._spider = spider
        self._serializer = serializer or import_module("scrapy_redis.picklecompat")
        self._encoder = encoder
        self._keys = RequestKeys(spider)
        if not (hasattr(self._serializer, "loads") and hasattr(self._serializer, "dumps")):
            raise ConfigError(
                f"SCHEDULER_SERIALIZER is {shown(serializer)}, which lacks loads() or dumps(). "
                "Name a module that has both."
            )

    def dumps(self, request: Request) -> bytes:
        data = self._serializer.dumps(request.to_dict(spider=self._spider))
        return bytes(self._encoder.encode(data))

    def loads(self, data: bytes) -> Request:
        """The serializer gets text where scrapy-redis's own queues would give it text."""
        with suppress(UnicodeDecodeError):
            data = self._encoder.decode(data)
        return request_from_dict(self._serializer.loads(data), spider=self._spider)

    def key_of(self, request: Request) -> bytes:
        """What equal requests have in common, with an ``s`` in front for a start request."""
        key = self._keys.key_of(request) or ""
        return (f"s{key}" if key and request.meta.get("is_start_request") else key).encode()
