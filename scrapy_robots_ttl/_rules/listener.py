"""What this package tells the rest of the crawl."""

from typing import Protocol

from scrapy import Request
from scrapy.http import Response

from .._robotstxt.groups import Group
from .._settings.words import HostSettings
from .policy import Outage
from .record import RobotsFile


class RulesListener(Protocol):
    """Stats, signals and log lines. Nothing follows from them."""

    def count(self, name: str) -> None: ...
    def count_stock(self, name: str) -> None: ...
    def truncated(self, copy: RobotsFile) -> None: ...
    def denied(self, origin: str, reason: str) -> None: ...
    def outage_ended(self, origin: str) -> None: ...
    def fault(self, origin: str, reason: str, error: Exception) -> None: ...
    def outage(
        self, origin: str, outage: Outage, before: Outage | None, settings: HostSettings
    ) -> None: ...


class OnChallenge(Protocol):
    def __call__(self, origin: str, request: Request, response: Response) -> None:
        """A bot challenge came in place of the origin's robots.txt."""


class OnAdopted(Protocol):
    def __call__(self, origin: str, agent: str, group: Group, before: Group | None) -> bool:
        """Rules have come into force, and no request has moved yet. True if they changed."""
