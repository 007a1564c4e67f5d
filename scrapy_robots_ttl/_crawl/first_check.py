"""The extension's first check of the declared origins, as the first pages meet it."""

from scrapy import Request

from .._runtime import Event
from .._settings.config import Config
from .._settings.words import CloseOn, CloseScope


class FirstCheck:
    def __init__(self, config: Config) -> None:
        #: If a drift at any site would close the crawl, no page may go before the check ends.
        self.holds_pages = (
            CloseOn.DRIFT in config.close_on and config.close_scope is CloseScope.SPIDER
        )
        self.is_under_way = False
        #: The first page to come, by origin. The check takes its User-Agent, proxy and login.
        self.pages: dict[str, Request] = {}
        self.page_came = Event()
        self.ended = Event()

    def begin(self) -> None:
        self.is_under_way = True

    def note_page(self, origin: str, page: Request) -> None:
        self.pages.setdefault(origin, page)
        self.page_came.fire()

    def end(self) -> None:
        self.is_under_way = False
        self.pages.clear()
        self.ended.fire()
