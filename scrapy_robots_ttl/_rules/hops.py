"""One request for a robots.txt or a usage file, safe from the crawl's other middlewares."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Headers, Response
from scrapy.http.request import NO_CALLBACK

from .._origin import origin_of
from .._robotstxt.lines import is_text
from .._text import headers_as_text
from .body import Body
from .context import OFF_SITE_KEY, FetchContext, user_agent_of
from .record import RobotsFile
from .walls import is_wall

if TYPE_CHECKING:
    from .._gate.crawl import Crawl
    from .loader import Load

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
#: The headers that may go to another origin. Any other may be a key to the site.
_HARMLESS = frozenset(
    b"accept accept-encoding accept-language connection content-type from if-modified-since "
    b"if-none-match user-agent".split()
)
#: How the names of headers start that a proxy reads and removes.
_FOR_A_PROXY = (b"proxy-", b"x-crawlera-", b"zyte-")
#: Our own time-out comes this much after the handler's, whose error says more.
_GRACE_SECONDS = 0.25
#: Our signal handlers cost every page some time, and connecting them costs a fetch some. So they
#: stay connected only while fetches follow each other about this closely.
_LISTEN_SECONDS = 0.2


class CrawlIsOver(Exception):
    """The engine takes no more downloads, which says nothing of the site."""


@dataclass(slots=True)
class Hop:
    """One request of a fetch: the first, or one after a redirect."""

    url: str
    load: Load
    context: FetchContext
    timeout: float
    #: What earlier hops of this fetch have set for this URL.
    cookie: bytes | None = None
    #: Whether a usage file's request is with us, such as for its host's turn, and no middleware.
    is_in_gate: Callable[[], bool] = lambda: False
    #: When its time is up, on the monotonic clock.
    deadline: float = 0.0
    request: Request = field(init=False)

    # What happened on the wire, before any middleware saw it
    was_sent: bool = False
    had_proxy: bool = False
    response: Response | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Body | None = None
    announced_length: object = None
    is_wall: bool = False
    #: The site, the network or a middleware failed. What is raised instead is a fault of ours.
    error: Exception | None = None

    @property
    def is_usage_file(self) -> bool:
        """Its request is checked and paced like a page. One for robots.txt is not."""
        return self.load.query.url is not None

    @property
    def to_revalidate(self) -> RobotsFile | None:
        """The copy whose validators go with the request."""
        copy = self.load.last_good
        if copy is None or copy.source != self.url or not (copy.etag or copy.last_modified):
            return None
        # A store may hold a body that is not text, which a 304 must not keep in force.
        return copy if is_text(copy.body) else None

    @property
    def site(self) -> str:
        """The origin that the crawl's headers are meant for."""
        return self.context.led_by or self.load.query.origin

    @property
    def is_off_site(self) -> bool:
        """A move to HTTPS stays on the site."""
        return origin_of(self.url) not in (self.site, self.site.replace("http:", "https:", 1))


