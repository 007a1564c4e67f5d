"""One request for a robots.txt or a usage file, safe from the crawl's other middlewares."""

import secrets
from dataclasses import dataclass, field

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response
from scrapy.http.request import NO_CALLBACK

from .._gate.engine import Download
from .._headers import as_text
from .._origin import origin_of
from .._runtime import Runtime
from .body import Body
from .context import FetchContext, Login, user_agent_of
from .record import RobotsFile

#: In the meta of our own requests, with a secret as its value.
FETCH_KEY = "_robots_ttl_fetch"
_META = {
    "allow_offsite": True,
    "dont_cache": True,
    "dont_merge_cookies": True,
    "dont_redirect": True,
    "dont_retry": True,
    "download_fail_on_dataloss": True,
    # Scrapy's limit throws the body away; ours keeps its start.
    "download_maxsize": 0,
    "download_warnsize": 0,
}
#: Our own time-out comes this much after the handler's, whose error says more.
_GRACE_SECONDS = 0.25


@dataclass
class Hop:
    """One request of a fetch: the first, or one after a redirect."""

    url: str
    #: The origin of the fetch's first request.
    origin: str
    context: FetchContext
    #: The copy whose validators go with the request.
    to_revalidate: RobotsFile | None
    timeout: float
    #: A request for a usage file is checked and paced like a page. One for robots.txt is not.
    is_usage_file: bool = False

    #: A usage file's request is waiting for us, such as for its host's turn.
    is_in_gate: bool = False

    # What happened on the wire, before any middleware saw it
    request: Request = field(init=False)
    sent_as: str | None = None
    had_login: bool = False
    seconds_taken: float = 0.0
    response: Response | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Body | None = None
    announced_length: object = None
    #: The site, the network or a middleware failed. An exception that is raised is a fault of ours.
    error: Exception | None = None

    @property
    def login(self) -> Login | None:
        """A page's login goes to its own origin alone."""
        return self.context.login if origin_of(self.url) == self.origin else None

    @property
    def is_same_site(self) -> bool:
        return origin_of(self.url) in (self.origin, self.origin.replace("http:", "https:", 1))


class HopDownloader:
    def __init__(self, crawler: Crawler, runtime: Runtime, max_bytes: int) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._max_bytes = max_bytes
        #: Those under way, by their secrets.
        self._hops: dict[str, Hop] = {}

    def hop_of(self, request: Request) -> Hop | None:
        """By the secret in meta: that survives a middleware's copy, and no page can inherit it."""
        return self._hops.get(request.meta.get(FETCH_KEY, ""))

    async def download(self, hop: Hop) -> None:
        """Fill in the hop's response and body, or its error."""
        secret = secrets.token_hex(8)
        request = hop.request = _request(hop, secret)
        self._begin(secret, hop)
        try:
            response = await self._crawler.engine.download_async(request)
            if hop.response is None:  # a middleware answered in the site's place
                hop.body = None
                self._take(hop, response)
        except Exception as error:
            if hop.response is None:  # or else a middleware only objected to what the site said
                hop.error = error
        finally:
            self._end(secret)

    async def send(self, download: Download, request: Request) -> Response:
        """At the wire: have the last word on our request, and the first look at its response."""
        hop = self._hops[request.meta[FETCH_KEY]]
        hop.body = hop.response = None
        _undo_middlewares(hop, request.headers)
        hop.sent_as = user_agent_of(request) or ""
        hop.had_login = b"Authorization" in request.headers

        # Some handlers apply download_timeout to each read, which a dripping body never exceeds.
        began = self._runtime.monotonic()
        response = await self._runtime.within(hop.timeout + _GRACE_SECONDS, download(request))
        hop.seconds_taken = self._runtime.monotonic() - began

        self._take(hop, response)
        return response

    def _take(self, hop: Hop, response: Response) -> None:
        hop.response, hop.headers = response, as_text(response.headers)
        hop.body = hop.body or self._new_body(hop.headers)
        if not hop.body.received:  # not every download handler sends bytes_received
            hop.body.feed(response.body)
        # Or Scrapy's middleware would inflate the body again, with no bound.
        response.headers.pop(b"Content-Encoding", None)

    def _begin(self, secret: str, hop: Hop) -> None:
        # Listen only while a fetch is under way, since each handler costs every page some time.
        if not self._hops:
            self._crawler.signals.connect(self._headers_received, signals.headers_received)
            self._crawler.signals.connect(self._bytes_received, signals.bytes_received)
        self._hops[secret] = hop

    def _end(self, secret: str) -> None:
        del self._hops[secret]
        if not self._hops:
            self._crawler.signals.disconnect(self._headers_received, signals.headers_received)
            self._crawler.signals.disconnect(self._bytes_received, signals.bytes_received)

    def _new_body(self, headers: dict[str, str]) -> Body:
        return Body(headers.get("content-encoding", ""), self._max_bytes)

    def _headers_received(self, headers: Headers, body_length: object, request: Request) -> None:
        if hop := self.hop_of(request):
            hop.body = self._new_body(as_text(headers))
            hop.announced_length = body_length

    def _bytes_received(self, data: bytes, request: Request) -> None:
        hop = self.hop_of(request)
        if hop is None or hop.body is None:
            return
        wants_more = hop.body.feed(data)
        # A stop at the last byte would hang up on a connection that a page is about to reuse.
        if not wants_more and hop.body.received != hop.announced_length:
            raise StopDownload(fail=False)


def _request(hop: Hop, secret: str) -> Request:
    login, copy = hop.login, hop.to_revalidate
    headers = {
        "Accept": "text/plain, */*;q=0.8",
        "Accept-Encoding": "gzip",
        "User-Agent": hop.context.user_agent,
        "Proxy-Authorization": hop.context.proxy_authorization,
        "Authorization": login and login.authorization,
        "If-None-Match": copy and copy.etag,
        "If-Modified-Since": copy and copy.last_modified,
    }
    meta = {**_META, "download_timeout": hop.timeout, FETCH_KEY: secret}
    meta["dont_obey_robotstxt"] = not hop.is_usage_file
    return Request(
        hop.url,
        headers={name: value for name, value in headers.items() if value},
        meta=meta | (hop.context.meta or {}) | (login.meta if login else {}),
        callback=NO_CALLBACK,
        dont_filter=True,
    )


def _undo_middlewares(hop: Hop, headers: Headers) -> None:
    """Take back what other middlewares have done to the headers that matter."""
    if hop.context.is_final:
        headers.pop(b"User-Agent", None)
        if hop.context.user_agent:
            headers[b"User-Agent"] = hop.context.user_agent
    headers[b"Accept-Encoding"] = b"gzip"
    if not hop.is_same_site:
        headers.pop(b"Authorization", None)
        headers.pop(b"Cookie", None)
