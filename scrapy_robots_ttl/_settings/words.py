"""The words that settings take, and the settings of one host. This imports no Scrapy."""

from dataclasses import dataclass

from .._text import Word


class FailurePolicy(Word):
    RFC9309 = "rfc9309"
    OPEN = "open"
    CLOSED = "closed"


class BackOff(Word):
    ASKED = "asked"
    ALWAYS = "always"
    OFF = "off"


class Keep(Word):
    UNAVAILABLE = "unavailable"
    DRIFT = "drift"
    DISALLOWED = "disallowed"


class UsageFileKind(Word):
    TDMREP = "tdmrep"
    RSL = "rsl"


class CloseOn(Word):
    DRIFT = "drift"
    UNAVAILABLE = "unavailable"
    DISALLOWED = "disallowed"
    BLOCKED = "blocked"


class CloseScope(Word):
    SPIDER = "spider"
    ORIGIN = "origin"


class Purpose(Word):
    SEARCH = "search"
    AI_INPUT = "ai-input"
    AI_TRAIN = "ai-train"


@dataclass(frozen=True)
class UsagePolicy:
    """What a crawl is for, and the other crawlers' tokens whose groups it obeys for that."""

    purposes: frozenset[Purpose] = frozenset()
    also_obey: frozenset[str] = frozenset()


class UsageAction(Word):
    WITHHOLD = "withhold"
    DROP_ITEMS = "drop_items"


class PaceBy(Word):
    HOST = "host"
    DOMAIN = "domain"


@dataclass(frozen=True, slots=True)
class HostSettings:
    """The settings that apply to one host."""

    seconds: float
    failure_policy: FailurePolicy
    min_delay: float
    max_stale: float
    hold: float
    #: None is "always", but for a 429 that need not be about our rate.
    backoff: BackOff | None = None
    #: The name under which it shares its pace with other hosts.
    pace_group: str | None = None
