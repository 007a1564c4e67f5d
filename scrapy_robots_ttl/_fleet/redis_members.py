"""A request as the Redis queue stores it: ``id:key:data``."""

import secrets
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from .._jobs.equality import RequestKeys
from .._settings.values import ConfigError
from .._text import shown

ID_LENGTH = 24


def new_id() -> bytes:
    """Ids rise with time, so that requests of one priority leave in order of arrival."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}".encode()


class Member(NamedTuple):
    id: bytes
    #: What equal requests have in common. It is empty unless the request is or was kept.
    key: bytes
    #: What SCHEDULER_SERIALIZER made of the request.
    data: bytes

    @classmethod
    def parse(cls, stored: bytes) -> "Member":
        return cls(*stored.split(b":", 2))

    def stored(self) -> bytes:
        return b":".join(self)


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
        key = self._keys.key_of(request)
        if key is None:
            return b""
        if request.meta.get("is_start_request"):
            return b"s" + key.encode()
        return key.encode()
