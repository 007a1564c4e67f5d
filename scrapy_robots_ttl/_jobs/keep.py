"""ROBOTS_TTL_KEEP: setting refused requests aside, and letting them go when the cause is gone.

Cookies end with a run, so a kept request may need a login that the spider has yet to make.
A site's requests therefore go in three steps, each once the one before has ended with all that
followed from it: those that were not kept, the kept start requests, and the other kept ones.
"""

import logging
import re
from collections.abc import Callable, Hashable
from functools import partial

from scrapy import Request, signals

from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.decision import BY_RULE, UNAVAILABLE, Reason
from .._gate.passage import Passage
from .._gate.verdict import Verdict
from .._pace.lanes import lane_of
from .._robotstxt.change import meaning_of
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._runtime import Wait
from .._settings.words import Keep
from .._text import shown
from .progress import engine_slot, is_starting

#: By default a request is kept for this long, so that a job with dead sites ends.
_WEEK_SECONDS = 7 * 86400.0
#: In meta, when the request was first kept. Its retries inherit it. Queues store it.
_KEPT_AT = "_robots_ttl_kept_at"
#: At a resume, how long kept requests wait for a ``start()`` that may never end.
_START_SECONDS = 10.0
_LOOK_AGAIN_SECONDS = 0.5
_SCHEME_AND_WWW = re.compile(r"https?://(www\.)?")


class KeptRequests:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        #: By origin and agent, the meaning of the rules that refused its kept requests.
        #: None if any readable rules should release them.
        self._refused_by: dict[tuple[str, str], Hashable | None] = {}
        #: By origin, what to release once its site has no other request left.
        self._next_steps: dict[str, Callable[[], object]] = {}
        self._is_looking = False
        self._start_ends = 0.0
        crawl.keeper = self
        crawl.on_end.append(_remove_kept_at)
        crawl.crawler.signals.connect(crawl.own_sites.mark_link, signals.request_scheduled)
        crawl.crawler.signals.connect(self._resume, signals.spider_opened)

    # Setting aside

    def covers_outage(self, passage: Passage) -> bool:
        return Keep.UNAVAILABLE in self._crawl.config.keep and self._covers_site(passage)

    def _covers_site(self, passage: Passage) -> bool:
        """A broad crawl meets dead sites without end, so the default is for own sites only."""
        is_wanted = self._crawl.config.is_keep_set or passage.origin in self._crawl.own_sites
        return is_wanted and passage.as_scheduled is not None

    def keep(self, passage: Passage) -> bool:
        crawl, scheduled, verdict = self._crawl, passage.as_scheduled, passage.verdict
        assert verdict is not None
        words = crawl.config.keep & _keep_words(verdict)
        if scheduled is None or not words or not self._covers_site(passage):
            return False
        kept_at = passage.request.meta.get(_KEPT_AT, crawl.runtime.time())
        if not crawl.config.is_keep_set and not self._may_come_back(passage, verdict, kept_at):
            return False
        # Later fetches of robots.txt take their User-Agent, proxy and login from this copy.
        # Restoring the request takes those off.
        page = passage.request.replace(body=b"")
        if passage.origin in crawl.down_sites.outages and "retry_times" in page.meta:
            scheduled.start_afresh(bypass_http_cache=crawl.config.has_http_cache)
        request = scheduled.restore(is_kept=True)
        request.meta[_KEPT_AT] = kept_at
        crawl.own_sites.mark_link(request)
        try:
            crawl.queues.set_aside(passage.origin, request)
        except ValueError:
            scheduled.undo_return()
            return False
        self._watch(passage, verdict, page)
        return True

    def _may_come_back(self, passage: Passage, verdict: Verdict, kept_at: float) -> bool:
        """Not if the site's name does not exist, or the request's week is over."""
        crawl, origin, trouble = self._crawl, passage.origin, verdict.rules.trouble
        if trouble is not None and trouble.hopeless:
            return False
        seconds_left = kept_at + _WEEK_SECONDS - crawl.runtime.time()
        if seconds_left > 0:
            crawl.watcher.add(origin, "a week", seconds_left, partial(self._release, origin))
            return True
        crawl.channels.log_once(
            logging.WARNING,
            "sites that are given up",
            origin,
            f"Requests to {shown(origin)} have been kept for a week, and are now given up as lost. "
            'With ROBOTS_TTL_KEEP = ["unavailable"] there is no such limit.',
        )
        return False

    # Waiting for the cause to go

    def _watch(self, passage: Passage, verdict: Verdict, page: Request) -> None:
        crawl, origin, agent = self._crawl, passage.origin, verdict.rules.agent
        if verdict.reason is Reason.ORIGIN_CLOSED:
            return  # that lasts for the whole run
        if verdict.reason is Reason.UNAVAILABLE and origin in crawl.down_sites.outages:
            return  # a site that is down is watched already
        if verdict.reason is Reason.BACKOFF:
            seconds = crawl.pauses.refused_for(passage.host, passage.url)
            # A pause that was lifted leaves its watch behind, so each pause has its own.
            topic = ("end of pause", passage.host.slowdowns)
            crawl.watcher.add(origin, topic, seconds, partial(self._release, origin))
            return
        meaning = _meaning(verdict.rules)
        if self._refused_by.setdefault((origin, agent), meaning) != meaning:
            # Different rules refused them, so whichever come next differ for some of them.
            self._refused_by[origin, agent] = None
        seconds = crawl.rules.seconds_until_due(crawl.rules.query(origin, page))
        check = partial(self._check_rules, origin, agent, page)
        crawl.watcher.add(origin, ("other rules", agent), seconds, check)

    async def _check_rules(self, origin: str, agent: str, page: Request) -> float | None:
        rules = self._crawl.rules
        meaning = _meaning(await asking.rules_for(self._crawl, origin, page))
        if meaning is None or meaning == self._refused_by[origin, agent]:
            return rules.seconds_until_due(rules.query(origin, page))
        del self._refused_by[origin, agent]
        self.release(origin)
        return None

    async def _release(self, origin: str) -> None:
        self.release(origin)

    # Letting go, step by step

    def _resume(self) -> None:
        """Each run judges the kept requests again."""
        for origin in self._crawl.queues.kept():
            self._start_ends = self._crawl.runtime.monotonic() + _START_SECONDS
            self._wait_until_quiet(origin, partial(self.release, origin))

    def release(self, origin: str) -> None:
        """All of the origin's are judged again. Those with another cause are kept again."""
        queues = self._crawl.queues
        release_others = partial(queues.release, origin, starts=False)
        if queues.release(origin, starts=True) or origin in self._next_steps:
            self._wait_until_quiet(origin, release_others)
        else:
            release_others()
        self._crawl.engine.wake()

    def release_next(self) -> bool:
        origins = list(self._next_steps)
        self._take_steps(origins)
        return bool(origins)

    def _take_steps(self, origins: list[str]) -> None:
        for origin in origins:
            self._next_steps.pop(origin)()
            self._crawl.engine.wake()

    def _wait_until_quiet(self, origin: str, step: Callable[[], object]) -> None:
        self._next_steps[origin] = step
        if not self._is_looking:
            self._is_looking = True
            self._crawl.runtime.spawn(self._look_for_quiet_sites())

    async def _look_for_quiet_sites(self) -> None:
        crawl = self._crawl
        while self._next_steps:
            # Each look costs some work for each origin, so many are looked at less often.
            seconds = _LOOK_AGAIN_SECONDS * (1 + len(self._next_steps) / 500)
            await crawl.runtime.wait(Wait(None, seconds))
            if crawl.closer.is_closing:
                return
            if crawl.runtime.monotonic() > self._start_ends or not is_starting(crawl.crawler):
                self._take_steps(self._quiet_origins())
        self._is_looking = False

    def _quiet_origins(self) -> list[str]:
        """Those that wait for a step, and whose site has no request queued or under way."""
        crawl = self._crawl
        spellings = {origin: _spellings(origin) for origin in self._next_steps}
        busy = crawl.queues.with_requests(set().union(*spellings.values()))
        busy.update(map(lane_of, {*crawl.gate.passages, *engine_slot(crawl.crawler).inprogress}))
        return [origin for origin in spellings if busy.isdisjoint(spellings[origin])]


