"""The extension: checks that no request triggers, and the table of surfaces at the close."""

from __future__ import annotations

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from .._gate.errors import one_line_errors
from .._middleware import crawl_of
from .._settings import components


class RobotsTTLExtension:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLExtension:
        settings = crawler.settings
        if not components.is_enabled(settings, "DOWNLOADER_MIDDLEWARES", components.MIDDLEWARE):
            with one_line_errors():
                raise components.without_middleware("RobotsTTLExtension", settings)
        if components.is_turned_off(settings):
            raise NotConfigured
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def _spider_opened(self, spider: Spider) -> None:
        crawl = crawl_of(self._crawler, "RobotsTTLExtension")
        if not crawl.config.surfaces:
            return
        self._crawler.signals.connect(crawl.drift.log_table, signals.spider_closed)
        self._crawler.signals.connect(crawl.origin_watch.spider_idle, signals.spider_idle)
        crawl.origin_watch.start(spider)
