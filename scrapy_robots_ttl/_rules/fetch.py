"""One fetch of a robots.txt or a usage file: its redirects, and what the answer amounts to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urljoin

from scrapy import Request, exceptions
from scrapy.http.cookies import CookieJar
from twisted.internet.error import DNSLookupError
from w3lib.url import safe_url_string

from .._limit import ConcurrencyLimit
from .._origin import host_of, origin_of, without_credentials
from .._robotstxt.lines import is_text
from .._settings.values import is_set
from .._text import shown
from ..exceptions import RobotsDisallowed
from .addresses import is_public, look_up
from .body import Body
from .context import FetchContext
from .hops import Hop
from .outcome import Denied, Failed, Outcome, file_of, has_rules, outcome_of, retry_after
from .record import RobotsFile

if TYPE_CHECKING:
    from .rules import Rules

#: A try that timed out is followed by one twice as long, this many times.
_MAX_DOUBLINGS = 3
#: A handler's timer may fire this much before ours says that the time is up.
_EARLY_SECONDS = 0.05
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
# Scrapy 2.14 lets Twisted's exception through; later ones have their own.
_NO_SUCH_HOST = (DNSLookupError, getattr(exceptions, "CannotResolveHostError", DNSLookupError))


@dataclass(frozen=True, slots=True)
class Fetched:
    outcome: Outcome
    #: The User-Agent that went out, if anything did.
    user_agent: str | None
    #: Whether a login went with it, from the page or from a middleware.
    with_login: bool = False


class RobotsSource(Protocol):
    async def fetch(
        self, origin: str, context: FetchContext, previous: RobotsFile | None
    ) -> Fetched:
        """*previous* is the last good copy, which the site may confirm with a 304."""


class Fetcher:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._hops = rules, rules.hops
        self._runtime, self._config, self._channels = rules.runtime, rules.config, rules.channels
        self._limit = ConcurrencyLimit(rules.runtime, lambda: rules.config.concurrent_fetches)
        settings = rules.crawler.settings
        #: A name that seems not to exist gets no hold, so it gets the quick tries of a page.
        self._name_retries = 0
        if settings.getbool("RETRY_ENABLED"):
            self._name_retries = max(settings.getint("RETRY_TIMES"), 0)
        self._longest_timeout = self._config.timeout
        if not is_set(settings, "ROBOTS_TTL_TIMEOUT"):
            self._longest_timeout *= 2**_MAX_DOUBLINGS

    async def fetch(
        self,
        origin: str,
        context: FetchContext,
        previous: RobotsFile | None,
        url: str | None = None,
    ) -> Fetched:
        """The origin's robots.txt, or its usage file at *url*."""
        is_usage_file, url = url is not None, url or f"{origin}/robots.txt"
        await self._limit.acquire()
        try:
            fetched = await self._fetch(url, origin, context, previous, is_usage_file)
            if isinstance(fetched.outcome, Denied) and context.login and not is_usage_file:
                # One page's token may be wrong for a file that anyone can read.
                stranger = replace(context, login=None)
                outcome = (await self._fetch(url, origin, stranger, previous, False)).outcome
                if isinstance(outcome, RobotsFile) and has_rules(outcome):
                    return replace(fetched, outcome=outcome)
            return fetched
        finally:
            self._limit.release()

    async def _fetch(
        self,
        url: str,
        origin: str,
        context: FetchContext,
        previous: RobotsFile | None,
        is_usage_file: bool,
    ) -> Fetched:
        if not is_usage_file:
            self._channels.count_stock("request_count")
        timeout = context.timeout or self._config.timeout
        copy = _to_revalidate(previous, url)
        first = hop = Hop(url, origin, context, copy, timeout, is_usage_file)
        cookies, had_login = None, False
        for redirects_left in range(_MAX_REDIRECTS, -1, -1):
            if not await self._download(hop):
                return Fetched(Denied("a private address"), first.sent_as)
            had_login |= hop.had_login
            seconds_left = hop.since + hop.timeout - self._runtime.monotonic()
            target = _redirect_target(hop)
            if hop.response is None or target is None or not redirects_left:
                break
            cookies = cookies or CookieJar()
            cookies.extract_cookies(hop.response, hop.request)
            copy = _to_revalidate(previous, target)
            hop = Hop(target, origin, context, copy, max(seconds_left, 0.01), is_usage_file)
            if not self._config.strict:
                hop.cookie = _cookie_for(target, cookies)

        outcome = self._answer(hop) if hop.error is None else await self._failure(hop, hop.error)
        if hop.error and isinstance(outcome, Failed) and seconds_left < _EARLY_SECONDS:
            outcome = replace(outcome, next_timeout=min(2 * timeout, self._longest_timeout))
        if not is_usage_file:
            self._report(hop, outcome)
        return Fetched(outcome, first.sent_as, had_login)

    async def _download(self, hop: Hop) -> bool:
        """False if a public site leads to a loopback, private or link-local address."""
        host, site = host_of(origin_of(hop.url)), host_of(hop.site)
        if host == site:
            for _ in range(1 + self._name_retries):
                await self._hops.download(hop)
                if not isinstance(hop.error, _NO_SUCH_HOST):
                    break
            return True
        # A proxy resolves names itself, and its user may not want our resolver to see them.
        asks_dns = not (self._hops.all_had_proxy or (hop.context.meta or {}).get("proxy"))
        addresses = await look_up(self._runtime, host, asks_dns=asks_dns) or []
        if not all(map(is_public, addresses)) and await self._may_be_public(site, asks_dns):
            return False
        await self._hops.download(hop)
        # The name may have resolved differently for the download. Another handler may have a
        # proxy of its own.
        address = hop.response.ip_address if hop.response else None
        if hop.had_proxy or self._config.has_other_handlers or not address or is_public(address):
            return True
        return not await self._may_be_public(site, asks_dns=True)

    async def _may_be_public(self, host: str, asks_dns: bool) -> bool:
        addresses = await look_up(self._runtime, host, asks_dns=asks_dns)
        return not addresses or any(map(is_public, addresses))

    async def _failure(self, hop: Hop, error: Exception) -> Outcome:
        if isinstance(error, RobotsDisallowed) and hop.is_usage_file:
            return Denied(f"its request was refused as {error.decision.reason}")
        # The same error stands for a dead name, a resolver's time-out and a proxy's name.
        host, is_dead_name = host_of(hop.origin), False
        if isinstance(error, _NO_SUCH_HOST) and not hop.had_proxy:
            is_own_name = host_of(origin_of(hop.url)) == host
            is_dead_name = is_own_name and await look_up(self._runtime, host, asks_dns=True) is None
        reason = f"{type(error).__name__}: {shown(error)}".rstrip(":. ")
        return Failed(reason, error.with_traceback(None), hopeless=is_dead_name)

    def _answer(self, hop: Hop) -> Outcome:
        """What a fetch amounts to, by its last response."""
        assert hop.response is not None
        assert hop.body is not None
        source, status, now = (
            without_credentials(hop.url),
            hop.response.status,
            self._runtime.time(),
        )
        if hop.is_wall:
            wait = retry_after(hop.headers, now)
            return Failed(f"a bot challenge (HTTP {status})", retry_after=wait)
        if _redirect_target(hop) is not None:
            return Denied(f"more than {_MAX_REDIRECTS} redirects")
        outcome = outcome_of(source, status, hop.headers, hop.body, hop.to_revalidate, now)
        if isinstance(outcome, Denied) and status >= 400 and not hop.is_usage_file:
            # Scrapy's own middleware obeys rules whatever their status, and sites rely on it.
            file = file_of(source, status, hop.headers, hop.body, now)
            if isinstance(file, RobotsFile) and has_rules(file):
                return file
        return outcome

    def _report(self, hop: Hop, outcome: Outcome) -> None:
        """Stats and news are of robots.txt alone."""
        if hop.response is None:
            if not isinstance(hop.error, exceptions.IgnoreRequest):
                self._channels.count_stock(f"exception_count/{type(hop.error)}")
            return
        if hop.is_wall:
            for listener in self._rules.on_challenge:
                listener(hop.origin, hop.request, hop.response)
        self._channels.count_stock("response_count")
        self._channels.count_stock(f"response_status_count/{hop.response.status}")
        if isinstance(outcome, RobotsFile) and hop.response.status == 304:
            self._channels.count("cache/revalidated")
        elif isinstance(outcome, RobotsFile) and outcome.cut_at:
            self._rules.report.truncated(outcome)


class SavedFile:
    """For ``scrapy robots --file``: every origin answers with the same saved file."""

    def __init__(self, path: str, data: bytes, max_bytes: int, now: float) -> None:
        body = Body("", max_bytes)
        body.feed(data)
        self._outcome = outcome_of(path, 200, {}, body, None, now)

    async def fetch(
        self, origin: str, context: FetchContext, previous: RobotsFile | None
    ) -> Fetched:
        return Fetched(self._outcome, None)


def _to_revalidate(copy: RobotsFile | None, url: str) -> RobotsFile | None:
    if copy is None or copy.source != url or not (copy.etag or copy.last_modified):
        return None
    # A store may hold a body that is not text, which a 304 must not keep in force.
    return copy if is_text(copy.body) else None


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
