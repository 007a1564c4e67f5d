"""What we need from Scrapy's own commands, which have no hooks."""

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from scrapy.crawler import Crawler, CrawlerProcessBase


def is_running(*modules: str) -> bool:
    """Whether the main thread is inside one of these. Neither settings nor argv say so."""
    frames = traceback.walk_stack(sys._current_frames().get(threading.main_thread().ident or 0))
    return any(frame.f_globals.get("__name__") in modules for frame, _ in frames)


def is_interactive() -> bool:
    """Whether the command is ``fetch``, ``view`` or ``shell``."""
    return is_running("scrapy.commands.fetch", "scrapy.commands.shell")


def on_first_crawler(process: CrawlerProcessBase, prepare: Callable[[Crawler], None]) -> None:
    """Scrapy's commands make their crawler inside run(), with no hook for a subclass."""
    create_crawler = process.create_crawler

    def create_and_prepare(spider: Any) -> Crawler:
        del process.create_crawler  # not for crawls that the spider starts in its turn
        crawler = create_crawler(spider)
        prepare(crawler)
        return crawler

    process.create_crawler = create_and_prepare  # type: ignore[method-assign,assignment]
