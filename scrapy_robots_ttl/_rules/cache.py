"""Which rules are in force for an origin now, or what to wait for."""

from dataclasses import dataclass

from .._origin import host_of
from .._robotstxt.agent import product_token
from .._runtime import Runtime, Wait
from .._settings.config import Config
from .._settings.words import HostSettings
from . import policy
from .context import Query
from .effective import EffectiveRules
from .entries import Entries, Entry, Key
from .policy import Outage, RulesState
from .record import Record
from .refresher import Refresh, Refresher


@dataclass(frozen=True, slots=True)
class Pending:
    """There are no rules to go by yet."""

    wait: Wait
    #: The refresh that is under way. None between two tries of an outage.
    refresh: Refresh | None = None
    #: The outage that the request is held through, if that is why it waits.
    outage: Outage | None = None


@dataclass(frozen=True, slots=True)
class _Known:
    """What is known of an origin at one moment."""

    entry: Entry | None
    outage: Outage | None
    settings: HostSettings
    now: float

    @property
    def record(self) -> Record | None:
        return self.entry.record if self.entry else None


class RulesCache:
    def __init__(
        self, runtime: Runtime, config: Config, entries: Entries, refresher: Refresher
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._entries = entries
        self._refresher = refresher

    def consult(self, query: Query, awaited: Refresh | None = None) -> EffectiveRules | Pending:
        """What to go by now, or what to wait for. It starts a refresh if one is due.

        *awaited* is the refresh that the caller has just waited for. Its answer
        holds even if it was evicted or ran out in that instant, so that no cache
        size and no TTL can keep a request waiting for ever.
        """
        key, now = _key(query), self._runtime.time()
        entry = _as_seen_by(query, self._entries.get(key))
        if entry is not None and entry.is_in_date(now):
            return entry.effective
        if (fault := self._refresher.fault(key)) is not None:
            return fault

        settings = self._config.for_host(host_of(query.origin))
        known = _Known(entry, self._outage_for(query), settings, now)
        found = self._answer_from(query, known)
        if found is None and awaited is not None and awaited.answers(key, query):
            entry = _as_seen_by(query, awaited.entry)
            known = _Known(entry, awaited.outage, settings, awaited.ended_at or now)
            found = self._answer_from(query, known)
        return found or self._start_refresh(query, known)

    def _outage_for(self, query: Query) -> Outage | None:
        outage = self._refresher.outages.get(_key(query))
        if outage is not None and query.has_login and not outage.with_login:
            return None  # the fetch that failed had no login, so one with it may work
        return outage

    def _answer_from(self, query: Query, known: _Known) -> EffectiveRules | Pending | None:
        """None if the site or the store must be asked."""
        entry, outage = known.entry, known.outage
        state = policy.state(known.record, outage, known.settings, known.now)
        if state is RulesState.FETCH:
            return None
        if state in (RulesState.IN_DATE, RulesState.DENIED):
            assert entry is not None
            return entry.effective
        assert outage is not None
        if state is RulesState.HOLD:
            until = min(outage.retry_at, policy.hold_ends(outage, known.settings))
            return Pending(Wait(None, until - known.now), outage=outage)
        parsed = entry.parsed if entry and state is RulesState.STALE else None
        agent = self._config.agent_for(query.user_agent)
        return EffectiveRules(query.origin, agent, state, parsed, outage.last)

    def _start_refresh(self, query: Query, known: _Known) -> EffectiveRules | Pending:
        outage = known.outage
        refresh = self._refresher.start(_key(query), query, known.entry, outage)
        if outage is None or (known.entry is None and outage.has_record):
            return Pending(Wait(refresh.ended), refresh)

        # This is a further try in an outage. If it is slow to fail, it must not stretch the hold.
        state = policy.fallback(known.record, outage, known.settings, known.now)
        hold_ends = policy.hold_ends(outage, known.settings)
        if state is RulesState.HOLD:
            return Pending(Wait(refresh.ended, hold_ends - known.now), refresh, outage)
        if state is RulesState.UNAVAILABLE and refresh.started_at < hold_ends:
            agent = self._config.agent_for(query.user_agent)
            return EffectiveRules(query.origin, agent, state, trouble=outage.last)
        return Pending(Wait(refresh.ended), refresh)

    def is_in_memory(self, query: Query) -> bool:
        return self._entries.get(_key(query)) is not None

    def seconds_until_due(self, query: Query) -> float:
        """Until the origin's next fetch; 0 if it is due or nothing is known."""
        key, now = _key(query), self._runtime.time()
        if (fault := self._refresher.fault(key)) is not None:
            return fault.good_until - now
        if (outage := self._refresher.outages.get(key)) is not None:
            return max(outage.retry_at - now, 0)
        entry = self._entries.get(key)
        if entry is None or not entry.is_in_date(now):
            return 0
        return entry.effective.good_until - now

    def expire(self, origin: str, user_agent: str) -> None:
        """Another worker has stored changed rules."""
        key = (origin, product_token(user_agent))
        if (entry := self._entries.get(key)) is not None:
            self._entries.put(key, entry.expired())


def _key(query: Query) -> Key:
    return query.origin, product_token(query.user_agent)


def _as_seen_by(query: Query, entry: Entry | None) -> Entry | None:
    """If the cached robots.txt was fetched without credentials, fetch it again with them."""
    if entry is not None and query.has_login and not entry.record.with_login:
        return entry.expired()
    return entry
