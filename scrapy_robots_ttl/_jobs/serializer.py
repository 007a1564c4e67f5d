"""Requests to bytes and back, exactly as the project's disk queue class would store them.

Scrapy has no setting for the serialisation alone: a disk queue class is a serialisation stacked
on one of queuelib's file formats. So we derive from the class, with a buffer in place of the file.
"""

from typing import Any

from queuelib.queue import FifoDiskQueue, FifoSQLiteQueue, LifoDiskQueue, LifoSQLiteQueue
from scrapy import Request
from scrapy.pqueues import DownloaderAwarePriorityQueue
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
    def __init__(self, queue_class: Any, stock: DownloaderAwarePriorityQueue) -> None:
        #: The class of queuelib that the project's class keeps its bytes in.
        self.file_format: Any = next(one for one in _FILE_FORMATS if one in queue_class.__mro__)
        self.is_lifo = self.file_format in (LifoDiskQueue, LifoSQLiteQueue)
        # Python puts the buffer between the class's own layers and the file format.
        buffer_class = type("Buffer", (_Buffer, self.file_format), {})
        buffered_class: Any = type("Buffered", (queue_class, buffer_class), {})
        self._queue = build_from_crawler(buffered_class, stock.crawler, f"{stock.key}/unused")
        probe = Request("data:,probe")
        if self.loads(self.dumps(probe)).url != probe.url:
            raise ValueError("the class stores its requests elsewhere")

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


#: By whether a request is a start request. Without a start queue, both are the same object.
Serializers = dict[bool, Serializer]


def serializers_of(stock: DownloaderAwarePriorityQueue, start_class: Any) -> Serializers | None:
    """None if either disk queue class does not simply pass its bytes on to queuelib."""
    try:
        ordinary = Serializer(stock.downstream_queue_cls, stock)
        start = Serializer(start_class, stock) if start_class else ordinary
    except Exception:  # a project's class can fail in any way when its file is not there
        return None
    return {False: ordinary, True: start}
