"""The alarms: requests that were lost, and sites that gave no page. They read how each request
ended, and count only for the spider's own sites and for the media of their pages."""

from __future__ import annotations

import logging
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from cachetools import LRUCache
from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from .. import signals
from .._gate.engine import PAGE_OF_ITEM
from .._gate.passage import Fate, Passage
from .._origin import host_of, origin_of
from .._robotstxt.groups import Group
from .._settings.words import CloseOn
from .._text import shown
from . import endings
from .check import CHECK_KEY
from .sites import (
    GAVE_FILE,
    GAVE_PAGE,
    GAVE_SITEMAP,
    HAS_RECOVERED,
    HAS_TIMER,
    IS_SHUT_OUT,
    REDIRECTS,
    WAS_ASKED,
    Loss,
    Miss,
)

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

_SITES_SHOWN = 5
#: These do not pass by themselves, so a long crawl tells of them before its end.
_LASTING = (Loss.BAN, Loss.MAX_DELAY)
_TELL_LASTING_SECONDS = 60.0
#: By a rule that is no ban and is not new.
_BY_OLD_RULE = (Loss.DISALLOWED, Loss.RESERVED)
#: Rules from before a change are remembered up to this many lines in all.
_MAX_EARLIER_LINES = 30_000
#: In meta on the redirects that follow a bot challenge, whose loss is counted already.
_CHALLENGED_KEY = "_robots_ttl_challenged"

_SEE_RULES = "See its rules with `scrapy robots {origin}`, and change the spider."
_NEXT_STEP = {
    Loss.UNAVAILABLE: "See whether the site is up, and crawl it again when it is.",
    Loss.BACKOFF: "Crawl it later or more slowly. ROBOTS_TTL_MAX_DELAY is the longest wait.",
    Loss.MAX_DELAY: "Raise ROBOTS_TTL_MAX_DELAY to crawl it that slowly, or leave the site out.",
    Loss.DRIFT: "See `scrapy robots drift`, and change the spider or its surfaces.",
    **dict.fromkeys([Loss.CLOSED, Loss.GIVEN_UP], "The log says what led to that."),
    **dict.fromkeys([Loss.NEW_RULE, Loss.DISALLOWED], _SEE_RULES),
    **dict.fromkeys(
        [Loss.BAN, Loss.RESERVED, Loss.DENIED, Loss.CHALLENGE],
        "Ask the site for access, or leave it out.",
    ),
}


