"""What the reply says. It is read before any middleware can retry it out of sight."""

from dataclasses import dataclass

from scrapy import Request
from scrapy.http import Response

from .._headers import as_keys, as_text
from .._pace.pauses import Pauses
from .._pace.quota import QUOTA_HEADERS
from .._reporting.replies import ReplyReport
from .._rules.outcome import CHALLENGE_HEADERS, is_challenge, retry_after
from .._runtime import Runtime
from .._settings.words import BackOff, CloseOn
from .account import Account
from .closing import Closer
from .state import RequestState

_CHALLENGE_KEYS = as_keys(CHALLENGE_HEADERS)
_PACE_KEYS = as_keys(["Retry-After", *QUOTA_HEADERS])


@dataclass
class ReplyStep:
    _runtime: Runtime
    _pauses: Pauses
    _closer: Closer
    _account: Account
    _report: ReplyReport

    def read(self, state: RequestState, response: Response) -> None:
        """For a response that came from the site. One from a cache says nothing of today."""
        state.response = response
        self._account.note_reply(state, response.status)
        if is_challenge_response(response):
            self.challenged(state.origin, state.request, response)
        self._read_pace(state, response)

    def download_failed(self, state: RequestState, error: Exception) -> None:
        state.has_download_error = True
        self._account.note_reply(state, error)

    def challenged(self, origin: str, request: Request, response: Response) -> None:
        """For a page, or for a robots.txt."""
        self._report.challenge(request, response)
        self._closer.note(CloseOn.BLOCKED, origin)

    def _read_pace(self, state: RequestState, response: Response) -> None:
        says_nothing = response.status != 429 and _PACE_KEYS.isdisjoint(response.headers)
        if says_nothing and not state.host.throttle.is_slowed_by_replies:
            return
        headers = as_text(response.headers)
        asked = self._pauses.note_reply(
            state.visit, state.url, response.status, headers, state.sent_at
        )
        if asked is not None:
            self._account.note_pause(state, asked)
            self._report.paused(state.host.name, state.origin, asked, response)
        is_redirect = 300 <= response.status < 400
        if is_redirect and self._pauses.mode_for(state.origin) is not BackOff.OFF:
            state.redirect_wait = retry_after(headers, self._runtime.time())

    def note_result(self, state: RequestState, result: object) -> None:
        """*result* is what the middlewares made of the reply: a retry, a redirect, or the end."""
        if isinstance(result, Request) and state.redirect_wait:
            self._pauses.delay_url(result.url, state.redirect_wait)
        if isinstance(result, Response) and result.status == 429 and self._was_bare(state):
            self._report.bare_429_cost_a_page(state.origin, state.url)

    def _was_bare(self, state: RequestState) -> bool:
        """Whether a 429 from the site named no time, and so paused nothing."""
        if state.response is None or is_challenge_response(state.response):
            return False
        is_paused = state.host.throttle.paused_for(self._runtime.monotonic()) > 0
        return not is_paused and self._pauses.mode_for(state.origin) is BackOff.ASKED


def is_challenge_response(response: Response) -> bool:
    if _CHALLENGE_KEYS.isdisjoint(response.headers):
        return False
    return is_challenge(as_text(response.headers))
