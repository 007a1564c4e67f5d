"""Surfaces beside the rules, as ``scrapy robots`` and ``scrapy robots drift`` both show them."""

from collections import Counter
from dataclasses import replace

from .._cli import output
from .._cli.targets import NOWHERE
from .._gate.decision import rule_fields
from .._gate.reasons import rule_words
from .._robotstxt.groups import Group
from .._rules.effective import EffectiveRules
from . import drift
from .drift import DECLARED, Kind, Overlaps
from .registry import Registry, Surface, example_url

_OVERLAPS_LISTED = 10


class Comparison:
    def __init__(self, surfaces: Registry, surface: Surface, origin: str, group: Group) -> None:
        self.surface = surface
        self.drift, self.is_proven = drift.examine(surfaces, surface, origin, group)
        #: The witness of its drift, or else its example.
        self._url = example_url(surface, origin)
        self.rule = group.deciding_rule(self._url)
        self._overlaps = Overlaps()
        if self.is_proven and group.permits(self._url) == surface.allowed:
            self._overlaps = drift.overlaps_of(surfaces, surface, origin, group)
            self.is_proven = bool(self.drift or self._overlaps.is_complete or self._overlaps.urls)
        #: Rules that reach only into gaps that have no type, each with a witness.
        self.overlaps = list(self._overlaps.urls.items())[:_OVERLAPS_LISTED]
        if self.drift is not None:
            self._url, self.rule, self.overlaps = self.drift.url, self.drift.rule, []

    def fields(self) -> dict[str, object]:
        return {
            "name": self.surface.name,
            "template": self.surface.template,
            "declared_allowed": self.surface.allowed,
            "url": self._url,
            "allowed": self.surface.allowed != bool(self.drift),
            "rule": rule_fields(self.rule),
            "drift": self.drift and self.drift.kind,
            "overlaps": [{"url": url, "rule": rule_fields(rule)} for rule, url in self.overlaps],
            "proven": self.is_proven,
            "to_accept": [rule.text for rule in self._overlaps.rules],
        }

    def row(self) -> tuple[str, ...]:
        state = "-" if self.is_proven else "unknown"
        if self.drift is not None:
            state = drift.in_a_word(self.drift)
        return self.surface.name, DECLARED[self.surface.allowed], state, rule_words(self.rule)

    def print_finding(self, refused: int | None) -> None:
        """What happened, what it cost, and what to do."""
        surface, found, to_accept = self.surface, self.drift, self._overlaps.rules
        cost = []
        if refused:
            cost.append(f"  Rules refuse {refused} of the listed URLs on this surface.")
        elif refused == 0 and surface.allowed:
            cost.append("  None of the listed URLs on this surface is refused.")
        if found is not None:
            output.say(f"Drift: {drift.what_happened(found)}.", *cost)
            if refused and found.kind is Kind.PARTIAL:
                found = replace(found, was_requested=True)  # so that `accept` is not advised
            output.say(f"  {drift.next_step(found, to_accept)}.")
        elif self.overlaps:
            lines = [f"    {url} ({rule_words(rule)})" for rule, url in self.overlaps]
            if more := len(self._overlaps.urls) - len(lines):
                lines.append(f"    and {more} more")
            output.say(
                f"Overlap: surface '{surface.name}' has a gap with no type, and some values "
                f"would make a URL that is {DECLARED[not surface.allowed]}:",
                *lines,
                *cost,
            )
            if to_accept and not refused:
                accept = drift.accept_argument(surface, to_accept)
                output.say(f"  That is no drift. To hide it, set {accept} on the surface.")
        elif not self.is_proven:
            output.say(
                f"Unknown: the rules are too intricate to check every URL that surface "
                f"'{surface.name}' could have. Its example agrees with them.",
                "  Check its real URLs with: scrapy robots drift --urls FILE",
            )


def compare(surfaces: Registry, rules: EffectiveRules) -> list[Comparison]:
    if rules.parsed is None:
        return []
    origin, group = rules.origin.removeprefix(NOWHERE), rules.parsed.group
    return [Comparison(surfaces, surface, origin, group) for surface in surfaces.of(rules.origin)]


def print_all(rows: list[Comparison], refused: Counter[Surface | None] | None = None) -> None:
    """*refused* counts the listed URLs that rules refuse, by surface. It is None with no list."""
    output.table(("surface", "declared", "drift", "decided by"), [row.row() for row in rows])
    for row in rows:
        row.print_finding(None if refused is None else refused[row.surface])
