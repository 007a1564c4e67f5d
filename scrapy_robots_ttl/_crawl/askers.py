"""Who asks for a page: the User-Agent that the site will see, and the way out to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache

if TYPE_CHECKING:
    from scrapy import Request


@dataclass(slots=True)
class Asker:
    user_agent: str
    #: False while a middleware may still set the header, and this is our best guess.
    is_final: bool
    #: The page request, whose User-Agent and proxy the fetch of robots.txt takes.
    request: Request | None


def user_agent_of(request: Request) -> str | None:
    header = request.headers.get(b"User-Agent")
    return None if header is None else header.decode(errors="replace")


class Askers:
    def __init__(self, default_user_agent: str) -> None:
        self._default = default_user_agent
        #: Whether a middleware other than Scrapy's own runs after ours.
        self.others_follow = False
        self._becomes: LRUCache[str | None, str] = LRUCache(256)

    def of(self, request: Request | None, *, last_step: bool = False) -> Asker:
        given = None if request is None else user_agent_of(request)
        if last_step or (given is not None and not self.others_follow):
            return Asker(given or "", True, request)
        guess = self._becomes.get(given, self._default if given is None else given)
        return Asker(guess, False, request)

    def learn(self, given: str | None, sent: str) -> None:
        """The fetch of robots.txt passes every middleware, and so shows what they set."""
        self._becomes[given] = sent
