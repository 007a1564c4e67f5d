"""Telling a site that is down from broken pages on a healthy one.

A failed request raises a *doubt* about its site, which the site's next page lays to rest. If none
comes, the site is checked. If the check fails too, the failed requests are lost; or, where they
can be kept, an *outage* begins, and lasts until a check succeeds.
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

from .. import signals
from .._gate.closing import CrawlClosing
from .._gate.decision import Reason
from .._gate.passage import Passage
from .._origin import without_credentials
from .._rules.effective import EffectiveRules
from .._rules.policy import Outage, RulesState, extend_outage
from .._runtime import Event, Wait
from .._text import shown
from . import endings
from .check import MAX_SITES, Checker, Fault
from .sites import HAS_RECOVERED, IS_FAILING, WAS_ASKED, Loss, Miss

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: A site's *patience* is the failures in a row, or the seconds, that its next check waits for.
#: It starts at 1, doubles with each check, and is forgotten when the site has needed none a while.
_MOST_PATIENCE, _PATIENCE_LASTS_SECONDS = 64, 300
#: A request that may be kept waits for the answer, so for its sake the check comes sooner.
_LONGEST_WAIT_SECONDS = 2
#: What the check asks for may have broken for good on a healthy site. So in an outage only the
#: pages that have failed are held back, until this many have failed in a row.
_FAILURES_THAT_CONFIRM = 5


@dataclass(slots=True, eq=False)
class _Doubt:
    #: The first request to fail, which the check imitates, and when.
    page: Request
    since: float
    #: The failed requests that have gone on to their errbacks, and how many others wait here.
    misses: Counter[Miss] = field(default_factory=Counter)
    waiting: int = 0
    is_being_checked: bool = False
    answered: Event = field(default_factory=Event)


@dataclass(slots=True)
class _SiteOutage:
    #: The failed checks, which say when the next is due.
    checks: Outage
    failures_in_a_row: int = 0
    failed_urls: set[str] = field(default_factory=set)


class DownSites:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._sites = crawl, crawl.own_sites.sites
        self.checker = Checker(crawl)
        self.outages: dict[str, _SiteOutage] = {}
        #: Until a request has failed, pages need not be shown to us.
        self.has_seen_trouble = False
        self._doubts: dict[str, _Doubt] = {}
        #: The URLs that have had a second round of tries although their site was up.
        self._started_afresh: LRUCache[str, bool] = LRUCache(10_000)
        self._patience: TTLCache[str, int] = TTLCache(
            MAX_SITES, _PATIENCE_LASTS_SECONDS, crawl.runtime.monotonic
        )

    # For the gate

    def keeps(self, passage: Passage) -> bool:
        """A request that cannot be kept takes its chance."""
        outage = self.outages.get(passage.origin)
        if outage is None or not self._can_keep(passage):
            return False
        is_confirmed = outage.failures_in_a_row >= _FAILURES_THAT_CONFIRM
        return is_confirmed or passage.url in outage.failed_urls

    def in_place_of(self, rules: EffectiveRules) -> EffectiveRules:
        """What the requests of a site that is down go by."""
        failure, state = self.outages[rules.origin].checks.last, RulesState.UNAVAILABLE
        return replace(rules, state=state, parsed=None, trouble=failure, unreadable="the site")

    async def may_start_afresh(self, passage: Passage) -> bool:
        """Whether a request that can be kept has used up its retries through its site's fault."""
        crawl, origin = self._crawl, passage.origin
        if not self._may_show_outage(passage) or not self._can_keep(passage):
            return False
        if endings.miss_of(crawl, passage, []) is None:  # the spider handles that status
            return False
        if crawl.pauses.refused_for(passage.host, passage.url):
            return True
        failed_with_others = False
        if origin not in self.outages:
            doubt = self._add_failure(passage, None)
            with suppress(CrawlClosing):
                while self._doubts.get(origin) is doubt:
                    await crawl.waiters.wait(passage, Wait(doubt.answered))
            failed_with_others = doubt.waiting > 1
        if outage := self.outages.get(origin):
            outage.failures_in_a_row += 1
            outage.failed_urls.add(passage.url)
        # A close leaves no time to find out. The next run can.
        if outage is not None or crawl.closer.is_closing:
            return True
        # The site is up, but an outage that ended before the check may have cost it its tries.
        hints_at_outage = failed_with_others or self._sites.facts(origin) & HAS_RECOVERED
        is_first_round = passage.url not in self._started_afresh
        if hints_at_outage and is_first_round and "retry_times" in passage.request.meta:
            self._started_afresh[passage.url] = True
            return True
        return False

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
        if not miss.excused_by or not (may_be_outage or is_denial):
            return False
        if self._sites.facts(miss.origin) & IS_FAILING:
            self._crawl.alarms.count(_in_outage(miss), 1)
        elif may_be_outage and self._can_keep(passage):
            return False  # it has waited for a check, and the site is up
        else:
            self._add_failure(passage, miss)
        return True

    def page_came(self, passage: Passage) -> None:
        """From the site itself, and not from the HTTP cache."""
        origin = passage.origin
        if outage := self.outages.get(origin):
            outage.failures_in_a_row = 0
            return
        self._sites.mark(origin, remove=IS_FAILING)
        doubt = self._doubts.get(origin)
        if doubt and not doubt.is_being_checked and passage.sent_at > doubt.since:
            self._answer(origin, is_failing=False)

    def check_now(self) -> bool:
        """For an idle spider, which will get no page to answer a doubt. True if there is any."""
        for origin, doubt in self._doubts.items():
            self._start_check(origin, doubt)
        return bool(self._doubts)

    def stop_checking(self) -> None:
        for origin in list(self._doubts):
            self._answer(origin, is_failing=False)

    # Doubts

    def _add_failure(self, passage: Passage, miss: Miss | None) -> _Doubt:
        """*miss* is None for a request that waits for the answer."""
        origin, runtime = passage.origin, self._crawl.runtime
        self.has_seen_trouble = True
        if origin not in self._doubts:
            page = passage.request.replace(body=b"")
            page.meta["dont_obey_robotstxt"] = passage.is_exempt  # also if a subclass made it so
            self._doubts[origin] = _Doubt(page, runtime.monotonic())
        doubt = self._doubts[origin]
        if miss is None:
            doubt.waiting += 1
        else:
            doubt.misses[miss] += 1

        failures, patience = doubt.waiting + doubt.misses.total(), self._patience.get(origin, 1)
        # If robots.txt fails anyway, or nothing has worked yet, other pages get time to succeed.
        reason = passage.verdict and passage.verdict.reason
        is_unproven = miss is None and self.checker.is_unproven(origin, doubt.page)
        if is_unproven or reason in (Reason.STALE, Reason.FAIL_OPEN):
            patience = max(patience, 4)
        if failures >= patience:
            self._start_check(origin, doubt)
        elif failures == 1 or (miss is None and doubt.waiting == 1):
            seconds = min(patience, _LONGEST_WAIT_SECONDS) if doubt.waiting else patience
            # A paced host's next page gets the time to show that all is well.
            runtime.later(seconds + 2 * passage.host.gap, lambda: self._start_check(origin, doubt))
        return doubt

    def _start_check(self, origin: str, doubt: _Doubt) -> None:
        if self._doubts.get(origin) is doubt and not doubt.is_being_checked:
            doubt.is_being_checked = True
            self._patience[origin] = min(2 * self._patience.get(origin, 1), _MOST_PATIENCE)
            self._crawl.watcher.add(origin, doubt, 0, partial(self._check, origin, doubt))

    async def _check(self, origin: str, doubt: _Doubt) -> float | None:
        """Returns the seconds until the next check, for as long as the site has an outage."""
        crawl, outage = self._crawl, self.outages.get(origin)
        only_denials = not doubt.waiting and all(miss.loss is Loss.DENIED for miss in doubt.misses)
        try:
            fault = await self.checker.find_fault(
                origin, doubt.page, only_denials=only_denials, may_keep=doubt.waiting > 0
            )
        except Exception:
            self._answer(origin, is_failing=False)  # or its requests would wait for ever
            raise
        if crawl.closer.is_closing or (outage and origin in crawl.closer.closed_origins):
            return None  # the check was cancelled or not sent, so it tells nothing
        if fault is None:
            self._answer(origin, is_failing=False)
            self._end_outage(origin)
            return None

        now = crawl.runtime.monotonic()
        checks = extend_outage(outage.checks if outage else None, fault.failure, now)
        if outage is not None:
            outage.checks = checks
        else:
            if doubt.waiting and not fault.is_denial:
                self.outages[origin] = _SiteOutage(checks)
            self._tell(origin, fault)
            self._answer(origin, is_failing=True)
        if origin not in self.outages:
            return None
        return max(checks.retry_at - now, crawl.pacer.paused_for(origin))

    def _answer(self, origin: str, *, is_failing: bool) -> None:
        if is_failing:
            self._sites.mark(origin, IS_FAILING)
        else:
            self._sites.mark(origin, remove=IS_FAILING)
        if doubt := self._doubts.pop(origin, None):
            for miss, requests in doubt.misses.items():
                self._crawl.alarms.count(_in_outage(miss) if is_failing else miss, requests)
            doubt.answered.fire()

    def _end_outage(self, origin: str) -> None:
        if self.outages.pop(origin, None) and self._crawl.keeper is not None:
            message = f"{shown(origin)} answers again."
            self._crawl.channels.log_limited(logging.INFO, "ends of outages", message)
            self._crawl.keeper.release(origin)

    def _tell(self, origin: str, fault: Fault) -> None:
        reason, url = shown(fault.failure.reason).rstrip("."), without_credentials(fault.url)
        state = "denies us access" if fault.is_denial else "is down"
        then = "Requests that fail until it answers again count as lost"
        if origin in self.outages:
            then = "Its requests are kept until it answers again"
        self._crawl.channels.log_limited(
            logging.WARNING,
            "sites that are down",
            f"{shown(origin)} {state}: pages fail, and so does {shown(url)} ({reason}). {then}.",
        )
        if not fault.is_denial:
            self._crawl.channels.send(signals.rules_unavailable, origin=origin, reason=reason)


def _in_outage(miss: Miss) -> Miss:
    return miss._replace(cause=f"{miss.cause}, while the whole site was failing", excused_by=0)
