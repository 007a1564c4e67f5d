"""The queue class that users name in settings. Its work is in ``_queues``."""

from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue

from .._gate.errors import one_line_errors
from .._jobs import jobdir
from .._jobs.job_lanes import open_lanes
from .._jobs.scrapy_lanes import ScrapyLanes
from .._middleware import attach_for_queue
from .._pace.queue import LocalQueue
from .._settings.components import is_turned_off


class HostPriorityQueue(LocalQueue):
    """For SCHEDULER_PRIORITY_QUEUE."""

    @classmethod
    @one_line_errors()
    def from_crawler(
        cls,
        crawler: Crawler,
        downstream_queue_cls: Any,
        key: str,
        startprios: Any = None,
        **kwargs: Any,
    ) -> Any:
        try:
            if not is_turned_off(crawler.settings):
                return cls(crawler, downstream_queue_cls, key, startprios, **kwargs)
            if key:
                jobdir.refuse_if_killed(Path(key))
        except Exception:
            jobdir.load_spider_state(crawler)
            raise
        return DownloaderAwarePriorityQueue(
            crawler, downstream_queue_cls, key, startprios, **kwargs
        )

    def __init__(
        self, crawler: Crawler, downstream_queue_cls: Any, key: str, startprios: Any, **kwargs: Any
    ) -> None:
        link = attach_for_queue(crawler, "HostPriorityQueue")
        if not key:
            lanes = ScrapyLanes(crawler, downstream_queue_cls, key, startprios, **kwargs)
            super().__init__(link, lanes)
            return
        job_lanes = open_lanes(link, crawler, downstream_queue_cls, key, startprios, **kwargs)
        super().__init__(link, job_lanes)
        link.keep_in(self)
