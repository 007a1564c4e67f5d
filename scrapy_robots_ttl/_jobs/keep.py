"""ROBOTS_TTL_KEEP: setting refused requests aside, and letting them go when the cause is gone."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from scrapy import Request, signals

from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.decision import BY_RULE, UNAVAILABLE, Reason
from .._gate.passage import Passage
from .._gate.verdict import Verdict
from .._robotstxt.change import meaning_of
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._settings.words import Keep

if TYPE_CHECKING:
    from .._surfaces.registry import Surface


class KeptRequests:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        #: By origin and agent, the meaning of the rules that refused its kept requests.
        #: None if any readable rules should release them.
        self._refused_by: dict[tuple[str, str], Hashable | None] = {}
        crawl.keeper = self
        crawl.crawler.signals.connect(crawl.own_sites.mark_link, signals.request_scheduled)

    def covers_outage(self, passage: Passage) -> bool:
        return Keep.UNAVAILABLE in self._crawl.config.keep and passage.as_scheduled is not None

    def keep(self, passage: Passage) -> bool:
        crawl, scheduled, verdict = self._crawl, passage.as_scheduled, passage.verdict
        assert verdict is not None
        words = crawl.config.keep & _keep_words(verdict.reason, verdict.surface)
        if scheduled is None or not words:
            return False
        # It stands for the kept requests when robots.txt is fetched. Copy it before the request is
        # restored, while it has its User-Agent, proxy and login.
        page = passage.request.replace(body=b"")
        if passage.origin in crawl.down_sites.outages and "retry_times" in page.meta:
            scheduled.start_afresh(bypass_http_cache=crawl.config.has_http_cache)
        try:
            crawl.queues.set_aside(passage.origin, scheduled.restore(is_kept=True))
        except ValueError:
            scheduled.undo_return()
            return False
        self._watch(passage, verdict, page)
        return True

    def _watch(self, passage: Passage, verdict: Verdict, page: Request) -> None:
        crawl, origin, agent = self._crawl, passage.origin, verdict.rules.agent
        if verdict.reason is Reason.ORIGIN_CLOSED:
            return  # that lasts for the whole run
        if verdict.reason is Reason.UNAVAILABLE and origin in crawl.down_sites.outages:
            return  # a site that is down is watched already
        if verdict.reason is Reason.BACKOFF:
            seconds = crawl.pauses.refused_for(passage.host, passage.url)
            # A pause that was lifted leaves its watch behind, so each pause has its own.
            topic = ("end of pause", passage.host.throttle.slowdowns)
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
        await self._release(origin)
        return None

    async def _release(self, origin: str) -> None:
        """All of the origin's are judged again. Those with another cause are kept again."""
        self._crawl.queues.release(origin)


def _keep_words(reason: Reason, surface: Surface | None) -> set[Keep]:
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
