"""ROBOTS_TTL_KEEP: setting refused requests aside, and letting them go when the cause is gone."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy import Request
from twisted.internet.defer import Deferred

from .._gate.decision import Reason
from .._gate.engine import Engine
from .._gate.verdict import Verdict
from .._jobs.keep_words import keep_words
from .._pace.link import QueueLink
from .._pace.pauses import Pauses
from .._robotstxt.change import meaning_of
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._runtime import Runtime, Wait
from .._settings.config import Config
from .._settings.words import Keep
from .closing import Closer
from .down_sites import DownSites
from .rules import RulesStep
from .state import RequestState

#: Between two rounds of checks the engine gets a moment to find the spider idle.
_BETWEEN_ROUNDS_SECONDS = 0.05


class _Awaits(Enum):
    """What must happen before kept requests are judged again."""

    OTHER_RULES = auto()
    END_OF_PAUSE = auto()
    SITE_UP = auto()


@dataclass(slots=True, eq=False)
class _Watch:
    """The requests that one origin and agent have kept for one cause. Each has its own timer."""

    origin: str
    agent: str
    awaits: _Awaits
    #: Stands for the kept requests when robots.txt is fetched: their User-Agent, proxy and login.
    page: Request
    #: The meaning of the rules that refused them; None if any readable rules should release them.
    meaning: Hashable | None
    due_at: float = 0.0

    @property
    def key(self) -> tuple[str, str, _Awaits]:
        return self.origin, self.agent, self.awaits


@dataclass
class KeptRequests:
    _runtime: Runtime
    _config: Config
    _engine: Engine
    _closer: Closer
    _queues: QueueLink
    _rules: RulesStep
    _pauses: Pauses
    _down_sites: DownSites
    _watches: dict[tuple[str, str, _Awaits], _Watch] = field(default_factory=dict)
    _due: list[_Watch] = field(default_factory=list)
    _is_checking: bool = False
    #: Failed pages that wait to hear whether their site is down.
    _pages_in_doubt: int = 0
    #: How many rounds of checks have begun and ended, and the one that an idle spider waits for.
    _rounds_begun: int = 0
    _rounds_ended: int = 0
    _last_round: int | None = None

    # Keeping

    def was_kept_in_this_run(self, state: RequestState) -> bool:
        return state.as_scheduled is not None and state.as_scheduled.kept_by == self._runtime.name

    def keep(self, state: RequestState, verdict: Verdict) -> bool:
        """Whether the request is now set aside."""
        scheduled = state.as_scheduled
        if scheduled is None or not self._config.keep & keep_words(verdict.reason, verdict.surface):
            return False
        # Before the request is restored, while it has its User-Agent, proxy and login.
        page = state.request.replace(body=b"")
        if state.origin in self._down_sites and "retry_times" in state.request.meta:
            scheduled.start_afresh(bypass_http_cache=self._config.has_http_cache)
        try:
            self._queues.set_aside(state.origin, scheduled.restore(kept_by=self._runtime.name))
        except ValueError:
            scheduled.undo_return()
            return False
        if verdict.reason is not Reason.ORIGIN_CLOSED:  # that lasts for the whole run
            self._watch(state, verdict, page)
        return True

    def after_failure(self, state: RequestState, result: object) -> Deferred[object]:
        """For a page that has used up its retries. If its site is down it goes back to the
        scheduler, and is kept at its next turn. Otherwise it ends with its own *result*."""

        def settled(final: object) -> object:
            self._pages_in_doubt -= 1
            return final

        self._pages_in_doubt += 1
        return self._runtime.as_deferred(self._settle(state, result)).addBoth(settled)

    async def _settle(self, state: RequestState, result: object) -> object:
        assert state.as_scheduled is not None
        origin = state.origin
        if origin not in self._down_sites and self._down_sites.has_served_since_failure(state):
            return result
        if origin not in self._down_sites and not self._closer.is_closing:
            parsed = state.verdict.rules.parsed if state.verdict else None
            await self._down_sites.check(origin, state.request, parsed.copy if parsed else None)

        if origin in self._down_sites:
            watch = _Watch(origin, "", _Awaits.SITE_UP, state.request.replace(body=b""), None)
            self._add_watch(watch, self._down_sites.seconds_until_check(origin))
        elif not self._closer.is_closing:  # a close leaves no time to find out; the next run can
            return result
        state.as_scheduled.start_afresh(bypass_http_cache=self._config.has_http_cache)
        return state.as_scheduled.restore()

    def note_try(self, state: RequestState) -> None:
        self._down_sites.note_try(state)

    def covers_failures(self, state: RequestState) -> bool:
        return Keep.UNAVAILABLE in self._config.keep and state.from_scheduler

    # For the crawl's close, and for waiting()

    def has_work_left(self) -> bool:
        """For a spider that Scrapy finds idle, since it sees only what is in the downloader."""
        if self._pages_in_doubt:
            return True
        # A slow check can delay others that are due. Run those once before closing.
        if self._last_round is None and self._due:
            self._last_round = self._rounds_begun + 1
        return self._last_round is not None and self._rounds_ended < self._last_round

    def seconds_until_checks(self) -> dict[str, float]:
        """By origin, the time until its next check."""
        now = self._runtime.monotonic()
        soonest_last = sorted(self._watches.values(), key=lambda watch: -watch.due_at)
        return {watch.origin: max(watch.due_at - now, 0) for watch in soonest_last}

    # Letting go

    def _watch(self, state: RequestState, verdict: Verdict, page: Request) -> None:
        origin, agent = state.origin, verdict.rules.agent
        if verdict.reason is Reason.BACKOFF:
            seconds = self._pauses.refused_for(state.host, state.url)
            self._add_watch(_Watch(origin, agent, _Awaits.END_OF_PAUSE, page, None), seconds)
        # A site that is down has had its watch since it was found so.
        elif verdict.reason is not Reason.UNAVAILABLE or origin not in self._down_sites:
            watch = _Watch(origin, agent, _Awaits.OTHER_RULES, page, _meaning(verdict.rules))
            self._add_watch(watch, self._seconds_until_fetch(watch))

    def _add_watch(self, new: _Watch, seconds: float) -> None:
        watch = self._watches.setdefault(new.key, new)
        if watch is new:
            self._check_in(seconds, watch)
        elif watch.meaning != new.meaning:
            # Different rules refused them, so whichever come next differ for some of them.
            watch.meaning = None

    def _seconds_until_fetch(self, watch: _Watch) -> float:
        if watch.awaits is _Awaits.SITE_UP:
            return self._down_sites.seconds_until_check(watch.origin)
        return self._rules.seconds_until_due(watch.origin, watch.page)

    def _check_in(self, seconds: float, watch: _Watch) -> None:
        def fell_due() -> None:
            self._due.append(watch)
            if not self._is_checking:
                self._is_checking = True
                self._runtime.spawn(self._check_in_rounds())

        watch.due_at = self._runtime.monotonic() + seconds
        self._runtime.later(seconds, fell_due)

    async def _check_in_rounds(self) -> None:
        """Fetches that overlapped without end would keep the spider from ever being idle."""
        while self._due and not self._closer.is_closing:
            due, self._due = self._due, []
            self._rounds_begun += 1
            await self._runtime.together(map(self._check, due))
            self._rounds_ended += 1
            self._engine.wake()
            await self._runtime.wait(Wait(None, _BETWEEN_ROUNDS_SECONDS))
        self._is_checking = False

    async def _check(self, watch: _Watch) -> None:
        if not await self._has_happened(watch):
            self._check_in(self._seconds_until_fetch(watch), watch)
            return
        del self._watches[watch.key]
        self._last_round = None  # the spider has work again, and will be idle anew
        # All of the origin's are judged again. Those with another cause are kept again.
        self._queues.release(watch.origin)

    async def _has_happened(self, watch: _Watch) -> bool:
        if watch.awaits is _Awaits.END_OF_PAUSE:
            return True
        if watch.awaits is _Awaits.SITE_UP:
            await self._down_sites.check(watch.origin, watch.page)
            return watch.origin not in self._down_sites
        meaning = _meaning(
            await self._rules.for_origin(watch.origin, watch.page, waits_out_outage=False)
        )
        return meaning is not None and meaning != watch.meaning


def _meaning(rules: EffectiveRules) -> Hashable | None:
    """Equal for two sets of rules that give the same verdicts. None if there are none to read."""
    if rules.state is RulesState.UNAVAILABLE:
        return None
    if rules.parsed is None:
        return "no rules", rules.usage_files
    return meaning_of(rules.parsed.group), rules.usage_files
