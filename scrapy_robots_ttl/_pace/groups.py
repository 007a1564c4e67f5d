"""Which hosts are paced as one. Where this package paces a "host", it may be such a group."""

from functools import cache, lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING

from .._origin import host_of, is_http
from .._settings.config import Config
from .._settings.words import PaceBy

if TYPE_CHECKING:
    from tldextract import TLDExtract


def pace_group_of(origin: str, config: Config) -> str:
    """The name that an origin's pace is kept under."""
    if not is_http(origin):  # the name of a lane whose requests have no one origin
        return origin
    host = host_of(origin)
    named = config.for_host(host).pace_group
    if named is not None:
        return named
    if config.pace_by is PaceBy.DOMAIN:
        return registrable_domain(host)
    return host


@lru_cache(maxsize=4096)
def registrable_domain(host: str) -> str:
    """``example.co.uk`` for ``a.example.co.uk``. An IP address stands for itself."""
    if _is_ip_address(host):
        return host
    suffix = _suffix_list()(host).suffix
    # By the list's own default rule, a top-level name that it lacks is a public suffix too.
    labels_in_suffix = suffix.count(".") + 1
    return ".".join(host.split(".")[-(labels_in_suffix + 1) :])


@cache
def _suffix_list() -> "TLDExtract":
    """The list that tldextract ships, with no download and no cache directory.

    Its private section is left out: that makes each blog of a blog host a domain of its own,
    and those are the very hosts that share a server.
    """
    from tldextract import TLDExtract  # it is slow to import, and most crawls pace by host

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=False)


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
