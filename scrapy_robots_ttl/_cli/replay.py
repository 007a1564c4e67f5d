"""Listed URLs against today's rules. They wait on disk until their origin's rules are read."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .._gate.decision import BY_RULE, Decision, Reason, rule_fields
from .._gate.verdict import Verdict, VerdictPolicy, judge
from .._origin import origin_of
from .._robotstxt.groups import Rule
from .._rules.effective import EffectiveRules
from . import output
from .lists import Listed
from .targets import NOWHERE

#: After this many URLs the reactor gets a turn, or other origins' fetches would time out.
_BATCH = 200
_STOP_OR_DECLARE = (
    "Stop requesting the URLs that a rule refuses, or give them a surface with allowed=False. "
    "accept does not cover a real URL."
)
_NEXT_STEPS = {
    Reason.DISALLOWED: _STOP_OR_DECLARE,
    Reason.RESERVED: _STOP_OR_DECLARE,
    Reason.MAX_DELAY: "To crawl at the pace that the site asks for, raise ROBOTS_TTL_MAX_DELAY.",
    Reason.UNDECLARED: "Declare the URLs that are on no surface; see scrapy robots surfaces.",
    Reason.DECLARED_DISALLOWED: "To fetch what the site allows, declare its surface allowed=True.",
}


def is_too_slow(rules: EffectiveRules, policy: VerdictPolicy) -> bool:
    """Whether a crawl refuses every URL, since the site asks for too long a gap."""
    # No rule or declaration refuses this URL, so only the pace can.
    return judge(f"{rules.origin}/robots.txt", rules, policy).reason is Reason.MAX_DELAY


@dataclass(frozen=True)
class OriginCount:
    origin: str
    urls: int
    #: Whether an audit log shows that this very spider requested any of them.
    is_own: bool


class Spool:
    def __init__(self, listed: Iterable[Listed], spiders: set[str | None]) -> None:
        """A URL that none of *spiders* requested is handed to each of them."""
        self._db = sqlite3.connect("")  # a temporary file
        self._db.execute("CREATE TABLE urls (origin, spider, url)")
        self._db.executemany("INSERT INTO urls VALUES (?, ?, ?)", _rows(listed, spiders))
        self._db.execute("CREATE INDEX by_origin ON urls (origin, spider)")

    def counts(self, spider: str | None) -> Iterator[OriginCount]:
        query = (
            "SELECT origin, count(*), count(spider) FROM urls"
            " WHERE spider IS NULL OR spider = ? GROUP BY origin"
        )
        for origin, urls, own_urls in self._db.execute(query, (spider,)):
            yield OriginCount(origin, urls, is_own=own_urls > 0)

    def batches(self, origin: str, spider: str | None) -> Iterator[list[str]]:
        query = "SELECT url FROM urls WHERE origin = ? AND (spider IS NULL OR spider = ?)"
        cursor = self._db.execute(query, (origin, spider))
        while rows := cursor.fetchmany(_BATCH):
            yield [url.decode() for (url,) in rows]

    def close(self) -> None:
        self._db.close()


def _rows(
    listed: Iterable[Listed], spiders: set[str | None]
) -> Iterator[tuple[str, str | None, bytes]]:
    for one in listed:
        spider = one.spider if one.spider in spiders else None
        yield origin_of(one.url), spider, one.url.encode(errors="replace")


@dataclass(frozen=True)
class _Cause:
    reason: Reason
    surface: str | None
    rule: Rule | None


@dataclass
class Refusals:
    """Of one origin's listed URLs, how many a crawl would refuse, and why."""

    checked: int = 0
    #: Refused by a rule, on a surface that is declared disallowed: expected, and so no loss.
    as_declared: int = 0
    _counts: Counter[_Cause] = field(default_factory=Counter)
    _examples: dict[_Cause, Decision] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self._counts.total()

    def check(self, urls: list[str], rules: EffectiveRules, policy: VerdictPolicy) -> None:
        self.checked += len(urls)
        for url in urls:
            verdict = judge(url, rules, policy)
            if not verdict.allowed:
                self._count(verdict)

    def _count(self, verdict: Verdict) -> None:
        surface, parsed = verdict.surface, verdict.rules.parsed
        rule = None
        if verdict.reason in BY_RULE and parsed is not None:
            if surface is not None and not surface.allowed:
                self.as_declared += 1
                return
            rule = parsed.group.deciding_rule(verdict.url)
        cause = _Cause(verdict.reason, surface.name if surface else None, rule)
        self._counts[cause] += 1
        if cause not in self._examples:
            self._examples[cause] = verdict.decision()

    def by_surface(self) -> Counter[str]:
        """How many URLs the site's rules refuse on each surface."""
        lost: Counter[str] = Counter()
        for cause, count in self._counts.items():
            if cause.surface is not None and cause.reason in BY_RULE:
                lost[cause.surface] += count
        return lost

    def fields(self) -> list[dict[str, object]]:
        return [
            {
                "surface": cause.surface,
                "rule": rule_fields(self._examples[cause].rule),
                "urls": count,
                "url": self._examples[cause].url.removeprefix(NOWHERE),
                "reason": cause.reason,
            }
            for cause, count in self._counts.most_common()
        ]

    def print(self) -> None:
        if not self.total:
            return
        output.say(f"A crawl would now refuse {self.total} of the {self.checked} listed URLs:")
        rows = []
        for cause, count in self._counts.most_common():
            example = self._examples[cause]
            url = example.url.removeprefix(NOWHERE)
            rows.append((count, cause.surface or "-", example.why, url))
        output.table(("refused", "surface", "by", "such as"), rows)
        steps = (_NEXT_STEPS.get(cause.reason) for cause in self._counts)
        for step in dict.fromkeys(filter(None, steps)):
            output.say(step)
