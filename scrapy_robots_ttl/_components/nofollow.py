"""The spider middleware, for ROBOTS_TTL_NOFOLLOW and ROBOTS_TTL_USAGE_ACTION = "drop_items"."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from .._crawl.spider_output import SpiderOutput
from .._gate.errors import one_line_errors
from .._middleware import crawl_of
from .._settings import components
from .._settings.config import setting_that_needs_nofollow_middleware


class NofollowMiddleware(BaseSpiderMiddleware):
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> NofollowMiddleware:
        settings = crawler.settings
        is_needed = setting_that_needs_nofollow_middleware(settings) is not None
        if components.is_turned_off(settings) or not is_needed:
            raise NotConfigured
        if not components.has_middleware(settings):
            raise components.without_middleware("NofollowMiddleware", settings)
        return cls(crawler)

    @cached_property
    def _output(self) -> SpiderOutput:
        return crawl_of(self.crawler, "NofollowMiddleware").spider_output

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        """*response* is None for a start request."""
        if response is None or self._output.lets_request_pass(request, response):
            return request
        return None

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        if response is None or item is None or self._output.lets_item_pass(response):
            return item
        return None
