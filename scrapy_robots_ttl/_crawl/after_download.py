"""A request's last moments in the downloader: its response, and what the middlewares make of it."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.internet.defer import CancelledError
from twisted.python.failure import Failure

from .._gate.engine import Engine
from .._pace.pacer import Pacer
from .._reporting.fates import Fate
from .._reporting.setup import SetupReport
from .._runtime import Runtime
from ..exceptions import RobotsDisallowed
from .decisions import ResponseDecisions
from .fate import FateStep
from .keep import KeptRequests
from .losses import Losses
from .reply import ReplyStep, is_challenge_response
from .state import RequestState, Stage


@dataclass
class AfterDownload:
    _runtime: Runtime
    _engine: Engine
    _pacer: Pacer
    _replies: ReplyStep
    _fates: FateStep
    _kept: KeptRequests
    _losses: Losses
    _decisions: ResponseDecisions
    _report: SetupReport

    def answered(self, state: RequestState, response: Response) -> None:
        """Give its fate to a request that a middleware answered in the site's place."""
        is_cached = "cached" in response.flags
        if state.fate is None and is_cached:
            self._fates.record_cached(state)
        elif state.fate is None and state.stage is Stage.PASSED:
            # That middleware may well have asked the site itself.
            state.sent_at = self._runtime.monotonic()
            self._fates.record_sent(state)
            self._replies.read(state, response)
        if state.stage is Stage.PASSED:
            self._pacer.end_turn(state.visit, was_sent=not is_cached)
            state.stage = Stage.ENDED
        if state.fate is Fate.SENT and not is_cached:
            self._decisions.store_with(response, state)

    def left(self, state: RequestState, result: object) -> object:
        """*result* is a response, a request to schedule, or a failure. Returns the final one."""
        if state.stage is Stage.PASSED:
            self._taken_over(state, result)
        response = _last_response(state, result)
        self._replies.note_result(state, response or result)
        if isinstance(result, Response) and not state.is_usage_file:
            self._response_left(state, result)
        if self._kept.covers_failures(state):
            self._kept.note_try(state)
            if _may_show_outage(state, response or result):
                return self._kept.after_failure(state, result).addBoth(self._ended, state)
        return self._ended(result, state)

    def _ended(self, result: object, state: RequestState) -> object:
        """Only now is it known that the request is not kept, and so whether it is lost."""
        if state.is_usage_file:
            return result
        if (response := _last_response(state, result)) is not None:
            self._losses.note_response(state, response, is_challenge_response(response))
        elif isinstance(result, Request) and _leaves_a_challenge(state, result):
            self._losses.note_redirect_by_challenge(state, result)
        return result

    def _taken_over(self, state: RequestState, result: object) -> None:
        """A later middleware has replaced the request, or raised. Unless it plainly dropped the
        request, it may have asked the site, itself or through a service."""
        was_dropped = isinstance(result, Failure) and result.check(IgnoreRequest, CancelledError)
        if not was_dropped:
            self._fates.record_sent(state)
        # Even a drop may follow a fetch that we cannot see, so the host gets its gap in any case.
        self._pacer.end_turn(state.visit, was_sent=True)

    def _response_left(self, state: RequestState, response: Response) -> None:
        self._decisions.attach(state, response, is_cached=state.fate is Fate.CACHED)
        if self._engine.others_precede and _was_fetched_unchecked(state, response):
            self._report.fetched_unchecked(response)


def _last_response(state: RequestState, result: object) -> Response | None:
    """The response that a request ends with, also if it is withheld: error pages and bot
    challenges often say noindex."""
    if isinstance(result, Response):
        return result
    if isinstance(result, Failure) and isinstance(result.value, RobotsDisallowed):
        return result.value.response if state.response is not None else None
    return None


def _leaves_a_challenge(state: RequestState, next_request: Request) -> bool:
    """Whether a bot challenge has redirected the request, as to a captcha. A retry is not that."""
    if state.response is None or not is_challenge_response(state.response):
        return False
    redirects_before: int = state.request.meta.get("redirect_times", 0)
    return bool(next_request.meta.get("redirect_times", 0) > redirects_before)


def _may_show_outage(state: RequestState, result: object) -> bool:
    """Whether the request has used up its retries on a 5xx or a connection error."""
    if isinstance(result, Failure):
        return state.has_download_error and not result.check(IgnoreRequest, CancelledError)
    if not isinstance(result, Response):
        return False
    return result.status >= 500 and not is_challenge_response(result)


def _was_fetched_unchecked(state: RequestState, response: Response) -> bool:
    """Whether an earlier middleware got the page itself, or through a service that it named."""
    if "cached" in response.flags:
        return False
    if state.response is None:
        return state.fate is None
    return urlsplit(response.url).netloc != urlsplit(state.response.url).netloc
