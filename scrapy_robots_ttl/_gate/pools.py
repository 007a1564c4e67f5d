"""Connections for robots.txt, apart from those for pages.

Scrapy's aiohttp and httpx handlers allow CONCURRENT_REQUESTS connections in all. Were they
shared, silent hosts would hold up every page, and a healthy host's fetch would time out in line.
"""

import copy
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler

#: The classes of handler that have such a limit, by name, since not every Scrapy has them.
_LIMITED = {"AiohttpDownloadHandler", "HttpxDownloadHandler", "BaseStreamingDownloadHandler"}
_LIMITS = (
    "CONCURRENT_REQUESTS",
    "CONCURRENT_REQUESTS_PER_DOMAIN",
    "CONCURRENT_CONNECTIONS_PER_HANDLER",  # since Scrapy 2.20
)


class FetchPools:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._twins: dict[type, Any] = {}
        crawler.signals.connect(self._close, signals.engine_stopped)

    def handler_for(self, request: Request, handlers: Any) -> Any:
        """A second instance of the pages' handler, or None if that one has no limit."""
        if request.meta.get("download_handler"):  # from Scrapy 2.20, it picks one by name
            return None
        # No public call gives the handler for a scheme.
        kind = type(handlers._get_handler(urlparse_cached(request).scheme))
        if _LIMITED.isdisjoint(base.__name__ for base in kind.__mro__):
            return None
        if kind not in self._twins:
            unlimited = copy.copy(self._crawler)
            settings = unlimited.settings = self._crawler.settings.copy()
            settings.frozen = False
            for name in _LIMITS:
                settings.set(name, 0, settings.maxpriority())
            self._twins[kind] = build_from_crawler(kind, unlimited)
        request.headers["Connection"] = "close"  # no page could use it again
        return self._twins[kind]

    async def _close(self) -> None:
        for twin in self._twins.values():
            await twin.close()
