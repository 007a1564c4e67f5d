"""Who waits and why, for ``waiting()`` and the periodic log line."""

import logging
import sys
from collections import Counter
from dataclasses import dataclass

from scrapy.settings import BaseSettings

from .._channels import Channels
from .._gate.commands import is_interactive
from .._pace.link import QueueLink
from .._pace.pacer import Pacer
from .._pace.throttle import HostThrottle
from .._pace.waiting import Waiting, WaitReason, summary
from .._runtime import Runtime, logger
from .keep import KeptRequests
from .state import RequestState, Stage
from .tracker import Tracker

_INTERACTIVE_SECONDS = 0.5
_LEVELS_THAT_SHOW_INFO = ("DEBUG", "INFO", logging.DEBUG, logging.INFO)


@dataclass(frozen=True)
class _Why:
    reason: WaitReason
    due_in: float | None = None


@dataclass
class WaitingReport:
    _runtime: Runtime
    _settings: BaseSettings
    _channels: Channels
    _pacer: Pacer
    _queues: QueueLink
    _tracker: Tracker
    _kept: KeptRequests

    def waiting(self) -> list[Waiting]:
        """The hosts with the most requests first."""
        counts: Counter[str] = Counter()
        reasons: dict[str, _Why] = {}
        for name, queued in self._queues.queued():
            counts[name] += queued.requests
            if queued.reason is not None:  # a shared queue knows of other workers' waits
                reasons[name] = _Why(queued.reason, queued.due_in)

        in_middleware = [state for state in self._tracker if state.stage is Stage.CHECKING]
        counts.update(state.host.name for state in in_middleware)
        reasons |= self._waits_for_rules(in_middleware)

        rows = self._kept_rows()
        for name, requests in counts.items():
            why = reasons.get(name) or self._wait_for_turn(name)
            if why is not None:
                rows.append(Waiting(name, requests, why.reason, why.due_in, self._asker(name, why)))
        return sorted(rows, key=lambda row: (-row.requests, row.host))

    def _waits_for_rules(self, states: list[RequestState]) -> dict[str, _Why]:
        """If a host has both, its outage is named and not its rules on their way."""
        reasons = {}
        for state in states:
            if state.visit.awaits_rules and state.outage is not None:
                next_try = max(state.outage.retry_at - self._runtime.time(), 0)
                reasons[state.host.name] = _Why(WaitReason.OUTAGE, next_try)
            elif state.visit.awaits_rules:
                reasons.setdefault(state.host.name, _Why(WaitReason.RULES))
        return reasons

    def _wait_for_turn(self, name: str) -> _Why | None:
        """None for a host whose requests wait only because the downloader is full."""
        host, now = self._pacer.hosts.get(name), self._runtime.monotonic()
        if host is None or not host.is_known:
            return None if self._pacer.can_load_rules() else _Why(WaitReason.RULES)
        throttle = host.throttle
        if not throttle.is_limited:
            return None
        due_in = throttle.gap if throttle.in_flight else max(throttle.opens_at() - now, 0)
        if throttle.delay and not throttle.paused_for(now):
            return _Why(WaitReason.PACE, due_in)
        return _Why(WaitReason.BACKOFF, max(throttle.paused_for(now), due_in))

    def _asker(self, name: str, why: _Why) -> str | None:
        """What asked for the wait, if this worker knows."""
        if name not in self._pacer.hosts:
            return None
        throttle = self._pacer.hosts[name].throttle
        if why.reason is WaitReason.PACE:
            return _asker_of_pace(throttle)
        if why.reason is WaitReason.BACKOFF and throttle.pause is not None:
            return throttle.pause.asked_by
        if why.reason is WaitReason.BACKOFF and throttle.quota is not None:
            return throttle.quota.field
        return None

    def _kept_rows(self) -> list[Waiting]:
        counts: Counter[str] = Counter()
        for origin, requests in self._queues.kept().items():
            counts[self._pacer.name_for(origin)] += requests
        checks = {
            self._pacer.name_for(origin): seconds
            for origin, seconds in self._kept.seconds_until_checks().items()
        }
        return [Waiting(name, n, WaitReason.KEPT, checks.get(name)) for name, n in counts.items()]

    # The log line

    def start_logging(self) -> None:
        interval = self._settings.getfloat("LOGSTATS_INTERVAL")
        if is_interactive():
            self._tell_of_new_waits(set())
        elif interval > 0:
            self._runtime.later(interval, lambda: self._log_every(interval))

    def _log_every(self, interval: float) -> None:
        self._runtime.later(interval, lambda: self._log_every(interval))
        if rows := self.waiting():
            self._channels.log(logging.INFO, self._line(rows))

    def _tell_of_new_waits(self, told: set[tuple[str, WaitReason]]) -> None:
        """Someone sits at ``scrapy fetch`` or ``shell``, perhaps with --nolog, and sees a hang."""
        rows = self.waiting()
        waits = {(row.host, row.reason) for row in rows}
        if waits - told and self._is_log_on_screen():
            self._channels.log(logging.INFO, self._line(rows))
        elif waits - told:
            print(self._line(rows), file=sys.stderr)
        self._runtime.later(_INTERACTIVE_SECONDS, lambda: self._tell_of_new_waits(waits))

    def _is_log_on_screen(self) -> bool:
        settings = self._settings
        if not settings.getbool("LOG_ENABLED") or settings["LOG_FILE"]:
            return False
        return settings["LOG_LEVEL"] in _LEVELS_THAT_SHOW_INFO and logger.isEnabledFor(logging.INFO)

    def _line(self, rows: list[Waiting]) -> str:
        hosts = self._pacer.hosts
        gaps = {row.host: hosts[row.host].throttle.gap for row in rows if row.host in hosts}
        return summary(rows, gaps)


def _asker_of_pace(throttle: HostThrottle) -> str | None:
    asker = throttle.delay_asked_by
    if asker is not None and "://" in asker:
        return f"{asker}/robots.txt"
    return asker
