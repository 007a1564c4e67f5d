"""The downloader middleware. It builds the crawl; ``_crawl/path.py`` has a request's way."""

from __future__ import annotations

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from ._crawl.build import Crawl, build_crawl
from ._gate.engine import probe, set_frozen
from ._gate.errors import one_line_errors
from ._jobs import jobdir
from ._pace.link import QueueLink
from ._runtime import Runtime
from ._settings import components
from ._settings.config import read_config


class RobotsTTLMiddleware:
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLMiddleware:
        settings = crawler.settings
        if components.is_turned_off(settings):
            read_config(settings, crawler.spider)  # strict mode refuses to be turned off
            jobdir.refuse_unresumable(settings)
            raise NotConfigured(
                "ROBOTSTXT_OBEY is False, so no robots.txt is read or obeyed. "
                "Remove that setting to turn it on."
            )
        probe(settings)
        components.refuse_stock(settings)
        if components.kept_default_queue(settings):
            set_frozen(settings, "SCHEDULER_PRIORITY_QUEUE", components.QUEUE)
        jobdir.refuse_unresumable(settings)

        crawl = build_crawl(crawler, Runtime(), is_subclassed=cls is not RobotsTTLMiddleware)
        middleware = cls(crawl)
        crawler.signals.connect(middleware.__spider_opened, signals.spider_opened)
        crawler.signals.connect(crawl.finish.spider_idle, signals.spider_idle)
        crawler.signals.connect(crawl.finish.spider_closed, signals.spider_closed)
        if settings["JOBDIR"] or components.is_on_scrapy_redis(settings):
            crawler.signals.connect(crawl.own_sites.mark_link, signals.request_scheduled)
        return middleware

    def __init__(self, crawl: Crawl) -> None:
        # Users subclass this, so our own names are ones that theirs will not replace.
        self._robots_ttl = crawl

    def __spider_opened(self) -> None:
        crawl = self._robots_ttl
        crawl.start.attach(self)
        if crawl.engine.is_attached and type(self) is RobotsTTLMiddleware:
            crawl.engine.drop_response_method(self.process_response)
        crawl.start.spider_opened()

    async def process_request(self, request: Request) -> Request | Response | None:
        crawl = self._robots_ttl
        crawl.start.attach(self)
        if crawl.engine.entered_before_hooks(request):
            # A download from a pipeline's open_spider, say. Scrapy downloads a returned request
            # anew, and this time it enters through our hooks.
            return request
        return await crawl.path.check(request)

    # These two are here for subclasses that call them. Our hooks see each response and error.

    def process_response(self, request: Request, response: Response) -> Response:
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return None


def crawl_of(crawler: Crawler, who: str) -> Crawl:
    """*who* names the caller, for the error if the middleware is not enabled."""
    return _middleware_of(crawler, who)._robots_ttl


def attach_for_queue(crawler: Crawler, who: str) -> QueueLink:
    """A queue is built before any download can start, which is the best moment to hook in."""
    middleware = _middleware_of(crawler, who)
    middleware._robots_ttl.start.attach(middleware)
    return middleware._robots_ttl.queues


def _middleware_of(crawler: Crawler, who: str) -> RobotsTTLMiddleware:
    middleware = crawler.get_downloader_middleware(RobotsTTLMiddleware)
    if middleware is None:
        raise components.without_middleware(who, crawler.settings)
    return middleware
