"""Surfaces beside the rules, as the listing and ``drift`` both show them."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.drift import Kind, kind_of
from .._core.rules import Group, Rule
from .._core.surfaces import Registry, Surface, example_url
from .._reporting.audit import rule_fields
from . import output
from .targets import NOWHERE


class Compared(NamedTuple):
    surface: Surface
    url: str
    allowed: bool
    rule: Rule | None
    drift: Kind | None

    def fields(self) -> dict[str, object]:
        return {
            "name": self.surface.name,
            "template": self.surface.template,
            "declared_allowed": self.surface.allowed,
            "url": self.url.removeprefix(NOWHERE),
            "allowed": self.allowed,
            "rule": rule_fields(self.rule),
            "drift": self.drift,
        }


def compare(surfaces: Registry, origin: str, group: Group) -> list[Compared]:
    rows = []
    for surface in surfaces.of(origin):
        url = example_url(surface, origin)
        allowed = group.allows(url)
        rows.append(Compared(surface, url, allowed, group.rule_for(url), kind_of(surface, allowed)))
    return rows


def print_table(rows: Sequence[Compared]) -> None:
    output.table(
        ("surface", "declared", "drift", "decided by"),
        [
            (
                row.surface.name,
                "allowed" if row.surface.allowed else "disallowed",
                row.drift or "-",
                output.rule_words(row.rule),
            )
            for row in rows
        ],
    )
