"""When a host is due: the one policy that both queues go by.

A *host* here is a name that the pacer keeps one pace under: a host name, a registrable domain or
a group. It has one or more origins. A queue hands out a request when all of these hold:

- the host is not held (:meth:`DuePolicy.why_held`);
- its rest is over (:meth:`DuePolicy.rest`);
- the request's origin is not waiting for rules (:meth:`DuePolicy.why_origin_held`);
- the host is known, or the rules of another host can be loaded now.
"""

from .._runtime import Runtime
from .lanes import is_origin
from .pacer import Host, Pacer
from .waiting import WaitReason

#: How many origins of one host may wait for their robots.txt at once, outages apart.
MAX_ORIGINS_LOADING = 4
_MAX_JUDGED_ORIGINS = 10_000


class DuePolicy:
    def __init__(self, runtime: Runtime, pacer: Pacer) -> None:
        self._runtime = runtime
        self._pacer = pacer
        #: By host, the origins whose first request is out of the queue but not yet judged. The
        #: engine pops many requests before the first of them can ask for its rules.
        self._unjudged: dict[str, set[str]] = {}
        self._judged: set[str] = set()

    def name_for(self, origin: str) -> str:
        """The host whose pace the origin keeps."""
        if not is_origin(origin):
            return origin
        return self._pacer.name_for(origin)

    def host(self, name: str) -> Host | None:
        """None until a request of it has entered the downloader."""
        return self._pacer.hosts.get(name)

    def rank(self, host: Host | None) -> int:
        """Of the hosts that are due, the lowest goes next: the least busy, but before it an idle
        one whose rules were just loaded."""
        if host is None:
            return 0
        load = host.load
        if host.burst and not load:
            return -1
        return load

    def can_load_rules(self) -> bool:
        """If not, hosts that are not known stay in the queue."""
        return self._pacer.can_load_rules()

    def why_held(self, host: Host) -> WaitReason | None:
        """Why the host must wait for requests that it has in the downloader, if it must."""
        if self._origins_loading(host) >= MAX_ORIGINS_LOADING:
            return WaitReason.RULES
        if not (host.load or host.throttle.in_flight):
            return None
        if not host.is_known:  # it may turn out to have a pace, so one request goes first
            return WaitReason.RULES
        return self.why_limited(host)

    def why_limited(self, host: Host) -> WaitReason | None:
        """Why the host's requests go one at a time, if they do."""
        throttle = host.throttle
        if not throttle.is_limited:
            return None
        if throttle.delay and not throttle.paused_for(self._runtime.monotonic()):
            return WaitReason.PACE
        return WaitReason.BACKOFF

    def why_origin_held(self, host: Host, origin: str) -> WaitReason | None:
        """One request waits in the middleware for an origin's rules, and the others stay queued."""
        if origin in host.in_outage:
            return WaitReason.OUTAGE
        if origin in host.awaiting:
            return WaitReason.RULES
        if host.awaiting and not is_origin(origin):  # its requests can be of any origin
            return WaitReason.RULES
        return None

    def rest(self, host: Host) -> float:
        """Seconds until a host that is not held may be asked again."""
        if not host.throttle.is_limited:
            return 0.0
        now = self._runtime.monotonic()
        if host.throttle.refuses(now):
            return 0.0  # in a pause that is too long, requests leave the queue to be refused
        return max(host.throttle.opens_at() - now, 0.0)

    def is_due(self, host: Host) -> bool:
        """If it is not, the pacer's listeners hear of the host when that may have changed."""
        if self.why_held(host) is not None:
            return False
        seconds = self.rest(host)
        if seconds > 0:
            self.look_again(host, seconds)
        return seconds == 0

    def look_again(self, host: Host, seconds: float) -> None:
        """Have the pacer's listeners hear of the host after this long."""
        self._pacer.reconsider_in(seconds, host)

    def delay_requests(self, host: Host, seconds: float) -> None:
        """Hold back the limited host's requests that are in the downloader already, because
        another process has its turn."""
        host.throttle.not_before = self._runtime.monotonic() + seconds

    def note_popped(self, origin: str) -> None:
        if origin not in self._judged and is_origin(origin):
            self._unjudged.setdefault(self.name_for(origin), set()).add(origin)

    def note_judged(self, origin: str) -> None:
        """A request of the origin has met its fate, or has left the downloader."""
        if origin in self._judged or not is_origin(origin):
            return
        if len(self._judged) >= _MAX_JUDGED_ORIGINS:
            self._judged.clear()  # each is then counted once more, until its next request leaves
        self._judged.add(origin)
        name = self.name_for(origin)
        unjudged = self._unjudged.get(name, set())
        if origin not in unjudged:
            return
        host = self.host(name)
        if host is not None and self._origins_loading(host) >= MAX_ORIGINS_LOADING:
            self.look_again(host, 0)
        unjudged.discard(origin)
        if not unjudged:
            self._unjudged.pop(name, None)

    def _origins_loading(self, host: Host) -> int:
        """How many of the host's origins wait for robots.txt, or may be about to."""
        loading = len(host.awaiting) - len(host.in_outage)
        unjudged = self._unjudged.get(host.name)
        if unjudged is None:
            return loading
        unjudged -= {origin for origin in unjudged if origin in host.awaiting}
        if not unjudged or not host.load:
            del self._unjudged[host.name]
            return loading
        return loading + len(unjudged)
