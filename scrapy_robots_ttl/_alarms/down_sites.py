"""Telling a site that is down from one broken page, so that its requests can be kept.

Rules that are in date say nothing of whether their site is up. So when a page has used up its
retries, robots.txt is fetched once more. If that fails too, or a maintenance page has replaced its
rules, the site is down.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cachetools import LRUCache
from scrapy import Request
from scrapy.http import Response

from .._gate.closing import CrawlClosing
from .._gate.decision import Reason
from .._gate.passage import Passage
from .._rules.effective import EffectiveRules
from .._rules.policy import Outage, RulesState, extend_outage
from .._rules.web_pages import has_rules
from .._runtime import Wait

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: A healthy site with many broken pages is asked at most this often.
_BETWEEN_CHECKS_SECONDS = 2.0
_MAX_SITES = 10_000


class DownSites:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self.outages: dict[str, Outage] = {}
        self._last_found_up: LRUCache[str, float] = LRUCache(_MAX_SITES)
        self._first_failed_at: LRUCache[str, float] = LRUCache(_MAX_SITES)
        self._last_served_at: LRUCache[str, float] = LRUCache(_MAX_SITES)

    def holds_back(self, passage: Passage) -> bool:
        """Only a request from the scheduler can be kept. Any other takes its chance."""
        return passage.origin in self.outages and passage.as_scheduled is not None

    def in_place_of(self, rules: EffectiveRules) -> EffectiveRules:
        """What the requests of a site that is down go by."""
        failure = self.outages[rules.origin].last
        return replace(rules, state=RulesState.UNAVAILABLE, parsed=None, trouble=failure)

    async def is_behind_failure(self, passage: Passage) -> bool:
        """Whether the request has used up its retries because its site is down."""
        crawl, origin = self._crawl, passage.origin
        if crawl.keeper is None or not crawl.keeper.covers_outage(passage):
            return False
        self._note_try(passage)
        if not _may_show_outage(passage):
            return False
        if origin in self.outages:
            return True
        failed_at = self._first_failed_at.pop(passage.url, math.inf)
        if self._last_served_at.get(origin, -math.inf) > failed_at:
            return False
        parsed = passage.verdict.rules.parsed if passage.verdict else None
        had_rules = parsed is not None and has_rules(parsed.copy)
        check = partial(self._check, origin, passage.request.replace(body=b""), had_rules)
        not_before = self._last_found_up.get(origin, -math.inf) + _BETWEEN_CHECKS_SECONDS
        seconds = max(not_before - crawl.runtime.monotonic(), 0)
        watch = crawl.watcher.add(origin, "is it up?", seconds, check)
        with suppress(CrawlClosing):
            while not watch.has_run:
                await crawl.waiters.wait(passage, Wait(watch.ran))
        # A close leaves no time to find out. The next run can.
        return origin in self.outages or crawl.closer.is_closing

    def _note_try(self, passage: Passage) -> None:
        """Where robots.txt is failing anyway, only pages can show whether the site is up."""
        verdict, reply = passage.verdict, passage.reply
        if verdict is None or verdict.reason not in (Reason.STALE, Reason.FAIL_OPEN):
            return
        if isinstance(reply, Response) and reply.status < 500:
            self._last_served_at[passage.origin] = passage.sent_at
        elif reply is not None:
            self._first_failed_at.setdefault(passage.url, self._crawl.runtime.monotonic())

    async def _check(self, origin: str, page: Request, had_rules: bool) -> float | None:
        crawl = self._crawl
        failure = await crawl.rules.probe(origin, page, had_rules)
        now = crawl.runtime.monotonic()
        if crawl.closer.is_closing:
            return None  # under Twisted, a cancelled fetch looks like a failed one
        if failure is None:
            self._last_found_up[origin] = now
            if self.outages.pop(origin, None):
                crawl.rules.report.outage_ended(origin)
                assert crawl.keeper is not None
                crawl.keeper.release(origin)
            return None
        if origin not in self.outages:
            crawl.rules.report.site_is_down(origin, failure.reason)
        outage = self.outages[origin] = extend_outage(self.outages.get(origin), failure, now)
        return outage.retry_at - now


def _may_show_outage(passage: Passage) -> bool:
    """Whether it has ended in a 5xx or a connection error."""
    if (response := passage.last_response) is not None:
        return response.status >= 500 and not passage.is_challenged
    has_failed = isinstance(passage.result, Exception) and not passage.was_dropped
    return has_failed and isinstance(passage.reply, Exception)
