"""The queue class that users name in settings. Its work is in ``_pace``."""

from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue

from . import _features
from ._gate.errors import one_line_errors
from ._middleware import attach_for_queue
from ._pace.lanes import MemoryLanes
from ._pace.queue import LocalQueue
from ._settings.components import is_turned_off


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
                _features.job_directory().refuse_if_killed(Path(key))
        except Exception:
            if crawler.settings["JOBDIR"]:
                _features.job_directory().load_spider_state(crawler)
            raise
        return DownloaderAwarePriorityQueue(
            crawler, downstream_queue_cls, key, startprios, **kwargs
        )

    def __init__(
        self, crawler: Crawler, downstream_queue_cls: Any, key: str, startprios: Any, **kwargs: Any
    ) -> None:
        link = attach_for_queue(crawler, "HostPriorityQueue")
        if not key:
            super().__init__(link, MemoryLanes(crawler, downstream_queue_cls, **kwargs))
            return
        open_lanes = _features.job_lanes().open_lanes
        lanes = open_lanes(link, crawler, downstream_queue_cls, key, startprios, **kwargs)
        super().__init__(link, lanes)
        link.keep_in(self)
