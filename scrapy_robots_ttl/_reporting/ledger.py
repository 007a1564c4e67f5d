"""Each request's outcome, entered once: in the audit log, the stats and the signals."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from .._core.decision import Checker, Decision, Judgement, Reason
from .._core.text import shown
from ..exceptions import RobotsDisallowed, RobotsUnavailable
from .audit import AuditLog
from .reporter import Reporter


@dataclass
class Ledger:
    _checker: Checker
    _report: Reporter
    _audit: AuditLog | None
    _audit_failed: Callable[[], None]

    def let_out(self, request: Request, judgement: Judgement, *, is_paced: bool) -> bool:
        """False if the audit log cannot be written."""
        if self._audit and not self._audited(judgement.decision(request.url), judgement):
            return False
        self._report.let_out(judgement.reason, judgement.surface, is_paced=is_paced)
        return True

    def refusal(self, request: Request, judgement: Judgement) -> IgnoreRequest:
        made, effective = judgement.decision(request.url), judgement.effective
        why = self._checker.explain(made, effective)
        self._audited(made, judgement)
        self._report.refused(request, made, effective, why)
        if made.reason is not Reason.UNAVAILABLE:
            return RobotsDisallowed(f"Forbidden by robots.txt: {shown(made.url)} is {why}", made)
        error = RobotsUnavailable(f"{shown(made.url)} is {why}", made)
        error.__cause__ = effective.error
        return error

    def _audited(self, made: Decision, judgement: Judgement) -> bool:
        try:
            if self._audit is not None:
                self._audit.record(made, judgement.effective.rules)
        except OSError as error:
            self._report.log(
                logging.ERROR, f"The audit log cannot be written, so the crawl stops: {error}"
            )
            self._audit_failed()
            return False
        return True
