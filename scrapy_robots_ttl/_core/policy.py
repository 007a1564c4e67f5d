"""The TTL and the failure policy, as pure functions of (record, outage, now)."""

from dataclasses import dataclass
from enum import Enum, auto

from .answer import Failed
from .record import Record
from .text import Word

_SHORTEST_MAX_AGE = 60.0
_LONGEST_BACK_OFF = 300.0


class FailurePolicy(Word):
    RFC9309 = "rfc9309"
    OPEN = "open"
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class Terms:
    """The settings that apply to one host."""

    seconds: float
    failure_policy: FailurePolicy
    min_delay: float
    max_stale: float
    hold: float


@dataclass(frozen=True, slots=True)
class Outage:
    """An unbroken run of failed fetches."""

    since: float
    back_off: float
    retry_at: float
    last: Failed


class Standing(Enum):
    """What a request may go by at one moment."""

    IN_DATE = auto()
    DENIED = auto()  # the site keeps its file back, which the policy reads as no rules
    STALE = auto()  # the last good copy stands in
    OPEN = auto()  # there are no rules to go by, and the policy allows
    UNAVAILABLE = auto()  # there are no rules to go by, and the hold is over
    HOLD = auto()  # wait for the next try
    FETCH = auto()  # wait for a new answer


def lifetime(record: Record, terms: Terms) -> float:
    if record.denial is not None:
        return 0.0 if terms.failure_policy is FailurePolicy.CLOSED else terms.seconds
    if record.copy is None or record.copy.max_age is None:
        return terms.seconds
    return min(terms.seconds, max(record.copy.max_age, _SHORTEST_MAX_AGE))


def is_in_date(record: Record, terms: Terms, now: float) -> bool:
    # A negative age means that the clock was set back, and then the true age is unknown.
    return 0 <= now - record.checked_at < lifetime(record, terms)


def after_failure(outage: Outage | None, failure: Failed, now: float) -> Outage:
    back_off = min(outage.back_off * 2, _LONGEST_BACK_OFF) if outage else 1.0
    retry_at = now + max(back_off, failure.retry_after)
    return Outage(outage.since if outage else now, back_off, retry_at, failure)


def hold_ends(outage: Outage, terms: Terms) -> float:
    return outage.since + (0 if outage.last.hopeless else terms.hold)


def standing(record: Record | None, outage: Outage | None, terms: Terms, now: float) -> Standing:
    if record is not None and is_in_date(record, terms, now):
        return Standing.IN_DATE if record.denial is None else Standing.DENIED
    if outage is None or now >= outage.retry_at:
        return Standing.FETCH
    return fallback(record, outage, terms, now)


def fallback(record: Record | None, outage: Outage, terms: Terms, now: float) -> Standing:
    """What the policy makes of an outage between two tries."""
    policy = terms.failure_policy
    if (
        policy is not FailurePolicy.CLOSED
        and record is not None
        and record.copy is not None
        and now - record.copy.fetched_at < lifetime(record, terms) + terms.max_stale
    ):
        return Standing.STALE
    if policy is FailurePolicy.OPEN:
        return Standing.OPEN
    return Standing.HOLD if now < hold_ends(outage, terms) else Standing.UNAVAILABLE
