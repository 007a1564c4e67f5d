"""Deciding which requests were lost, for the alarms."""

from cachetools import LRUCache
from scrapy import Request
from scrapy.http import HtmlResponse, Response

from .._alarms.alarms import Alarms
from .._alarms.loss import Loss, is_ban_by_name, loss_by_refusal
from .._gate.decision import Reason
from .._gate.verdict import Verdict
from .._markup import is_sitemap
from .._origin import is_robots_txt
from .._reporting.setup import SetupReport
from .._robotstxt.groups import Group
from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import CloseOn, Keep
from .._text import shown
from .own_sites import OwnSites
from .state import RequestState

#: Rules from before a change are remembered up to this many lines in all.
_MAX_EARLIER_LINES = 30_000
#: What a site without rules counts as, in lines.
_LINES_OF_OVERHEAD = 5

#: In meta on the redirects that follow a bot challenge, whose loss is counted already.
_CHALLENGED_KEY = "_robots_ttl_challenged"

_CAUSE = {
    Loss.UNAVAILABLE: "robots.txt could not be read",
    Loss.BACKOFF: "it asked for too long a pause",
    Loss.CHALLENGE: "it answered with a bot challenge",
}
#: The word of ROBOTS_TTL_KEEP that would have kept the request.
_CURE = {
    Loss.UNAVAILABLE: Keep.UNAVAILABLE,
    Loss.BACKOFF: Keep.UNAVAILABLE,
    Loss.DRIFT: Keep.DRIFT,
    Loss.MAX_DELAY: Keep.DISALLOWED,
    Loss.NEW_RULE: Keep.DISALLOWED,
    Loss.BAN: Keep.DISALLOWED,
    Loss.CLOSED: Keep.DISALLOWED,
}
_LOSS_BY_EVENT = {
    CloseOn.DRIFT: Loss.DRIFT,
    CloseOn.UNAVAILABLE: Loss.UNAVAILABLE,
    CloseOn.BLOCKED: Loss.CHALLENGE,
    CloseOn.DISALLOWED: Loss.CLOSED,
}


class Losses:
    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        own_sites: OwnSites,
        alarms: Alarms,
        report: SetupReport,
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._own_sites = own_sites
        self._alarms = alarms
        self._report = report
        #: By origin and agent: the rules before this run's first change, and before its latest.
        self._earlier: LRUCache[tuple[str, str], list[Group]] = LRUCache(
            _MAX_EARLIER_LINES, _lines_in
        )
        #: Own sites that ROBOTS_TTL_CLOSE_ON has closed, each with the event.
        self._closed: dict[str, CloseOn] = {}

    def note_change(self, origin: str, agent: str, before: Group) -> None:
        if origin in self._own_sites:
            first = self._earlier.get((origin, agent), [])[:1]
            self._earlier[origin, agent] = [*first, before]

    def note_origin_closed(self, origin: str, event: CloseOn) -> None:
        self._report.origin_closed(origin, event)
        if origin in self._own_sites:
            self._closed[origin] = event
            self._alarms.site_closed(origin, _LOSS_BY_EVENT[event], _closed_words(event))

    def note_refusal(self, request: Request, verdict: Verdict) -> None:
        """For a request that goes to its errback. A kept one is not lost."""
        origin = verdict.rules.origin
        if origin not in self._own_sites:
            return
        earlier = self._earlier.get((origin, verdict.rules.agent), [])
        is_start = self._own_sites.is_start_request(request)
        loss = loss_by_refusal(verdict, self._config.verdict_policy, earlier, is_start=is_start)
        if loss is Loss.CLOSED:
            event = self._closed.get(origin, CloseOn.DISALLOWED)
            loss = _LOSS_BY_EVENT[event]
            self._alarms.request_lost(origin, loss, _closed_words(event), _CURE.get(loss))
        elif loss is not None:
            self._alarms.request_lost(origin, loss, _cause(loss, verdict), _CURE[loss])

    def note_response(self, state: RequestState, response: Response, is_challenge: bool) -> None:
        """For the response that a request ends with, after any retries."""
        if state.request.meta.pop(_CHALLENGED_KEY, False):
            return
        is_refusal = response.status in (429, 503)
        if is_challenge:
            self._lost_by_reply(state.origin, Loss.CHALLENGE)
        elif is_refusal and state.host.throttle.refuses(self._runtime.monotonic()):
            self._lost_by_reply(state.origin, Loss.BACKOFF)
        elif response.status < 400 and _is_page(state.url, response):
            self._alarms.page_came(state.origin)

    def note_redirect_by_challenge(self, state: RequestState, redirect: Request) -> None:
        """It is counted now, since the duplicates filter may end the redirects unseen."""
        if not state.request.meta.get(_CHALLENGED_KEY):
            self._lost_by_reply(state.origin, Loss.CHALLENGE)
        redirect.meta[_CHALLENGED_KEY] = True

    def _lost_by_reply(self, origin: str, loss: Loss) -> None:
        if origin in self._own_sites:
            self._alarms.request_lost(origin, loss, _CAUSE[loss], None)


def _is_page(url: str, response: Response) -> bool:
    """A site that gives only its robots.txt and its sitemaps has given nothing."""
    if is_robots_txt(url):
        return False
    return isinstance(response, HtmlResponse) or not is_sitemap(response.body)


def _lines_in(groups: list[Group]) -> int:
    lines = sum(_LINES_OF_OVERHEAD + group.rule_count for group in groups)
    return min(lines, _MAX_EARLIER_LINES)


def _closed_words(event: CloseOn) -> str:
    return f"ROBOTS_TTL_CLOSE_ON closed the site at its first '{event}'"


def _cause(loss: Loss, verdict: Verdict) -> str:
    if loss is Loss.UNAVAILABLE and verdict.rules.unreadable:
        return f"{shown(verdict.rules.unreadable)} could not be read"
    if loss in _CAUSE:
        return _CAUSE[loss]
    if loss is Loss.DRIFT:
        return f"drift on surface '{verdict.surface}'"
    rule = verdict.decision().rule or "a rule"
    if loss is Loss.MAX_DELAY:
        return f"{rule} asks for a longer gap than ROBOTS_TTL_MAX_DELAY"
    if loss is Loss.NEW_RULE:
        return f"robots.txt has changed, and {rule} now refuses what it allowed"
    agent = shown(verdict.rules.agent)
    if verdict.reason is Reason.RESERVED:
        return f"{rule} reserves the whole site against our purpose"
    if is_ban_by_name(verdict):
        return f'the group "User-agent: {agent}" bans our agent by name, with {rule}'
    return f"robots.txt bans all crawlers, our agent '{agent}' too, with {rule}"
