"""Who asks for a page: the User-Agent that the site will see, its login and its proxy."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache
from scrapy import Request

from .._origin import origin_of
from .._robotstxt.agent import product_token

_LOGIN_META = ("http_user", "http_pass", "http_auth_domain")
#: The last two are from Scrapy 2.20.
_ROUTE_META = ("proxy", "bindaddress", "proxy_headers", "download_handler")
#: In the meta of our request for a file on another origin: the site that named it.
OFF_SITE_KEY = "_robots_ttl_led_by"


@dataclass(frozen=True, repr=False)
class Login:
    """A page's HTTP login: as its header, or as the meta that Scrapy makes the header from."""

    origin: str
    authorization: bytes | None
    meta: dict[str, object]


@dataclass(frozen=True, slots=True, repr=False)
class FetchContext:
    """What a fetch of robots.txt takes over from a page request. Later fetches reuse it."""

    #: The page's header, if it has one yet.
    user_agent: str | None = None
    #: False while a middleware may still change that header.
    is_final: bool = False
    #: The page's proxy, bind address and download handler.
    meta: dict[str, object] = field(default_factory=dict)
    proxy_authorization: bytes | None = None
    login: Login | None = None
    #: The site that has led us to this origin, if no page of the spider's has.
    led_by: str | None = None
    #: Set once the usual time-out has proved too short.
    timeout: float = 0.0


@dataclass(slots=True)
class Query:
    """A question to the cache: which rules hold at this origin, for this sender?"""

    origin: str
    #: The User-Agent that the site is expected to see.
    user_agent: str
    #: The request that the rules are wanted for, if there is one.
    page: Request | None
    #: Whether no middleware can change the page's User-Agent any more.
    is_final: bool
    #: Whether the page has a login for this origin.
    has_login: bool
    #: The URL of one of the origin's usage files, if that is wanted and not its robots.txt.
    url: str | None = None

    @property
    def name(self) -> str:
        """What the document is kept under."""
        return self.url or self.origin

    @property
    def key(self) -> tuple[str, str]:
        return self.url or self.origin, product_token(self.user_agent)

    @property
    def file_url(self) -> str:
        return self.url or f"{self.origin}/robots.txt"

    def context(self, earlier: FetchContext) -> FetchContext:
        """How to fetch the rules. *earlier* is how they were fetched the last time."""
        page = self.page
        if page is None:
            return earlier
        # A page with no login does not undo an earlier one: the file would turn into a 401.
        login = earlier.login
        if self.has_login:
            authorization = page.headers.get(b"Authorization")
            login = Login(self.origin, authorization, _meta_of(page, _LOGIN_META))
        route, led_by = _meta_of(page, _ROUTE_META), page.meta.get(OFF_SITE_KEY)
        for_proxy = page.headers.get(b"Proxy-Authorization") if route.get("proxy") else None
        user_agent, timeout = user_agent_of(page), earlier.timeout
        return FetchContext(user_agent, self.is_final, route, for_proxy, login, led_by, timeout)


class UserAgents:
    """Predicts the User-Agent of a request that has more middlewares to pass."""

    def __init__(self, default: str, others_follow: Callable[[], bool]) -> None:
        self._default = default
        #: Whether a middleware other than Scrapy's own runs after ours.
        self._others_follow = others_follow
        self._becomes: LRUCache[str | None, str] = LRUCache(256)

    def query(
        self, origin: str, page: Request | None, *, is_past_middlewares: bool = False
    ) -> Query:
        """*is_past_middlewares* says that the page has been through every middleware."""
        if page is None:
            return Query(origin, self._becomes.get(None, self._default), None, False, False)
        given = user_agent_of(page)
        # Scrapy's own middlewares only fill in a header that is missing.
        is_final = is_past_middlewares or (given is not None and not self._others_follow())
        if is_final:
            expected = given or ""
        else:
            expected = self._becomes.get(given, self._default if given is None else given)
        return Query(origin, expected, page, is_final, has_login(page, origin))

    def learn(self, given: str | None, sent: str) -> None:
        """The fetch of robots.txt passes every middleware, and so shows what they set."""
        self._becomes[given] = sent


def user_agent_of(request: Request) -> str | None:
    header = request.headers.get(b"User-Agent")
    return None if header is None else header.decode("utf-8", "replace")


def has_login(page: Request, origin: str) -> bool:
    meta = page.meta
    has_header = page.headers.get(b"Authorization")
    has_meta = meta.get("http_user") or meta.get("http_pass")
    is_logged_in = bool(has_header or has_meta) and OFF_SITE_KEY not in meta
    return is_logged_in and origin_of(page.url) == origin


def _meta_of(page: Request, keys: tuple[str, ...]) -> dict[str, object]:
    return {key: page.meta[key] for key in keys if key in page.meta}
