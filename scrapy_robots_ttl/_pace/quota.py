"""Rate-limit fields: how many more requests a server will take, and when it starts anew."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import http_sf

from .._rules.outcome import Headers, http_date

#: Pairs of fields, as the draft had them up to its sixth version and as most APIs send them.
_PAIRS = {
    "RateLimit-Remaining": "RateLimit-Reset",
    "X-RateLimit-Remaining": "X-RateLimit-Reset",
    "X-Rate-Limit-Remaining": "X-Rate-Limit-Reset",
}
#: A reply with none of these states no quota.
QUOTA_HEADERS = ("RateLimit", *_PAIRS)

# A reset is told apart by its size: seconds from now, Unix time, or Unix time in milliseconds.
_UNIX_TIME_FROM = 1e9
_UNIX_MILLISECONDS_FROM = 1e12
#: The Date header has whole seconds, so within this much our own clock is the better guide.
_CLOCKS_AGREE_SECONDS = 2.0
_LONGEST_RESET = 86400.0
_MAX_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Quota:
    #: How many more requests the server will take.
    remaining: int
    #: Seconds until it starts counting anew.
    reset_in: float
    #: The field that said so.
    field: str


def quota_in(headers: Headers, now: float) -> Quota | None:
    """The tightest quota that a reply states. Malformed, negative and past values say nothing."""
    if _number(headers.get("age", "")) > 0:
        return None  # a cache's copy, whose count is old and may be another client's
    quotas = [
        Quota(int(remaining), min(reset_in, _LONGEST_RESET), field)
        for field, remaining, reset_in in _stated(headers, now)
        if 0 <= remaining < math.inf and 0 < reset_in < math.inf
    ]
    return min(quotas, key=lambda quota: (quota.remaining, -quota.reset_in), default=None)


def _stated(headers: Headers, now: float) -> Iterator[tuple[str, float, float]]:
    """Each field's name, what remains and the seconds to its reset; NaN where unreadable."""
    for remaining, reset in _ratelimit_field(headers):
        yield "RateLimit", _number(remaining), _seconds_until(str(reset), headers, now)
    for remaining_name, reset_name in _PAIRS.items():
        remaining = headers.get(remaining_name.lower())
        reset = headers.get(reset_name.lower())
        if remaining is not None and reset is not None:
            yield remaining_name, _number(remaining), _seconds_until(reset, headers, now)


def _ratelimit_field(headers: Headers) -> Iterator[tuple[object, object]]:
    """What remains and when it resets, in each spelling that the IETF draft has had."""
    text = headers.get("ratelimit", "")

    # Version 7: limit=100, remaining=50, reset=5
    members = dict(_structured(text, "dictionary"))
    if "remaining" in members and "reset" in members:
        yield members["remaining"][0], members["reset"][0]

    # Versions 8 to 11: "name";r=50;t=30. Version 12: "name";a=50;w=30
    not_requests = _policies_in_other_units(headers)
    for name, parameters in _structured(text, "list"):
        if str(name) not in not_requests:
            yield parameters.get("r"), parameters.get("t")
            yield parameters.get("a"), parameters.get("w")


def _policies_in_other_units(headers: Headers) -> set[str]:
    """A policy may count bytes or open connections, which says nothing of our requests."""
    policies = _structured(headers.get("ratelimit-policy", ""), "list")
    return {
        str(name)
        for name, parameters in policies
        if str(parameters.get("qu", "requests")) not in ("request", "requests")
    }


def _structured(text: str, kind: str) -> Any:
    """An RFC 9651 field, or nothing if it is not of that kind."""
    try:
        return http_sf.parse(text[:_MAX_LENGTH].encode(errors="replace"), tltype=kind)
    except ValueError:
        return []


def _number(value: object) -> float:
    """The first value, since a proxy may repeat a header."""
    try:
        return float(str(value).partition(",")[0])
    except ValueError:
        return math.nan


def _seconds_until(reset: str, headers: Headers, now: float) -> float:
    number = _number(reset)
    if number < _UNIX_TIME_FROM:
        return number
    if number >= _UNIX_MILLISECONDS_FROM:
        moment = number / 1000
    elif number >= _UNIX_TIME_FROM:
        moment = number
    else:
        moment = _date(reset)
    return moment - _server_time(headers, now)


def _date(text: str) -> float:
    """ISO 8601 or an HTTP date, as Unix time."""
    try:
        moment = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
    except ValueError:
        return http_date(text) or math.nan
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _server_time(headers: Headers, now: float) -> float:
    date = http_date(headers.get("date", ""))
    if date is None or abs(date - now) < _CLOCKS_AGREE_SECONDS:
        return now
    return date
