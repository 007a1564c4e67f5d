"""Each request's outcome, entered once: in the audit log, the stats and the signals."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, NamedTuple

from .._core.decision import Basis, Decision, Judge, Reason, decision
from .._core.text import shown
from ..exceptions import RobotsDisallowed, RobotsUnavailable
from .audit import AUDIT_FAILED

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.exceptions import IgnoreRequest

    from .._core.surfaces import Surface
    from .audit import AuditLog
    from .closer import Closer
    from .pace import Ticket
    from .report import Reporter


class Grounds(NamedTuple):
    """A decision before it is spelled out."""

    reason: Reason
    surface: Surface | None
    basis: Basis


class Ledger:
    def __init__(
        self, judge: Judge, report: Reporter, audit: AuditLog | None, closer: Closer
    ) -> None:
        self._judge = judge
        self._report = report
        self._audit = audit
        self._closer = closer

    def let_out(self, ticket: Ticket, grounds: Grounds) -> bool:
        """False if the audit log has failed, which closes the crawl."""
        if self._audit is not None and not self._audited(
            decision(ticket.request.url, *grounds), grounds.basis
        ):
            return False
        self._report.let_out(grounds.reason, grounds.surface, is_paced=ticket.host.gate.delay > 0)
        return True

    def refusal(self, request: Request, grounds: Grounds) -> IgnoreRequest:
        made, basis = decision(request.url, *grounds), grounds.basis
        why = self._judge.explain(made, basis)
        self._audited(made, basis)
        self._report.refused(request, made, basis, why)
        if grounds.reason is not Reason.UNAVAILABLE:
            return RobotsDisallowed(f"Forbidden by robots.txt: {shown(made.url)} is {why}", made)
        error = RobotsUnavailable(f"{shown(made.url)} is {why}", made)
        error.__cause__ = basis.trouble.error if basis.trouble else None
        return error

    def _audited(self, made: Decision, basis: Basis) -> bool:
        try:
            if self._audit is not None:
                self._audit.record(made, basis.rules)
        except OSError as error:
            self._report.log(
                logging.ERROR, f"The audit log cannot be written, so the crawl stops: {error}"
            )
            self._closer.close(AUDIT_FAILED)
            return False
        return True
