"""Who asks for a page: the User-Agent that the site will see, and the way out to it."""

from typing import Any, NamedTuple

from cachetools import LRUCache
from scrapy import Request


class FetchContext(NamedTuple):
    """What a fetch of robots.txt takes over from a page request. Later fetches reuse it."""

    #: The page's header, if it has one yet.
    user_agent: str | None = None
    #: False while a middleware may still change that header.
    is_final: bool = False
    meta: dict[Any, object] | None = None
    proxy_authorization: bytes | None = None


def user_agent_of(request: Request) -> str | None:
    header = request.headers.get(b"User-Agent")
    return None if header is None else header.decode(errors="replace")


class UserAgents:
    """Predicts the User-Agent of a request that has more middlewares to pass."""

    def __init__(self, default: str) -> None:
        self._default = default
        #: Whether a middleware other than Scrapy's own runs after ours.
        self.others_follow = False
        self._becomes: LRUCache[str | None, str] = LRUCache(256)

    def expected(self, page: Request | None, is_final: bool = False) -> str:
        """*is_final* says that the page has passed every middleware."""
        given = None if page is None else user_agent_of(page)
        if is_final or (given is not None and not self.others_follow):
            return given or ""
        return self._becomes.get(given, self._default if given is None else given)

    def learn(self, given: str | None, sent: str) -> None:
        """The fetch of robots.txt passes every middleware, and so shows what they set."""
        self._becomes[given] = sent

    def context(self, page: Request, is_final: bool) -> FetchContext:
        given = user_agent_of(page)
        meta = {key: page.meta[key] for key in ("proxy", "bindaddress") if key in page.meta}
        return FetchContext(
            given,
            is_final or (given is not None and not self.others_follow),
            meta or None,
            page.headers.get(b"Proxy-Authorization") if meta.get("proxy") else None,
        )
