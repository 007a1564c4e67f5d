"""Each host's gate, the requests on their way to it, and who goes next."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING

from .._core.gate import Gate
from .runtime import Bell, Wait

if TYPE_CHECKING:
    from scrapy import Request

    from .ledger import Grounds, Ledger
    from .runtime import Runtime
    from .store import Records

_MAX_IDLE_HOSTS = 10_000
_SWEEP_SECONDS = 0.05


class Stage(Enum):
    POPPED = auto()  # from our queue, and not yet in the middleware
    CHECKING = auto()
    PASSED = auto()  # through the gate, with later middlewares to come
    IN_SLOT = auto()  # where Scrapy's own delay and concurrency keep it
    DOWNLOADING = auto()


_PAST_GATE = (Stage.PASSED, Stage.IN_SLOT, Stage.DOWNLOADING)


class Host:
    __slots__ = ("gate", "has_timer", "is_known", "line", "name", "tickets")

    def __init__(self, name: str, last_ended: float) -> None:
        self.name = name
        self.gate = Gate(last_ended)
        #: Until a first request has been judged, the host may turn out to have a pace.
        self.is_known = False
        self.has_timer = False
        self.tickets = 0
        #: Those who wait in the middleware, in order, each with the bell that wakes it.
        self.line: dict[Ticket, Bell] = {}


class Ticket:
    """One request, from the queue or the middleware until it has left the downloader."""

    __slots__ = ("from_queue", "grounds", "has_lease", "host", "request", "slowdowns", "stage")

    def __init__(self, request: Request, host: Host, stage: Stage) -> None:
        self.request = request
        self.host = host
        self.stage = stage
        self.from_queue = stage is Stage.POPPED
        self.has_lease = False
        #: Why it passed the gate. It may yet be judged again, so the ledger hears when it leaves.
        self.grounds: Grounds | None = None
        #: The gate's count when it passed.
        self.slowdowns = 0


class Traffic:
    def __init__(self, runtime: Runtime, records: Records, ledger: Ledger) -> None:
        self._runtime = runtime
        self._records = records
        self._ledger = ledger
        self._hosts: OrderedDict[str, Host] = OrderedDict()
        # When the latest request to any forgotten host ended. A host that we do not know
        # counts from here, so forgetting one can lengthen a gap and never shorten it.
        self._forgotten_until = -math.inf
        # A list, since a spider can have one request object under way twice.
        self._tickets: dict[Request, list[Ticket]] = {}
        # Tickets whose request another middleware could end without a word to us.
        self._loose: set[Ticket] = set()
        self._is_sweeping = False
        #: Called with the name of a host whose load or readiness may have changed.
        self.listeners: list[Callable[[str], None]] = []

    @property
    def hosts_seen(self) -> int:
        return len(self._hosts)

    def load(self, name: str) -> int:
        host = self._hosts.get(name)
        return host.tickets if host else 0

    def count_from_now(self) -> None:
        """For a resumed job, whose last run may have asked any host a moment ago."""
        self._forgotten_until = self._runtime.monotonic()

    def has_let_through(self, name: str) -> bool:
        host = self._hosts.get(name)
        return host is not None and host.gate.in_flight > 0

    def is_due(self, name: str) -> bool:
        """Whether the queue may hand out a request. If not, the listeners hear when it may."""
        host = self._hosts.get(name)
        if host is None or (host.is_known and not host.gate.delay):
            return True
        if host.tickets:
            return False
        seconds = host.gate.opens_at() - self._runtime.monotonic()
        if seconds > 0 and not host.has_timer:
            host.has_timer = True
            self._runtime.later(seconds, lambda: self._fell_due(host))
        return seconds <= 0

    def _fell_due(self, host: Host) -> None:
        host.has_timer = False
        self._changed(host)
        self._runtime.wake_engine()

    def find(self, request: Request, stage: Stage) -> Ticket | None:
        for ticket in self._tickets.get(request, ()):
            if ticket.stage is stage:
                return ticket
        return None

    def popped(self, request: Request, name: str) -> None:
        self._loosen(self._issue(request, name, Stage.POPPED))

    def arrive(self, request: Request, name: str) -> Ticket:
        if request not in self._tickets:
            return self._issue(request, name, Stage.CHECKING)
        if earlier := self.find(request, Stage.PASSED):
            self.finish(earlier)  # a later middleware has sent it round again
        ticket = self.find(request, Stage.POPPED)
        if ticket is None:
            return self._issue(request, name, Stage.CHECKING)
        self._loose.discard(ticket)
        ticket.stage = Stage.CHECKING
        return ticket

    def _issue(self, request: Request, name: str, stage: Stage) -> Ticket:
        host = self._hosts.get(name)
        if host is None:
            self._forget_idle_hosts()
            host = self._hosts[name] = Host(name, self._forgotten_until)
        host.tickets += 1
        ticket = Ticket(request, host, stage)
        self._tickets.setdefault(request, []).append(ticket)
        return ticket

    def _forget_idle_hosts(self) -> None:
        for _ in range(min(len(self._hosts) - _MAX_IDLE_HOSTS, 2)):
            host = next(iter(self._hosts.values()))
            if host.tickets or host.gate.opens_at() > self._runtime.monotonic():
                self._hosts.move_to_end(host.name)
            else:
                self._forgotten_until = max(self._forgotten_until, host.gate.last_ended)
                del self._hosts[host.name]

    def set_delay(self, host: Host, origin: str, asked: float | None, floor: float) -> None:
        if host.gate.ask(origin, asked, floor) or not host.is_known:
            host.is_known = True
            host.has_timer = False
            self._changed(host)
            if self.listeners:
                self._runtime.wake_engine()

    def wait_for_turn(self, ticket: Ticket) -> Wait | None:
        """None when it is this request's turn as far as this process goes."""
        host = ticket.host
        if not host.gate.delay:
            return None
        bell = host.line.setdefault(ticket, Bell())
        if next(iter(host.line)) is not ticket:
            return Wait(bell)
        seconds = host.gate.opens_at() - self._runtime.monotonic()
        return Wait(bell, seconds) if seconds > 0 else None

    def needs_lease(self, ticket: Ticket) -> bool:
        return self._records.is_shared and ticket.host.gate.delay > 0 and not ticket.has_lease

    async def ask_fleet(self, ticket: Ticket) -> None:
        """Win the host's turn among all who share the store, or learn when to ask again."""
        gate = ticket.host.gate
        ticket.has_lease = True  # already, so that a cancellation gives it back
        taken_for = await self._records.acquire("pace " + ticket.host.name, margin=gate.delay)
        if taken_for:
            ticket.has_lease = False
            # A lease in use may end early, but then a whole delay follows: asking again
            # within one delay never misses the opening.
            gate.not_before = self._runtime.monotonic() + min(taken_for, max(gate.delay, 0.02))

    def step_aside(self, ticket: Ticket) -> None:
        """Leave the line, so as not to hold others up while waiting for something else."""
        self._give_back_lease(ticket, after=0)
        if ticket.host.line.pop(ticket, None):
            self._changed(ticket.host)

    def let_through(self, ticket: Ticket, grounds: Grounds) -> None:
        host = ticket.host
        host.gate.enter()
        ticket.stage, ticket.grounds, ticket.slowdowns = Stage.PASSED, grounds, host.gate.slowdowns
        self._loosen(ticket)
        if host.line:
            host.line.pop(ticket, None)
            self._changed(host)

    def take_back(self, ticket: Ticket) -> None:
        """Undo :meth:`let_through` for a request that has to be judged again."""
        ticket.host.gate.leave(self._runtime.monotonic(), sent=False)
        ticket.stage, ticket.grounds = Stage.CHECKING, None
        self._loose.discard(ticket)
        self._changed(ticket.host)

    def reached_downloader(self, request: Request) -> None:
        if ticket := self.find(request, Stage.PASSED):
            ticket.stage = Stage.IN_SLOT
            self._loose.discard(ticket)

    def left_downloader(self, request: Request) -> None:
        if ticket := self.find(request, Stage.DOWNLOADING) or self.find(request, Stage.IN_SLOT):
            self.finish(ticket)

    def ended(self, request: Request, *, sent: bool = True) -> None:
        """A middleware answered or raised. Past the gate, it may have asked the site itself."""
        if ticket := self.find(request, Stage.PASSED) or self.find(request, Stage.POPPED):
            self.finish(ticket, sent=sent)

    def finish(self, ticket: Ticket, *, sent: bool = True) -> None:
        host = ticket.host
        if ticket.grounds is not None:  # a later middleware has dealt with it
            self._ledger.let_out(ticket, ticket.grounds)
        tickets = self._tickets[ticket.request]
        tickets.remove(ticket)
        if not tickets:
            del self._tickets[ticket.request]
        self._loose.discard(ticket)
        host.tickets -= 1
        host.line.pop(ticket, None)
        is_past_gate = ticket.stage in _PAST_GATE
        if is_past_gate:
            host.gate.leave(self._runtime.monotonic(), sent=sent)
        elif ticket.stage is Stage.POPPED:
            host.is_known = True  # an earlier middleware answers for it: no need to go singly
        self._give_back_lease(ticket, after=host.gate.delay if is_past_gate and sent else 0)
        self._hosts.move_to_end(host.name)
        self._changed(host)

    def _give_back_lease(self, ticket: Ticket, after: float) -> None:
        if ticket.has_lease:
            ticket.has_lease = False
            self._records.release("pace " + ticket.host.name, after)

    def _changed(self, host: Host) -> None:
        if host.line:
            next(iter(host.line.values())).ring()
        for listener in self.listeners:
            listener(host.name)

    def _loosen(self, ticket: Ticket) -> None:
        self._loose.add(ticket)
        if not self._is_sweeping:
            self._is_sweeping = True
            self._runtime.later(_SWEEP_SECONDS, self._sweep_on_timer)

    def _sweep_on_timer(self) -> None:
        if self.sweep():
            self._runtime.wake_engine()
        self._is_sweeping = bool(self._loose)
        if self._is_sweeping:
            self._runtime.later(_SWEEP_SECONDS, self._sweep_on_timer)

    def sweep(self) -> bool:
        """Finish the tickets of requests that were replaced or cancelled."""
        gone = [t for t in self._loose if not self._runtime.is_in_downloader(t.request)]
        for ticket in gone:
            self.finish(ticket)
        return bool(gone)
