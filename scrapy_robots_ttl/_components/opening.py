"""The extension's first check of the declared origins, for which every page waits."""

from scrapy import Request

from .._scrapy.runtime import Event


class Opening:
    def __init__(self) -> None:
        self.is_under_way = False
        #: The first page to wait, by origin. The check takes its User-Agent, proxy and login.
        self.pages: dict[str, Request] = {}
        self.page_came = Event()
        self.ended = Event()

    def meet(self, origin: str, page: Request) -> Event:
        self.pages.setdefault(origin, page)
        self.page_came.fire()
        return self.ended

    def end(self) -> None:
        self.is_under_way = False
        self.pages.clear()
        self.ended.fire()
