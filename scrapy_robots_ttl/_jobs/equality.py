"""When two requests are equal, so that only one of them is kept and fetched."""

import hashlib
from collections.abc import Iterator, Mapping, Set
from typing import Any

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.http import Headers
from w3lib.http import basic_auth_header

#: The stat that counts requests which were dropped because an equal one was kept.
DUPLICATES_STAT = "robots_ttl/kept_duplicates"
#: The fields of ``Request.to_dict()`` that count, with those that a subclass declares.
_FIELDS = frozenset(
    {"_class", "url", "method", "headers", "body", "encoding", "cookies", "meta", "flags"}
    | {"callback", "errback", "cb_kwargs"}
)
#: Scrapy puts these in meta once a request has left the scheduler.
_TRACES_IN_META = frozenset({"depth", "download_latency", "download_slot", "retry_times"})
#: Any other key of meta may be the spider's own, and counts.
_IGNORED_META = frozenset(
    _TRACES_IN_META
    | {"download_timeout", "skip_dupefilter_once", "delay", "delayed", "_delay_deadline"}
    | {"_auth_proxy", "_scheme_proxy"}
    | {"dont_cache", "_dont_cache", "cache_timestamp", "cached_response"}  # the HTTP cache's
)
_OUR_META = ("robots_ttl", "_robots_ttl")


class RequestKeys:
    """Equal requests differ only in priority, ``dont_filter`` and what Scrapy adds on the way.

    Scrapy's fingerprint will not do: it ignores the callback, meta, headers and cookies.
    """

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        settings = spider.crawler.settings
        self._default_headers = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS"))
        user_agent = getattr(spider, "user_agent", settings["USER_AGENT"])
        self._default_headers.setdefault("User-Agent", user_agent)
        login = (
            getattr(spider, "http_user", "") or settings["HTTPAUTH_USER"],
            getattr(spider, "http_pass", "") or settings["HTTPAUTH_PASS"],
        )
        self._default_headers.setdefault("Authorization", _authorization(*login))
        self._proxies = HttpProxyMiddleware(settings["HTTPPROXY_AUTH_ENCODING"])
        self._has_cookie_jar = settings.getbool("COOKIES_ENABLED")

    def key_of(self, request: Request) -> str | None:
        """The same in every run. None if the request holds something that cannot be compared."""
        try:
            request = self._with_own_proxy(request)
            named = _FIELDS | set(request.attributes).difference(Request.attributes)
            fields = {k: v for k, v in request.to_dict(spider=self._spider).items() if k in named}
            fields["meta"] = {k: v for k, v in request.meta.items() if _counts_in_meta(k)}
            fields["headers"] = self._own_headers(request)
            text = _canonical(fields)
        except Exception:  # a cycle, or an object that refuses to be taken apart
            return None
        return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()

    def _with_own_proxy(self, request: Request) -> Request:
        """Scrapy adds the environment's proxy, and moves a proxy's login into a header."""
        if not request.meta.get("proxy"):
            return request
        request = request.copy()
        if request.meta.get("_scheme_proxy"):
            del request.meta["proxy"]
            request.headers.pop("Proxy-Authorization", None)
        else:
            self._proxies.process_request(request)
        return request

    def _own_headers(self, request: Request) -> dict[bytes, list[bytes]]:
        """A retry carries the headers that Scrapy gave the first attempt."""
        meta, ignored = request.meta, {b"Accept-Encoding"}
        if self._has_cookie_jar and not meta.get("dont_merge_cookies"):
            ignored.add(b"Cookie")  # the cookie middleware replaces it
        login = _authorization(meta.get("http_user"), meta.get("http_pass"))
        if request.headers.get("Authorization") == login:
            ignored.add(b"Authorization")
        return {
            name.title(): values
            for name, values in request.headers.items()
            if name.title() not in ignored and values != self._default_headers.getlist(name)
        }


def _authorization(user: str | None, password: str | None) -> bytes:
    return basic_auth_header(user or "", password or "")


def is_new_start_request(request: Request) -> bool:
    """Whether it comes straight from ``start()``. A retry of one is marked as one too."""
    if not request.meta.get("is_start_request"):
        return False
    return not any(key in _TRACES_IN_META or _is_ours(key) for key in request.meta)


def _is_ours(key: object) -> bool:
    return str(key).startswith(_OUR_META)


def _counts_in_meta(key: object) -> bool:
    return key not in _IGNORED_META and not _is_ours(key)


def _canonical(value: Any) -> str:
    """Text that is the same for equal values, in whatever order their keys were added."""
    if value is None or type(value) in (str, bytes, bool, int, float):
        return ascii(value)
    if isinstance(value, Mapping):
        parts = sorted(map(_canonical, value.items()))
    elif isinstance(value, Set):
        parts = sorted(map(_canonical, value))
    elif isinstance(value, list | tuple):
        parts = list(map(_canonical, value))
    elif hasattr(value, "__qualname__") and not hasattr(value, "__self__"):  # a class or function
        parts = [value.__module__, value.__qualname__]
    else:
        # The parts that copy.copy() would rebuild it from. A repr can leave some out.
        parts = [_canonical(_stable_part(part)) for part in value.__reduce_ex__(4)]
    return f"{type(value).__name__}({','.join(parts)})"


def _stable_part(part: object) -> object:
    if isinstance(part, Iterator):
        return list(part)
    if hasattr(part, "__qualname__"):  # the function that rebuilds the object, perhaps a built-in
        return part.__qualname__
    return part
