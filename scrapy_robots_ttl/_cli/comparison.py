"""Surfaces beside the rules, as the listing and ``drift`` both show them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._gate.decision import rule_fields
from .._gate.reasons import rule_words
from .._robotstxt.groups import Group, Rule
from .._surfaces.drift import (
    Drift,
    Kind,
    Overlaps,
    accept_argument,
    examine,
    in_a_word,
    next_step,
    overlaps_of,
    what_happened,
)
from .._surfaces.registry import Registry, Surface, example_url
from . import output
from .targets import NOWHERE

_OVERLAPS_LISTED = 10
_DECLARED = {True: "allowed", False: "disallowed"}


@dataclass(frozen=True)
class Compared:
    surface: Surface
    #: Its example, or the witness of its drift.
    url: str
    allowed: bool
    rule: Rule | None
    drift: Drift | None
    is_proven: bool
    #: Without a drift, these reach only into gaps that have no type.
    overlaps: Overlaps

    @property
    def listed_overlaps(self) -> list[tuple[Rule | None, str]]:
        if self.drift is not None:
            return []
        return list(self.overlaps.urls.items())[:_OVERLAPS_LISTED]

    def fields(self) -> dict[str, object]:
        return {
            "name": self.surface.name,
            "template": self.surface.template,
            "declared_allowed": self.surface.allowed,
            "url": self.url,
            "allowed": self.allowed,
            "rule": rule_fields(self.rule),
            "drift": self.drift and self.drift.kind,
            "overlaps": [
                {"url": url, "rule": rule_fields(rule)} for rule, url in self.listed_overlaps
            ],
            "proven": self.is_proven,
            "to_accept": [rule.text for rule in self.overlaps.rules],
        }


def compare(surfaces: Registry, origin: str, group: Group) -> list[Compared]:
    # A saved file of no known site is compared on bare paths.
    site = origin.removeprefix(NOWHERE)
    return [_compared(surfaces, surface, site, group) for surface in surfaces.of(origin)]


def _compared(surfaces: Registry, surface: Surface, origin: str, group: Group) -> Compared:
    drift, is_proven = examine(surfaces, surface, origin, group)
    example = example_url(surface, origin)
    overlaps = Overlaps()
    if is_proven and group.permits(example) == surface.allowed:
        overlaps = overlaps_of(surfaces, surface, origin, group)
        is_proven = overlaps.is_complete or bool(overlaps.urls)
    if drift is None:
        rule = group.deciding_rule(example)
        return Compared(surface, example, surface.allowed, rule, None, is_proven, overlaps)
    return Compared(surface, drift.url, not surface.allowed, drift.rule, drift, True, overlaps)


def print_table(rows: Sequence[Compared]) -> None:
    output.table(
        ("surface", "declared", "drift", "decided by"),
        [
            (row.surface.name, _DECLARED[row.surface.allowed], _state(row), rule_words(row.rule))
            for row in rows
        ],
    )


def _state(row: Compared) -> str:
    if row.drift is not None:
        return in_a_word(row.drift)
    if not row.is_proven:
        return "unknown"
    return "-"


def print_findings(rows: Sequence[Compared], lost: Counter[str] | None = None) -> None:
    """For each surface: what happened, what it cost, and what to do.

    *lost* counts the listed URLs that rules refuse, by surface. It is None with no list.
    """
    for row in rows:
        if row.drift is not None:
            _print_drift(row, row.drift, lost)
        elif row.overlaps.urls:
            _print_overlaps(row, lost)
        elif not row.is_proven:
            output.say(
                f"Unknown: the rules are too intricate to check every URL that surface "
                f"'{row.surface.name}' could have. Its example agrees with them."
            )
            output.say("  Check its real URLs with: scrapy robots drift --urls FILE")


def _print_drift(row: Compared, drift: Drift, lost: Counter[str] | None) -> None:
    output.say(f"Drift: {what_happened(drift)}.")
    has_cost = _print_cost(row.surface, lost)
    if has_cost and drift.kind is Kind.PARTIAL:
        drift = replace(drift, was_requested=True)  # so that `accept` is not advised
    output.say(f"  {next_step(drift, row.overlaps.rules)}.")


def _print_overlaps(row: Compared, lost: Counter[str] | None) -> None:
    surface = row.surface
    output.say(
        f"Overlap: surface '{surface.name}' has a gap with no type, and some values "
        f"would make a URL that is {_DECLARED[not surface.allowed]}:"
    )
    for rule, url in row.listed_overlaps:
        output.say(f"    {url} ({rule_words(rule)})")
    if len(row.overlaps.urls) > _OVERLAPS_LISTED:
        output.say(f"    and {len(row.overlaps.urls) - _OVERLAPS_LISTED} more")
    has_cost = _print_cost(surface, lost)
    if row.overlaps.rules and not has_cost:
        accept = accept_argument(surface, row.overlaps.rules)
        output.say(f"  That is no drift. To hide it, set {accept} on the surface.")


def _print_cost(surface: Surface, lost: Counter[str] | None) -> bool:
    """Returns whether the surface has lost a listed URL."""
    if lost is None or not surface.allowed:
        return False
    if not lost[surface.name]:
        output.say("  None of the listed URLs on this surface is refused.")
        return False
    output.say(f"  Rules refuse {lost[surface.name]} of the listed URLs on this surface.")
    return True
