"""The requests that are in the downloader now."""

from collections.abc import Iterator
from contextvars import ContextVar

from scrapy import Request

from .._origin import is_http, origin_of
from .._pace.pacer import Pacer
from .._runtime import Runtime
from .returning import AsScheduled
from .state import PAGE_IN_HANDLER, PAGE_IN_MIDDLEWARES, RequestState, Stage

#: A request that an earlier middleware keeps for this long no longer blocks its host's queue.
_STUCK_SECONDS = 1.0


class Tracker:
    def __init__(self, runtime: Runtime, pacer: Pacer) -> None:
        self._runtime = runtime
        self._pacer = pacer
        self._states: dict[Request, RequestState] = {}
        #: Our own requests for robots.txt, which take no part in the path.
        self.fetches: set[Request] = set()

    def __iter__(self) -> Iterator[RequestState]:
        return iter(self._states.values())

    def get(self, request: Request) -> RequestState | None:
        return self._states.get(request)

    def add(self, request: Request, origin: str, from_scheduler: bool) -> RequestState:
        if request in self._states:  # a spider can have one object under way twice
            request = request.copy()
        visit = self._pacer.arrive(origin)
        if from_scheduler:
            state = RequestState(request, request.url, visit, AsScheduled(request))
        else:
            state = RequestState(request, request.url, visit, None)
            state.is_from_middleware = _page_at(Stage.PASSED, PAGE_IN_MIDDLEWARES) is not None
            state.outer = _page_at(Stage.ON_WIRE, PAGE_IN_HANDLER)
        self._states[request] = state
        return state

    def follow_rewrite(self, state: RequestState) -> None:
        """Some middlewares change a request's URL in place, perhaps to another host."""
        if state.request.url == state.url:
            return
        state.url = state.request.url
        if is_http(state.url):
            origin = origin_of(state.url)
            self._pacer.depart(state.visit, was_checked=True)
            state.visit = self._pacer.arrive(origin)

    def watch_for_stuck_requests(self, seen: frozenset[RequestState] = frozenset()) -> None:
        """An earlier middleware may keep a page until a queued request is done: a login, say.

        *seen* were with such a middleware at the last look.
        """
        entered = frozenset(state for state in self if state.stage is Stage.ENTERED)
        for state in entered & seen:
            self._pacer.step_aside(state.visit)
        self._runtime.later(_STUCK_SECONDS, lambda: self.watch_for_stuck_requests(entered))

    def begin_check(self, state: RequestState) -> None:
        state.stage = Stage.CHECKING
        self._pacer.step_back(state.visit)

    def remove(self, state: RequestState) -> None:
        del self._states[state.request]
        self._pacer.depart(state.visit, was_checked=state.stage is not Stage.ENTERED)


def _page_at(stage: Stage, variable: ContextVar[RequestState]) -> RequestState | None:
    """A task inherits the variable and may outlive the page, so the page's stage is asked too."""
    page = variable.get(None)
    if page is None or page.stage is not stage:
        return None
    return page
