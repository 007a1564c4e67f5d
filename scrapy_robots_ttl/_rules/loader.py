"""Getting a document's newest record: from the store, or from the site, once for a whole fleet."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
from twisted.internet.defer import Deferred

from .._robotstxt.agent import product_token
from .._runtime import Event, Wait
from .._settings.words import FailurePolicy, HostSettings
from ..stores._client import LEASE_SECONDS
from . import policy
from .context import FetchContext, Query
from .fetch import Fetched
from .outcome import Denied, Failed, Outcome
from .policy import FORGET_OUTAGE_SECONDS, Outage
from .record import Record, RobotsFile, key_of

if TYPE_CHECKING:
    from .rules import Rules

_LEASE_POLL_SECONDS = 0.1
#: A worker's timer and the store's clock differ by a little.
_EARLY_SECONDS = 0.02
#: A record stays in the store at least this long past its TTL, for rules_changed.
_KEEP_RECORD_SECONDS = 30 * 86400
#: What a spider last went by is written anew this seldom, unless it changes.
_RENEW_BASELINE_SECONDS = 86400
#: The kind of key for a record whose replacement no crawl has reported yet.
_UNREPORTED = "unheard"


class StoredOutage(NamedTuple):
    """Its times are seconds from when it was stored, since the workers' clocks need not agree."""

    format: Literal[1]
    reason: str
    hopeless: bool
    back_off: float
    wait: float
    lasted: float
    #: Earlier releases did not store it. There it shows as a wait that exceeds the back-off.
    retry_after: float | None = None
    next_timeout: float = 0.0

    @classmethod
    def of(cls, value: object) -> StoredOutage | None:
        try:
            return msgspec.convert(value, cls)
        except msgspec.ValidationError:
            return None

    def retry_after_left(self, age: float) -> float:
        named = self.retry_after
        if named is None:
            named = self.wait if self.wait > self.back_off else 0.0
        return max(named - age, 0.0)


@dataclass(slots=True)
class Load:
    """One load of a document, in the background: what is wanted, and what has been found."""

    query: Query
    #: The one that is expected, and then the one that the site saw, if a middleware changed it.
    user_agent: str
    context: FetchContext
    settings: HostSettings
    started_at: float
    #: The outage that this is a further try of.
    outage: Outage | None

    task: Deferred[Any] | None = None
    #: Set when the crawl closes. Under Twisted, the cancelled fetch looks like a failed one.
    is_cancelled: bool = False
    ended: Event = field(default_factory=Event)
    #: The document that its waiters go by. None if they must wait on.
    result: Any = None

    #: The newest record that is known. After a failure it is out of date.
    record: Record | None = None
    #: The stored record to compare it with, for rules_changed.
    baseline: Record | None = None
    failure: Failed | None = None
    #: The outage as the store has it, so that workers retry as one.
    shared_outage: Outage | None = None
    has_asked_site: bool = False

    @property
    def name(self) -> str:
        """What the document's keys in the store start with."""
        return self.query.url or self.query.origin

    @property
    def key(self) -> tuple[str, str]:
        return self.name, product_token(self.user_agent)

    def serves(self, query: Query) -> bool:
        return self.key == query.key and not (query.has_login and self.context.login is None)

    @property
    def keep_seconds(self) -> float:
        return self.settings.seconds + max(self.settings.max_stale, _KEEP_RECORD_SECONDS)


