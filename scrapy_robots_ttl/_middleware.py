"""The downloader middleware, and the questions that a spider can put to it.

It only sets the crawl up. ``_gate/gate.py`` has a request's way.
"""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import urljoin

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from . import _features
from ._gate import asking
from ._gate.crawl import Crawl
from ._gate.decision import Decision, Reason
from ._gate.engine import probe, set_frozen
from ._gate.errors import one_line_errors
from ._gate.report import refusal
from ._gate.waiting import who_waits
from ._origin import is_http, origin_of
from ._pace.link import QueueLink
from ._pace.waiting import Waiting
from ._rules.effective import EffectiveRules
from ._runtime import Runtime
from ._settings import components
from ._settings.config import config_for_crawl, read_config, require_components
from ._text import shown


class RobotsTTLMiddleware:
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLMiddleware:
        settings = crawler.settings
        is_on = not components.is_turned_off(settings)
        if is_on:
            probe(settings)
            components.refuse_stock(settings)
        if is_on and components.kept_default_queue(settings):
            set_frozen(settings, "SCHEDULER_PRIORITY_QUEUE", components.QUEUE)
        if settings["JOBDIR"]:
            _features.job_directory().refuse_unresumable(settings)
        if not is_on:
            read_config(settings, crawler.spider)  # strict mode refuses to be turned off
            raise NotConfigured(
                "ROBOTSTXT_OBEY is False, so no robots.txt is read or obeyed. "
                "Remove that setting to turn it on."
            )
        config = config_for_crawl(crawler, is_subclassed=cls is not RobotsTTLMiddleware)
        if not config.mode.inquiry:
            require_components(config, settings)
        crawl = Crawl(crawler, config, Runtime())
        try:
            _features.switch_on(crawl)
        except BaseException:
            crawl.abandon()
            raise
        middleware = cls(crawl)
        crawler.signals.connect(middleware.__attach, signals.spider_opened)
        crawl.connect()
        return middleware

    def __init__(self, crawl: Crawl) -> None:
        # Users subclass this, so our own names are ones that theirs will not replace.
        self._robots_ttl = crawl

    def __attach(self) -> None:
        self._robots_ttl.attach(self)

    async def process_request(self, request: Request) -> Request | Response | None:
        crawl = self._robots_ttl
        if not crawl.engine.is_attached:
            crawl.attach(self)
        if request in crawl.engine.entered_early:
            # A download from a pipeline's open_spider, say. Scrapy downloads a returned request
            # anew, and this time it enters through the gate.
            crawl.engine.entered_early.remove(request)
            return request
        return await crawl.gate.check(request)


async def check(crawler: Crawler, url: str) -> Decision:
    """What the crawl would decide on *url* now. It may wait for rules; it requests no page."""
    verdict = await asking.verdict_on(crawl_of(crawler, "check()"), _as_requested(url))
    return verdict.decision()


async def sitemaps(crawler: Crawler, url: str) -> list[str]:
    """The Sitemap URLs of *url*'s origin. Raises RobotsUnavailable if its rules are."""
    crawl = crawl_of(crawler, "sitemaps()")
    verdict = await asking.verdict_on(crawl, _as_requested(url))
    if verdict.reason is Reason.UNAVAILABLE:
        raise refusal(crawl, verdict)
    return sitemaps_in(verdict.rules)


def waiting(crawler: Crawler) -> list[Waiting]:
    """For each host whose requests wait: how many, why, and when the next is due. Most first."""
    return who_waits(crawl_of(crawler, "waiting()"))


def sitemaps_in(effective: EffectiveRules) -> list[str]:
    base = effective.source if is_http(effective.source) else effective.origin
    found = []
    for written in effective.parsed.group.sitemaps if effective.parsed else ():
        with suppress(ValueError):  # no URL at all
            found.append(urljoin(base, written))
    return list(dict.fromkeys(filter(is_http, found)))


def _as_requested(url: str) -> str:
    """The URL as the crawl would spell it."""
    try:
        origin_of(url)
        spelled = Request(url).url
        origin_of(spelled)
    except ValueError as error:
        raise ValueError(f"{shown(url)} has no robots.txt: {error}") from None
    return spelled


def crawl_of(crawler: Crawler, who: str) -> Crawl:
    """*who* names the caller, for the error if the middleware is not enabled."""
    return _middleware_of(crawler, who)._robots_ttl


def attach_for_queue(crawler: Crawler, who: str) -> QueueLink:
    """A queue is built before any download can start, which is the best moment to hook in."""
    middleware = _middleware_of(crawler, who)
    middleware._robots_ttl.attach(middleware)
    return middleware._robots_ttl.queues


def _middleware_of(crawler: Crawler, who: str) -> RobotsTTLMiddleware:
    middleware = crawler.get_downloader_middleware(RobotsTTLMiddleware)
    if middleware is None:
        raise components.without_middleware(who, crawler.settings)
    return middleware
