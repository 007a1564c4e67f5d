"""The one record of a request's way through the gate."""

from __future__ import annotations

import asyncio
import math
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.internet.defer import CancelledError

from .._pace.host import Visit
from .._rules.context import Query
from .._rules.policy import Outage
from .._text import Word
from ..exceptions import RobotsDisallowed
from .decision import WITHOUT_CONSENT
from .verdict import Verdict

#: In meta on a request that went out without consent.
META_KEY = "robots_ttl"
#: In meta while a request is back in the scheduler, since disk queues do not keep identity.
#: Job directories hold it, so its keys are a stored format.
RETURNED_KEY = "_robots_ttl_returned"


class Stage(Enum):
    """In order. A request that is recalled from its slot goes from ENDED back to CHECKING."""

    ENTERED = auto()  # with the middlewares before ours
    CHECKING = auto()  # being judged, or waiting
    PASSED = auto()  # with the middlewares after ours
    IN_SLOT = auto()  # in Scrapy's download slot
    ON_WIRE = auto()  # with the download handler
    ENDED = auto()  # answered, failed or recalled from the slot


class Fate(Word):
    # A request gets one of these four, unless another middleware drops it or a close sends it
    # back to the scheduler.
    SENT = "sent"
    CACHED = "cached"
    REFUSED = "refused"
    KEPT = "kept"
    # A response that is reserved, or is from another URL, then gets one of these two.
    WITHHELD = "withheld"
    DELIVERED = "delivered"


@dataclass(slots=True, eq=False)
class Passage(Visit):
    request: Request
    #: The URL that is judged. A middleware may rewrite the request's own in place.
    url: str
    stage: Stage = Stage.ENTERED

    # Where it came from
    #: How it was in the scheduler. None for one from outside, such as a media request.
    as_scheduled: AsScheduled | None = None
    #: Whether it is our own request for a tdmrep.json or an RSL document.
    is_usage_file: bool = False
    #: Whether a middleware after ours started it, while handling a page.
    is_from_middleware: bool = False
    #: The page whose download handler started it, and waits for it.
    parent: Passage | None = None
    #: For a file or an image: the URL of the page whose item wants it, or "" if that has none.
    media_of: str | None = None

    # On its way out
    #: Whose rules were asked for, and the latest verdict. A cached page may have neither.
    query: Query = field(init=False)
    verdict: Verdict | None = None
    #: The outage of robots.txt that it is held through now, and whether it ever was held.
    outage: Outage | None = None
    was_held: bool = False
    #: A subclass of our middleware let it pass without asking us.
    skipped_check: bool = False
    #: It has been through every middleware, so its User-Agent is final.
    is_past_middlewares: bool = False
    was_recalled: bool = False
    is_cancelled: bool = False

    # How it ended
    fate: Fate | None = None
    is_cached: bool = False
    #: On the monotonic clock.
    sent_at: float = math.inf
    #: The id of its line in the audit log.
    audit_id: int | None = None
    #: What came from the site, before any middleware changed it.
    reply: Response | Exception | None = None
    is_challenged: bool = False
    #: The site said to come back later. For that reply we set these keys in the request's meta.
    was_told_to_wait: bool = False
    lent_meta: tuple[str, ...] = ()
    #: If the download handler returned another URL, the verdict on that. It replaces *verdict*.
    redirect_verdict: Verdict | None = None
    #: For a reserved response: the headers and tags that were read, and whether it still reaches
    #: its callback, for its links alone.
    page_signals: dict[str, object] | None = None
    drops_items: bool = False
    #: What left the downloader: a response, a request to schedule, or an error.
    result: Response | Request | BaseException | None = None

    def note_parent(self, page: Passage | None) -> None:
        """A task may outlive the *page* that it inherited, so the page's stage is asked too."""
        if page is not None:
            self.is_from_middleware = page.stage is Stage.PASSED
            self.parent = page if page.stage is Stage.ON_WIRE else None

    def note_verdict(self, verdict: Verdict) -> None:
        """The request is marked if it goes out without consent."""
        self.verdict = verdict
        if verdict.reason not in WITHOUT_CONSENT:
            self.request.meta.pop(META_KEY, None)  # it may be inherited from another request
            return
        decision = verdict.decision()
        self.request.meta[META_KEY] = {
            "reason": decision.reason.value,
            "rule": decision.rule and decision.rule.text,
            "source": decision.source,
        }

    def is_in_gate(self) -> bool:
        """False while another middleware has it."""
        return self.stage in (Stage.CHECKING, Stage.IN_SLOT, Stage.ON_WIRE)

    @property
    def is_exempt(self) -> bool:
        """Whether the project has taken it out of the check. Strict mode ignores that."""
        return self.skipped_check or bool(self.request.meta.get("dont_obey_robotstxt"))

    @property
    def was_sent(self) -> bool:
        return self.sent_at != math.inf

    @property
    def was_redirected(self) -> bool:
        return self.redirect_verdict is not None

    @property
    def was_dropped(self) -> bool:
        """Whether it ended by somebody's choice, and not by a failure."""
        return isinstance(self.result, (IgnoreRequest, CancelledError, asyncio.CancelledError))

    @property
    def last_response(self) -> Response | None:
        """The response that it ends with, also if that is withheld: error pages and bot
        challenges often say noindex."""
        if isinstance(self.result, Response):
            return self.result
        if isinstance(self.result, RobotsDisallowed) and isinstance(self.reply, Response):
            return self.result.response
        return None

    @property
    def is_counted(self) -> bool:
        """Whether the stats count its latest fate. They count each request once."""
        if self.fate is Fate.KEPT:
            return self.as_scheduled is not None and not self.as_scheduled.was_kept_in_this_run
        if self.fate is Fate.CACHED:  # before our middleware, a cache hit is no request
            return self.stage is Stage.PASSED or META_KEY in self.request.meta
        return self.fate is not Fate.DELIVERED or META_KEY not in self.request.meta


