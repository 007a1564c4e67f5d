"""The rules for a request's origin. This is the one place that waits for rules."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from scrapy import Request

from .._channels import Channels
from .._gate.verdict import delay_to_obey
from .._origin import host_of
from .._pace.pacer import Pacer
from .._rules.cache import Pending
from .._rules.context import Query, has_login, user_agent_of
from .._rules.effective import EffectiveRules
from .._rules.outcome import Failed
from .._rules.policy import RulesState
from .._rules.rules import Rules
from .._runtime import Runtime, Wait
from .._settings.config import Config
from .closing import Closer
from .first_check import FirstCheck
from .state import RequestState
from .waiting import CrawlClosing, Waiters

_Wait = Callable[[Pending], Awaitable[None]]


class _GaveUp(Exception):
    """The caller will not wait for this."""

    def __init__(self, pending: Pending) -> None:
        self.pending = pending


@dataclass
class RulesStep:
    _runtime: Runtime
    _config: Config
    _channels: Channels
    _rules: Rules
    _pacer: Pacer
    _waiters: Waiters
    _closer: Closer
    _first_check: FirstCheck

    async def _wait_for_rules(
        self, ask: Callable[[], Query], wait: _Wait
    ) -> tuple[Query, EffectiveRules]:
        """Callers differ only in how they *wait*, and give up by raising from there.

        The query is made anew after each wait: a fetch can show that a middleware
        changes the User-Agent.
        """
        awaited = None
        while True:
            query = ask()
            found = self._rules.consult(query, awaited)
            if isinstance(found, EffectiveRules):
                return query, found
            await wait(found)
            awaited = found.refresh

    async def _with_usage_files(
        self, query: Query, rules: EffectiveRules, wait: _Wait
    ) -> EffectiveRules:
        """*rules* with the tdmrep.json and RSL documents that apply beside them."""
        files = self._rules.usage_files
        return rules if files is None else await files.add_to(query, rules, wait)

    # For a request in the downloader

    async def for_request(self, state: RequestState) -> EffectiveRules:
        """Raises CrawlClosing if the request should go back to the scheduler."""
        if self._first_check.is_under_way:
            await self._wait_for_first_check(state)
        ask = self._asker(state, has_passed_all=state.was_recalled)
        if is_exempt(state, self._config):
            return self._without_rules(state, ask())

        hold = partial(self._wait_in_middleware, state)
        query, rules = await self._wait_for_rules(ask, hold)
        has_waited = state.visit.awaits_rules
        is_in_date = rules.state in (RulesState.IN_DATE, RulesState.DENIED)
        if is_in_date and state.verdict is None and not has_waited:
            self._channels.count("cache/hit")
        self._apply(state, query, rules)
        if is_in_date and has_waited and not self._rules.is_in_memory(query):
            # The cache is so small that they were evicted before this request woke.
            self._pacer.rules_evicted(state.origin)
        if self._rules.usage_files is None or state.is_usage_file:
            return rules
        return await self._usage_files_for(state, query, rules)

    async def _usage_files_for(
        self, state: RequestState, query: Query, rules: EffectiveRules
    ) -> EffectiveRules:
        """A request loads them once. Each fetch of one takes the host's turn, so under a pace
        longer than the TTL, a request that loaded them anew would never get a turn of its own."""
        if state.verdict is not None and state.verdict.rules.origin == rules.origin:
            return _with_files_of(state.verdict.rules, rules)
        with_files = await self._with_usage_files(
            query, rules, partial(self._wait_in_middleware, state)
        )
        self._pacer.stop_awaiting(state.visit)
        return with_files

    async def at_wire(self, state: RequestState, *, may_wait: bool) -> EffectiveRules | None:
        """By the final User-Agent and login. None if the request must leave its slot to wait.

        If it *may_wait*, it waits for a refresh where it is, but never through an outage.
        """
        ask = self._asker(state, has_passed_all=True)
        if is_exempt(state, self._config):
            return self._without_rules(state, ask())

        async def wait(pending: Pending) -> None:
            if not may_wait or pending.outage is not None:
                raise _GaveUp(pending)
            await self._waiters.wait(state, pending.wait)

        try:
            query, rules = await self._wait_for_rules(ask, wait)
        except (_GaveUp, CrawlClosing):
            return None
        self._apply(state, query, rules)
        assert state.verdict is not None
        return _with_files_of(state.verdict.rules, rules)

    def are_still_valid(self, state: RequestState, rules: EffectiveRules) -> bool:
        """Whether *rules*, which the request was judged by, can judge it as it leaves."""
        user_agent = user_agent_of(state.request) or ""
        if user_agent != state.user_agent or has_login(state.request, state.origin):
            return False
        return self._runtime.time() < rules.good_until

    def _asker(self, state: RequestState, *, has_passed_all: bool) -> Callable[[], Query]:
        return partial(
            self._rules.query, state.origin, state.request, has_passed_all=has_passed_all
        )

    async def _wait_for_first_check(self, state: RequestState) -> None:
        check = self._first_check
        if state.is_usage_file:  # the check itself needs that file
            return
        check.note_page(state.origin, state.request)
        while check.is_under_way and check.holds_pages:
            await self._wait_in_middleware(state, Pending(Wait(check.ended)))

    async def _wait_in_middleware(self, state: RequestState, pending: Pending) -> None:
        state.outage = pending.outage
        if pending.outage is not None and not state.was_held:
            state.was_held = True
            self._channels.count("held")
        self._pacer.await_rules(state.visit, is_in_outage=pending.outage is not None)
        await self._waiters.wait(state, pending.wait)
        if self._closer.is_halted:
            raise CrawlClosing

    def _without_rules(self, state: RequestState, query: Query) -> EffectiveRules:
        agent = self._config.agent_for(query.user_agent)
        rules = EffectiveRules(state.origin, agent, RulesState.NOT_CONSULTED)
        self._apply(state, query, rules)
        return rules

    def _apply(self, state: RequestState, query: Query, rules: EffectiveRules) -> None:
        """The rules set the host's pace."""
        state.user_agent = query.user_agent
        asked = delay_to_obey(rules, self._config.verdict_policy)
        floor = self._config.for_host(host_of(state.origin)).min_delay
        self._pacer.rules_came(state.visit, asked, floor)

    # For those who only ask

    async def for_origin(
        self, origin: str, like: Request | None = None, *, waits_out_outage: bool = True
    ) -> EffectiveRules:
        """The rules that a request *like* this one would go by. No page is requested.

        Unless it *waits_out_outage*, it returns between two tries of an outage, and at a close.
        """

        async def wait(pending: Pending) -> None:
            if not self._is_worth_waiting(pending, waits_out_outage):
                raise _GaveUp(pending)
            await self._runtime.wait(pending.wait)

        ask = partial(self._rules.query, origin, like)
        try:
            query, rules = await self._wait_for_rules(ask, wait)
            return await self._with_usage_files(query, rules, wait)
        except _GaveUp as gave_up:
            outage = gave_up.pending.outage
            trouble = outage.last if outage else Failed("the crawl has stopped")
            agent = self._config.agent_for(ask().user_agent)
            return EffectiveRules(origin, agent, RulesState.UNAVAILABLE, trouble=trouble)

    def _is_worth_waiting(self, pending: Pending, waits_out_outage: bool) -> bool:
        if self._closer.is_halted:
            return False
        if self._closer.is_closing:
            return waits_out_outage and pending.outage is None
        return waits_out_outage or pending.refresh is not None

    def seconds_until_due(self, origin: str, like: Request | None = None) -> float:
        """Until the origin's next fetch; 0 if it is due or nothing is known."""
        return self._rules.seconds_until_due(self._rules.query(origin, like))


def _with_files_of(earlier: EffectiveRules, rules: EffectiveRules) -> EffectiveRules:
    """*rules*, with the usage files that a request has loaded beside *earlier* ones."""
    if earlier.unreadable is not None and rules.state is not RulesState.UNAVAILABLE:
        trouble, unreadable = earlier.trouble, earlier.unreadable
        rules = replace(rules, state=earlier.state, trouble=trouble, unreadable=unreadable)
    if earlier.usage_files:
        rules = replace(rules, usage_files=earlier.usage_files)
    return rules


def is_exempt(state: RequestState, config: Config) -> bool:
    """Whether the project has taken the request out of the check. Strict mode lets it take none."""
    if config.strict:
        return False
    return state.skipped_check or bool(state.request.meta.get("dont_obey_robotstxt"))
