"""Strict mode: what it sets, and the settings that it will not start with."""

from collections.abc import Iterator, Mapping
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.project import get_project_settings

from . import values
from .values import ConfigError, is_set
from .words import BackOff, CloseOn, FailurePolicy

_MIN_DELAY = 1.0
_CLOSE_ON = frozenset({CloseOn.DRIFT, CloseOn.UNAVAILABLE, CloseOn.BLOCKED})
# RFC 9309's bounds: read at least 500 KiB, and trust a copy for a day at most.
_MIN_BYTES = 500 * 1024
_MAX_SECONDS = 86400
_NAME = "ROBOTS_TTL_STRICT"


def tightened(got: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **got,
        "FAILURE_POLICY": FailurePolicy.CLOSED,
        "MIN_DELAY": max(got["MIN_DELAY"], _MIN_DELAY),
        "BACKOFF": BackOff.ALWAYS,
        "CLOSE_ON": got["CLOSE_ON"] | _CLOSE_ON,
    }


def refuse_loosening(
    settings: BaseSettings,
    spider: object,
    got: Mapping[str, Any],
    hosts: Mapping[str, Mapping[str, Any]],
) -> None:
    if got["STRICT"]:
        culprit = next(_loosening(settings, got, hosts), None)
    else:
        culprit = f"-s {_NAME}=False" if _was_switched_off(settings, spider) else None
    if culprit is not None:
        raise ConfigError(f"{_NAME} is on, and {culprit} would loosen it. Remove that setting.")


def _was_switched_off(settings: BaseSettings, spider: object) -> bool:
    if (settings.getpriority(_NAME) or 0) < SETTINGS_PRIORITIES["cmdline"]:
        return False
    # Settings forget the values that were overridden, so ask the code again.
    in_code = get_project_settings()
    in_code.setdict(getattr(spider, "custom_settings", None) or {}, priority="spider")
    return values.read(_NAME, in_code.get(_NAME, False), values.flag)


def _loosening(
    settings: BaseSettings, got: Mapping[str, Any], hosts: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    for name, is_looser in {
        "ROBOTSTXT_OBEY": not settings.getbool("ROBOTSTXT_OBEY"),
        "COOKIES_ENABLED": settings.getbool("COOKIES_ENABLED"),
        "ROBOTS_TTL_FAILURE_POLICY": got["FAILURE_POLICY"] is not FailurePolicy.CLOSED,
        "ROBOTS_TTL_MIN_DELAY": got["MIN_DELAY"] < _MIN_DELAY,
        "ROBOTS_TTL_MAX_BYTES": got["MAX_BYTES"] < _MIN_BYTES,
        "ROBOTS_TTL_SECONDS": got["SECONDS"] > _MAX_SECONDS,
        "ROBOTS_TTL_CRAWL_DELAY": not got["CRAWL_DELAY"],
        "ROBOTS_TTL_BACKOFF": got["BACKOFF"] is not BackOff.ALWAYS,
        # A list that adds something is added; one that only leaves things out is not obeyed.
        "ROBOTS_TTL_CLOSE_ON": got["CLOSE_ON"] < _CLOSE_ON,
    }.items():
        if is_looser and is_set(settings, name):
            yield f"{name} = {settings[name]!r}"
    for pattern, overrides in hosts.items():
        if overrides.get("failure_policy", FailurePolicy.CLOSED) is not FailurePolicy.CLOSED:
            yield f"the failure_policy in ROBOTS_TTL_HOSTS[{pattern!r}]"
        if overrides.get("seconds", _MAX_SECONDS) > _MAX_SECONDS:
            yield f"the seconds in ROBOTS_TTL_HOSTS[{pattern!r}]"
        if overrides.get("min_delay", _MIN_DELAY) < _MIN_DELAY:
            yield f"the min_delay in ROBOTS_TTL_HOSTS[{pattern!r}]"
        if overrides.get("backoff", BackOff.ALWAYS) is not BackOff.ALWAYS:
            yield f"the backoff in ROBOTS_TTL_HOSTS[{pattern!r}]"
