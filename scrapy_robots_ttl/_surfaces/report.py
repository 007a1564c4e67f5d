"""What is told about surfaces: their counts, their drift, and the table at the close."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from .. import signals
from .._channels import Channels
from .._text import shown
from .drift import Drift, in_a_word, next_step, what_happened
from .learn import Learner
from .proposals import proposals
from .registry import Registry, Surface

_TEMPLATES_SHOWN = 5


class SurfaceReport:
    def __init__(self, channels: Channels, surfaces: Registry) -> None:
        self._channels = channels
        self._surfaces = surfaces
        self._undeclared = Learner(max_shapes=2000)

    def requested(self, surface: Surface | None, url: str) -> None:
        if surface is not None:
            self._channels.count(f"surface/{surface.name}/requests")
        elif self._surfaces:
            self._channels.count("undeclared")
            with suppress(ValueError):  # its host is not valid
                self._undeclared.add(url)

    def drift_started(self, drift: Drift, agent: str) -> None:
        self._channels.count(f"drift/{drift.kind}")
        cost = "It was found in the rules, before any request was refused"
        if drift.was_requested:
            cost = "That is the first request that it has cost"
        message = (
            f"Drift for agent '{shown(agent)}': {what_happened(drift)}. {cost}. {next_step(drift)}."
        )
        self._channels.log_limited(logging.WARNING, "drifts", message)
        self._channels.send(signals.surface_drifted, drift=drift)

    def drift_ended(self, drift: Drift) -> None:
        self._channels.log_limited(
            logging.INFO,
            "ends of drifts",
            f"Drift ended at {shown(drift.origin)}: the rules agree with surface "
            f"'{drift.surface.name}' again.",
        )
        self._channels.send(signals.surface_restored, drift=drift)

    def not_proven(self, surface: Surface, origin: str) -> None:
        self._channels.log_once(
            logging.WARNING,
            "surfaces that cannot be searched",
            (origin, surface.name),
            f"The rules of {shown(origin)} are too intricate to search for URLs of surface "
            f"'{surface.name}' that they refuse. No request is lost by that: each is still "
            "checked, and the first that is refused is reported as drift.",
        )

    def log_table(self, drifts: Sequence[Drift]) -> None:
        rows = [("surface", "declared", "requests", "refused", "drift")]
        rows += [self._row(surface, drifts) for surface in self._surfaces]
        width = max(len(row[0]) for row in rows)
        lines = [f"  {a:<{width}}  {b:<10}  {c:>8}  {d:>7}  {e}" for a, b, c, d, e in rows]
        lines += self._undeclared_lines()
        unused = [s.name for s in self._surfaces if s.allowed and not self._count(s, "requests")]
        if unused:
            lines.append(f"  Never used: {', '.join(unused)}")
        self._channels.log(logging.INFO, "\n".join(["Surfaces:", *lines]))

    def _row(self, surface: Surface, drifts: Sequence[Drift]) -> tuple[str, str, str, str, str]:
        words = sorted({in_a_word(drift) for drift in drifts if drift.surface.name == surface.name})
        return (
            surface.name,
            "allowed" if surface.allowed else "disallowed",
            str(self._count(surface, "requests")),
            str(self._count(surface, "refused")),
            ", ".join(words) or "-",
        )

    def _count(self, surface: Surface, what: str) -> int:
        return self._channels.counted(f"surface/{surface.name}/{what}")

    def _undeclared_lines(self) -> list[str]:
        requests = self._channels.counted("undeclared")
        if not requests:
            return []
        commonest = islice(proposals(self._undeclared.shapes()), _TEMPLATES_SHOWN)
        return [
            f"  Requests on no surface: {requests}. The commonest:",
            *(f"  {one.urls:>8}  {shown(one.surface.template)}" for one in commonest),
        ]
