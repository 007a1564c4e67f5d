"""What our own commands ask of a crawl. It is no setting, so no setting can ask it."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler


@dataclass(frozen=True)
class Mode:
    #: --no-robots
    override: bool = False
    #: ``scrapy robots``: no page is requested, so nothing is held, audited or closed on.
    inquiry: bool = False
    #: Ask the site even when the store has a copy that is in date.
    always_fetch: bool = False
    #: --file: the path of a saved robots.txt and its bytes, which stand for every origin's.
    saved_file: tuple[str, bytes] | None = None


MODES: WeakKeyDictionary[Crawler, Mode] = WeakKeyDictionary()
