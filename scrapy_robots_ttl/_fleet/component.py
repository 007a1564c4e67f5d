"""The queue class that users of scrapy-redis name in settings. Its work is in ``_queues``."""

from typing import Any

from scrapy import Spider

from .._gate.errors import one_line_errors
from .._middleware import attach_for_queue
from .queue import RedisQueue


class RedisHostQueue(RedisQueue):
    """For scrapy-redis's SCHEDULER_QUEUE_CLASS."""

    @one_line_errors()
    def __init__(self, server: Any, spider: Spider, key: str, serializer: Any = None) -> None:
        link = attach_for_queue(spider.crawler, "RedisHostQueue")
        super().__init__(link, server, spider, key, serializer)
