"""Our hooks for a job directory, each with the reason why no public API serves."""

import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.extensions.spiderstate import SpiderState
from scrapy.utils.misc import build_from_crawler

from .results import engine_slot


def queue_state_file(jobdir: str) -> Path:
    """Where the scheduler saves what its queue's close() returned. It reads it too late for us."""
    return Path(jobdir, "requests.queue", "active.json")


def scheduler_of(crawler: Crawler) -> Any:
    return engine_slot(crawler).scheduler


class SeenFile:
    """``requests.seen``, which the duplicates filter appends to through a buffer.

    After a kill it can name requests that never reached the queue, and that would be filtered for
    ever. The filter has no way to flush its file or to forget a request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._scheduler = scheduler_of(crawler)

    @property
    def _file(self) -> Any:
        return getattr(getattr(self._scheduler, "df", None), "file", None)

    @property
    def is_elsewhere(self) -> bool:
        """Whether the project's filter may store what it has seen where we cannot undo it."""
        dupefilter = getattr(self._scheduler, "df", None)
        return self._file is None and type(dupefilter) is not BaseDupeFilter

    def flush(self) -> int:
        """Returns the file's size."""
        if self._file is None:
            return 0
        self._file.flush()
        return os.fstat(self._file.fileno()).st_size

    def cut_to(self, size: int) -> None:
        if self.flush() <= size:
            return
        self._file.truncate(size)
        self._file.close()
        # The filter read the file when it was built. The scheduler has not yet opened it.
        self._scheduler.df = build_from_crawler(type(self._scheduler.df), self._crawler)


def load_spider_state(crawler: Crawler) -> bool:
    """Have Scrapy read ``spider.state`` now. False if the file is cut short.

    Also call it before raising in the scheduler's opening. Scrapy then closes a spider that it
    never opened, and would overwrite the file with nothing.
    """
    extension = crawler.get_extension(SpiderState)
    if extension is None or crawler.spider is None:
        return True
    try:
        extension.spider_opened(crawler.spider)
    except (EOFError, UnpicklingError):
        return False
    return True
