"""Pausing a host whose pages ask for it."""

from dataclasses import replace

from .._core import backoff
from .._core.backoff import BackOff
from .._scrapy.runtime import Runtime
from .pacer import Pacer, Turn


class Pauses:
    def __init__(self, runtime: Runtime, pacer: Pacer, longest: float) -> None:
        self._runtime = runtime
        self._pacer = pacer
        self._longest = longest

    def note_answer(self, turn: Turn, mode: BackOff, status: int, retry_after: float) -> float:
        """The length of the pause that this answer starts, or 0."""
        last, now = turn.host.throttle.pause, self._runtime.monotonic()
        seconds = backoff.seconds_to_pause(mode, status, retry_after, last, self._longest)
        if last is not None and not last.answers and not self._pacer.has_turn(turn):
            # It was on the wire when the pause began, so it can only lengthen that pause.
            if seconds and now + retry_after > last.until:
                longer = backoff.paused(None, retry_after, self._longest, now)
                self._pacer.set_pause(turn.host, replace(longer, gap=last.gap))
            return 0.0
        if seconds:
            self._pacer.set_pause(turn.host, backoff.paused(last, seconds, self._longest, now))
        elif last is not None:
            self._pacer.set_pause(turn.host, backoff.answered(last))
        return seconds
