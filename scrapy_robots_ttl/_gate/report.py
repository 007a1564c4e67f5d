"""What the user is told of a request: stats, signals, log lines, and its errback's exception."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from .. import signals
from .._origin import host_of, origin_of
from .._pace.backoff import PauseAsked
from .._pace.notices import until_when
from .._settings.components import MIDDLEWARE
from .._settings.words import CloseOn
from .._text import clock_time, shown
from ..exceptions import RobotsDisallowed, RobotsUnavailable
from .decision import UNAVAILABLE, Reason
from .passage import Fate, Passage
from .reasons import sentence
from .verdict import Verdict

if TYPE_CHECKING:
    from .crawl import Crawl

_STAT_OF = {
    Reason.ALLOWED: "allowed",
    Reason.NO_RULES: "allowed",
    Reason.STALE: "allowed",
    Reason.OVERRIDDEN: "overridden",
    Reason.FAIL_OPEN: "unchecked/fail_open",
    Reason.META: "unchecked/meta",
}
_SEQUEL = {
    Fate.REFUSED: "",
    Fate.KEPT: ", and is kept for later",
    Fate.WITHHELD: ", so its response is withheld",
}


def fate(crawl: Crawl, passage: Passage) -> None:
    channels, verdict = crawl.channels, passage.verdict
    if verdict is None:  # a cached page that needed no rules
        return
    if passage.drops_items:
        channels.count("reserved")
        _log_refusal(crawl, passage, verdict, ", so its items are dropped")
        return
    if passage.is_counted:
        _count(crawl, passage, verdict)
    if passage.fate in _SEQUEL:
        _log_refusal(crawl, passage, verdict, _SEQUEL[passage.fate])
    if passage.fate in (Fate.REFUSED, Fate.WITHHELD):
        channels.send(signals.request_refused, request=passage.request, decision=verdict.decision())


def _count(crawl: Crawl, passage: Passage, verdict: Verdict) -> None:
    channels = crawl.channels
    if passage.fate is Fate.KEPT:
        channels.count("kept")
    elif verdict.reason in _STAT_OF:
        channels.count(_STAT_OF[verdict.reason])
        if verdict.reason is Reason.STALE:
            channels.count("cache/stale")
        if passage.host.delay and passage.fate is not Fate.DELIVERED:
            channels.count("paced")
    elif verdict.reason in UNAVAILABLE:
        channels.count("unavailable")
    else:
        channels.count_stock("forbidden")
        if verdict.reason is Reason.RESERVED:
            channels.count("reserved")


def _log_refusal(crawl: Crawl, passage: Passage, verdict: Verdict, sequel: str) -> None:
    """Once for each origin and cause."""
    decision = verdict.decision()
    message = f"{sentence(decision, verdict.rules, crawl.policy)}{sequel}."
    if passage.was_redirected:
        message += f" The download handler followed a redirect to it from {shown(passage.url)}."
    paused_for = crawl.pacer.paused_for(passage.origin)
    if verdict.reason is Reason.BACKOFF and paused_for:
        message += " " + until_when(crawl, paused_for)
    if verdict.reason in UNAVAILABLE:
        level, kind, cause = logging.WARNING, "sites that cannot be asked", None
    else:
        level, kind = logging.INFO, "rules that refuse requests"
        cause = decision.rule.text if decision.rule else str(verdict.surface)
    if crawl.channels.is_first(kind, passage.origin, verdict.reason, cause, passage.was_redirected):
        crawl.channels.log_limited(level, kind, f"{message} Others like it are logged at DEBUG.")
    else:
        crawl.channels.log(logging.DEBUG, message)


def refusal(crawl: Crawl, verdict: Verdict, response: Response | None = None) -> IgnoreRequest:
    """The exception for an errback. *response* is one that is held back from the spider."""
    decision = verdict.decision()
    message = sentence(decision, verdict.rules, crawl.policy)
    if verdict.reason in UNAVAILABLE:
        unavailable = RobotsUnavailable(message, decision)
        unavailable.__cause__ = verdict.rules.error
        return unavailable
    is_by_response = response is not None and verdict.stated_by is not None
    start = "Withheld" if is_by_response else "Forbidden by robots.txt"
    disallowed = RobotsDisallowed(f"{start}: {message}", decision)
    disallowed.response = response
    return disallowed


def given_up(crawl: Crawl, passage: Passage) -> IgnoreRequest:
    message = (
        f"{shown(passage.url)} was not sent: the crawl stopped while it waited for its host, and "
        "it has no place in the scheduler to go back to."
    )
    crawl.channels.log(logging.WARNING, message)
    return IgnoreRequest(message)


def challenge(crawl: Crawl, origin: str, request: Request, response: Response) -> None:
    """For a page, or for a robots.txt."""
    crawl.channels.count("blocked")
    host = host_of(origin_of(request.url))
    crawl.channels.log_once(
        logging.WARNING,
        "hosts with a bot challenge",
        host,
        f"{shown(host)} answered {shown(request.url)} with a bot challenge (HTTP "
        f"{response.status}). It is not solved; ask the site for access.",
    )
    crawl.channels.send(signals.challenge_seen, request=request, response=response)
    crawl.closer.note(CloseOn.BLOCKED, origin)


def pause(crawl: Crawl, passage: Passage, asked: PauseAsked) -> None:
    assert isinstance(passage.reply, Response)
    crawl.channels.count("backoff")
    host, group = host_of(passage.origin), passage.host.name
    what = f"answered HTTP {passage.reply.status}"
    if asked.is_ban:
        what += " to every try for a long time"
    elif not asked.was_refused:
        what = f"says that its quota is used up ({asked.by})"
    whose = "its requests" if group == host else f"all requests to {shown(group)}"
    level, then = logging.INFO, "Later pauses are logged at DEBUG"
    if asked.seconds > crawl.config.max_delay:
        level, then = logging.WARNING, "That is over ROBOTS_TTL_MAX_DELAY, so they are refused"
    crawl.channels.log_once(
        level,
        "hosts that ask for a pause",
        (group, level),
        f"{shown(host)} {what}, so {whose} are paused for {round(asked.seconds, 2):g} s, until "
        f"{clock_time(crawl.runtime.time() + asked.seconds)}. {then}.",
    )
    crawl.channels.send(
        signals.host_paused,
        host=group,
        seconds=asked.seconds,
        response=passage.reply,
        origin=passage.origin,
        asked_by=asked.by,
    )


def end(crawl: Crawl, passage: Passage) -> None:
    response = passage.last_response
    if response is None:
        return
    is_unchecked = crawl.engine.others_precede and _was_fetched_unchecked(passage, response)
    if is_unchecked and crawl.channels.is_first("fetched unchecked"):
        crawl.channels.log(
            logging.WARNING,
            f"{shown(response.url)} was not checked against robots.txt: a downloader middleware "
            "before ours fetched it, itself or through a service. Put ours before that one, with "
            f"{MIDDLEWARE!r}: 100 in DOWNLOADER_MIDDLEWARES.",
        )


def _was_fetched_unchecked(passage: Passage, response: Response) -> bool:
    """Whether an earlier middleware got the page itself, or through a service that it named."""
    if "cached" in response.flags or passage.is_usage_file:
        return False
    if not isinstance(passage.reply, Response):
        return passage.fate is None
    return urlsplit(response.url).netloc != urlsplit(passage.reply.url).netloc
