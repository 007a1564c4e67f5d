"""Getting a document's newest record: from the store, or from the site, once for a whole fleet."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from .._origin import host_of
from .._robotstxt.agent import product_token
from .._runtime import Event, Wait
from .._settings.words import FailurePolicy
from ..stores._client import LEASE_SECONDS
from . import policy
from .context import FetchContext, Query
from .outcome import Denied, Failed
from .policy import EARLY_SECONDS, FORGET_OUTAGE_SECONDS, Outage, StoredOutage
from .record import Record, RobotsFile, key_of

if TYPE_CHECKING:
    from .cache import DocumentCache

_LEASE_POLL_SECONDS = 0.1
#: A record stays in the store at least this long past its TTL, for rules_changed.
_KEEP_RECORD_SECONDS = 30 * 86400
#: What a spider last went by is written anew this seldom, unless it changes.
_RENEW_BASELINE_SECONDS = 86400
#: The kind of key for a record whose replacement no crawl has reported yet.
_UNREPORTED = "unheard"


class Load:
    """One load of a document, in the background: what is wanted, and what has been found."""

    def __init__(
        self,
        cache: DocumentCache[Any],
        query: Query,
        context: FetchContext,
        record: Record | None,
        outage: Outage | None,
    ) -> None:
        self._cache, self._store = cache, cache.crawl.store
        self._runtime, self._config = cache.crawl.runtime, cache.crawl.config
        #: Its User-Agent is corrected if a middleware sends another than was expected.
        self.query = query
        self.context, self.settings = context, self._config.for_host(host_of(query.name))
        self.started_at = self._runtime.monotonic()
        #: The newest record that is known. After a failure it is out of date.
        self.record = record
        #: The stored record to compare it with, for rules_changed.
        self.baseline: Record | None = None
        #: The outage that this is a further try of.
        self.outage = outage
        #: The outage as the store has it, so that workers retry as one.
        self.shared_outage: Outage | None = None

        self.has_asked_site = False
        #: What went out on the wire, from the page or from a middleware.
        self.sent_user_agent: str | None = None
        self.sent_login = False

        self.task: Deferred[Any] | None = None
        #: Set when the crawl closes. Under Twisted, the cancelled fetch looks like a failed one.
        self.is_cancelled = False
        self.ended = Event()
        #: The document that its waiters go by. None if they must wait on.
        self.result: Any = None

    @property
    def last_good(self) -> RobotsFile | None:
        return self.record.copy if self.record else None

    @property
    def _keep_seconds(self) -> float:
        return self.settings.seconds + max(self.settings.max_stale, _KEEP_RECORD_SECONDS)

    def serves(self, query: Query) -> bool:
        return self.query.key == query.key and not (query.has_login and self.context.login is None)

    async def run(self) -> Failed | None:
        """Bring the record up to date, or say why not. Of a fleet, the lease's holder fetches."""
        store, outage_key = self._store, self._outage_key()
        lease = "fetch " + key_of(self.query.name, self.query.user_agent)
        give_up_at = self.started_at + self._config.timeout + LEASE_SECONDS
        # Each run on the default store asks for itself, so there is nobody to wait for.
        needs_lease = store.is_named
        has_lease = not needs_lease
        try:
            while True:  # the store is read again with the lease: its last holder may have written
                await self.read_store()
                if self.record is not None and self._is_usable(self.record):
                    self.baseline = await self._swap_baseline(self.record, None)
                    return None
                self.shared_outage = await self._read_outage(outage_key)
                if self.shared_outage is not None and not self._is_try_due(self.shared_outage):
                    return self.shared_outage.last
                if has_lease or self._runtime.monotonic() > give_up_at:
                    failure = await self._ask_site()
                    await self._share_outage(outage_key, failure)
                    return failure
                has_lease = await store.acquire(lease) == 0
                if not has_lease:
                    await self._runtime.wait(Wait(None, _LEASE_POLL_SECONDS))
        finally:
            if needs_lease:
                store.release(lease)

    # The record

    async def read_store(self) -> None:
        """Take the store's record, unless the load has a newer one."""
        cache, query, known = self._cache, self.query, self.record
        stored = await self._store.get(query.name, query.user_agent, cache.kind)
        if stored is None or stored.user_agent != query.user_agent:
            return
        if stored.copy and stored.copy.cut_at and stored.copy.cut_at < self._config.max_bytes:
            return  # it lacks rules that our own fetch would read
        is_known_good = known and not known.is_expired and (known.with_login or not query.has_login)
        if known and is_known_good and stored.checked_at < known.checked_at <= self._runtime.time():
            return
        denial = stored.denial
        if denial and isinstance(cache.interpret(self, Denied(denial), stored.copy), Failed):
            # It was stored under a laxer policy. Here the copy beside the denial still counts.
            stored = replace(stored, denial=None if stored.copy else denial, is_expired=True)
        is_from_earlier_run = self._store.is_default and stored.checked_at < cache.run_began_at
        if is_from_earlier_run and not cache.crawl.pacer.paused_for(query.origin):
            stored = replace(stored, is_expired=True)  # each run asks at first contact
        self.record = stored

    def _is_usable(self, record: Record) -> bool:
        if self._config.mode.always_fetch or (self.context.login and not record.with_login):
            return False
        return policy.is_in_date(record, self.settings, self._runtime.time())

    async def _ask_site(self) -> Failed | None:
        self.has_asked_site = True
        if (outage := self.shared_outage or self.outage) and outage.last.next_timeout:
            self.context = replace(self.context, timeout=outage.last.next_timeout)
        outcome = await self._cache.fetch(self)
        sent = self.sent_user_agent
        if sent is not None and sent != self.query.user_agent and not self.context.is_final:
            await self._change_agent(sent)

        outcome = self._cache.interpret(self, outcome, self.last_good)
        if isinstance(outcome, Failed):
            if self._config.mode.always_fetch:
                self.record = None  # a stored copy that is still in date would hide the failure
            return outcome
        user_agent, with_login = self.query.user_agent, self.sent_login or bool(self.context.login)
        if isinstance(outcome, Denied):
            now = self._runtime.time()
            record = Record(user_agent, now, self.last_good, outcome.reason, with_login)
        else:
            record = Record(user_agent, outcome.fetched_at, outcome, None, with_login)
        self.record, self.baseline = record, await self._swap_baseline(record, self.record)
        await self._store.put(self.query.name, record, self._keep_seconds, self._cache.kind)
        return None

    async def _change_agent(self, sent: str) -> None:
        """A middleware has put another User-Agent in place of the expected one."""
        self._cache.crawl.rules.agents.learn(self.context.user_agent, sent)
        known, self.record = self.record, None
        self.query = replace(self.query, user_agent=sent)
        await self.read_store()
        if self.record is None and known and product_token(known.user_agent) == product_token(sent):
            self.record = known

    async def _swap_baseline(self, newest: Record, replaced: Record | None) -> Record | None:
        """Store *newest* as the record that this spider went by last, and return the one before.

        Spiders and commands share records, so the first to fetch a change must not use up the
        news. It is kept by product token, so that a new version in the User-Agent hides nothing.
        """
        store, origin, keep = self._store, self.query.origin, self._keep_seconds
        if self._cache.kind or not store.is_shared or newest.denial is not None:
            return replaced
        user_agent, is_command = newest.user_agent, self._config.mode.inquiry
        # For a spider that has no baseline yet, a command keeps the record that it replaces.
        is_unreported = is_command and replaced and _body(replaced) != _body(newest)
        if replaced and is_unreported and not await store.get(origin, user_agent, _UNREPORTED):
            await store.put(origin, replaced, keep, _UNREPORTED)
        if is_command and not self._config.mode.always_fetch:
            return replaced  # of the commands, only drift has a baseline

        kind = f"{'drift' if is_command else 'crawl'}:{self._cache.crawl.rules.spider_name}"
        agent = self._config.agent_for(user_agent)
        seen = await store.get(origin, agent, kind)
        if seen is None and is_command:  # earlier releases kept it by the whole User-Agent
            seen = await store.get(origin, user_agent, kind)
        age = newest.checked_at - seen.checked_at if seen else math.inf
        is_news = seen is None or _body(seen) != _body(newest)
        if is_news or age > _RENEW_BASELINE_SECONDS:
            await store.put(origin, replace(newest, user_agent=agent), keep, kind)
        if is_news and (replaced or not self.has_asked_site):  # none is kept at a first contact
            unreported = await store.get(origin, user_agent, _UNREPORTED)
            if unreported is not None and not is_command:
                await store.delete(key_of(origin, user_agent, _UNREPORTED))
            replaced = unreported or replaced
        if seen is None:
            return replaced
        return seen if age > 0 else None

    # The outage that workers share

    def _outage_key(self) -> str:
        """What is a failure under the closed policy, or without a login, may be none otherwise."""
        closed = ":closed" if self.settings.failure_policy is FailurePolicy.CLOSED else ""
        login = ":login" if self.context.login else ""
        return key_of(self.query.name, self.query.user_agent, f"outage{closed}{login}")

    async def _read_outage(self, key: str) -> Outage | None:
        if not self._store.is_shared or self._config.mode.always_fetch:
            return None
        value, age = await self._store.get_json(key) or (None, 0.0)
        if value is None or (stored := StoredOutage.of(value)) is None:
            return None
        if age < 0:  # the clock was set back, and the wait must not grow by as much
            await self._store.put_json(key, value, stored.wait + FORGET_OUTAGE_SECONDS)
            age = 0.0
        left = stored.retry_after_left(age)
        if not left and (self._store.is_default or self._config.mode.inquiry):
            return None  # these try for themselves, unless the site has named a wait
        failure = Failed(stored.reason, None, left, stored.hopeless, stored.next_timeout)
        failed_at = self._runtime.monotonic() - age
        since, retry_at = failed_at - stored.lasted, failed_at + stored.wait
        return Outage(since, failed_at, stored.back_off, retry_at, failure)

    def _is_try_due(self, shared: Outage) -> bool:
        if shared.retry_at <= self._runtime.monotonic() + EARLY_SECONDS:
            return True
        # Our hold ends with one last try, unless the site has named a wait or another worker has
        # made a try since that end.
        ours = self.outage
        if ours is None or ours.retry_at != ours.hold_ends or shared.last.retry_after:
            return False
        return shared.failed_at < ours.hold_ends - EARLY_SECONDS

    async def _share_outage(self, key: str, failure: Failed | None) -> None:
        """Begin, extend or end the stored outage."""
        if not self._store.is_shared or self._config.mode.inquiry or self.is_cancelled:
            return
        if failure is None and self.shared_outage is not None:
            await self._store.delete(key)
        # In the default store, only a wait that the site has named binds the next run.
        elif failure is not None and (failure.retry_after or not self._store.is_default):
            now = self._runtime.monotonic()
            outage = self.shared_outage = policy.extend_outage(self.shared_outage, failure, now)
            wait = max(outage.back_off, failure.retry_after)
            times = outage.back_off, wait, now - outage.since, failure.retry_after
            stored = StoredOutage(1, failure.reason, failure.hopeless, *times, failure.next_timeout)
            await self._store.put_json(key, stored, wait + FORGET_OUTAGE_SECONDS)


def _body(record: Record) -> bytes | None:
    return record.copy.body if record.copy else None