class Alarms:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._channels = crawl, crawl.channels
        self._own_sites, self._sites = crawl.own_sites, crawl.own_sites.sites
        #: By origin and agent: the rules before this run's first change, and before its latest.
        self._earlier: LRUCache[tuple[str, str], list[Group]] = LRUCache(
            _MAX_EARLIER_LINES, _lines_in
        )
        self._has_own_page = False
        crawl.on_enter.append(self._entered)
        crawl.on_end.append(self._ended)
        crawl.rules.on_adopted.append(self._rules_adopted)
        crawl.closer.on_origin_closed.append(self._origin_closed)

    def start(self) -> None:
        """The stats are there from the start, so that a dashboard sees 0 and not a gap."""
        self._channels.count("lost", 0)
        self._channels.count("shut_out", 0)

    # How each request ended

    def _entered(self, passage: Passage) -> None:
        request, meta = passage.request, passage.request.meta
        # Any task that a pipeline starts inherits the item's page. Only media have these marks.
        handles_errors = "handle_httpstatus_all" in meta or "handle_httpstatus_list" in meta
        if request.callback is NO_CALLBACK and handles_errors:
            passage.media_of = PAGE_OF_ITEM.get()
        # A link shows that its site is an own one only if it comes from a job's or a fleet's queue.
        elif not meta.get("depth") or self._crawl.keeper is not None:
            self._own_sites.note(request, passage.origin)

    def _ended(self, passage: Passage) -> None:
        result, meta = passage.result, passage.request.meta
        # A wall from the site is known by now. One from the HTTP cache has yet to be looked for.
        may_be_wall = passage.is_challenged or passage.reply is None
        is_worthless = passage.drops_items or (may_be_wall and endings.is_walled(passage))
        if passage.is_usage_file or CHECK_KEY in meta:
            pass  # our own request
        elif isinstance(result, Request) and passage.fate is not Fate.KEPT:
            self._went_on(passage, result)
        elif meta.pop(_CHALLENGED_KEY, False):
            pass  # a captcha is no page
        elif isinstance(result, Response) and result.status < 400 and not is_worthless:
            self._delivered(passage, result)
        else:
            self._missed(passage)
        if self._crawl.closer.is_closing:
            self.settle_if_last()

    def _went_on(self, passage: Passage, next_request: Request) -> None:
        """As a redirect, or as another try."""
        origin, meta = passage.origin, passage.request.meta
        if passage.was_sent:
            self._sites.mark(origin, WAS_ASKED)
        if next_request.meta.get("redirect_times", 0) <= meta.get("redirect_times", 0):
            return
        if passage.is_challenged:
            # It is counted now, since the duplicates filter may end the redirects unseen.
            if not meta.get(_CHALLENGED_KEY):
                self._missed(passage)
            next_request.meta[_CHALLENGED_KEY] = True
        elif not _is_on(next_request.url, origin):
            self._sites.mark(origin, REDIRECTS)

    def _delivered(self, passage: Passage, response: Response) -> None:
        origin, down_sites = passage.origin, self._crawl.down_sites
        if passage.media_of is not None:
            if not self._sites.facts(origin) & GAVE_FILE:
                self._sites.mark(origin, GAVE_FILE)
                down_sites.checker.note_file(passage, response)
            return
        if not passage.request.meta.get("depth"):
            down_sites.checker.note_start_url(passage, response)
        if not self._sites.recent.get(origin, 0) & GAVE_PAGE:
            if not endings.is_page(passage.url, response):
                self._sites.mark(origin, GAVE_SITEMAP)
                return
            self.page_came(origin)
        if "retry_times" in passage.request.meta:
            self._sites.mark(origin, HAS_RECOVERED)
        if down_sites.has_seen_trouble and passage.was_sent:
            down_sites.page_came(passage)

    def page_came(self, origin: str) -> None:
        self._sites.mark(origin, GAVE_PAGE)
        self._has_own_page = self._has_own_page or origin in self._own_sites

    def _missed(self, passage: Passage) -> None:
        origin, page = passage.origin, passage.media_of
        is_own = origin in self._own_sites
        if not is_own and (page is None or not self._own_sites.has_page(page)):
            return
        agent = passage.verdict.rules.agent if passage.verdict else ""
        miss = endings.miss_of(self._crawl, passage, self._earlier.get((origin, agent), []))
        if miss is None or (miss.loss in _BY_OLD_RULE and self._was_found_elsewhere(passage)):
            return
        if page is not None:
            excused_by = miss.excused_by if is_own else miss.excused_by | GAVE_FILE
            cause = f"for files and images, {miss.cause}"
            miss = Miss(origin, miss.loss, cause, excused_by, can_shut_out=False)
            if excused_by and passage.was_sent:
                self._crawl.down_sites.checker.ask_for_known_file(passage)
        if not (is_own and self._crawl.down_sites.looks_into(passage, miss)):
            self.count(miss, 0 if passage.fate is Fate.KEPT else 1)

    def _was_found_elsewhere(self, passage: Passage) -> bool:
        """Whether it is a link from a page that an earlier run of the job, or another worker, got
        from the same site. So the site is open, even if this run gets only such closed links."""
        referer = (passage.request.headers.get(b"Referer") or b"").decode("latin-1")
        if self._crawl.keeper is None or self._sites.facts(passage.origin) & GAVE_SITEMAP:
            return False
        return bool(passage.request.meta.get("depth")) and _is_on(referer, passage.origin)

    def _rules_adopted(self, origin: str, agent: str, _: Group, before: Group | None) -> None:
        if before is not None and origin in self._own_sites:
            first = self._earlier.get((origin, agent), [])[:1]
            self._earlier[origin, agent] = [*first, before]

    def _origin_closed(self, origin: str, event: CloseOn) -> None:
        """ROBOTS_TTL_CLOSE_ON shuts a site out even if it has given pages."""
        if origin in self._own_sites:
            self._sites.mark(origin, remove=GAVE_PAGE)
            self.count(endings.by_closing(origin, event), 0)
            self._tell_if_shut_out(origin)

    # Counting

    def count(self, miss: Miss, requests: int) -> None:
        """*requests* is 0 for one that is kept: it is not lost, but its site may give nothing."""
        origin, facts = miss.origin, self._sites.facts(miss.origin)
        if facts & miss.excused_by:
            return
        self._sites.add(miss, requests)
        if miss.excused_by:
            return
        if requests:
            self._channels.count("lost", requests)
            self._channels.count(f"lost/{miss.loss}", requests)
        if miss.loss in _LASTING and not facts & HAS_TIMER:
            self._sites.mark(origin, HAS_TIMER)
            self._crawl.runtime.later(
                _TELL_LASTING_SECONDS, partial(self._tell_if_shut_out, origin)
            )

    def give_up(self, origin: str, cause: str, requests: int = 1) -> None:
        """For requests that a job or a fleet drops, and that so never reach the gate."""
        self.count(Miss(origin, Loss.GIVEN_UP, cause, can_shut_out=False), requests)

    def settle(self) -> None:
        """For a crawl with nothing more to ask: no site can still show that it is healthy."""
        for miss, requests in self._sites.take_undecided():
            # A site on HTTPS often has a few old links to itself on HTTP.
            twin = miss.origin.replace("http:", "https:", 1)
            if not (self._sites.facts(miss.origin) | self._sites.facts(twin)) & miss.excused_by:
                self.count(miss._replace(excused_by=0), requests)
        for origin in self._sites.with_new_losses():
            self._tell_if_shut_out(origin)

    def settle_if_last(self) -> None:
        """For a closing crawl. Monitors read the stats before we hear of spider_closed."""
        if not self._crawl.gate.passages:
            self._crawl.down_sites.stop_checking()
            self.settle()

    @property
    def is_crawl_shut_out(self) -> bool:
        return not self._has_own_page and self._channels.counted("shut_out") > 0

    # Telling

    def _tell_if_shut_out(self, origin: str) -> None:
        if self._sites.facts(origin) & (GAVE_PAGE | IS_SHUT_OUT):
            return
        losses = list(self._sites.losses(origin))
        main = next((miss for miss, _ in losses if miss.can_shut_out), None)
        if main is None:
            return
        self._sites.mark(origin, IS_SHUT_OUT)
        self._channels.count("shut_out")
        lost = sum(requests for _, requests in losses)
        fate = f"Requests lost so far: {lost}." if lost else "No request is lost so far."
        self._channels.log_limited(
            logging.WARNING,
            "sites that shut the spider out",
            f"{shown(origin)} has shut this spider out: {main.cause}. {fate} {_next_step(main)}",
        )
        self._channels.send(signals.site_shut_out, origin=origin, reason=main.loss.value)

    def _worst(self) -> list[tuple[Miss, int]]:
        return [(miss, n) for miss, n in islice(self._sites.losses(), _SITES_SHOWN) if n]

    def worst_losses(self) -> str:
        """The costliest sites, with their causes, and what to do."""
        worst = self._worst()
        parts = [
            f"{n} on {shown(host_of(miss.origin) or miss.origin)} ({miss.cause})"
            for miss, n in worst
        ]
        if others := self._channels.counted("lost") - sum(requests for _, requests in worst):
            parts.append(f"{others} more")
        return f"{', '.join(parts)}. {_next_step(worst[0][0])}"

    def worst_shut_outs(self) -> str:
        causes: dict[str, Miss] = {}
        for miss, _ in self._sites.losses():
            if self._sites.facts(miss.origin) & IS_SHUT_OUT and len(causes) < _SITES_SHOWN:
                causes.setdefault(miss.origin, miss)
        return " ".join(f"{shown(m.origin)}: {m.cause}. {_next_step(m)}" for m in causes.values())

    def log_summary(self) -> None:
        if self._channels.counted("lost"):
            # A site that has shut us out has had its own warning, which said all there is to say.
            was_told = all(self._sites.facts(m.origin) & IS_SHUT_OUT for m, _ in self._worst())
            level = logging.INFO if was_told else logging.WARNING
            self._channels.log(level, f"Requests were lost: {self.worst_losses()}")


def _next_step(miss: Miss) -> str:
    return _NEXT_STEP[miss.loss].format(origin=shown(miss.origin))


def _is_on(url: str, origin: str) -> bool:
    try:
        return origin_of(url) == origin
    except ValueError:
        return False


def _lines_in(groups: list[Group]) -> int:
    """A site without rules takes about as much memory as five lines."""
    return min(sum(5 + group.rule_count for group in groups), _MAX_EARLIER_LINES)
