"""A last look at the request as it leaves its download slot, and the download."""

import math
from dataclasses import dataclass

from scrapy import Request
from scrapy.http import Response

from .._gate.engine import Download, Engine
from .._limit import ConcurrencyLimit
from .._pace.pacer import Pacer
from .._rules.effective import EffectiveRules
from .._runtime import Runtime
from .._settings.config import Config
from .closing import Closer
from .fate import FateStep
from .reply import ReplyStep
from .rules import RulesStep
from .state import PAGE_IN_HANDLER, RequestState, Stage
from .tracker import Tracker
from .verdict import VerdictStep

#: A handler may download from a task of its own, and then we cannot tell that a page is waiting
#: for that request. So if no download ends for this long, such a request exceeds the limit.
_STANDSTILL_SECONDS = 10.0


class Recalled(Exception):
    """Takes a request out of its download slot, to wait again. No middleware sees it."""


@dataclass
class SendStep:
    _runtime: Runtime
    _config: Config
    _engine: Engine
    #: CONCURRENT_REQUESTS. Scrapy's own count leaves out our waiters, who may all wake at once.
    _limit: ConcurrencyLimit
    _closer: Closer
    _pacer: Pacer
    _tracker: Tracker
    _rules: RulesStep
    _verdicts: VerdictStep
    _replies: ReplyStep
    _fates: FateStep

    async def send(self, download: Download, state: RequestState) -> Response:
        """Raises Recalled if the request may not leave now."""
        # Rules that have just been waited for are trusted, even if their TTL is over already.
        trusted = None
        if state.was_recalled:
            # It waits for a refresh at the head of its slot. If the slot keeps each request
            # for longer than the TTL, it would otherwise be recalled for ever.
            trusted = await self._rules.at_wire(state, may_wait=True)

        if state.outer is not None and state.outer.stage is Stage.ON_WIRE:
            # A download handler started it, and that handler's page counts for both.
            return await self._send_now(download, state, trusted)

        if not self._limit.try_acquire():
            await self._limit.acquire(self._patience(state))
            trusted = None  # after a wait for the limit, the rules must be checked again
        try:
            return await self._send_now(download, state, trusted)
        finally:
            self._limit.release()

    def end(self, state: RequestState) -> None:
        """The request is out of its slot, sent or not."""
        self._pacer.end_turn(state.visit, was_sent=state.stage is Stage.ON_WIRE)
        state.stage = Stage.ENDED

    def _patience(self, state: RequestState) -> float:
        if self._config.has_other_handlers and not state.from_scheduler:
            return _STANDSTILL_SECONDS
        return math.inf

    async def _send_now(
        self, download: Download, state: RequestState, trusted: EffectiveRules | None
    ) -> Response:
        if not await self._may_leave(state, trusted):
            if self._is_void(state):
                self._recall_those_behind(state)
            raise Recalled

        self._fates.record_before_download(state)
        state.stage, state.sent_at = Stage.ON_WIRE, self._runtime.monotonic()
        PAGE_IN_HANDLER.set(state)  # it counts only while the stage is ON_WIRE
        try:
            response = await download(state.request)
        except Exception as error:
            self._replies.download_failed(state, error)
            raise
        self._replies.read(state, response)
        return response

    async def _may_leave(self, state: RequestState, trusted: EffectiveRules | None) -> bool:
        """The slot may have kept it for minutes, and a middleware may have changed it."""
        if state.request.url != state.url:
            return False
        assert state.verdict is not None
        rules = trusted or state.verdict.rules
        if trusted is None and not self._rules.are_still_valid(state, rules):
            newer = await self._rules.at_wire(state, may_wait=False)
            if newer is None:  # they would have to be waited for
                return False
            rules = newer
        if rules is not state.verdict.rules or self._verdicts.may_have_changed(state):
            self._verdicts.for_request(state, rules)
            state.update_mark()
        return state.verdict.allowed and not self._is_void(state)

    def _is_void(self, state: RequestState) -> bool:
        """Whether the turn that it was given no longer holds."""
        return not state.visit.has_valid_turn or self._closer.is_halted

    def _recall_those_behind(self, state: RequestState) -> None:
        """The host's other requests in the slot would each use up a DOWNLOAD_DELAY to learn
        what this one has just learned."""

        def must_wait_again(request: Request) -> bool:
            other = self._tracker.get(request)
            if other is None or other.host is not state.host or other.is_cancelled:
                return False
            return self._is_void(other)

        self._engine.take_from_slot(state.request, must_wait_again, Recalled)
