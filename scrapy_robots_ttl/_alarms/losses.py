"""Deciding which requests were lost, for the alarms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cachetools import LRUCache
from scrapy import Request
from scrapy.http import HtmlResponse, Response

from .._gate.decision import Reason
from .._gate.passage import Fate, Passage
from .._gate.verdict import Verdict
from .._markup import is_sitemap
from .._origin import is_robots_txt
from .._robotstxt.groups import Group
from .._rules.walls import is_wall
from .._settings.words import CloseOn, Keep
from .._text import shown
from .alarms import Alarms
from .loss import Loss, is_ban_by_name, loss_by_refusal

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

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
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._own_sites = crawl.own_sites
        self.alarms = Alarms(
            crawl.channels, crawl.runtime, crawl.own_sites.table, crawl.config.keep
        )
        crawl.on_enter.append(self._note_entry)
        crawl.on_fate.insert(0, self._note_fate)
        crawl.on_end.append(self._note_end)
        crawl.rules.on_adopted.append(self.note_change)
        crawl.closer.on_origin_closed.append(self.note_origin_closed)
        #: By origin and agent: the rules before this run's first change, and before its latest.
        self._earlier: LRUCache[tuple[str, str], list[Group]] = LRUCache(
            _MAX_EARLIER_LINES, _lines_in
        )
        #: Own sites that ROBOTS_TTL_CLOSE_ON has closed, each with the event.
        self._closed: dict[str, CloseOn] = {}

    def _note_entry(self, passage: Passage) -> None:
        if not self._crawl.closer.is_halted:
            self._own_sites.note(passage.request, passage.origin)

    def _note_fate(self, passage: Passage) -> None:
        if passage.fate is Fate.REFUSED and passage.origin and not passage.is_usage_file:
            assert passage.verdict is not None
            self.note_refusal(passage.request, passage.verdict)

    def _note_end(self, passage: Passage) -> None:
        response, result = passage.last_response, passage.result
        if passage.is_usage_file:
            return
        if response is not None:
            is_challenge = passage.is_challenged and response is passage.reply
            if response is not passage.reply:
                is_challenge = is_wall(response.status, response.headers, response.body)
            self.note_response(passage, response, is_challenge)
        elif isinstance(result, Request) and passage.is_challenged:
            # A redirect, as to a captcha. A retry is not that.
            redirects_before = passage.request.meta.get("redirect_times", 0)
            if result.meta.get("redirect_times", 0) > redirects_before:
                self.note_redirect_by_challenge(passage, result)

    def note_change(self, origin: str, agent: str, _: Group, before: Group | None) -> None:
        if before is not None and origin in self._own_sites:
            first = self._earlier.get((origin, agent), [])[:1]
            self._earlier[origin, agent] = [*first, before]

    def note_origin_closed(self, origin: str, event: CloseOn) -> None:
        if origin in self._own_sites:
            self._closed[origin] = event
            self.alarms.site_closed(origin, _LOSS_BY_EVENT[event], _closed_words(event))

    def note_refusal(self, request: Request, verdict: Verdict) -> None:
        """For a request that goes to its errback. A kept one is not lost."""
        origin = verdict.rules.origin
        if origin not in self._own_sites:
            return
        earlier = self._earlier.get((origin, verdict.rules.agent), [])
        is_start = self._own_sites.is_start_request(request)
        loss = loss_by_refusal(verdict, self._crawl.policy, earlier, is_start=is_start)
        if loss is Loss.CLOSED:
            event = self._closed.get(origin, CloseOn.DISALLOWED)
            loss = _LOSS_BY_EVENT[event]
            self.alarms.request_lost(origin, loss, _closed_words(event), _CURE.get(loss))
        elif loss is not None:
            self.alarms.request_lost(origin, loss, _cause(loss, verdict), _CURE[loss])

    def note_response(self, state: Passage, response: Response, is_challenge: bool) -> None:
        """For the response that a request ends with, after any retries."""
        if state.request.meta.pop(_CHALLENGED_KEY, False):
            return
        is_refusal = response.status in (429, 503)
        if is_challenge:
            self._lost_by_reply(state.origin, Loss.CHALLENGE)
        elif is_refusal and state.host.refuses(self._crawl.runtime.monotonic()):
            self._lost_by_reply(state.origin, Loss.BACKOFF)
        elif response.status < 400 and _is_page(state.url, response):
            self.alarms.page_came(state.origin)

    def note_redirect_by_challenge(self, state: Passage, redirect: Request) -> None:
        """It is counted now, since the duplicates filter may end the redirects unseen."""
        if not state.request.meta.get(_CHALLENGED_KEY):
            self._lost_by_reply(state.origin, Loss.CHALLENGE)
        redirect.meta[_CHALLENGED_KEY] = True

    def _lost_by_reply(self, origin: str, loss: Loss) -> None:
        if origin in self._own_sites:
            self.alarms.request_lost(origin, loss, _CAUSE[loss], None)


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
