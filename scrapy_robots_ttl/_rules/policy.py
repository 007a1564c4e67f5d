"""The TTL and the failure policy, free of I/O and clocks."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

import msgspec

from .._settings.words import FailurePolicy, HostSettings
from .outcome import Failed
from .record import Record

_SHORTEST_MAX_AGE = 60.0
_LONGEST_BACK_OFF = 300.0
#: An outage that nobody has tried for this long past its time is over. A failure starts a new one.
FORGET_OUTAGE_SECONDS = 120.0
#: A timer may fire this much before a clock, ours or the store's, says that it is due.
EARLY_SECONDS = 0.02


class RulesState(Enum):
    """What a request may go by at one moment."""

    IN_DATE = auto()
    DENIED = auto()  # the site keeps its file back, which the policy reads as no rules
    STALE = auto()  # the last good copy stands in
    OPEN = auto()  # there are no rules to go by, and the policy allows
    UNAVAILABLE = auto()  # there are no rules to go by, and the hold is over
    NOT_CONSULTED = auto()  # the request is exempt


@dataclass(slots=True)
class Outage:
    """An unbroken run of failed fetches. Its times are on a clock that cannot be set back."""

    since: float
    failed_at: float
    back_off: float
    retry_at: float
    last: Failed
    #: If requests that have nothing to go by wait for the next try: when the last one is due.
    hold_ends: float = 0.0
    is_our_fault: bool = False
    #: A record exists, so after its eviction from memory the store is worth asking.
    has_record: bool = False
    #: Of the last try: whether it had a login, and whether the site's last answer then stood in.
    with_login: bool = False
    has_stand_in: bool = False


class StoredOutage(NamedTuple):
    """Its times are seconds from when it was stored, since the workers' clocks need not agree."""

    format: Literal[1]
    reason: str
    hopeless: bool
    back_off: float
    wait: float
    lasted: float
    #: Earlier releases did not store it. There it shows as a wait that exceeds the back-off.
    retry_after: float | None = None
    next_timeout: float = 0.0

    @classmethod
    def of(cls, value: object) -> "StoredOutage | None":
        try:
            return msgspec.convert(value, cls)
        except msgspec.ValidationError:
            return None

    def retry_after_left(self, age: float) -> float:
        named = self.retry_after
        if named is None:
            named = self.wait if self.wait > self.back_off else 0.0
        return max(named - age, 0.0)


def lifetime(record: Record, settings: HostSettings) -> float:
    copy = record.copy
    is_denial = record.denial is not None or (copy is not None and copy.came_with_error)
    if is_denial and settings.failure_policy is FailurePolicy.CLOSED:
        return 0.0
    if record.denial is not None or copy is None or copy.max_age is None:
        return settings.seconds
    return min(settings.seconds, max(copy.max_age, _SHORTEST_MAX_AGE))


def good_until(record: Record, settings: HostSettings) -> float:
    return 0.0 if record.is_expired else record.checked_at + lifetime(record, settings)


def is_in_date(record: Record, settings: HostSettings, now: float) -> bool:
    # If the clock was set back past the fetch, the true age is unknown.
    return record.checked_at <= now < good_until(record, settings)


def extend_outage(earlier: Outage | None, failure: Failed, now: float) -> Outage:
    """Start an outage, or add a failure to one."""
    back_off = 1.0 if earlier is None else min(earlier.back_off * 2, _LONGEST_BACK_OFF)
    retry_at = now + max(back_off, failure.retry_after)
    return Outage(earlier.since if earlier else now, now, back_off, retry_at, failure)


def plan_hold(outage: Outage, tried_at: float, hold: float, max_delay: float) -> None:
    """Nothing is refused without one last try that begins at the end of the hold.

    A wait that the site names lengthens the hold, up to *max_delay*, and is never cut short.
    *tried_at* is when the try that has just failed began.
    """
    failure, ends = outage.last, outage.since + hold
    if failure.hopeless or not hold:
        return
    if failure.retry_after and outage.retry_at <= outage.since + max_delay:
        outage.hold_ends = max(ends, outage.retry_at)
    elif tried_at < ends and failure.retry_after <= max(ends - outage.failed_at, 0):
        outage.hold_ends = max(ends, outage.failed_at)
        # A try that may well hang past the end would only put off the last one.
        if outage.retry_at + failure.next_timeout > ends:
            outage.retry_at = outage.hold_ends


def stand_in(record: Record | None, settings: HostSettings, now: float) -> RulesState | None:
    """What takes the place of a file that cannot be had. None if nothing does."""
    if settings.failure_policy is FailurePolicy.CLOSED:
        return None
    if record and now - record.checked_at < lifetime(record, settings) + settings.max_stale:
        return RulesState.STALE if record.denial is None else RulesState.DENIED
    return RulesState.OPEN if settings.failure_policy is FailurePolicy.OPEN else None
