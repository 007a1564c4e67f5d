"""What became of a request: the record that the stats, the signals and the logs all read."""

from dataclasses import dataclass
from functools import cached_property

from scrapy import Request

from .._gate.decision import Decision
from .._gate.verdict import Verdict
from .._pace.throttle import HostThrottle
from .._text import Word


class Fate(Word):
    # Each time that a request passes through the downloader it ends in one of these four,
    # unless another middleware drops it or a close sends it back to the scheduler.
    SENT = "sent"
    CACHED = "cached"
    REFUSED = "refused"
    KEPT = "kept"
    # A response whose own headers or tags reserve it then gets one of these two.
    WITHHELD = "withheld"
    DELIVERED = "delivered"


@dataclass
class FateRecord:
    fate: Fate
    request: Request
    origin: str
    #: None for a page from the HTTP cache that no rules were consulted for.
    verdict: Verdict | None
    #: The host's name or its group's, and its throttle. Neither is there for an invalid URL.
    pace_group: str | None = None
    throttle: HostThrottle | None = None
    #: False where the stats have counted this request already, or count only downloads.
    is_counted: bool = True
    #: Whether it is our own request for a tdmrep.json or an RSL document.
    is_usage_file: bool = False
    #: For a withheld response: whether it reaches its callback, and only its items are dropped.
    drops_items: bool = False
    #: For a reserved response: the headers and tags that were read.
    page_signals: dict[str, object] | None = None

    @cached_property
    def decision(self) -> Decision:
        assert self.verdict is not None
        return self.verdict.decision()
