"""Waiting for the host's turn."""

from dataclasses import dataclass

from .._gate.engine import Engine
from .._pace.pacer import Pacer
from .._pace.pauses import Pauses
from .._runtime import Runtime, Wait
from .state import RequestState, Stage
from .tracker import Tracker
from .waiting import Waiters

#: If a request from outside has waited this long, assume that a middleware is blocked on it.
_STUCK_SECONDS = 60.0
#: How often such a request looks whether another page has taken the turn meanwhile.
_POLL_SECONDS = 0.1


@dataclass
class TurnStep:
    _runtime: Runtime
    _engine: Engine
    _pacer: Pacer
    _pauses: Pauses
    _tracker: Tracker
    _waiters: Waiters

    async def take(self, state: RequestState) -> bool:
        """True if the request has its turn. False if it has waited, and must be judged again.

        Raises CrawlClosing if it should go back to the scheduler.
        """
        if seconds := self._pauses.url_delayed_for(state.url):
            self._pacer.step_aside(state.visit)
            await self._waiters.wait(state, Wait(None, seconds))
            self._pacer.step_back(state.visit)
            return False

        self._take_over_from_outer(state)
        rest = self._pauses.rest_before(state.host, state.url)
        wait = self._pacer.wait_for_turn(state.visit, rest)
        if wait is not None:
            if self._engine.others_follow and not state.from_scheduler:
                wait = Wait(wait.event, min(wait.seconds, self._take_over_from_pages(state)))
            await self._waiters.wait(state, wait)
            return False

        if self._pacer.needs_lease(state.visit):
            await self._pacer.ask_for_lease(state.visit)
            return False

        self._pacer.begin_turn(state.visit)
        return True

    def _take_over_from_outer(self, state: RequestState) -> None:
        """A download handler is waiting for this request, so its page gives up the turn."""
        outer = state.outer
        if outer is not None and outer.host is state.host and outer.visit.slowdowns is not None:
            self._pacer.end_turn(outer.visit, was_sent=True)

    def _take_over_from_pages(self, state: RequestState) -> float:
        """A later middleware may be keeping a page, which has the host's turn, until this
        request is answered: a login, say. Then the page gives its turn up.

        A media request does not get that at once, since the middleware could as well be
        fetching the page itself. Returns the seconds after which to look again.
        """
        now = self._runtime.monotonic()
        state.waits_since = min(state.waits_since, now)
        if state.is_from_middleware or now >= state.waits_since + _STUCK_SECONDS:
            for page in self._tracker:
                if page.host is state.host and page.stage is Stage.PASSED:
                    self._pacer.end_turn(page.visit, was_sent=False)
        return _POLL_SECONDS if state.is_from_middleware else _STUCK_SECONDS