class AsScheduled:
    """A request's meta and headers as it left the scheduler.

    If it goes back, the middlewares will see it again, and must find it as they did at first.
    """

    __slots__ = ("_headers", "_kept_by", "_meta", "_request", "_run")

    def __init__(self, request: Request, run: str) -> None:
        self._request = request
        #: The names of this run, and of the one that last kept the request.
        self._run = run
        self._kept_by: str | None = None
        if RETURNED_KEY in request.meta:
            self.undo_return()
        # A middleware may add to a list or a dict in meta, in place.
        self._meta: dict[str, Any] = {
            key: copy(value) if type(value) in (list, dict, set) else value
            for key, value in request.meta.items()
        }
        self._headers = [(name, tuple(lines)) for name, lines in request.headers.items()]

    @property
    def was_kept_in_this_run(self) -> bool:
        return self._kept_by == self._run

    def restore(self, *, is_kept: bool = False) -> Request:
        """The request, ready for the scheduler."""
        request = self._request
        request.meta.clear()
        request.meta.update(self._meta)
        request.headers.clear()
        request.headers.update(self._headers)
        kept_by = self._run if is_kept else self._kept_by
        request.meta[RETURNED_KEY] = {"dont_filter": request.dont_filter, "kept_by": kept_by}
        request.dont_filter = True  # the duplicates filter has seen it
        return request

    def undo_return(self) -> None:
        """Remove every trace of a return to the scheduler."""
        note = self._request.meta.pop(RETURNED_KEY)
        self._request.dont_filter = note["dont_filter"]
        self._kept_by = note.get("kept_by")

    def start_afresh(self, *, bypass_http_cache: bool) -> None:
        """For a request that has failed only because its site is down."""
        self._meta.pop("retry_times", None)
        if bypass_http_cache:
            self._meta["dont_cache"] = True
