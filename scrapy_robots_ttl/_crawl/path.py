"""A request's whole way through the downloader. Scrapy calls these methods, in this order.

``entered``   It has left the queue, or comes from outside the scheduler.
``check``     Our middleware's process_request: rules, verdict and turn (admission.py).
``to_slot``   It has passed the last middleware, and queues in Scrapy's download slot.
``to_wire``   It is judged once more, recorded and sent, and its reply is read (send.py).
              If it may not leave now it is recalled, and goes through admission again.
``answered``  It has a response, from the site or from a middleware (after_download.py).
``left``      It is out of the downloader, however it ended (after_download.py).
"""

from dataclasses import dataclass
from functools import partial

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.internet.defer import CancelledError

from .._gate.engine import Download, Engine, incompatible
from .._gate.verdict import judge
from .._origin import is_http, is_robots_txt, origin_of
from .._pace.link import QueueLink
from .._reporting.fates import Fate
from .._reporting.setup import SetupReport
from .._rules.effective import EffectiveRules
from .._rules.hops import HopDownloader
from .._rules.outcome import Failed
from .._rules.policy import RulesState
from .._settings.config import Config
from .._text import shown
from .admission import Admission
from .after_download import AfterDownload
from .asking import Asking
from .closing import UNJUDGED, Closer
from .fate import FateStep
from .own_sites import OwnSites
from .send import Recalled, SendStep
from .state import RequestState, Stage
from .tracker import Tracker
from .waiting import Waiters


@dataclass
class Path:
    _config: Config
    _engine: Engine
    _closer: Closer
    _tracker: Tracker
    _hops: HopDownloader
    _own_sites: OwnSites
    _waiters: Waiters
    _queues: QueueLink
    _admission: Admission
    _asking: Asking
    _sending: SendStep
    _after_download: AfterDownload
    _fates: FateStep
    _report: SetupReport

    def entered(self, request: Request, from_scheduler: bool) -> Request:
        hop = None if from_scheduler else self._hops.hop_of(request)
        if hop is not None and not hop.is_usage_file:
            self._tracker.fetches.add(request)
            self._engine.wake()  # it does not count, so the engine can start another request
            return request
        try:
            origin = origin_of(request.url)
        except ValueError:
            return request  # it is not http, or check() will refuse it
        state = self._tracker.add(request, origin, from_scheduler)
        state.is_usage_file = hop is not None
        if not self._closer.is_halted:
            self._own_sites.note(request, origin)
        self._waiters.warn_if_crowded()
        return state.request

    async def check(self, request: Request) -> Request | Response | None:
        state = self._tracker.get(request)
        if state is not None and state.stage is Stage.ENTERED:
            return await self._admission.admit(state)
        if request in self._tracker.fetches or not is_http(request.url):
            return None
        try:
            origin_of(request.url)
        except ValueError as error:
            raise self._refuse_invalid(request, error) from error
        # It has not entered the downloader, or is past this point: a component is only asking.
        await self._asking.raise_if_refused(request)
        return None

    async def to_slot(self, enqueue: Download, request: Request) -> Response | Request:
        if request in self._tracker.fetches:
            return await self._engine.download_past_slots(request)
        state = self._tracker.get(request)
        if state is None and not is_http(request.url):
            return await enqueue(request)
        if state is None:
            raise self._unjudged(request)

        if state.stage is Stage.ENTERED and self._config.is_middleware_subclassed:
            # The subclass's process_request returned None without calling ours.
            state.skipped_check = True
            if (other_end := await self._admission.admit(state)) is not None:
                return other_end
        if state.stage is not Stage.PASSED:
            raise self._unjudged(request)
        return await self._through_slot(enqueue, state)

    async def _through_slot(self, enqueue: Download, state: RequestState) -> Response | Request:
        while True:
            state.stage = Stage.IN_SLOT
            try:
                response = await enqueue(state.request)
                break
            except Recalled:
                state.was_recalled = True
                self._sending.end(state)
            except CancelledError:
                raise  # the slot keeps it and downloads it all the same
            except Exception:
                self._sending.end(state)  # it may have failed before it got into the slot
                raise
            if (other_end := await self._admission.admit(state)) is not None:
                return other_end
        if state.stage is Stage.IN_SLOT:  # Scrapy has bypassed to_wire
            state.stage = Stage.PASSED
            raise self._unjudged(state.request)
        return response

    async def to_wire(self, download: Download, request: Request) -> Response:
        if self._config.strict:
            request.headers.pop(b"Cookie", None)
        if request in self._tracker.fetches:
            return await self._hops.send(download, request)
        state = self._tracker.get(request)
        if state is None and not is_http(request.url):
            return await download(request)
        if state is None or state.stage is not Stage.IN_SLOT:
            raise self._unjudged(request)
        if state.is_usage_file:
            download = partial(self._hops.send, download)
        return await self._send(download, state)

    async def _send(self, download: Download, state: RequestState) -> Response:
        try:
            if state.is_usage_file and self._hops.hop_of(state.request) is None:
                raise IgnoreRequest("its fetch was cancelled while it was in the download slot")
            return await self._sending.send(download, state)
        finally:
            self._sending.end(state)
            if state.is_cancelled:
                self.left(None, state.request)
                self._engine.wake()

    async def answered(self, request: Request, response: Response) -> Response | Request:
        state = self._tracker.get(request)
        if state is None:
            return response
        # With no purpose, a cache hit needs no rules, so that a replay works offline.
        needs_verdict = state.stage is Stage.ENTERED and self._config.stance.purposes
        if needs_verdict and not is_robots_txt(request.url):
            result = await self._admission.admit_answered(state, response)
            if result is not response:
                return result
        self._after_download.answered(state, response)
        return response

    def left(self, result: object, request: Request) -> object:
        state = self._tracker.get(request)
        if state is None or state.fate is not Fate.SENT:  # or the queues heard as it was sent
            self._queues.done(request)
        if state is None:
            self._tracker.fetches.discard(request)
            return result
        if state.stage in (Stage.IN_SLOT, Stage.ON_WIRE):
            state.is_cancelled = True  # the slot downloads it all the same, so to_wire ends it
            return result
        try:
            return self._after_download.left(state, result)
        finally:
            self._tracker.remove(state)

    def uncounted(self) -> int:
        return self._waiters.uncounted() + len(self._tracker.fetches)

    def _refuse_invalid(self, request: Request, error: ValueError) -> IgnoreRequest:
        no_rules = EffectiveRules("", "*", RulesState.UNAVAILABLE, trouble=Failed(str(error)))
        verdict = judge(request.url, no_rules, self._config.verdict_policy)
        return self._fates.refuse_invalid(request, verdict)

    def _unjudged(self, request: Request) -> IgnoreRequest:
        cause = incompatible("a hook that we expect, or another component bypasses it")
        message = (
            f"{shown(request.url)} went round the robots.txt check, so the crawl stops. {cause}"
        )
        if not self._closer.is_halted:
            self._report.error(message)
            self._closer.halt(UNJUDGED)
        return IgnoreRequest(message)
