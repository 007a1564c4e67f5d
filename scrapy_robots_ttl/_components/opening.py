"""The extension's first check of the declared origins."""

from scrapy import Request

from .._scrapy.runtime import Event


class Opening:
    def __init__(self, may_close_crawl: bool) -> None:
        self._may_close_crawl = may_close_crawl
        self.is_under_way = False
        #: The first page to come, by origin. The check takes its User-Agent, proxy and login.
        self.pages: dict[str, Request] = {}
        self.page_came = Event()
        self.ended = Event()

    def holds(self, origin: str, page: Request) -> bool:
        """Pages wait only if a drift would close the crawl, which must then come first."""
        self.pages.setdefault(origin, page)
        self.page_came.fire()
        return self._may_close_crawl

    def end(self) -> None:
        self.is_under_way = False
        self.pages.clear()
        self.ended.fire()
