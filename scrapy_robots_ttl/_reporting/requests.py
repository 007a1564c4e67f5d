"""The stats, the signal and the log line that each fate brings."""

import logging

from .. import signals
from .._channels import Channels
from .._gate.decision import UNAVAILABLE, Reason
from .._gate.reasons import sentence
from .._gate.verdict import Verdict
from .._settings.config import Config
from .._surfaces.report import SurfaceReport
from .fates import Fate, FateRecord

_STAT_OF = {
    Reason.ALLOWED: "allowed",
    Reason.NO_RULES: "allowed",
    Reason.STALE: "allowed",
    Reason.OVERRIDDEN: "overridden",
    Reason.FAIL_OPEN: "unchecked/fail_open",
    Reason.META: "unchecked/meta",
}
_SEQUEL = {
    Fate.REFUSED: "",
    Fate.KEPT: ", and is kept for later",
    Fate.WITHHELD: ", so its response is withheld",
}


class RequestReport:
    def __init__(self, channels: Channels, config: Config, surfaces: SurfaceReport) -> None:
        self._channels = channels
        self._config = config
        self._surfaces = surfaces

    def report(self, record: FateRecord) -> None:
        verdict = record.verdict
        if verdict is None:
            return
        if record.drops_items:
            self._channels.count("reserved")
            self._log_refusal(record, verdict, ", so its items are dropped")
            return
        if record.is_counted:
            self._count(record, verdict)
        if not verdict.allowed:
            self._log_refusal(record, verdict, _SEQUEL[record.fate])
        if record.fate in (Fate.REFUSED, Fate.WITHHELD):
            self._channels.send(
                signals.request_refused, request=record.request, decision=record.decision
            )

    def _count(self, record: FateRecord, verdict: Verdict) -> None:
        if record.fate is Fate.KEPT:
            self._channels.count("kept")
            return
        if verdict.allowed:
            self._channels.count(_STAT_OF[verdict.reason])
        else:
            self._count_refusal(verdict)
        if record.fate in (Fate.WITHHELD, Fate.DELIVERED):
            return  # the rest was counted with the request's own fate
        if not record.is_usage_file:
            self._surfaces.requested(verdict.surface, verdict.url)
        if verdict.reason is Reason.STALE:
            self._channels.count("cache/stale")
        if verdict.allowed and record.throttle is not None and record.throttle.delay:
            self._channels.count("paced")

    def _count_refusal(self, verdict: Verdict) -> None:
        if verdict.reason in UNAVAILABLE:
            self._channels.count("unavailable")
        else:
            self._channels.count_stock("forbidden")
        if verdict.reason is Reason.RESERVED:
            self._channels.count("reserved")
        if verdict.surface is not None:
            self._channels.count(f"surface/{verdict.surface.name}/refused")

    def _log_refusal(self, record: FateRecord, verdict: Verdict, sequel: str) -> None:
        """Once for each origin and cause."""
        decision = record.decision
        words = sentence(decision, verdict.rules, self._config.surfaces, self._config.max_delay)
        message = f"{words}{sequel}."
        if verdict.reason in UNAVAILABLE:
            level, kind, cause = logging.WARNING, "sites that cannot be asked", None
        else:
            level, kind = logging.INFO, "rules that refuse requests"
            cause = decision.rule.text if decision.rule else str(verdict.surface)
        if self._channels.is_first(kind, record.origin, verdict.reason, cause):
            self._channels.log_limited(
                level, kind, f"{message} Others like it are logged at DEBUG."
            )
        else:
            self._channels.log(logging.DEBUG, message)
