"""One fetch of a robots.txt: its redirects, its tries, and what the answer amounts to."""

from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urljoin

from scrapy import exceptions
from scrapy.http import Response
from twisted.internet.error import DNSLookupError
from w3lib.url import safe_url_string

from .._limit import ConcurrencyLimit
from .._origin import origin_of, without_credentials
from .._robotstxt.lines import is_text
from .._runtime import Runtime
from .._settings.config import Config
from .._text import shown
from ..exceptions import RobotsDisallowed
from .body import Body
from .context import FetchContext
from .hops import DownloadFailed, Hop, HopDownloader, HopReply
from .listener import OnChallenge, RulesListener
from .outcome import Denied, Failed, Outcome, is_challenge, outcome_of
from .record import RobotsFile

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
    _is_usage_file = False

    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        downloader: HopDownloader,
        report: RulesListener,
        on_challenge: OnChallenge,
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._downloader = downloader
        self._report = report
        self._on_challenge = on_challenge
        self._limit = ConcurrencyLimit(runtime, lambda: config.concurrent_fetches)

    async def fetch(
        self, origin: str, context: FetchContext, previous: RobotsFile | None
    ) -> Fetched:
        await self._limit.acquire()
        try:
            self._report.count_stock("request_count")
            # The same error stands for a dead name and for a resolver's time-out, so try again.
            for _ in range(1 + self._config.dns_retries):
                fetched = await self._follow_redirects(origin, context, previous)
                if not (isinstance(fetched.outcome, Failed) and fetched.outcome.hopeless):
                    break
        finally:
            self._limit.release()
        error = fetched.outcome.error if isinstance(fetched.outcome, Failed) else None
        if error is not None and not isinstance(error, exceptions.IgnoreRequest):
            self._report.count_stock(f"exception_count/{type(error)}")
        return fetched

    async def _follow_redirects(
        self, origin: str, context: FetchContext, previous: RobotsFile | None
    ) -> Fetched:
        url, seconds_left = self._first_url(origin), self._config.timeout
        origin = origin_of(url)
        hops: list[Hop] = []
        outcome: Outcome = Denied(f"more than {_MAX_REDIRECTS} redirects")
        while len(hops) <= _MAX_REDIRECTS:
            hop = Hop(
                url,
                origin,
                context,
                _to_revalidate(previous, url),
                seconds_left,
                self._is_usage_file,
            )
            hops.append(hop)
            try:
                reply = await self._downloader.download(hop)
            except DownloadFailed as failed:
                outcome = self._failure(failed.error)
                break
            target = self._next_url(url, reply)
            if target is None:
                outcome = self._outcome(hop, reply)
                break
            url, seconds_left = target, max(seconds_left - hop.seconds_taken, 0.01)
        return Fetched(outcome, hops[0].sent_as, any(hop.had_login for hop in hops))

    def _first_url(self, origin: str) -> str:
        return f"{origin}/robots.txt"

    def _next_url(self, url: str, reply: HopReply) -> str | None:
        return _redirect_target(url, reply)

    def _failure(self, error: Exception) -> Outcome:
        reason = f"{type(error).__name__}: {shown(error)}".removesuffix(": ")
        is_dead_name = isinstance(error, _NO_SUCH_HOST)
        return Failed(reason, error.with_traceback(None), hopeless=is_dead_name)

    def _outcome(self, hop: Hop, reply: HopReply) -> Outcome:
        status = reply.response.status
        if is_challenge(reply.headers):
            self._on_challenge(hop.origin, reply.request, reply.response)
        self._report.count_stock("response_count")
        self._report.count_stock(f"response_status_count/{status}")
        source, now = without_credentials(hop.url), self._runtime.time()
        outcome = outcome_of(source, status, reply.headers, reply.body, hop.to_revalidate, now)
        if isinstance(outcome, RobotsFile) and status == 304:
            self._report.count("cache/revalidated")
        elif isinstance(outcome, RobotsFile) and outcome.cut_at:
            self._report.truncated(outcome)
        return outcome


class UsageFileFetcher(Fetcher):
    """For a tdmrep.json or an RSL document, whose URL is given as the origin."""

    _is_usage_file = True

    def _first_url(self, origin: str) -> str:
        return origin

    def _next_url(self, url: str, reply: HopReply) -> str | None:
        target = _redirect_target(url, reply)
        if target is not None and url.startswith("https:") and not target.startswith("https:"):
            return None  # a file that needs HTTPS must not come over plain HTTP
        return target

    def _failure(self, error: Exception) -> Outcome:
        if isinstance(error, RobotsDisallowed):
            return Denied(f"its request was refused as {error.decision.reason}")
        return super()._failure(error)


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


def _redirect_target(url: str, reply: HopReply) -> str | None:
    """Where the reply leads, if it is a redirect to an http or https URL."""
    response: Response = reply.response
    location = response.headers.get(b"Location")
    if response.status not in _REDIRECTS or not location or is_challenge(reply.headers):
        return None
    try:
        target = safe_url_string(urljoin(url, safe_url_string(location)))
        origin_of(target)
    except ValueError:
        return None
    return target
