"""Deciding what new rules and refused requests mean for the spider's surfaces."""

from dataclasses import dataclass, field

from .._gate.decision import BY_RULE, Decision
from .._robotstxt.groups import Group
from .._settings.words import CloseOn
from .._surfaces.drift import Drift, DriftTracker, examine
from .._surfaces.registry import Registry
from .._surfaces.report import SurfaceReport
from .closing import Closer
from .losses import Losses


@dataclass(eq=False)
class DriftWatch:
    _surfaces: Registry
    _closer: Closer
    _losses: Losses
    _report: SurfaceReport
    _tracker: DriftTracker = field(default_factory=DriftTracker)

    def rules_adopted(self, origin: str, agent: str, group: Group, before: Group | None) -> None:
        """It runs before any waiting request moves. *before* is given if the rules changed."""
        if before is not None:
            self._losses.note_change(origin, agent, before)
        started, ended = self._tracker.adopt(self._search(origin, group), origin, agent, group)
        for drift in ended:
            self._report.drift_ended(drift)
        for drift in started:
            self._start(drift, agent)

    def note_refusal(self, decision: Decision, origin: str) -> None:
        """A rule's refusal of a real request can be the first sign of a drift."""
        if decision.surface is None or decision.reason not in BY_RULE:
            return
        drift = self._tracker.refused(
            decision.surface, origin, decision.agent, decision.url, decision.rule
        )
        if drift is not None:
            self._start(drift, decision.agent)

    def log_table(self) -> None:
        self._report.log_table(self._tracker.current())

    def _search(self, origin: str, group: Group) -> list[Drift]:
        found = []
        for surface in self._surfaces.of(origin):
            drift, is_proven = examine(self._surfaces, surface, origin, group)
            if drift is not None:
                found.append(drift)
            if not is_proven:
                self._report.not_proven(surface, origin)
        return found

    def _start(self, drift: Drift, agent: str) -> None:
        self._report.drift_started(drift, agent)
        self._closer.note(CloseOn.DRIFT, drift.origin)
