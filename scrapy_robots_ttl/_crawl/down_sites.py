"""Telling a site that is down from one broken page, for ROBOTS_TTL_KEEP = ["unavailable"].

Rules that are in date say nothing of whether their site is up. So when a page has used up its
retries, robots.txt is fetched once more. If that fails too, or a maintenance page has replaced its
rules, the site is down.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache
from scrapy import Request
from twisted.internet.defer import Deferred

from .._gate.decision import Reason
from .._rules.effective import EffectiveRules
from .._rules.policy import Outage, RulesState, extend_outage
from .._rules.record import RobotsFile
from .._rules.rules import Rules
from .._rules.web_pages import has_rules
from .._runtime import Event, Runtime, Wait
from .closing import Closer
from .state import RequestState

#: A healthy site with many broken pages is asked at most this often.
_BETWEEN_CHECKS_SECONDS = 2.0
_MAX_SITES = 10_000
_WITHOUT_FRESH_RULES = (Reason.STALE, Reason.FAIL_OPEN)


@dataclass(slots=True)
class _Check:
    ended: Event = field(default_factory=Event)
    task: Deferred[Any] | None = None


class DownSites:
    def __init__(
        self,
        runtime: Runtime,
        closer: Closer,
        rules: Rules,
    ) -> None:
        self._runtime = runtime
        self._closer = closer
        self._rules = rules
        self._report = rules.report
        self._down: dict[str, Outage] = {}
        self._had_rules: dict[str, bool] = {}
        self._checks: dict[str, _Check] = {}
        self._last_found_up: LRUCache[str, float] = LRUCache(_MAX_SITES)
        self._first_failed_at: LRUCache[str, float] = LRUCache(_MAX_SITES)
        self._last_served_at: LRUCache[str, float] = LRUCache(_MAX_SITES)

    def __contains__(self, origin: str) -> bool:
        return origin in self._down

    def keeps_back(self, state: RequestState) -> bool:
        """Only a request from the scheduler can be kept. Any other takes its chance."""
        return state.origin in self._down and state.from_scheduler

    def note_try(self, state: RequestState) -> None:
        """Where robots.txt is failing anyway, only pages can show whether the site is up."""
        if state.verdict is None or state.verdict.reason not in _WITHOUT_FRESH_RULES:
            return
        status = state.response.status if state.response else None
        if state.has_download_error or (status is not None and status >= 500):
            self._first_failed_at.setdefault(state.url, self._runtime.monotonic())
        elif status is not None:
            self._last_served_at[state.origin] = state.sent_at

    def has_served_since_failure(self, state: RequestState) -> bool:
        """Whether such a site has served another page since this one first failed."""
        failed_at = self._first_failed_at.pop(state.url, math.inf)
        return self._last_served_at.get(state.origin, -math.inf) > failed_at

    def in_place_of(self, rules: EffectiveRules) -> EffectiveRules:
        """What the requests of a site that is down go by."""
        failure = self._down[rules.origin].last
        return replace(rules, state=RulesState.UNAVAILABLE, parsed=None, trouble=failure)

    def seconds_until_check(self, origin: str) -> float:
        if origin not in self._down:
            return 0.0
        return max(self._down[origin].retry_at - self._runtime.monotonic(), 0.0)

    async def check(self, origin: str, page: Request, copy: RobotsFile | None = None) -> None:
        """Find out whether the site is down. Pages that fail together share one fetch.

        *copy* is the robots.txt that the page went by.
        """
        check = self._checks.get(origin)
        if check is None:
            check = self._checks[origin] = _Check()
            check.task = self._runtime.spawn(self._run(origin, page, copy))
            check.task.addBoth(lambda _: self._checks.pop(origin).ended.fire())
        while self._checks.get(origin) is check and not self._closer.is_closing:
            await self._runtime.wait(Wait(check.ended))

    def cancel_checks(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        for check in list(self._checks.values()):
            if check.task is not None:
                check.task.cancel()
                check.task = None

    async def _run(self, origin: str, page: Request, copy: RobotsFile | None) -> None:
        now = self._runtime.monotonic()
        not_before = self._last_found_up.get(origin, -math.inf)
        await self._runtime.wait(Wait(None, not_before + _BETWEEN_CHECKS_SECONDS - now))
        if self._closer.is_closing:
            return
        had_rules = self._had_rules.get(origin, copy is not None and has_rules(copy))
        failure = await self._rules.probe(origin, page, had_rules)
        if self._closer.is_closing:
            return  # under Twisted, a cancelled fetch looks like a failed one
        if failure is None:
            self._found_up(origin)
            return
        before = self._down.get(origin)
        if before is None:
            self._report.site_is_down(origin, failure.reason)
        self._down[origin] = extend_outage(before, failure, self._runtime.monotonic())
        self._had_rules[origin] = had_rules

    def _found_up(self, origin: str) -> None:
        self._last_found_up[origin] = self._runtime.monotonic()
        self._had_rules.pop(origin, None)
        if self._down.pop(origin, None) is not None:
            self._report.outage_ended(origin)
