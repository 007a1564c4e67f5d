"""Questions that a spider can put to its crawl's own cache."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from scrapy import Request

from .._core.decision import Basis, Decision
from .._core.origin import is_http, origin_of
from .._core.policy import Standing
from .._core.text import shown
from ..exceptions import RobotsUnavailable
from .middleware import parts_of
from .parts import Parts

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


async def check(crawler: Crawler, url: str) -> Decision:
    """What the crawl would decide on *url* now. It may wait for rules; it requests no page."""
    parts = parts_of(crawler, "check()")
    basis = await _basis(parts, url)
    return parts.judge.decide(Request(url).url, basis)


async def sitemaps(crawler: Crawler, url: str) -> list[str]:
    """The Sitemap URLs of *url*'s origin. Raises RobotsUnavailable if its rules are."""
    parts = parts_of(crawler, "sitemaps()")
    basis = await _basis(parts, url)
    if basis.standing is Standing.UNAVAILABLE:
        made = parts.judge.decide(url, basis)
        message = f"{shown(url)} is {parts.judge.explain(made, basis)}"
        raise RobotsUnavailable(message, made) from (basis.trouble.error if basis.trouble else None)
    return sitemaps_in(basis)


def sitemaps_in(basis: Basis) -> list[str]:
    base = basis.source if is_http(basis.source) else basis.origin
    found = []
    for written in basis.rules.group.sitemaps if basis.rules else ():
        with suppress(ValueError):  # no URL at all
            found.append(urljoin(base, written))
    return list(dict.fromkeys(filter(is_http, found)))


async def _basis(parts: Parts, url: str) -> Basis:
    try:
        origin_of(url)
        origin = origin_of(Request(url).url)  # as the crawl would spell it
    except ValueError as error:
        raise ValueError(f"{shown(url)} has no robots.txt: {error}") from None
    return await parts.cache.resolve(origin, parts.askers.of(None))
