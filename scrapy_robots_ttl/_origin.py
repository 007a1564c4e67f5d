"""Origins: the normalised ``scheme://host[:port]`` that one robots.txt governs."""

import re
from functools import lru_cache

from yarl import URL

_START = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#]*)", re.IGNORECASE)
#: Most origins are written like this, and need no parser.
_NORMAL = re.compile(r"https?://(?:[a-z0-9-]+\.)+[a-z]+")


def is_http(url: str) -> bool:
    return url[:6].lower().startswith(("http:", "https:"))


# Several steps ask about the URL of each request that is under way.
@lru_cache(maxsize=256)
def origin_of(url: str) -> str:
    """Raises ValueError unless *url* is http or https with a usable host and port."""
    start = _START.match(url)
    if start is None:
        raise ValueError("it does not start with http:// or https://")
    if _NORMAL.fullmatch(start[0]):
        return start[0]
    return _normalised(start[1], start[2])


@lru_cache(maxsize=4096)
def _normalised(scheme: str, authority: str) -> str:
    try:
        url = URL(scheme + authority)
        host = (url.raw_host or "").rstrip(".")
        port = "" if url.is_default_port() else f":{url.port}"
    except (ValueError, IndexError):
        host = ""
    if not host or " " in host or not host.isprintable():
        raise ValueError("its host or port is not valid")
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"


@lru_cache(maxsize=4096)
def host_of(origin: str) -> str:
    """A URL that starts with an origin will do too."""
    authority = origin.partition("://")[2].partition("/")[0]
    if authority.startswith("["):
        return authority[1:].partition("]")[0]
    return authority.partition(":")[0]


@lru_cache(maxsize=256)
def target_of(url: str) -> str:
    """The path and query of an absolute URL or of a bare path."""
    start = _START.match(url)
    target = (url[start.end() :] if start else url).partition("#")[0]
    return target if target.startswith("/") else "/" + target


def is_robots_txt(url: str) -> bool:
    return target_of(url) == "/robots.txt"


def is_another_url(url: str, asked: str) -> bool:
    """False for another spelling of the host, a fragment, and a URL such as about:blank."""
    if url == asked:
        return False
    try:
        return (origin_of(url), target_of(url)) != (origin_of(asked), target_of(asked))
    except ValueError:
        return False


def without_credentials(url: str) -> str:
    start = _START.match(url)
    return start[1] + url[start.start(2) :] if start else url
