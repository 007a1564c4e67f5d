"""Scrapy's RobotParser interface, in both directions: ROBOTSTXT_PARSER and robots_parsed."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from pydispatch.dispatcher import getAllReceivers
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import TextResponse
from scrapy.robotstxt import ProtegoRobotParser, RobotParser
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.python import to_unicode

from .._robotstxt.agent import product_token
from .._robotstxt.groups import Group
from .context import Query
from .effective import ParsedFile
from .record import RobotsFile

if TYPE_CHECKING:
    from .._purposes.reservations import Reservations


class ParserError(Exception):
    """Another ROBOTSTXT_PARSER could not read a file. Its exception is the cause."""


class _ForeignGroup(Group):
    """Another parser gives the verdict. It cannot say by which rule."""

    def __init__(
        self, body: bytes, user_agent: str, reader: Reservations | None, parser: RobotParser
    ) -> None:
        super().__init__(body, product_token(user_agent), reader)
        self.parser = parser
        self._user_agent = user_agent

    def allows(self, url: str) -> bool:
        return bool(self.parser.allowed(url, self._user_agent))

    def rule_for(self, url: str) -> None:
        return None


class _OurParser(RobotParser):
    """What a ``robots_parsed`` handler gets: our reading, for any agent that it asks about."""

    def __init__(self, body: bytes) -> None:
        self._group = cache(lambda agent: Group(body, product_token(to_unicode(agent))))

    @classmethod
    def from_crawler(cls, crawler: Crawler, robotstxt_body: bytes) -> _OurParser:
        return cls(robotstxt_body)

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return self._group(user_agent).allows(to_unicode(url))

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        return self._group(user_agent).delay or None

    def sitemaps(self) -> tuple[str, ...]:
        """From Scrapy 2.20, a SitemapSpider may get its sitemaps from here alone."""
        return self._group("*").sitemaps


class Parser:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        #: Set by a crawl with a purpose.
        self.reservations: Reservations | None = None
        self._class = load_object(crawler.settings["ROBOTSTXT_PARSER"])
        #: Set if it is another than Scrapy's default, which we stand in for.
        self.name: str | None = None
        if self._class is not ProtegoRobotParser:
            self.name = str(crawler.settings["ROBOTSTXT_PARSER"])
            build_from_crawler(self._class, crawler, b"")  # a missing library shows at start
        self._alive: WeakValueDictionary[tuple[str, str], Group] = WeakValueDictionary()

    def group(self, copy: RobotsFile, user_agent: str) -> Group:
        """Origins that serve the same bytes share one group, and so do a copy and its refresh."""
        key = (copy.sha256, product_token(user_agent))
        group = self._alive.get(key)
        if group is None and self.name is None:
            group = self._alive[key] = Group(copy.body, key[1], self.reservations)
        elif group is None:
            try:
                parser = build_from_crawler(self._class, self._crawler, copy.body)
            except Exception as error:
                reason = f"ROBOTSTXT_PARSER failed on it ({type(error).__name__}: {error})"
                raise ParserError(reason) from error
            group = _ForeignGroup(copy.body, user_agent, self.reservations, parser)
            self._alive[key] = group
        return group

    async def announce(self, parsed: ParsedFile, query: Query) -> None:
        """Send Scrapy's own signal robots_parsed, if anyone listens."""
        signal = getattr(signals, "robots_parsed", None)  # from Scrapy 2.18
        if signal is None or not any(getAllReceivers(self._crawler.signals.sender, signal)):
            return
        copy, group = parsed.copy, parsed.group
        parser = group.parser if isinstance(group, _ForeignGroup) else _OurParser(copy.body)
        # The copy may come from a store, so the site's own response is not at hand.
        response = TextResponse(copy.source, status=copy.status, body=copy.body, encoding="utf-8")
        request = query.page or Request(query.file_url)
        await self._crawler.signals.send_catch_log_async(
            signal, robotparser=parser, request=request, response=response
        )
