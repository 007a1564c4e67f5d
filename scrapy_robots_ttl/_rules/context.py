"""Who asks for a page: the User-Agent that the site will see, and the way out to it."""

from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache
from scrapy import Request

from .._core.origin import origin_of
from .._scrapy.headers import lines_of

_LOGIN_META = ("http_user", "http_pass", "http_auth_domain")


@dataclass(frozen=True, repr=False)
class Login:
    """A page's HTTP login: as its header, or as the meta that Scrapy makes the header from."""

    authorization: bytes | None
    meta: dict[str, object]


def has_login(page: Request | None, origin: str) -> bool:
    if page is None:
        return False
    meta = page.meta
    is_given = (
        lines_of(page.headers, b"Authorization") or meta.get("http_user") or meta.get("http_pass")
    )
    return bool(is_given) and origin_of(page.url) == origin


class FetchContext(NamedTuple):
    """What a fetch of robots.txt takes over from a page request. Later fetches reuse it."""

    #: The page's header, if it has one yet.
    user_agent: str | None = None
    #: False while a middleware may still change that header.
    is_final: bool = False
    meta: dict[str, object] | None = None
    proxy_authorization: bytes | None = None
    login: Login | None = None


def user_agent_of(request: Request) -> str | None:
    lines = lines_of(request.headers, b"User-Agent")
    return lines[-1].decode("utf-8", "replace") if lines else None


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

    def context(
        self, origin: str, page: Request | None, is_final: bool, earlier: FetchContext
    ) -> FetchContext:
        """A page with no login does not undo the *earlier* one: the file would turn into a 401."""
        if page is None:
            return earlier
        given, login = user_agent_of(page), earlier.login
        if has_login(page, origin):
            login = Login(page.headers.get(b"Authorization"), _some(page, _LOGIN_META))
        meta = _some(page, ("proxy", "bindaddress"))
        return FetchContext(
            given,
            is_final or (given is not None and not self.others_follow),
            meta or None,
            page.headers.get(b"Proxy-Authorization") if meta.get("proxy") else None,
            login,
        )


def _some(page: Request, keys: tuple[str, ...]) -> dict[str, object]:
    return {key: page.meta[key] for key in keys if key in page.meta}
