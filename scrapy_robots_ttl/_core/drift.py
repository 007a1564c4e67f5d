"""Drift: where the live rules and a spider's declarations disagree."""

from collections.abc import Iterable
from dataclasses import dataclass

from .rules import Group, Rule
from .surfaces import Surface, example_url
from .text import Word, shown


class Kind(Word):
    NARROWED = "narrowed"
    WIDENED = "widened"
    PARTIAL = "partial"


@dataclass(frozen=True)
class Drift:
    surface: Surface
    origin: str
    kind: Kind
    #: The surface's example, or for ``partial`` the request that was refused.
    url: str
    rule: Rule | None

    def __str__(self) -> str:
        declared, live = "allowed", "disallowed"
        if self.kind is Kind.WIDENED:
            declared, live = live, declared
        why = f" by {self.rule}" if self.rule else ""
        return (
            f"surface '{self.surface.name}' is {self.kind}: declared {declared}, "
            f"but {shown(self.url)} is {live}{why}"
        )


def kind_of(surface: Surface, example_is_allowed: bool) -> Kind | None:
    if example_is_allowed == surface.allowed:
        return None
    return Kind.NARROWED if surface.allowed else Kind.WIDENED


def drifts(surfaces: Iterable[Surface], origin: str, group: Group) -> list[Drift]:
    """The surfaces whose example gets another verdict than was declared."""
    found = []
    for surface in surfaces:
        url = example_url(surface, origin)
        if kind := kind_of(surface, group.allows(url)):
            found.append(Drift(surface, origin, kind, url, group.rule_for(url)))
    return found


class DriftTracker:
    """Remembers the drifts under way, so that each starts once and ends once."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], dict[tuple[str, Kind], Drift]] = {}

    def current(self) -> list[Drift]:
        return [drift for by_key in self._open.values() for drift in by_key.values()]

    def adopt(
        self, surfaces: Iterable[Surface], origin: str, agent: str, group: Group
    ) -> tuple[list[Drift], list[Drift]]:
        """The drifts that new rules start, and those that they end."""
        before = self._open.pop((origin, agent), {})
        after = {(d.surface.name, d.kind): d for d in drifts(surfaces, origin, group)}
        for key, drift in before.items():
            if key in after or (drift.kind is Kind.PARTIAL and not group.allows(drift.url)):
                after[key] = drift
        if after:
            self._open[origin, agent] = after
        started = [drift for key, drift in after.items() if key not in before]
        return started, [drift for key, drift in before.items() if key not in after]

    def refused(
        self, surface: Surface, origin: str, agent: str, url: str, rule: Rule | None
    ) -> Drift | None:
        """The partial drift that a rule's refusal of *url* starts, if it starts one."""
        if not surface.allowed:
            return None
        under_way = self._open.setdefault((origin, agent), {})
        if any((surface.name, kind) in under_way for kind in Kind):
            return None
        drift = Drift(surface, origin, Kind.PARTIAL, url, rule)
        under_way[surface.name, Kind.PARTIAL] = drift
        return drift