class HopDownloader:
    def __init__(self, crawl: Crawl) -> None:
        self._crawler, self._runtime, self._closer = crawl.crawler, crawl.runtime, crawl.closer
        self._max_bytes = crawl.config.max_bytes
        #: Those under way, by their secrets.
        self._hops: dict[str, Hop] = {}
        self._is_listening = False
        #: None until one has been sent. A middleware may choose a proxy at the last moment.
        self.all_had_proxy: bool | None = None

    def hop_of(self, request: Request) -> Hop | None:
        """By the secret in meta: that survives a middleware's copy, and no page can inherit it."""
        return self._hops.get(request.meta.get(FETCH_KEY, ""))

    async def download(self, hop: Hop) -> None:
        """Fill in the hop's response and body, or its error."""
        secret = secrets.token_hex(8)
        hop.request, hop.error = _request(hop, secret), None
        if not self._is_listening:
            self._is_listening = True
            self._crawler.signals.connect(self._headers_received, signals.headers_received)
            self._crawler.signals.connect(self._bytes_received, signals.bytes_received)
            self._runtime.later(_LISTEN_SECONDS, self._stop_listening)
        self._hops[secret] = hop
        try:
            # Scrapy's time-out leaves out the middlewares, and some handlers apply it to each
            # read, which a dripping body never exceeds. Ours leaves out the time in the gate.
            hop.deadline = self._runtime.monotonic() + hop.timeout
            download = self._crawler.engine.download_async(hop.request)
            seconds = hop.timeout + _GRACE_SECONDS
            response = await self._runtime.within(seconds, download, lambda: hop.is_in_gate())
            if hop.response is None:  # a middleware answered in the site's place
                hop.body = None
                self._take(hop, response)
        except Exception as error:
            if isinstance(error, RuntimeError) and not hop.was_sent and self._closer.is_closing:
                raise CrawlIsOver from error
            if hop.response is None:  # or else a middleware only objected to what the site said
                hop.error = error
        finally:
            del self._hops[secret]

    def _stop_listening(self) -> None:
        if self._hops:
            self._runtime.later(_LISTEN_SECONDS, self._stop_listening)
            return
        self._is_listening = False
        self._crawler.signals.disconnect(self._headers_received, signals.headers_received)
        self._crawler.signals.disconnect(self._bytes_received, signals.bytes_received)

    async def send(
        self, download: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        """At the wire: have the last word on our request, and the first look at its response."""
        hop = self.hop_of(request)
        if hop is None:
            raise IgnoreRequest("its fetch has been given up")
        hop.body = hop.response = None
        hop.had_proxy = bool(request.meta.get("proxy"))
        self.all_had_proxy = hop.had_proxy and self.all_had_proxy is not False
        _undo_middlewares(hop, request.headers)
        hop.was_sent = True
        hop.load.sent_login |= b"Authorization" in request.headers
        if hop.load.sent_user_agent is None:
            hop.load.sent_user_agent = user_agent_of(request) or ""

        if hop.is_usage_file:  # its download slot would go on with it, though the fetch gave up
            hop.deadline = self._runtime.monotonic() + hop.timeout
            response = await self._runtime.within(hop.timeout + _GRACE_SECONDS, download(request))
        else:
            response = await download(request)
        self._take(hop, response)
        return response

    def _take(self, hop: Hop, response: Response) -> None:
        hop.response, hop.headers = response, headers_as_text(response.headers)
        hop.is_wall = is_wall(response.status, response.headers, response.body)
        hop.body = hop.body or Body(hop.headers.get("content-encoding", ""), self._max_bytes)
        if not hop.body.received:  # not every download handler sends bytes_received
            hop.body.feed(response.body)
        # Or Scrapy's middleware would inflate the body again, with no bound.
        response.headers.pop(b"Content-Encoding", None)

    def _headers_received(self, headers: Headers, body_length: object, request: Request) -> None:
        if hop := self.hop_of(request):
            encoding = headers_as_text(headers).get("content-encoding", "")
            hop.body, hop.announced_length = Body(encoding, self._max_bytes), body_length

    def _bytes_received(self, data: bytes, request: Request) -> None:
        hop = self.hop_of(request)
        if hop is None or hop.body is None:
            return
        wants_more = hop.body.feed(data)
        # A stop at the last byte would hang up on a connection that a page is about to reuse.
        if not wants_more and hop.body.received != hop.announced_length:
            raise StopDownload(fail=False)


def _request(hop: Hop, secret: str) -> Request:
    login, copy = hop.context.login, hop.to_revalidate
    if login is not None and login.origin != origin_of(hop.url):
        login = None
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
    # Scrapy's own middleware sets both keys, the second from 2.20.
    meta["dont_obey_robotstxt"] = meta["is_robotstxt_request"] = not hop.is_usage_file
    if hop.is_off_site:
        meta[OFF_SITE_KEY] = hop.site
    return Request(
        hop.url,
        headers={name: value for name, value in headers.items() if value},
        meta=meta | hop.context.meta | (login.meta if login else {}),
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
    if hop.is_off_site:
        for name in list(headers):
            is_for_proxy = hop.had_proxy and name.lower().startswith(_FOR_A_PROXY)
            if name.lower() not in _HARMLESS and not is_for_proxy:
                del headers[name]
    if hop.cookie is not None:
        headers[b"Cookie"] = b"; ".join([*headers.getlist(b"Cookie"), hop.cookie])
