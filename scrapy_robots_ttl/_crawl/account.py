"""The one account of fates. The audit log, the stats, the signals and the log all read from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._audit.log import AuditLog
from .._pace.backoff import PauseAsked
from .._reporting.fates import Fate, FateRecord
from .._reporting.requests import RequestReport
from .._reporting.setup import SetupReport
from .closing import AUDIT_FAILED, Closer
from .state import RequestState


@dataclass
class Account:
    _audit: AuditLog | None
    _requests: RequestReport
    _setup: SetupReport
    _closer: Closer
    #: True once a line could not be written. The crawl is then closing.
    has_failed: bool = False

    def enter(self, record: FateRecord, state: RequestState | None) -> None:
        """*state* is None for a request whose URL has no valid host."""
        audit_id = None
        if self._audit is not None:
            with self._closing_on_failure():
                audit_id = self._audit.write_decision(record)
        if self.has_failed and record.fate is Fate.SENT:
            return  # what cannot be shown to have been allowed is not sent

        if state is not None and record.fate not in (Fate.WITHHELD, Fate.DELIVERED):
            assert state.fate is None, f"{state.url} was {state.fate} and is now {record.fate}"
            state.fate, state.audit_id = record.fate, audit_id
        self._requests.report(record)

    def note_reply(self, state: RequestState, reply: int | BaseException) -> None:
        """*reply* is the status, or the error that came in its place."""
        if self._audit is not None and state.audit_id is not None:
            with self._closing_on_failure():
                self._audit.write_reply(state.audit_id, state.url, reply)

    def note_pause(self, state: RequestState, asked: PauseAsked) -> None:
        if self._audit is not None:
            with self._closing_on_failure():
                self._audit.write_pause(state.host.name, state.origin, state.url, asked)

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.has_failed = True
            self._setup.error(f"The audit log cannot be written, so the crawl stops: {error}")
            self._closer.halt(AUDIT_FAILED)
