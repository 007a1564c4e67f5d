"""The way of our own requests for robots.txt through the downloader.

They pass the middlewares, and skip the download slots, where they would queue behind the pages
that need them. They take none of CONCURRENT_REQUESTS, and keep no spider busy.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from scrapy import Request, signals
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler

if TYPE_CHECKING:
    from .crawl import Crawl

#: The classes of handler that limit their connections, by name, since not every Scrapy has them.
_LIMITED = {"AiohttpDownloadHandler", "HttpxDownloadHandler", "BaseStreamingDownloadHandler"}
_LIMITS = (
    "CONCURRENT_REQUESTS",
    "CONCURRENT_REQUESTS_PER_DOMAIN",
    "CONCURRENT_CONNECTIONS_PER_HANDLER",  # since Scrapy 2.20
)


class Fetches:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._engine = crawl, crawl.engine
        self.under_way: set[Request] = set()
        #: By the class of the pages' handler, a second instance; None if the class has no limit.
        self._twins: dict[type, Any] = {}
        crawl.crawler.signals.connect(self._close_twins, signals.engine_stopped)

    async def run(self, request: Request) -> Response | Request:
        active = self._engine.downloader.active
        active.discard(request)
        self.under_way.add(request)
        self._engine.wake()
        try:
            return await self._engine.run_middlewares(self._send, request)
        finally:
            self.under_way.discard(request)
            active.add(request)  # the downloader is about to remove it

    async def _send(self, request: Request) -> Response:
        if self._crawl.config.strict:
            request.headers.pop(b"Cookie", None)
        download = self._engine.download_unjudged
        if twin := self._twin_for(request):
            request.headers["Connection"] = "close"  # no page could use it again
            download = twin.download_request
        return await self._crawl.rules.hops.send(download, request)

    def _twin_for(self, request: Request) -> Any:
        """Scrapy's aiohttp and httpx handlers limit their connections. Were those shared, silent
        hosts would hold up every page, and a healthy host's fetch would time out in line."""
        if request.meta.get("download_handler"):  # from Scrapy 2.20, it picks one by name
            return None
        # No public call gives the handler for a scheme.
        kind = type(self._engine.downloader.handlers._get_handler(urlparse_cached(request).scheme))
        if kind not in self._twins:
            has_limit = not _LIMITED.isdisjoint(base.__name__ for base in kind.__mro__)
            self._twins[kind] = self._without_limits(kind) if has_limit else None
        return self._twins[kind]

    def _without_limits(self, kind: type) -> Any:
        crawler = copy.copy(self._crawl.crawler)
        settings = crawler.settings = crawler.settings.copy()
        settings.frozen = False
        for name in _LIMITS:
            settings.set(name, 0, settings.maxpriority())
        return build_from_crawler(kind, crawler)

    async def _close_twins(self) -> None:
        for twin in filter(None, self._twins.values()):
            await twin.close()
