"""The check of a site whose pages fail: does what used to work fail too?

It asks for a start URL that has worked, and then for robots.txt, since a CDN may go on serving the
start URL when the backend is dead. For a host of images it asks for an earlier image.
These are ordinary requests: judged, paced and audited.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache
from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from .._gate import asking
from .._gate.passage import Passage
from .._gate.verdict import judge
from .._origin import is_robots_txt, origin_of, without_credentials
from .._rules.outcome import Failed, has_rules, in_place_of_rules, is_robots_file
from .._rules.policy import RulesState
from .._rules.record import RobotsFile, key_of
from .._rules.walls import is_wall
from ..exceptions import RobotsDisallowed
from .endings import HEALTHY, is_page
from .sites import GAVE_FILE, HAD_FILE_CHECK

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: In meta on a check.
CHECK_KEY = "_robots_ttl_check"
#: A check skips the HTTP cache and the cookie jar, and its first answer counts.
_OWN_META = ("allow_offsite", "dont_cache", "dont_merge_cookies", "dont_redirect", "dont_retry")
#: It goes the way that the failed page went. Scrapy keeps a proxy's login only with its marks.
_META_OF_PAGE = (
    *("proxy", "_auth_proxy", "_scheme_proxy", "bindaddress", "download_slot"),
    *("download_timeout", "dont_obey_robotstxt"),
)
_HEADERS_LEFT_OUT = ("Cookie", "Content-Type", "Content-Length", "Range", "Referer")
_DENIALS = (401, 402, 403, 451)
_KEEP_URL_SECONDS = 30 * 86400
#: A larger download is not repeated for a check.
_MAX_BYTES = 5 * 1024 * 1024
MAX_SITES = 4000


class Fault(NamedTuple):
    """What a check found wrong."""

    url: str
    failure: Failed
    #: The site works, but not for us.
    is_denial: bool = False


class Checker:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        #: By origin: a start URL, and whether it was fetched with cookies.
        self._start_urls: LRUCache[str, tuple[str, bool]] = LRUCache(MAX_SITES)

    # What has worked

    def note_start_url(self, passage: Passage, response: Response) -> None:
        origin, request, crawl = passage.origin, passage.request, self._crawl
        if origin in self._start_urls or not _can_repeat(passage, response):
            return
        if crawl.own_sites.is_start_request(request):
            self._start_urls[origin] = (passage.url, b"Cookie" in request.headers)
            if crawl.keeper is not None:  # its next run, or another worker, may see no start URL
                self._store("start", passage)

    def note_file(self, passage: Passage, response: Response) -> None:
        if _can_repeat(passage, response):
            self._store("file", passage)

    def _store(self, kind: str, passage: Passage) -> None:
        if passage.url == without_credentials(passage.url):
            key = self._key(kind, passage.origin)
            value = (passage.url, b"Cookie" in passage.request.headers)
            self._crawl.runtime.spawn(self._crawl.store.put_json(key, value, _KEEP_URL_SECONDS))

    async def _stored(self, kind: str, origin: str) -> tuple[str, bool]:
        match await self._crawl.store.get_json(self._key(kind, origin)):
            case [str(url), bool(had_cookies)], _ if (url + "/").startswith(origin + "/"):
                return url, had_cookies
        return "", False

    def _key(self, kind: str, origin: str) -> str:
        return key_of(origin, "", f"{kind}:{self._crawl.rules.spider_name}")

    # Asking for it again

    def is_unproven(self, origin: str, page: Request) -> bool:
        """Whether *page* is a plain start request to a site that has given no page."""
        own_sites = self._crawl.own_sites
        is_healthy = own_sites.sites.facts(origin) & HEALTHY
        return not is_healthy and page.method == "GET" and own_sites.is_start_request(page)

    def ask_for_known_file(self, failed: Passage) -> None:
        """A pipeline skips the files that it has, so a later run may ask for broken ones alone.
        One that an earlier run got shows whether the host still gives any."""
        crawl, origin, sites = self._crawl, failed.origin, self._crawl.own_sites.sites

        async def ask() -> None:
            url, _ = await self._stored("file", origin)
            if url and (await asking.verdict_on(crawl, url, failed.request)).allowed:
                reply = await self._get(url, failed.request)
                if isinstance(reply, Response) and reply.status == 200 and not _is_denial(reply):
                    sites.mark(origin, GAVE_FILE)

        if not sites.facts(origin) & (GAVE_FILE | HAD_FILE_CHECK):
            sites.mark(origin, HAD_FILE_CHECK)
            crawl.watcher.add(origin, "a known file", 0, ask)

    async def find_fault(
        self, origin: str, page: Request, *, only_denials: bool, may_keep: bool
    ) -> Fault | None:
        """None if the site seems to work. The check is sent as the failed *page* was.

        *only_denials*: each failure was a 4xx, of which robots.txt can tell nothing.
        *may_keep*: a failed request waits for the answer, and is kept if there is a fault.
        """
        crawl, robots_txt = self._crawl, f"{origin}/robots.txt"
        url, had_cookies = self._start_urls.get(origin, ("", False))
        if not url and crawl.keeper is not None:
            url, had_cookies = await self._stored("start", origin)
        # At a job's first contact none has worked yet, and its start requests must not be lost.
        if not url and may_keep and self.is_unproven(origin, page):
            url, had_cookies = page.url, b"Cookie" in page.headers
        rules = None
        if not crawl.config.exempts(page):
            rules = await asking.rules_for(crawl, origin, page)
            if rules.state is RulesState.UNAVAILABLE and rules.trouble:
                return Fault(rules.unreadable or robots_txt, rules.trouble)
            if url and not judge(url, rules, crawl.policy).allowed:
                url = ""

        # A check has no cookies, so a URL that was fetched with some may rightly be denied.
        if url and not (only_denials and had_cookies):
            start = await self._get(url, page)
            if not isinstance(start, Response):
                return start
            if start.status == 200 and page.meta.get("depth") and is_page(url, start):
                crawl.alarms.page_came(origin)  # a run that gets only links may get no other
            if _is_denial(start) and not had_cookies:
                return Fault(url, Failed(f"HTTP {start.status}"), is_denial=True)
            # A robots.txt that fails anyway counts only against a start URL that came from a CDN.
            has_worked = rules is not None and rules.state is RulesState.IN_DATE
            if not has_worked and "Age" not in start.headers:
                return None
        if only_denials:
            return None

        reply = await self._get(robots_txt, page, download_timeout=crawl.config.timeout)
        if not isinstance(reply, Response):
            return reply
        copy = RobotsFile(reply.body, robots_txt, reply.status, crawl.runtime.time())
        had_rules = rules is not None and rules.parsed is not None and has_rules(rules.parsed.copy)
        if had_rules and copy.is_file and not is_robots_file(copy) and not _is_denial(reply):
            return Fault(robots_txt, in_place_of_rules(copy))  # a maintenance page
        return None

    async def _get(self, url: str, page: Request, **meta: object) -> Response | Fault | None:
        """A Fault for a 5xx or no answer. None if the site cannot be asked now."""
        crawl, origin = self._crawl, origin_of(url)
        is_paused = crawl.pauses.refused_for(crawl.pacer.host_of(origin), url)
        if is_paused or origin in crawl.closer.closed_origins:
            return None
        meta = {key: page.meta[key] for key in _META_OF_PAGE if key in page.meta} | meta
        meta |= dict.fromkeys((CHECK_KEY, *_OWN_META), True)
        check = Request(url, NO_CALLBACK, headers=page.headers, meta=meta)
        for name in _HEADERS_LEFT_OUT:
            check.headers.pop(name, None)
        crawl.crawler.signals.connect(self._hurry, signals.request_reached_downloader)
        try:
            response: Response = await crawl.crawler.engine.download_async(check)
        except IgnoreRequest as dropped:
            if not isinstance(dropped, RobotsDisallowed) or dropped.response is None:
                return None
            response = dropped.response  # it was withheld, since error pages often say noindex
        except Exception as error:
            return Fault(url, Failed(type(error).__name__, error))
        if response.status >= 500 and not _is_denial(response):
            return Fault(url, Failed(f"HTTP {response.status}"))
        return response

    def _hurry(self, request: Request) -> None:
        """Behind the pages in its download slot, a check would come after a short outage."""
        if CHECK_KEY in request.meta:  # it joins the slot's queue just after this signal
            self._crawl.runtime.later(0, partial(self._crawl.engine.put_first_in_slot, request))


def _can_repeat(passage: Passage, response: Response) -> bool:
    """Whether a plain GET was answered with 200. A flag marks a browser's or a service's reply."""
    request = passage.request
    is_plain = request.method == "GET" and not request.body and {*response.flags} <= {"cached"}
    is_fine = response.status == 200 and len(response.body) <= _MAX_BYTES
    return is_plain and is_fine and not is_robots_txt(passage.url)


def _is_denial(response: Response) -> bool:
    return response.status in _DENIALS or is_wall(response.status, response.headers, response.body)
