"""Telling a site that is down from broken pages on a healthy one.

When pages fail and none succeeds, a start URL that has worked is asked for once more, or else
robots.txt. If that fails too, the failed requests are kept where they can be, and otherwise lost.
"""

from __future__ import annotations

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from cachetools import LRUCache, TTLCache
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from .. import signals
from .._gate import asking
from .._gate.closing import CrawlClosing
from .._gate.decision import Reason
from .._gate.passage import Passage
from .._gate.verdict import judge
from .._origin import is_robots_txt, without_credentials
from .._rules.effective import EffectiveRules
from .._rules.outcome import Failed, has_rules, in_place_of_rules, is_robots_file
from .._rules.policy import Outage, RulesState, extend_outage
from .._rules.record import RobotsFile, key_of
from .._rules.walls import is_wall
from .._runtime import Event, Wait
from .._text import shown
from ..exceptions import RobotsDisallowed
from . import endings
from .sites import IS_FAILING, WAS_ASKED, Loss, Miss

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: In meta on a check.
CHECK_KEY = "_robots_ttl_check"
#: A check goes past the HTTP cache and the cookie jar, and its first answer counts.
_CHECK_META = dict.fromkeys(
    (CHECK_KEY, "allow_offsite", "dont_cache", "dont_merge_cookies", "dont_redirect", "dont_retry"),
    True,
)
#: It goes the way that the failed page went. Scrapy keeps a proxy's login only with its marks.
_META_OF_PAGE = (
    *("proxy", "_auth_proxy", "_scheme_proxy", "bindaddress", "download_slot"),
    *("download_timeout", "dont_obey_robotstxt"),
)
_HEADERS_LEFT_OUT = ("Cookie", "Content-Type", "Content-Length", "Range", "Referer")
_DENIALS = (401, 402, 403, 451)

#: A site's first check is made at once. Each one doubles the failures in a row, or the seconds,
#: that the next waits for, until the site has needed none for a while.
_MOST_PATIENCE, _PATIENCE_LASTS_SECONDS = 64, 300
#: A request that may be kept waits for the answer, so for its sake the check comes sooner.
_LONGEST_WAIT_SECONDS = 2
_KEEP_START_URL_SECONDS = 30 * 86400
_MAX_SITES = 4000


@dataclass(slots=True, eq=False)
class _Doubt:
    """A site's failures since its last page, and then its outage if they turn out to be one."""

    origin: str
    #: The first request to fail; whether its robots.txt had rules; whether it was exempt from them.
    page: Request
    had_rules: bool
    is_exempt: bool
    since: float
    failures: int = 0
    #: Those that have gone on to their errbacks.
    misses: Counter[Miss] = field(default_factory=Counter)
    has_server_error: bool = False
    is_awaited: bool = False
    is_being_checked: bool = False
    answered: Event = field(default_factory=Event)
    #: What the check asks for, and whether that was denied to us.
    url: str = ""
    is_denied: bool = False
    outage: Outage | None = None


