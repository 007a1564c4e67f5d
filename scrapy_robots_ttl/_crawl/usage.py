"""Keeping a response from the spider when its headers or tags reserve it against our purpose."""

from dataclasses import dataclass, replace
from mimetypes import guess_type

from scrapy import Request
from scrapy.http import HtmlResponse, Response, XmlResponse

from .._channels import Channels
from .._gate.decision import Reason
from .._gate.verdict import Statement, Verdict
from .._markup import is_sitemap
from .._origin import is_robots_txt, without_credentials
from .._purposes import page
from .._purposes.page import Signal
from .._reporting.purposes import tell_of_long_page
from .._robotstxt.groups import Rule
from .._rules.report import tell_of_malformed
from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import UsageAction
from .fate import FateStep
from .state import RequestState
from .tracker import Tracker

_HEADER_NAMES = {name.title().encode(): name for name in page.HEADERS}


@dataclass
class UsageCheck:
    _runtime: Runtime
    _config: Config
    _channels: Channels
    _tracker: Tracker
    _fates: FateStep

    def check(self, request: Request, response: Response) -> None:
        """Raises RobotsDisallowed if the response is withheld."""
        state = self._tracker.get(request)
        if state is None or state.verdict is None:
            return
        if state.is_usage_file or is_robots_txt(request.url):
            return
        signals = self._signals(response)
        if not signals:
            return

        is_image, is_map = _is_image(response), is_sitemap(response.body)
        agent, purposes = state.verdict.rules.agent, self._config.stance.purposes
        reading = page.read(signals, agent, purposes, self._runtime.time(), is_image, is_map)
        for signal in reading.malformed:
            tell_of_malformed(self._channels, state.origin, str(signal))
        if reading.reserved_by is None:
            return

        verdict = self._verdict(state.verdict, reading.reserved_by, response)
        page_signals = {"signals": reading.relevant, "is_image": is_image, "is_sitemap": is_map}
        self._act(state, response, verdict, dict(page_signals))

    def _act(
        self,
        state: RequestState,
        response: Response,
        verdict: Verdict,
        page_signals: dict[str, object],
    ) -> None:
        if verdict.allowed:
            self._fates.deliver(state, verdict, page_signals)
        # A response from outside the scheduler, such as a media file, passes no spider middleware.
        elif self._config.usage_action is UsageAction.DROP_ITEMS and state.from_scheduler:
            self._fates.drop_items(state, verdict, page_signals)
        else:
            raise self._fates.withhold(state, response, verdict, page_signals)

    def _verdict(self, on_request: Verdict, signal: Signal, response: Response) -> Verdict:
        """What lets a request past the rules lets its response past a reservation too."""
        reason = Reason.RESERVED
        if on_request.reason is Reason.META:
            reason = Reason.META
        elif self._config.override:
            reason = Reason.OVERRIDDEN
        stated_by = Statement(Rule(0, str(signal), allow=False), without_credentials(response.url))
        rules = replace(on_request.rules, parsed=None, usage_files=())  # no file decided this
        return replace(on_request, reason=reason, rules=rules, stated_by=stated_by)

    def _signals(self, response: Response) -> list[Signal]:
        """Headers first, and then tags."""
        signals = []
        for key in sorted(_HEADER_NAMES.keys() & response.headers.keys()):
            lines = [line.decode("latin-1") for line in response.headers.getlist(key)]
            if key == b"Content-Usage":
                lines = [", ".join(lines)]  # the lines of a structured field make one value
            signals += [Signal(_HEADER_NAMES[key], line) for line in lines]
        if is_html(response):
            tags, is_whole = page.meta_tags(response.body)
            signals += tags
            if not is_whole:
                tell_of_long_page(self._channels, response.url, page.MAX_PAGE_BYTES)
        return signals


def is_html(response: Response) -> bool:
    """Also for an XHTML page that is served as XML."""
    if isinstance(response, XmlResponse):
        return page.is_xhtml(response.body)
    return isinstance(response, HtmlResponse)


def _is_image(response: Response) -> bool:
    declared = (response.headers.get(b"Content-Type") or b"").decode("latin-1").lower()
    if declared.startswith("image/"):
        return True
    by_name = guess_type(response.url.partition("?")[0])[0] or ""
    return by_name.startswith("image/") and "html" not in declared
