"""What we know of one request while it is in the downloader."""

from __future__ import annotations

import math
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from scrapy import Request
from scrapy.http import Response

from .._gate.decision import WITHOUT_CONSENT, Decision
from .._gate.verdict import Verdict
from .._pace.pacer import Host, Visit
from .._reporting.fates import Fate
from .._rules.policy import Outage
from .returning import AsScheduled

#: In meta on a request that went out without consent.
META_KEY = "robots_ttl"


class Stage(Enum):
    """In order. A request that is recalled from its slot goes from ENDED back to CHECKING."""

    ENTERED = auto()  # with the middlewares before ours
    CHECKING = auto()  # being judged, or waiting
    PASSED = auto()  # with the middlewares after ours
    IN_SLOT = auto()  # in Scrapy's download slot
    ON_WIRE = auto()  # with the download handler
    ENDED = auto()  # answered, failed or recalled from the slot


@dataclass(slots=True, eq=False)
class RequestState:
    request: Request
    #: The URL that *visit* is for. A middleware may rewrite the request's own in place.
    url: str
    visit: Visit
    #: How it was in the scheduler. None for one from outside, such as a media request.
    as_scheduled: AsScheduled | None
    #: Whether a middleware after ours started it, while handling a page.
    is_from_middleware: bool = False
    #: The page whose download handler started it, and waits for it.
    outer: RequestState | None = None
    #: Whether it is our own request for a tdmrep.json or an RSL document.
    is_usage_file: bool = False
    stage: Stage = Stage.ENTERED

    #: The latest verdict, and the User-Agent that it was made for.
    verdict: Verdict | None = None
    user_agent: str = ""
    #: A subclass of our middleware let it pass without asking us.
    skipped_check: bool = False
    #: It came back from its download slot to wait, so it has passed every middleware.
    was_recalled: bool = False
    is_cancelled: bool = False

    #: The outage that it is held through now, and whether it ever was held.
    outage: Outage | None = None
    was_held: bool = False
    #: When it began to wait for its turn, and when it was let out. Both are monotonic.
    waits_since: float = math.inf
    sent_at: float = math.inf

    fate: Fate | None = None
    #: The id of its line in the audit log.
    audit_id: int | None = None
    #: What it got, before any middleware changed that.
    response: Response | None = None
    #: Its response is reserved, and reaches the callback only for its links.
    drops_items: bool = False
    has_download_error: bool = False
    #: The seconds that a redirect asked us to wait before following it.
    redirect_wait: float = 0.0

    @property
    def origin(self) -> str:
        return self.visit.origin

    @property
    def host(self) -> Host:
        return self.visit.host

    @property
    def from_scheduler(self) -> bool:
        return self.as_scheduled is not None

    def update_mark(self) -> None:
        """Mark the request if its verdict lets it out without consent, and unmark it if not."""
        if self.verdict is not None and self.verdict.reason in WITHOUT_CONSENT:
            mark(self.request, self.verdict.decision())
        else:
            self.request.meta.pop(META_KEY, None)  # it may be inherited from another request


#: The page that the running task has last taken past our middleware.
PAGE_IN_MIDDLEWARES: ContextVar[RequestState] = ContextVar("robots_ttl_in_middlewares")
#: The page that the running task's download handler is working on.
PAGE_IN_HANDLER: ContextVar[RequestState] = ContextVar("robots_ttl_in_handler")


def mark(request: Request, decision: Decision) -> None:
    request.meta[META_KEY] = {
        "reason": decision.reason.value,
        "rule": decision.rule and decision.rule.text,
        "source": decision.source,
    }