class DownSites:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._sites = crawl, crawl.own_sites.sites
        #: The sites whose requests are kept until they answer again.
        self.outages: dict[str, _Doubt] = {}
        self.has_seen_trouble = False
        self._doubts: dict[str, _Doubt] = {}
        #: By origin: a start URL, and whether it was fetched with cookies.
        self._start_urls: LRUCache[str, tuple[str, bool]] = LRUCache(_MAX_SITES)
        self._patience: TTLCache[str, int] = TTLCache(
            _MAX_SITES, _PATIENCE_LASTS_SECONDS, crawl.runtime.monotonic
        )

    # For the gate

    def holds_back(self, passage: Passage) -> bool:
        """A request that cannot be kept takes its chance."""
        return passage.origin in self.outages and self._can_keep(passage)

    def in_place_of(self, rules: EffectiveRules) -> EffectiveRules:
        """What the requests of a site that is down go by."""
        doubt = self.outages[rules.origin]
        assert doubt.outage is not None
        url, failure = without_credentials(doubt.url), doubt.outage.last
        state = RulesState.UNAVAILABLE
        return replace(rules, state=state, parsed=None, trouble=failure, unreadable=url)

    async def is_behind_failure(self, passage: Passage) -> bool:
        """Whether a request that can be kept has used up its retries because its site is down."""
        crawl, origin = self._crawl, passage.origin
        if not self._may_show_outage(passage) or not self._can_keep(passage):
            return False
        if endings.miss_of(crawl, passage, []) is None:  # the spider handles that status
            return False
        if origin in self.outages or crawl.pauses.refused_for(passage.host, passage.url):
            return True
        doubt = self._add_failure(passage, is_awaited=True)
        with suppress(CrawlClosing):
            while self._doubts.get(origin) is doubt:
                await crawl.waiters.wait(passage, Wait(doubt.answered))
        # A close leaves no time to find out. The next run can.
        return origin in self.outages or crawl.closer.is_closing

    def _can_keep(self, passage: Passage) -> bool:
        return self._crawl.keeper is not None and self._crawl.keeper.covers_outage(passage)

    def _may_show_outage(self, passage: Passage) -> bool:
        """Whether it has ended in a 5xx or a connection error."""
        if (response := passage.last_response) is not None:
            return response.status >= 500 and not passage.is_challenged and self._is_live(passage)
        has_failed = isinstance(passage.result, Exception) and not passage.was_dropped
        return has_failed and isinstance(passage.reply, Exception)

    def _is_live(self, passage: Passage) -> bool:
        """The HTTP cache answers a retry with the error that it has just stored. But a replay of
        an earlier run says nothing of the site, and must work offline."""
        return passage.was_sent or bool(self._sites.facts(passage.origin) & WAS_ASKED)

    # For the alarms

    def looks_into(self, passage: Passage, miss: Miss) -> bool:
        """True if *miss* will be counted here, once it is known whether its whole site fails."""
        may_be_outage = self._may_show_outage(passage)
        is_denial = miss.loss is Loss.DENIED and self._is_live(passage)
        if not miss.unless or not (may_be_outage or is_denial):
            return False
        if self._sites.facts(miss.origin) & IS_FAILING:
            self._crawl.alarms.count(_in_outage(miss), 1)
        elif may_be_outage and self._can_keep(passage):
            return False  # it has waited for a check, and the site is up
        else:
            self._add_failure(passage, is_awaited=False).misses[miss] += 1
        return True

    def page_came(self, passage: Passage, response: Response) -> None:
        origin, request, crawl = passage.origin, passage.request, self._crawl
        if passage.was_sent and origin not in self.outages:
            self._sites.mark(origin, remove=IS_FAILING)
            doubt = self._doubts.get(origin)
            if doubt and not doubt.is_being_checked and passage.sent_at > doubt.since:
                self._answer(doubt, is_failing=False)

        # A flag other than the cache's marks a response from a browser or a service.
        is_plain = request.method == "GET" and not request.body and {*response.flags} <= {"cached"}
        if not is_plain or response.status != 200 or origin in self._start_urls:
            return
        if crawl.own_sites.is_start_request(request) and not is_robots_txt(passage.url):
            start = self._start_urls[origin] = (passage.url, b"Cookie" in request.headers)
            # A later run of the job, or another worker, may see no start request.
            if crawl.keeper is not None and passage.url == without_credentials(passage.url):
                work = crawl.store.put_json(self._key(origin), start, _KEEP_START_URL_SECONDS)
                crawl.runtime.spawn(work)

    def check_now(self) -> bool:
        """For an idle spider, whose pages can answer no doubt now. True if there is any."""
        for doubt in self._doubts.values():
            self._start_check(doubt)
        return bool(self._doubts)

    def stop_checking(self) -> None:
        for doubt in list(self._doubts.values()):
            self._answer(doubt, is_failing=False)

    # Checking

    def _add_failure(self, passage: Passage, *, is_awaited: bool) -> _Doubt:
        origin, runtime = passage.origin, self._crawl.runtime
        self.has_seen_trouble = True
        if origin not in self._doubts:
            parsed = passage.verdict.rules.parsed if passage.verdict else None
            had_rules = parsed is not None and has_rules(parsed.copy)
            page = passage.request.replace(body=b"")
            is_exempt = passage.is_exempt and not self._crawl.config.strict
            self._doubts[origin] = _Doubt(origin, page, had_rules, is_exempt, runtime.monotonic())
        doubt = self._doubts[origin]
        doubt.failures += 1
        doubt.has_server_error |= self._may_show_outage(passage)
        patience = self._patience.get(origin, 1)
        reason = passage.verdict and passage.verdict.reason
        if reason in (Reason.STALE, Reason.FAIL_OPEN) and origin not in self._start_urls:
            patience = max(patience, 4)  # robots.txt fails anyway, so other pages must tell
        if doubt.failures >= patience:
            self._start_check(doubt)
        elif doubt.failures == 1 or (is_awaited and not doubt.is_awaited):
            seconds = min(patience, _LONGEST_WAIT_SECONDS) if is_awaited else patience
            # A paced host's next page gets the time to show that all is well.
            runtime.later(seconds + 2 * passage.host.gap, lambda: self._start_check(doubt))
        doubt.is_awaited |= is_awaited
        return doubt

    def _start_check(self, doubt: _Doubt) -> None:
        origin = doubt.origin
        if self._doubts.get(origin) is doubt and not doubt.is_being_checked:
            doubt.is_being_checked = True
            self._patience[origin] = min(2 * self._patience.get(origin, 1), _MOST_PATIENCE)
            self._crawl.watcher.add(origin, doubt, 0, partial(self._check, doubt))

    async def _check(self, doubt: _Doubt) -> float | None:
        """It is repeated while requests are kept for the site."""
        crawl, origin = self._crawl, doubt.origin
        try:
            failure = await self._ask(doubt)
        except Exception:
            self._answer(doubt, is_failing=False)  # or its requests would wait for ever
            raise
        if crawl.closer.is_closing:
            return None  # under Twisted, a check that was cancelled looks like a failed one
        self._answer(doubt, is_failing=failure is not None)
        keeps = doubt.outage is not None or (doubt.is_awaited and not doubt.is_denied)
        if failure is not None and doubt.outage is None:
            self._tell(doubt, failure, keeps)
        if failure is not None and keeps:
            now = crawl.runtime.monotonic()
            self.outages[origin] = doubt
            doubt.outage = extend_outage(doubt.outage, failure, now)
            return max(doubt.outage.retry_at - now, crawl.pacer.host_of(origin).paused_for(now))
        if self.outages.pop(origin, None) and crawl.keeper is not None:
            message = f"{shown(origin)} answers again."
            crawl.channels.log_limited(logging.INFO, "ends of outages", message)
            crawl.keeper.release(origin)
        return None

    def _answer(self, doubt: _Doubt, *, is_failing: bool) -> None:
        origin = doubt.origin
        if is_failing:
            self._sites.mark(origin, IS_FAILING)
        else:
            self._sites.mark(origin, remove=IS_FAILING)
        if self._doubts.get(origin) is doubt:
            del self._doubts[origin]
            for miss, requests in doubt.misses.items():
                self._crawl.alarms.count(_in_outage(miss) if is_failing else miss, requests)
            doubt.answered.fire()

    async def _ask(self, doubt: _Doubt) -> Failed | None:
        """What is wrong with the site."""
        crawl, origin, page = self._crawl, doubt.origin, doubt.page
        robots_txt = f"{origin}/robots.txt"
        doubt.url, needs_cookies = await self._start_url(origin) or (robots_txt, False)
        if not doubt.is_exempt:
            rules = await asking.rules_for(crawl, origin, page)
            if rules.state is RulesState.UNAVAILABLE:
                doubt.url = rules.unreadable or robots_txt
                return rules.trouble
            if not judge(doubt.url, rules, crawl.policy).allowed:
                doubt.url = robots_txt
        can_show_denial = doubt.url != robots_txt and not needs_cookies
        if not (doubt.has_server_error or can_show_denial):
            return None
        is_paused = crawl.pauses.refused_for(crawl.pacer.host_of(origin), doubt.url)
        if is_paused or origin in crawl.closer.closed_origins:
            return doubt.outage.last if doubt.outage else None

        check = _check_like(page, doubt.url)
        if doubt.url == robots_txt:
            check.meta["download_timeout"] = crawl.config.timeout
        try:
            response = await crawl.crawler.engine.download_async(check)
        except IgnoreRequest as dropped:
            if not isinstance(dropped, RobotsDisallowed) or dropped.response is None:
                return None
            response = dropped.response  # error pages often say noindex
        except Exception as error:
            return Failed(type(error).__name__, error)

        status = response.status
        if status in _DENIALS or is_wall(status, response.headers, response.body):
            doubt.is_denied = can_show_denial
            return Failed(f"HTTP {status}") if can_show_denial else None
        if status >= 500:
            return Failed(f"HTTP {status}")
        if doubt.url == robots_txt:
            copy = RobotsFile(response.body, robots_txt, status, crawl.runtime.time())
            is_maintenance_page = doubt.had_rules and copy.is_file and not is_robots_file(copy)
            return in_place_of_rules(copy) if is_maintenance_page else None
        # To a run or a worker that gets only links, this may be the site's one page.
        if status == 200 and page.meta.get("depth"):
            crawl.alarms.page_came(origin)
        return None

    async def _start_url(self, origin: str) -> tuple[str, bool] | None:
        if origin in self._start_urls or self._crawl.keeper is None:
            return self._start_urls.get(origin)
        match await self._crawl.store.get_json(self._key(origin)):
            case [str(url), bool(needs_cookies)], _ if (
                url.startswith(origin + "/") or url == origin
            ):
                return url, needs_cookies
        return None

    def _key(self, origin: str) -> str:
        return key_of(origin, "", f"start:{self._crawl.rules.spider_name}")

    def _tell(self, doubt: _Doubt, failure: Failed, keeps: bool) -> None:
        origin, channels = doubt.origin, self._crawl.channels
        reason, url = shown(failure.reason).rstrip("."), without_credentials(doubt.url)
        state = "denies us access" if doubt.is_denied else "is down"
        then = "Requests that fail until it answers again count as lost"
        if keeps:
            then = "Its requests are kept until it answers again"
        channels.log_limited(
            logging.WARNING,
            "sites that are down",
            f"{shown(origin)} {state}: pages fail, and so does {shown(url)} ({reason}). {then}.",
        )
        if not doubt.is_denied:
            channels.send(signals.rules_unavailable, origin=origin, reason=reason)


def _check_like(page: Request, url: str) -> Request:
    meta = {key: page.meta[key] for key in _META_OF_PAGE if key in page.meta}
    check = Request(url, NO_CALLBACK, headers=page.headers, meta=meta | _CHECK_META)
    for name in _HEADERS_LEFT_OUT:
        check.headers.pop(name, None)
    return check


def _in_outage(miss: Miss) -> Miss:
    return miss._replace(cause=f"{miss.cause}, while the whole site was failing", unless=0)
