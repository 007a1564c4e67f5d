"""Telling the other workers why a host is not due, by holding it in Redis."""

from collections.abc import Callable
from dataclasses import dataclass

from .._pace.host import Host
from .._pace.link import QueueLink
from .._pace.waiting import WaitReason
from .script import QueueScript

#: The pace of a host whose requests may go side by side.
FREE = "free"
_ASK_AGAIN_SECONDS = 0.05
#: How long a host stays shut after Redis has said that it is another worker's turn. That is
#: longer than it takes to ask again, even in a busy process.
_WAIT_FOR_TURN_SECONDS = 0.5


@dataclass(slots=True)
class _Hold:
    #: None while we hold the host only because we have popped one of its requests.
    why: WaitReason | None
    #: Whether every worker that held the host before us has let go.
    has_turn: bool
    #: The origin of the request that was popped.
    origin: str = ""


class Holds:
    """No worker pops from a host or an origin while any worker holds it."""

    def __init__(self, link: QueueLink, script: QueueScript, wake_in: Callable[[float], None]):
        self._pacer, self._now = link.pacer, link.runtime.monotonic
        self._script = script
        self._wake_in = wake_in
        self._hosts: dict[str, _Hold] = {}
        #: By host: why each origin waits for its rules, and how many of those are in an outage.
        self._origins: dict[str, tuple[dict[str, WaitReason | None], int]] = {}

    def names(self) -> list[str]:
        origins = [origin for held, _ in self._origins.values() for origin in held]
        return [*self._hosts, *origins]

    def note_popped(self, name: str, origin: str) -> None:
        """A pop holds a host unless it is known to have no pace."""
        self._hosts[name] = _Hold(why=None, has_turn=True, origin=origin)

    def update(self, host: Host) -> None:
        # In this order, so that no worker can pop between one hold and the next.
        ready = self._hold_origins(host)
        self._update_host(host)
        for origin in ready:
            self._script.change("let_go", origin)
            self._wake_in(0)

    def _hold_origins(self, host: Host) -> list[str]:
        """Hold those that wait for rules. Returns those that no longer do."""
        before, in_outage = self._origins.get(host.name, ({}, 0))
        if (len(before), in_outage) == (len(host.awaiting), len(host.in_outage)):
            return []  # a host can have thousands of origins, so we compare only the counts
        why = {origin: host.why_origin_held(origin) for origin in host.awaiting}
        for origin, reason in why.items():
            if reason is not before.get(origin):
                self._script.change("hold", origin, str(reason))
        if why:
            self._origins[host.name] = why, len(host.in_outage)
        else:
            del self._origins[host.name]
        return [origin for origin in before if origin not in why]

    def _update_host(self, host: Host) -> None:
        why, hold = host.why_held(self._now()), self._hosts.get(host.name)
        if why is not None:
            self._hold(host, why)
        elif hold is None:
            if host.is_limited:  # such as by a pause that another worker has told us of
                self._let_go(host, origin="")
        # Another worker may know of a limit that we do not, so a popped request goes alone.
        elif hold.why is not None or not host.load:
            del self._hosts[host.name]
            self._let_go(host, hold.origin)

    def _hold(self, host: Host, why: WaitReason) -> None:
        """A request that has waited for its rules, or comes from outside the scheduler, has no
        turn from a pop. It waits for the workers that held the host first, and then for its gap."""
        hold = self._hosts.setdefault(host.name, _Hold(why=None, has_turn=False))
        needs_turn = host.is_limited and not hold.has_turn
        if why is hold.why and not needs_turn:
            return
        hold.why = why
        due_in_ms = self._script.ask("hold", host.name, str(why))
        if not needs_turn:
            return
        if due_in_ms is not None and due_in_ms < 0:
            host.not_before = self._now() + _WAIT_FOR_TURN_SECONDS
            self._pacer.reconsider_in(_ASK_AGAIN_SECONDS, host)
        else:
            hold.has_turn = True
            host.not_before = self._now() + (due_in_ms or 0) / 1000

    def _let_go(self, host: Host, origin: str) -> None:
        pace, rest = host.why_limited(self._now()), host.rest(self._now())
        if pace is None and not host.is_known:
            self._script.change("let_go", host.name)
        else:
            gap_ms = host.gap * 1000
            self._script.change(
                "set_pace", host.name, rest * 1000, str(pace or FREE), gap_ms, origin
            )
        self._wake_in(rest)