class Loader:
    def __init__(
        self,
        rules: Rules,
        kind: str,
        fetch: Callable[[Load, RobotsFile | None], Awaitable[Fetched]],
        interpret: Callable[[Load, Outcome, RobotsFile | None], Outcome],
    ) -> None:
        self._runtime, self._config, self._mode = rules.runtime, rules.config, rules.config.mode
        self._store, self._agents = rules.store, rules.agents
        self._kind, self._fetch, self._interpret = kind, fetch, interpret
        self._shares_outages = self._store.is_shared and not self._mode.inquiry
        self._reads_outages = self._store.is_shared and not self._mode.always_fetch
        self._is_paused = rules.is_paused
        self._run_began = self._runtime.time()
        self._spider_name = rules.spider_name

    async def run(self, load: Load) -> None:
        """Of the workers on one store, the one that holds the lease asks the site."""
        lease = "fetch " + key_of(load.name, load.user_agent)
        outage_key = _outage_key(load)
        give_up_at = self._runtime.monotonic() + self._config.timeout + LEASE_SECONDS
        # Each run on the default store asks for itself, so there is nobody to wait for.
        needs_lease = self._store.is_shared and not self._store.is_default
        has_lease = not needs_lease
        try:
            # The store is read once more after the lease is won: its last holder may have written.
            while not await self._is_settled_by_store(load, outage_key):
                if has_lease or self._runtime.monotonic() > give_up_at:
                    await self._ask_site(load)
                    await self._share_outage(load, outage_key)
                    return
                has_lease = await self._store.acquire(lease) == 0
                if not has_lease:
                    await self._runtime.wait(Wait(None, _LEASE_POLL_SECONDS))
        finally:
            if needs_lease:
                self._store.release(lease)

    async def _is_settled_by_store(self, load: Load, outage_key: str) -> bool:
        """Whether the store has a record that is in date, or an outage that is not due a try."""
        await self.read_record(load)
        if load.record is not None and self._is_usable(load.record, load):
            load.baseline = await self._baseline(load, load.record, None)
            return True
        outage = load.shared_outage = await self._read_outage(outage_key)
        if outage is not None and outage.retry_at > self._runtime.monotonic() + _EARLY_SECONDS:
            # Our last try needs one that was made at the end of our hold, if the site permits it.
            is_last = load.outage and load.outage.retry_at == load.outage.hold_ends
            is_older = load.outage and outage.failed_at < load.outage.hold_ends - _EARLY_SECONDS
            if outage.last.retry_after or not (is_last and is_older):
                load.failure = outage.last
        return load.failure is not None

    async def read_record(self, load: Load) -> None:
        """Take the store's record, unless the load has a newer one."""
        known, stored = load.record, await self._store.get(load.name, load.user_agent, self._kind)
        if stored is None or stored.user_agent != load.user_agent:
            return
        if stored.copy and stored.copy.cut_at and stored.copy.cut_at < self._config.max_bytes:
            return  # it lacks rules that our own fetch would read
        is_known_newer = (
            known is not None
            and not known.is_expired
            and (known.with_login or not load.query.has_login)
            and stored.checked_at < known.checked_at <= self._runtime.time()
        )
        if is_known_newer:
            return
        if stored.denial and isinstance(
            self._interpret(load, Denied(stored.denial), stored.copy), Failed
        ):
            # It was stored under a laxer policy. Here the copy beside the denial still counts.
            stored = replace(stored, denial=None if stored.copy else stored.denial, is_expired=True)
        is_from_earlier_run = self._store.is_default and stored.checked_at < self._run_began
        if is_from_earlier_run and not self._is_paused(load.query.origin):
            stored = replace(stored, is_expired=True)  # each run asks at first contact
        load.record = stored

    def _is_usable(self, record: Record, load: Load) -> bool:
        if self._mode.always_fetch or (load.context.login and not record.with_login):
            return False
        return policy.is_in_date(record, load.settings, self._runtime.time())

    async def _ask_site(self, load: Load) -> None:
        load.has_asked_site = True
        if (outage := load.shared_outage or load.outage) and outage.last.next_timeout:
            load.context = replace(load.context, timeout=outage.last.next_timeout)
        fetched = await self._fetch(load, load.record.copy if load.record else None)
        if fetched.user_agent not in (None, load.user_agent) and not load.context.is_final:
            await self._change_agent(load, fetched.user_agent or "")

        known = load.record
        last_good = known.copy if known else None
        outcome = self._interpret(load, fetched.outcome, last_good)
        if isinstance(outcome, Failed):
            load.failure = outcome
            if self._mode.always_fetch:
                load.record = None  # a stored copy that is still in date would hide the failure
            return

        with_login = fetched.with_login or load.context.login is not None
        if isinstance(outcome, Denied):
            now = self._runtime.time()
            record = Record(load.user_agent, now, last_good, outcome.reason, with_login)
        else:
            record = Record(load.user_agent, outcome.fetched_at, outcome, None, with_login)
        load.record, load.baseline = record, await self._baseline(load, record, known)
        await self._store.put(load.name, record, load.keep_seconds, self._kind)

    async def _change_agent(self, load: Load, sent: str) -> None:
        """A middleware has put another User-Agent in place of the expected one."""
        self._agents.learn(load.context.user_agent, sent)
        known, load.record, load.user_agent = load.record, None, sent
        await self.read_record(load)
        if load.record is None and known and product_token(known.user_agent) == product_token(sent):
            load.record = known

    async def _read_outage(self, key: str) -> Outage | None:
        found = await self._store.get_json(key) if self._reads_outages else None
        if found is None:
            return None
        value, age = found
        stored = StoredOutage.of(value)
        if stored is None:
            return None
        if age < 0:  # the clock was set back, and the wait must not grow by as much
            await self._store.put_json(key, value, stored.wait + FORGET_OUTAGE_SECONDS)
            age = 0.0
        left = stored.retry_after_left(age)
        failure = Failed(stored.reason, None, left, stored.hopeless, stored.next_timeout)
        if not left and (self._store.is_default or self._mode.inquiry):
            return None  # these try for themselves, unless the site has named a wait
        failed_at = self._runtime.monotonic() - age
        since, retry_at = failed_at - stored.lasted, failed_at + stored.wait
        return Outage(since, failed_at, stored.back_off, retry_at, failure)

    async def _share_outage(self, load: Load, key: str) -> None:
        """Begin, extend or end the stored outage."""
        if not self._shares_outages or load.is_cancelled:
            return
        failure, now = load.failure, self._runtime.monotonic()
        if failure is None and load.shared_outage is not None:
            await self._store.delete(key)
        # In the default store, only a wait that the site has named binds the next run.
        elif failure is not None and (failure.retry_after or not self._store.is_default):
            outage = load.shared_outage = policy.extend_outage(load.shared_outage, failure, now)
            wait = max(outage.back_off, failure.retry_after)
            stored = StoredOutage(
                1,
                failure.reason,
                failure.hopeless,
                outage.back_off,
                wait,
                now - outage.since,
                failure.retry_after,
                failure.next_timeout,
            )
            await self._store.put_json(key, stored, wait + FORGET_OUTAGE_SECONDS)

    async def _baseline(self, load: Load, newest: Record, replaced: Record | None) -> Record | None:
        """The record to compare *newest* with: the one that this spider went by last.

        Spiders and commands share records, so the first to fetch a change must not use up the
        news. It is kept by product token, so that a new version in the User-Agent hides nothing.
        """
        store, origin, agent = self._store, load.name, self._config.agent_for(newest.user_agent)
        is_command, keep = self._mode.inquiry, load.keep_seconds
        if self._kind or not store.is_shared or newest.denial is not None:
            return replaced
        # For a spider that has seen no record yet, a command keeps the one that it replaces.
        unreported = partial(store.get, origin, newest.user_agent, _UNREPORTED)
        if is_command and replaced and _body(replaced) != _body(newest) and not await unreported():
            await store.put(origin, replaced, keep, _UNREPORTED)
        if is_command and not self._mode.always_fetch:
            return replaced

        kind = f"{'drift' if is_command else 'crawl'}:{self._spider_name}"
        seen = await store.get(origin, agent, kind)
        if seen is None and is_command:  # earlier releases kept it by the whole User-Agent
            seen = await store.get(origin, newest.user_agent, kind)
        age = newest.checked_at - seen.checked_at if seen else math.inf
        is_news = seen is None or _body(seen) != _body(newest)
        if is_news or age > _RENEW_BASELINE_SECONDS:
            await store.put(origin, replace(newest, user_agent=agent), keep, kind)
        is_first_contact = load.has_asked_site and replaced is None
        older = await unreported() if is_news and not is_first_contact else None
        if older is not None and not is_command:
            await store.delete(key_of(origin, newest.user_agent, _UNREPORTED))
        if seen is None:
            return older or replaced
        return seen if age > 0 else None


def _outage_key(load: Load) -> str:
    """What is a failure under the closed policy, or without a login, may be none otherwise."""
    kind = "outage"
    if load.settings.failure_policy is FailurePolicy.CLOSED:
        kind += ":closed"
    if load.context.login is not None:
        kind += ":login"
    return key_of(load.name, load.user_agent, kind)


def _body(record: Record) -> bytes | None:
    return record.copy.body if record.copy else None
