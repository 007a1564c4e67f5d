"""Getting an origin's newest record: from the store, or from the site, once for the whole fleet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .._core import policy
from .._core.agent import product_token
from .._core.answer import Denied, Failed
from .._core.policy import FailurePolicy, Terms
from .._core.record import Record, key_of
from .runtime import Wait
from .store import LEASE_SECONDS

if TYPE_CHECKING:
    from .askers import Askers
    from .config import Config
    from .fetch import Fetcher, Route
    from .runtime import Runtime
    from .store import Records

_LEASE_POLL_SECONDS = 0.1
#: A record stays in the store at least this long past its TTL, for rules_changed.
_KEEP_SECONDS = 30 * 86400


class Loaded(NamedTuple):
    user_agent: str
    #: The newest record that there is. After a failure it is out of date.
    record: Record | None
    #: The record that the site's answer replaced.
    replaced: Record | None = None
    failure: Failed | None = None


@dataclass
class Loader:
    runtime: Runtime
    config: Config
    askers: Askers
    fetcher: Fetcher
    records: Records
    #: Ask the site even when the store has a record that is in date.
    always_fetch: bool = False

    async def stored(self, origin: str, user_agent: str, known: Record | None) -> Record | None:
        """The newer of *known* and what the store has."""
        record = await self.records.get(origin, user_agent)
        if record is None or record.user_agent != user_agent:
            return known
        if record.copy and record.copy.cut_at and record.copy.cut_at < self.config.max_bytes:
            return known  # it lacks rules that our own fetch would read
        is_newer = known is None or not record.checked_at < known.checked_at <= self.runtime.time()
        return record if is_newer else known

    async def load(
        self, origin: str, user_agent: str, route: Route, terms: Terms, known: Record | None
    ) -> Loaded:
        lease = "fetch " + key_of(origin, user_agent)
        give_up_at = self.runtime.monotonic() + self.config.timeout + LEASE_SECONDS
        is_our_turn = not self.records.is_shared
        try:
            # The store is read once more after the lease is won: its last holder may have written.
            while True:
                known = await self.stored(origin, user_agent, known)
                if known is not None and self._will_do(known, terms):
                    return Loaded(user_agent, known)
                if is_our_turn or self.runtime.monotonic() > give_up_at:
                    return await self._from_site(origin, user_agent, route, terms, known)
                is_our_turn = not await self.records.acquire(lease)
                if not is_our_turn:
                    await self.runtime.wait(Wait(None, _LEASE_POLL_SECONDS))
        finally:
            self.records.release(lease)

    def _will_do(self, record: Record, terms: Terms) -> bool:
        return not self.always_fetch and policy.is_in_date(record, terms, self.runtime.time())

    async def _from_site(
        self, origin: str, user_agent: str, route: Route, terms: Terms, known: Record | None
    ) -> Loaded:
        outcome, sent_as = await self.fetcher.fetch(origin, route, known.copy if known else None)
        if sent_as is not None and sent_as != user_agent and not route.is_final:
            self.askers.learn(route.user_agent, sent_as)
            user_agent = sent_as
            known = await self.stored(origin, user_agent, None) or _if_same_agent(known, sent_as)
        if isinstance(outcome, Denied) and terms.failure_policy is FailurePolicy.CLOSED:
            outcome = Failed(outcome.reason)
        if isinstance(outcome, Failed):
            return Loaded(user_agent, known, failure=outcome)
        if isinstance(outcome, Denied):
            record = Record(
                user_agent, self.runtime.time(), known.copy if known else None, outcome.reason
            )
        else:
            record = Record(user_agent, outcome.fetched_at, outcome)
        await self.records.put(origin, record, terms.seconds + max(terms.max_stale, _KEEP_SECONDS))
        return Loaded(user_agent, record, replaced=known)


def _if_same_agent(record: Record | None, user_agent: str) -> Record | None:
    same = record is not None and product_token(record.user_agent) == product_token(user_agent)
    return record if same else None
