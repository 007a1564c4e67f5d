"""What a refused request brings to its errback."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.exceptions import IgnoreRequest

if TYPE_CHECKING:
    from scrapy.http import Response

    from ._gate.decision import Decision

__all__ = ["RobotsDisallowed", "RobotsUnavailable"]


class _Refusal(IgnoreRequest):
    def __init__(self, message: str, decision: Decision) -> None:
        super().__init__(message)
        self.decision = decision

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.decision)


class RobotsDisallowed(_Refusal):
    """The rules, or the spider's own declarations, refuse the URL."""

    #: The response, if it was fetched and is withheld.
    response: Response | None = None


class RobotsUnavailable(_Refusal):
    """The rules cannot be read. ``__cause__`` is the download error, if there was one."""