def _remove_kept_at(passage: Passage) -> None:
    """Unless it goes back to the scheduler: a callback could hand its meta on to a new request."""
    if not isinstance(passage.result, Request):
        passage.request.meta.pop(_KEPT_AT, None)


def _spellings(origin: str) -> set[str]:
    """A login often starts at one of these, and is redirected to another."""
    rest = _SCHEME_AND_WWW.sub("", origin, count=1)
    return {start + rest for start in ("http://", "https://", "http://www.", "https://www.")}


def _keep_words(verdict: Verdict) -> set[Keep]:
    """The words of ROBOTS_TTL_KEEP that cover this refusal."""
    reason, surface = verdict.reason, verdict.surface
    if surface is not None and not surface.allowed:
        # The spider's own declaration refuses it, and no change at the site would lift that.
        return set()
    if reason is Reason.ORIGIN_CLOSED:
        return set(Keep)
    if reason in UNAVAILABLE:
        return {Keep.UNAVAILABLE}
    if reason in BY_RULE and surface is not None:
        return {Keep.DISALLOWED, Keep.DRIFT}
    if reason in BY_RULE or reason is Reason.MAX_DELAY:
        return {Keep.DISALLOWED}
    return set()


def _meaning(rules: EffectiveRules) -> Hashable | None:
    """Equal for two sets of rules that give the same verdicts. None if there are none to read."""
    if rules.state is RulesState.UNAVAILABLE:
        return None
    if rules.parsed is None:
        return "no rules", rules.usage_files
    return meaning_of(rules.parsed.group), rules.usage_files
