"""The spider middleware. It drops links marked nofollow, and the items of a reserved page."""

from __future__ import annotations

import logging
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response, TextResponse
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware

from .._gate.errors import one_line_errors
from .._gate.passage import Passage
from .._middleware import crawl_of
from .._rules.context import user_agent_of
from .._settings.config import setting_that_needs_nofollow_middleware
from .._text import shown
from .middleware import check_settings, header_lines, is_html
from .nofollow import Links, nofollow_links


class NofollowMiddleware(BaseSpiderMiddleware):
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> NofollowMiddleware:
        is_needed = setting_that_needs_nofollow_middleware(crawler.settings)
        check_settings("NofollowMiddleware", crawler, is_needed)
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        #: A page is read at its first request, and not at all if it yields none.
        self._links: WeakKeyDictionary[Response, Links] = WeakKeyDictionary()
        #: Reserved responses, which have reached their callbacks for their links alone.
        self._for_links_alone: WeakSet[Response] = WeakSet()
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def _spider_opened(self) -> None:
        crawl = crawl_of(self.crawler, "NofollowMiddleware")
        self._config, self._channels = crawl.config, crawl.channels
        crawl.on_end.append(self._note_end)

    def _note_end(self, passage: Passage) -> None:
        if passage.drops_items and isinstance(passage.result, Response):
            self._for_links_alone.add(passage.result)

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        """*response* is None for a start request, and from Scrapy 2.20 for an errback's."""
        if response is None or not self._config.nofollow or self._is_exempt(request):
            return request
        if response not in self._links:
            self._links[response] = self._nofollow_links(response)
        if request.url not in self._links[response]:
            return request
        self._channels.count("nofollow")
        message = f"{shown(request.url)} is not followed: {shown(response.url)} marks it nofollow."
        if self._channels.is_first("nofollow"):
            self._channels.log(logging.INFO, f"{message} Others like it are logged at DEBUG.")
        else:
            self._channels.log(logging.DEBUG, message)
        return None

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        if item is None or response not in self._for_links_alone:
            return item
        self._channels.count("items_dropped")
        return None

    def _is_exempt(self, request: Request) -> bool:
        if request.method not in ("GET", "HEAD"):
            return True  # it submits a form, and follows no link
        return self._config.exempts(request) or self._config.override

    def _nofollow_links(self, response: Response) -> Links:
        if not (isinstance(response, TextResponse) and is_html(response)):
            return Links()
        user_agent = user_agent_of(response.request) if response.request else None
        agent = self._config.agent_for(user_agent or "")
        headers = header_lines(response, "X-Robots-Tag")
        return nofollow_links(response.body, response.url, response.encoding, headers, agent)
