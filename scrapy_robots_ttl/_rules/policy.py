"""The TTL and the failure policy, as pure functions of (record, outage, now)."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from .._settings.words import FailurePolicy, HostSettings
from .outcome import Failed
from .record import Record

_SHORTEST_MAX_AGE = 60.0
_LONGEST_BACK_OFF = 300.0


class RulesState(Enum):
    """What a request may go by at one moment."""

    IN_DATE = auto()
    DENIED = auto()  # the site keeps its file back, which the policy reads as no rules
    STALE = auto()  # the last good copy stands in
    OPEN = auto()  # there are no rules to go by, and the policy allows
    UNAVAILABLE = auto()  # there are no rules to go by, and the hold is over
    NOT_CONSULTED = auto()  # the request is exempt
    HOLD = auto()  # wait for the next try


@dataclass(slots=True)
class Outage:
    """An unbroken run of failed fetches."""

    since: float
    back_off: float
    retry_at: float
    last: Failed
    #: A record exists, so after its eviction from memory the store is worth asking.
    has_record: bool = False
    #: Whether the last try had a login.
    with_login: bool = False
    #: What the policy made of the last failure, at the time.
    led_to: RulesState = RulesState.HOLD


def lifetime(record: Record, settings: HostSettings) -> float:
    if record.is_expired:
        return 0.0
    if record.denial is not None:
        return 0.0 if settings.failure_policy is FailurePolicy.CLOSED else settings.seconds
    if record.copy is None or record.copy.max_age is None:
        return settings.seconds
    return min(settings.seconds, max(record.copy.max_age, _SHORTEST_MAX_AGE))


def is_in_date(record: Record, settings: HostSettings, now: float) -> bool:
    # A negative age means that the clock was set back, and then the true age is unknown.
    return 0 <= now - record.checked_at < lifetime(record, settings)


def extend_outage(earlier: Outage | None, failure: Failed, now: float) -> Outage:
    """Start an outage, or add a failure to one. *now* may be on any clock."""
    back_off = 1.0 if earlier is None else min(earlier.back_off * 2, _LONGEST_BACK_OFF)
    retry_at = now + max(back_off, failure.retry_after)
    return Outage(earlier.since if earlier else now, back_off, retry_at, failure)


def hold_ends(outage: Outage, settings: HostSettings) -> float:
    return outage.since + (0 if outage.last.hopeless else settings.hold)


def fallback(
    record: Record | None, outage: Outage, settings: HostSettings, now: float
) -> RulesState:
    """What the policy makes of an outage between two tries."""
    policy = settings.failure_policy
    if (
        policy is not FailurePolicy.CLOSED
        and record is not None
        and record.copy is not None
        and now - record.copy.fetched_at
        < lifetime(replace(record, is_expired=False), settings) + settings.max_stale
    ):
        return RulesState.STALE
    if policy is FailurePolicy.OPEN:
        return RulesState.OPEN
    return RulesState.HOLD if now < hold_ends(outage, settings) else RulesState.UNAVAILABLE
