"""The public record of a verdict, and the reasons that it can give."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from .._robotstxt.groups import Rule
from .._text import Word, timestamp

if TYPE_CHECKING:
    from .._surfaces.registry import Surface


class Reason(Word):
    __module__ = "scrapy_robots_ttl"

    ALLOWED = "allowed"
    NO_RULES = "no_rules"
    STALE = "stale"
    OVERRIDDEN = "overridden"
    FAIL_OPEN = "fail_open"
    META = "meta"
    DISALLOWED = "disallowed"
    RESERVED = "reserved"
    DECLARED_DISALLOWED = "declared_disallowed"
    UNDECLARED = "undeclared"
    MAX_DELAY = "max_delay"
    UNAVAILABLE = "unavailable"
    BACKOFF = "backoff"
    ORIGIN_CLOSED = "origin_closed"
    SKIPPED_CHECK = "skipped_check"


#: The request goes out although no rules have allowed it.
WITHOUT_CONSENT = frozenset({Reason.OVERRIDDEN, Reason.FAIL_OPEN, Reason.META})
#: The request goes out.
LETS_OUT = WITHOUT_CONSENT | {Reason.ALLOWED, Reason.NO_RULES, Reason.STALE}
#: A line of the site's own refuses the URL.
BY_RULE = frozenset({Reason.DISALLOWED, Reason.RESERVED})
#: These refusals are raised as RobotsUnavailable, and all others as RobotsDisallowed.
UNAVAILABLE = frozenset({Reason.UNAVAILABLE, Reason.BACKOFF})


@dataclass(frozen=True)
class Decision:
    """Whether a URL may be fetched, and on what grounds."""

    __module__ = "scrapy_robots_ttl"

    url: str
    agent: str
    allowed: bool
    reason: Reason
    rule: Rule | None
    surface: Surface | None
    #: The URL of the robots.txt.
    source: str
    #: These two are None when no copy of the file took part in the decision.
    fetched_at: datetime | None
    sha256: str | None
    #: The grounds in a few words, such as "line 4: Disallow: /search".
    why: str = field(default="", compare=False)

    def as_dict(self) -> dict[str, object]:
        """Plain JSON values, under the keys of ``scrapy robots check --format json``."""
        return {
            "url": self.url,
            "agent": self.agent,
            "allowed": self.allowed,
            "reason": self.reason.value,
            "rule": rule_fields(self.rule),
            "surface": self.surface and self.surface.name,
            "source": self.source,
            "fetched_at": self.fetched_at and timestamp(self.fetched_at),
            "sha256": self.sha256,
            "why": self.why,
        }


def rule_fields(rule: Rule | None) -> dict[str, object] | None:
    """A rule as JSON, the same in the audit log and from every command."""
    if rule is None:
        return None
    return {"line": rule.line, "text": rule.text, "allow": rule.allow}
