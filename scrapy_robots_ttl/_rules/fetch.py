"""One fetch of a robots.txt or a usage file: its redirects, and what the answer amounts to."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from scrapy import Request, exceptions
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from twisted.internet.error import DNSLookupError
from w3lib.url import safe_url_string

from .._origin import host_of, origin_of, without_credentials
from .._settings.values import is_set
from .._text import shown
from ..exceptions import RobotsDisallowed
from .addresses import is_public, look_up
from .context import FetchContext
from .hops import Hop
from .outcome import Denied, Failed, Outcome, file_of, has_rules, outcome_of, retry_after
from .record import RobotsFile

if TYPE_CHECKING:
    from .._gate.crawl import Crawl
    from .loader import Load

#: A try that timed out is followed by one twice as long, up to this many times the first.
_LONGEST_TRY = 8
#: A handler's timer may fire this much before ours says that the time is up.
_EARLY_SECONDS = 0.05
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
# Scrapy 2.14 lets Twisted's exception through; later ones have their own.
_NO_SUCH_HOST = (DNSLookupError, getattr(exceptions, "CannotResolveHostError", DNSLookupError))
_STUCK = (
    "a downloader middleware kept the request for {seconds:.3g} s. If it waits for a login at this "
    "site, have it let requests with the callback NO_CALLBACK pass, or give the login's request "
    "the meta key dont_obey_robotstxt"
)


async def fetch(crawl: Crawl, load: Load) -> Outcome:
    outcome = await _fetch(crawl, load, load.context)
    if isinstance(outcome, Denied) and load.context.login and load.query.url is None:
        # One page's token may be wrong for a robots.txt that anyone can read.
        as_stranger = await _fetch(crawl, load, replace(load.context, login=None))
        if isinstance(as_stranger, RobotsFile) and has_rules(as_stranger):
            return as_stranger
    return outcome


async def _fetch(crawl: Crawl, load: Load, context: FetchContext) -> Outcome:
    hop = Hop(load.query.file_url, load, context, context.timeout or crawl.config.timeout)
    if not hop.is_usage_file:
        crawl.channels.count_stock("request_count")
    cookies = None
    for redirects_left in range(_MAX_REDIRECTS, -1, -1):
        if not await _download(crawl, hop):
            return Denied("a private address")
        target = _redirect_target(hop)
        if hop.response is None or target is None or not redirects_left:
            break
        cookies = cookies or CookieJar()
        cookies.extract_cookies(hop.response, hop.request)
        cookie = None if crawl.config.strict else _cookie_for(target, cookies)
        seconds_left = max(hop.deadline - crawl.runtime.monotonic(), 0.01)
        hop = Hop(target, load, context, seconds_left, cookie)

    if hop.error is not None:
        return await _failure(crawl, hop, hop.error)
    assert hop.response is not None
    outcome = _answer(hop, hop.response.status, crawl.runtime.time())
    if not hop.is_usage_file:
        _report(crawl, hop, hop.response, outcome)
    return outcome


async def _download(crawl: Crawl, hop: Hop) -> bool:
    """False if a public site leads to a loopback, private or link-local address."""
    hops, settings = crawl.rules.hops, crawl.crawler.settings
    host, site = host_of(origin_of(hop.url)), host_of(hop.site)
    if host == site:
        await hops.download(hop)
        # A name that seems not to exist gets no hold, so it gets the quick tries of a page.
        if isinstance(hop.error, _NO_SUCH_HOST) and settings.getbool("RETRY_ENABLED"):
            for _ in range(settings.getint("RETRY_TIMES")):
                if isinstance(hop.error, _NO_SUCH_HOST):
                    await hops.download(hop)
        return True

    async def may_site_be_public(asks_dns: bool) -> bool:
        addresses = await look_up(crawl.runtime, site, asks_dns=asks_dns)
        return not addresses or any(map(is_public, addresses))

    # A proxy resolves names itself, and its user may not want our resolver to see them.
    asks_dns = not (hops.all_had_proxy or hop.context.meta.get("proxy"))
    addresses = await look_up(crawl.runtime, host, asks_dns=asks_dns) or []
    if not all(map(is_public, addresses)) and await may_site_be_public(asks_dns):
        return False
    await hops.download(hop)
    # The name may have resolved differently for the download. Another handler may have a proxy
    # of its own.
    address = hop.response.ip_address if hop.response else None
    if hop.had_proxy or crawl.config.has_other_handlers or not address or is_public(address):
        return True
    return not await may_site_be_public(asks_dns=True)


async def _failure(crawl: Crawl, hop: Hop, error: Exception) -> Outcome:
    if isinstance(error, RobotsDisallowed) and hop.is_usage_file:
        return Denied(f"its request was refused as {error.decision.reason}")
    next_timeout = 0.0
    if crawl.runtime.monotonic() > hop.deadline - _EARLY_SECONDS:
        next_timeout = usual = crawl.config.timeout
        if not is_set(crawl.crawler.settings, "ROBOTS_TTL_TIMEOUT"):
            next_timeout = min(2 * (hop.context.timeout or usual), _LONGEST_TRY * usual)
        if isinstance(error, TimeoutError) and not hop.was_sent:
            error = TimeoutError(_STUCK.format(seconds=hop.timeout))
    if not hop.is_usage_file and not isinstance(error, exceptions.IgnoreRequest):
        crawl.channels.count_stock(f"exception_count/{type(error)}")

    # The same error stands for a dead name, a resolver's time-out and a proxy's name.
    host, is_dead_name = host_of(hop.load.query.origin), False
    is_own_name = host_of(origin_of(hop.url)) == host
    if isinstance(error, _NO_SUCH_HOST) and is_own_name and not hop.had_proxy:
        is_dead_name = await look_up(crawl.runtime, host, asks_dns=True) is None
    reason = f"{type(error).__name__}: {shown(error)}".rstrip(":. ")
    return Failed(reason, error.with_traceback(None), 0.0, is_dead_name, next_timeout)


def _answer(hop: Hop, status: int, now: float) -> Outcome:
    """What a fetch amounts to, by its last response."""
    assert hop.body is not None
    if hop.is_wall:
        return Failed(f"a bot challenge (HTTP {status})", retry_after=retry_after(hop.headers, now))
    if _redirect_target(hop) is not None:
        return Denied(f"more than {_MAX_REDIRECTS} redirects")
    source = without_credentials(hop.url)
    outcome = outcome_of(source, status, hop.headers, hop.body, hop.to_revalidate, now)
    if isinstance(outcome, Denied) and status >= 400 and not hop.is_usage_file:
        # Scrapy's own middleware obeys rules whatever their status, and sites rely on it.
        file = file_of(source, status, hop.headers, hop.body, now)
        if isinstance(file, RobotsFile) and has_rules(file):
            return file
    return outcome


def _report(crawl: Crawl, hop: Hop, response: Response, outcome: Outcome) -> None:
    """Stats and news are of robots.txt alone."""
    channels = crawl.channels
    if hop.is_wall:
        for listener in crawl.rules.on_challenge:
            listener(hop.load.query.origin, hop.request, response)
    channels.count_stock("response_count")
    channels.count_stock(f"response_status_count/{response.status}")
    if isinstance(outcome, RobotsFile) and response.status == 304:
        channels.count("cache/revalidated")
    elif isinstance(outcome, RobotsFile) and outcome.cut_at:
        channels.count("truncated")
        channels.log_once(
            logging.WARNING,
            "files that are too long",
            outcome.source,
            f"{shown(outcome.source)} is longer than ROBOTS_TTL_MAX_BYTES ({outcome.cut_at}). "
            "Rules past that point are not read; raise the setting to obey them.",
        )


def _cookie_for(url: str, cookies: CookieJar) -> bytes | None:
    request = Request(url)
    cookies.add_cookie_header(request)
    return request.headers.get(b"Cookie")


def _redirect_target(hop: Hop) -> str | None:
    """Where the reply leads, if it is a redirect that may be followed."""
    if hop.response is None or hop.response.status not in _REDIRECTS or hop.is_wall:
        return None
    location = hop.response.headers.get(b"Location")
    try:
        target = safe_url_string(urljoin(hop.url, safe_url_string(location or "")))
        origin_of(target)
    except ValueError:
        return None
    if hop.is_usage_file and hop.url.startswith("https:") and not target.startswith("https:"):
        return None  # a file that needs HTTPS must not come over plain HTTP
    return target if location else None
