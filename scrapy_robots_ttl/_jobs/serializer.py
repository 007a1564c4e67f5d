"""Requests to bytes and back, exactly as the project's disk queue class would store them.

Scrapy has no setting for the serialisation alone: a disk queue class is a serialisation stacked
on one of queuelib's file formats. So we derive from the class, with a buffer in place of the file.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queuelib.queue import FifoDiskQueue, FifoSQLiteQueue, LifoDiskQueue, LifoSQLiteQueue
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.misc import build_from_crawler

#: LifoSQLiteQueue derives from FifoSQLiteQueue, so it must be tried first.
_FILE_FORMATS = (FifoDiskQueue, LifoDiskQueue, LifoSQLiteQueue, FifoSQLiteQueue)


class _Buffer:
    """Holds the bytes of one request where queuelib would write them to a file."""

    buffered: bytes | None = None

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def push(self, data: bytes) -> None:
        self.buffered = data

    def pop(self) -> bytes | None:
        data, self.buffered = self.buffered, None
        return data

    def __len__(self) -> int:
        return int(self.buffered is not None)


class Serializer:
    def __init__(self, file_format: Any, queue: Any) -> None:
        #: The class of queuelib that the project's class keeps its bytes in.
        self.file_format = file_format
        self.is_lifo = file_format in (LifoDiskQueue, LifoSQLiteQueue)
        self._queue = queue

    def dumps(self, request: Request) -> bytes:
        """Raises ValueError if the request cannot be serialised."""
        self._queue.push(request)
        return bytes(_Buffer.pop(self._queue))  # type: ignore[arg-type]

    def loads(self, data: bytes) -> Request:
        self._queue.buffered = data
        request = self._queue.pop()
        if not isinstance(request, Request):
            raise ValueError("the data holds no request")
        return request


@dataclass
class Serializers:
    """Those of SCHEDULER_DISK_QUEUE and SCHEDULER_START_DISK_QUEUE."""

    ordinary: Serializer
    start: Serializer | None

    def of(self, is_start: bool) -> Serializer:
        if is_start and self.start is not None:
            return self.start
        return self.ordinary


def serializers_of(
    crawler: Crawler, directory: str, queue_class: type, start_queue_class: type | None
) -> Serializers | None:
    """None if either class does not simply pass its bytes on to queuelib."""
    ordinary = _serializer_of(queue_class, crawler, directory)
    if ordinary is None:
        return None
    if start_queue_class is None:
        return Serializers(ordinary, None)
    start = _serializer_of(start_queue_class, crawler, directory)
    if start is None:
        return None
    return Serializers(ordinary, start)


def _serializer_of(queue_class: type, crawler: Crawler, directory: str) -> Serializer | None:
    file_format = next((one for one in _FILE_FORMATS if one in queue_class.__mro__), None)
    if file_format is None:
        return None
    probe = Request("data:,probe")
    try:
        # Python puts the buffer between the class's own layers and the file format.
        buffer_class = type("Buffer", (_Buffer, file_format), {})
        buffered_class: Any = type("Buffered", (queue_class, buffer_class), {})
        queue = build_from_crawler(buffered_class, crawler, str(Path(directory, "unused")))
        serializer = Serializer(file_format, queue)
        if serializer.loads(serializer.dumps(probe)).url == probe.url:
            return serializer
    except Exception:  # a project's class can fail in any way when its file is not there
        return None
    return None
