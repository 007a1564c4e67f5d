"""One fetch of a robots.txt: its redirects, its tries, and what the answer amounts to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urljoin

from scrapy import exceptions
from twisted.internet.error import DNSLookupError
from w3lib.url import safe_url_string

from .._limit import ConcurrencyLimit
from .._origin import origin_of, without_credentials
from .._robotstxt.lines import is_text
from .._text import shown
from ..exceptions import RobotsDisallowed
from .body import Body
from .context import FetchContext
from .hops import Hop
from .outcome import Denied, Failed, Outcome, is_challenge, outcome_of
from .record import RobotsFile

if TYPE_CHECKING:
    from .rules import Rules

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
        self._rules = rules
        self._runtime, self._config, self._channels = rules.runtime, rules.config, rules.channels
        self._limit = ConcurrencyLimit(rules.runtime, lambda: rules.config.concurrent_fetches)

    async def fetch(
        self,
        origin: str,
        context: FetchContext,
        previous: RobotsFile | None,
        url: str | None = None,
    ) -> Fetched:
        """The origin's robots.txt, or its usage file at *url*."""
        await self._limit.acquire()
        try:
            if url is None:
                self._channels.count_stock("request_count")
            # The same error stands for a dead name and for a resolver's time-out, so try again.
            for _ in range(1 + self._config.dns_retries):
                hops = await self._follow_redirects(origin, context, previous, url)
                if not isinstance(hops[-1].error, _NO_SUCH_HOST):
                    break
        finally:
            self._limit.release()
        outcome = self._outcome(hops[-1])
        if url is None:
            self._report(hops[-1], outcome)
        return Fetched(outcome, hops[0].sent_as, any(hop.had_login for hop in hops))

    async def _follow_redirects(
        self, origin: str, context: FetchContext, previous: RobotsFile | None, url: str | None
    ) -> list[Hop]:
        is_usage_file, url = url is not None, url or f"{origin}/robots.txt"
        origin, seconds_left = origin_of(url), self._config.timeout
        hops: list[Hop] = []
        while url is not None and len(hops) <= _MAX_REDIRECTS:
            hop = Hop(
                url, origin, context, _to_revalidate(previous, url), seconds_left, is_usage_file
            )
            hops.append(hop)
            await self._rules.hops.download(hop)
            url, seconds_left = _redirect_target(hop), max(seconds_left - hop.seconds_taken, 0.01)
        return hops

    def _outcome(self, hop: Hop) -> Outcome:
        """What a fetch amounts to, by its last hop."""
        if isinstance(hop.error, RobotsDisallowed) and hop.is_usage_file:
            return Denied(f"its request was refused as {hop.error.decision.reason}")
        if (error := hop.error) is not None:
            reason = f"{type(error).__name__}: {shown(error)}".removesuffix(": ")
            is_dead_name = isinstance(error, _NO_SUCH_HOST)
            return Failed(reason, error.with_traceback(None), hopeless=is_dead_name)
        if _redirect_target(hop) is not None:
            return Denied(f"more than {_MAX_REDIRECTS} redirects")
        assert hop.response is not None
        assert hop.body is not None
        source, status, now = (
            without_credentials(hop.url),
            hop.response.status,
            self._runtime.time(),
        )
        return outcome_of(source, status, hop.headers, hop.body, hop.to_revalidate, now)

    def _report(self, hop: Hop, outcome: Outcome) -> None:
        """Stats and news are of robots.txt alone."""
        if hop.response is None:
            if not isinstance(hop.error, exceptions.IgnoreRequest):
                self._channels.count_stock(f"exception_count/{type(hop.error)}")
            return
        if is_challenge(hop.headers):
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


def _redirect_target(hop: Hop) -> str | None:
    """Where the reply leads, if it is a redirect that may be followed."""
    if hop.response is None or hop.response.status not in _REDIRECTS or is_challenge(hop.headers):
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
