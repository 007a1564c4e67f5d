"""How a request ends: sent, served from a cache, refused or kept, and what follows."""

from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from .._gate.decision import UNAVAILABLE, WITHOUT_CONSENT, Decision
from .._gate.reasons import sentence
from .._gate.verdict import Verdict
from .._pace.link import QueueLink
from .._reporting.fates import Fate, FateRecord
from .._settings.config import Config
from .._settings.words import CloseOn
from .._text import shown
from ..exceptions import RobotsDisallowed, RobotsUnavailable
from .account import Account
from .closing import Closer
from .drift import DriftWatch
from .keep import KeptRequests
from .losses import Losses
from .state import META_KEY, RequestState, Stage, mark


@dataclass
class FateStep:
    _config: Config
    _account: Account
    _queues: QueueLink
    _kept: KeptRequests
    _drift: DriftWatch
    _losses: Losses
    _closer: Closer

    # Requests that are served

    def record_before_download(self, state: RequestState) -> None:
        """Raises IgnoreRequest if the audit log cannot be written."""
        self.record_sent(state)
        if self._account.has_failed:
            raise IgnoreRequest(
                f"{shown(state.url)} was not sent: the audit log cannot be written."
            )

    def record_sent(self, state: RequestState) -> None:
        self._account.enter(_record(Fate.SENT, state), state)
        self._queues.done(state.request)

    def record_cached(self, state: RequestState) -> None:
        record = _record(Fate.CACHED, state)
        # The stats count what the middleware lets out. Before it, a cache hit is no request,
        # and is counted only if it reaches the spider without consent.
        lacks_consent = state.verdict is not None and state.verdict.reason in WITHOUT_CONSENT
        record.is_counted = state.stage is Stage.PASSED or lacks_consent
        self._account.enter(record, state)

    # Requests that are not

    def keep_or_refuse(self, state: RequestState, cached: Response | None = None) -> Request:
        """Returns the request if it is kept, and raises its refusal if not."""
        verdict = state.verdict
        assert verdict is not None
        is_first_time = not self._kept.was_kept_in_this_run(state)
        if self._kept.keep(state, verdict):
            record = _record(Fate.KEPT, state)
            record.is_counted = is_first_time
            self._enter_refusal(record, state)
            return state.request

        record = _record(Fate.REFUSED, state)
        if not state.is_usage_file:
            self._losses.note_refusal(state.request, verdict)
        self._enter_refusal(record, state)
        raise refusal(verdict, record.decision, self._config, cached)

    def refuse_invalid(self, request: Request, verdict: Verdict) -> IgnoreRequest:
        """For a URL that has no valid host, and so no origin and no state."""
        record = FateRecord(Fate.REFUSED, request, "", verdict)
        self._enter_refusal(record, None)
        return refusal(verdict, record.decision, self._config)

    def _enter_refusal(self, record: FateRecord, state: RequestState | None) -> None:
        self._account.enter(record, state)
        if record.is_usage_file:
            return  # the pages that needed the file bear what follows
        self._drift.note_refusal(record.decision, record.origin)
        is_unavailable = record.decision.reason in UNAVAILABLE
        event = CloseOn.UNAVAILABLE if is_unavailable else CloseOn.DISALLOWED
        self._closer.note(event, record.origin)

    # Responses whose own headers or tags reserve them

    def withhold(
        self,
        state: RequestState,
        response: Response,
        verdict: Verdict,
        page_signals: dict[str, object],
    ) -> IgnoreRequest:
        record = _record(Fate.WITHHELD, state)
        record.verdict, record.page_signals = verdict, page_signals
        self._account.enter(record, state)
        self._closer.note(CloseOn.DISALLOWED, state.origin)
        return refusal(verdict, record.decision, self._config, response)

    def drop_items(
        self, state: RequestState, verdict: Verdict, page_signals: dict[str, object]
    ) -> None:
        """The response reaches its callback, for its links alone."""
        record = _record(Fate.WITHHELD, state)
        record.verdict, record.page_signals, record.drops_items = verdict, page_signals, True
        self._account.enter(record, state)
        state.drops_items = True

    def deliver(
        self, state: RequestState, verdict: Verdict, page_signals: dict[str, object]
    ) -> None:
        """The response goes on to the spider all the same, marked."""
        record = _record(Fate.DELIVERED, state)
        record.verdict, record.page_signals = verdict, page_signals
        record.is_counted = META_KEY not in state.request.meta
        self._account.enter(record, state)
        mark(state.request, record.decision)
        state.verdict = verdict


def refusal(
    verdict: Verdict, decision: Decision, config: Config, response: Response | None = None
) -> IgnoreRequest:
    """The exception for an errback. *response* is one that is held back from the spider."""
    message = sentence(decision, verdict.rules, config.surfaces, config.max_delay)
    if verdict.reason in UNAVAILABLE:
        unavailable = RobotsUnavailable(message, decision)
        unavailable.__cause__ = verdict.rules.error
        return unavailable
    is_by_response = response is not None and verdict.stated_by is not None
    start = "Withheld" if is_by_response else "Forbidden by robots.txt"
    disallowed = RobotsDisallowed(f"{start}: {message}", decision)
    disallowed.response = response
    return disallowed


def _record(fate: Fate, state: RequestState) -> FateRecord:
    host = state.host
    return FateRecord(
        fate,
        state.request,
        state.origin,
        state.verdict,
        host.name,
        host.throttle,
        is_usage_file=state.is_usage_file,
    )
