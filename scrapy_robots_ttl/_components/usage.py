"""The downloader middleware that reads responses. At 570 their bodies are decompressed."""

from __future__ import annotations

from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from .._crawl.usage import UsageCheck
from .._gate.errors import one_line_errors
from .._middleware import crawl_of
from .._settings import components
from .._settings.config import read_setting


class UsageMiddleware:
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> UsageMiddleware:
        has_purpose = read_setting(crawler.settings, "PURPOSE")
        if components.is_turned_off(crawler.settings) or not has_purpose:
            raise NotConfigured
        if not components.has_middleware(crawler.settings):
            raise components.without_middleware("UsageMiddleware", crawler.settings)
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._retry_codes = frozenset(map(int, crawler.settings.getlist("RETRY_HTTP_CODES")))

    @cached_property
    def _usage(self) -> UsageCheck:
        return crawl_of(self._crawler, "UsageMiddleware").usage

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        if response.status in self._retry_codes and self._will_be_retried(request):
            return response  # error pages often say noindex, and this one reaches no callback
        self._usage.check(request, response)
        return response

    def _will_be_retried(self, request: Request) -> bool:
        if self._crawler.get_downloader_middleware(RetryMiddleware) is None:
            return False
        most = request.meta.get("max_retry_times")
        if most is None:
            most = self._crawler.settings.getint("RETRY_TIMES")
        return not request.meta.get("dont_retry") and request.meta.get("retry_times", 0) < most
