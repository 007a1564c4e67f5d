"""What ``scrapy robots drift`` found, and how it is printed."""

from dataclasses import dataclass, field

from .._gate.decision import rule_fields
from .._gate.reasons import rule_words
from .._robotstxt.change import RulesChange
from . import comparison, output
from .comparison import Compared
from .replay import Refusals
from .targets import NOWHERE


@dataclass
class Result:
    """For one spider on one site."""

    spider: str | None
    #: None if the spider has surfaces and no site is known for them.
    origin: str | None
    trouble: str | None = None
    rows: list[Compared] = field(default_factory=list)
    #: The site asks for a longer gap than ROBOTS_TTL_MAX_DELAY.
    is_too_slow: bool = False
    change: RulesChange | None = None
    refusals: Refusals = field(default_factory=Refusals)

    @property
    def has_drift(self) -> bool:
        return any(row.drift for row in self.rows)

    @property
    def may_overlap(self) -> bool:
        return any(row.listed_overlaps or not row.is_proven for row in self.rows)

    @property
    def has_news(self) -> bool:
        return bool(self.trouble or self.change or self.refusals.total or self.refusals.as_declared)

    def fields(self) -> dict[str, object]:
        change = self.change or RulesChange("", added=(), removed=())
        return {
            "spider": self.spider,
            "origin": None if self.origin == NOWHERE else self.origin,
            "trouble": self.trouble,
            "over_max_delay": self.is_too_slow,
            "surfaces": [row.fields() for row in self.rows],
            "added": [rule_fields(rule) for rule in change.added],
            "removed": [rule_fields(rule) for rule in change.removed],
            "turned": dict(change.surfaces),
            "refused": self.refusals.fields(),
            "refused_as_declared": self.refusals.as_declared,
        }

    def print(self) -> None:
        output.say(self._heading())
        if self.trouble is not None:
            output.say(self.trouble)
        if self.is_too_slow:
            output.say("Its pace is over ROBOTS_TTL_MAX_DELAY, so a crawl refuses every URL.")
        if self.change is not None:
            for rule in self.change.added:
                output.say(f"Added since the stored copy: {rule_words(rule)}")
            for rule in self.change.removed:
                output.say(f"Removed since the stored copy: {rule_words(rule)}")
        if self.rows:
            comparison.print_table(self.rows)
        if self.refusals.checked:
            comparison.print_findings(self.rows, self.refusals.by_surface())
        else:
            comparison.print_findings(self.rows)
        self.refusals.print()
        output.say()

    def _heading(self) -> str:
        who = self.spider or "The project"
        if self.origin is None:
            return who
        if self.origin == NOWHERE:
            return f"{who} on the saved file"
        return f"{who} on {self.origin}"


@dataclass
class Report:
    results: list[Result]
    #: None if no list was given.
    urls_checked: int | None = None
    #: The spiders that crawl without the middleware.
    not_covered: list[str] = field(default_factory=list)
    #: The spiders of which nothing was checked, since they have no surfaces.
    no_surfaces: list[str] = field(default_factory=list)

    def print_json(self) -> None:
        output.document(
            results=[result.fields() for result in self.results],
            not_covered=self.not_covered,
            no_surfaces=self.no_surfaces,
            urls_checked=self.urls_checked,
        )

    def print(self) -> None:
        for result in self.results:
            result.print()
        if self.not_covered:
            names = ", ".join(self.not_covered)
            output.say(f"Not covered, since they crawl without the middleware: {names}.")
        if self.no_surfaces:
            output.say(
                f"Not checked, since they declare no surfaces: {', '.join(self.no_surfaces)}. "
                "Learn some with: scrapy robots surfaces FILE --spider NAME"
            )
        rows = [row for result in self.results for row in result.rows]
        output.totals(self._main_totals(rows) | self._other_totals(rows))

    def _main_totals(self, rows: list[Compared]) -> dict[str, int]:
        totals = {"Surfaces compared": len(rows), "Drifted": sum(bool(row.drift) for row in rows)}
        if self.urls_checked is not None:
            totals["URLs checked"] = self.urls_checked
            totals["Now refused"] = sum(result.refusals.total for result in self.results)
        return totals

    def _other_totals(self, rows: list[Compared]) -> dict[str, int]:
        """Those that are shown only when they are not zero."""
        totals = {
            "Refused as declared": sum(result.refusals.as_declared for result in self.results),
            "With overlaps": sum(bool(row.listed_overlaps) for row in rows),
            "Unknown": sum(not row.is_proven for row in rows),
            "Changed files": sum(result.change is not None for result in self.results),
            "Sites not read": sum(result.trouble is not None for result in self.results),
        }
        return {name: count for name, count in totals.items() if count}
