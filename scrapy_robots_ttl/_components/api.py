"""Questions that a spider can put to its crawl's own cache."""

from contextlib import suppress
from urllib.parse import urljoin

from scrapy import Request
from scrapy.crawler import Crawler

from .._crawl.fate import refusal
from .._gate.decision import Decision, Reason
from .._middleware import crawl_of
from .._origin import is_http, origin_of
from .._pace.waiting import Waiting
from .._rules.effective import EffectiveRules
from .._text import shown


async def check(crawler: Crawler, url: str) -> Decision:
    """What the crawl would decide on *url* now. It may wait for rules; it requests no page."""
    verdict = await crawl_of(crawler, "check()").asking.verdict(_as_requested(url))
    return verdict.decision()


async def sitemaps(crawler: Crawler, url: str) -> list[str]:
    """The Sitemap URLs of *url*'s origin. Raises RobotsUnavailable if its rules are."""
    crawl = crawl_of(crawler, "sitemaps()")
    verdict = await crawl.asking.verdict(_as_requested(url))
    if verdict.reason is Reason.UNAVAILABLE:
        raise refusal(verdict, verdict.decision(), crawl.config)
    return sitemaps_in(verdict.rules)


def waiting(crawler: Crawler) -> list[Waiting]:
    """For each host whose requests wait: how many, why, and when the next is due. Most first."""
    return crawl_of(crawler, "waiting()").waiting.waiting()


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
