"""One refresh of an origin's rules: from the store, or from the site, once for the whole fleet."""

from dataclasses import dataclass
from typing import NamedTuple

from .._core import policy
from .._core.agent import product_token
from .._core.answer import Denied, Failed
from .._core.policy import FailurePolicy, HostSettings
from .._core.record import Record, key_of
from .._scrapy.runtime import Runtime, Wait
from .._settings.config import Config
from ..stores._client import LEASE_SECONDS, StoreClient
from .context import FetchContext, UserAgents
from .fetch import Fetcher, SavedFile
from .news import News

_LEASE_POLL_SECONDS = 0.1
#: A record stays in the store at least this long past its TTL, for rules_changed.
_KEEP_SECONDS = 30 * 86400


@dataclass(slots=True)
class Order:
    """Whose rules to load."""

    origin: str
    user_agent: str
    context: FetchContext
    settings: HostSettings
    #: Set when the crawl closes. Under Twisted, the cancelled fetch looks like a failed one.
    is_cancelled: bool = False

    @property
    def keep(self) -> float:
        return self.settings.seconds + max(self.settings.max_stale, _KEEP_SECONDS)


class Loaded(NamedTuple):
    user_agent: str
    #: The newest record that there is. After a failure it is out of date.
    record: Record | None
    #: The record to compare it with, for rules_changed.
    last_heard: Record | None = None
    failure: Failed | None = None


@dataclass
class Loader:
    runtime: Runtime
    config: Config
    agents: UserAgents
    fetcher: Fetcher | SavedFile
    store: StoreClient
    news: News
    #: Ask the site even when the store has a record that is in date.
    always_fetch: bool = False

    async def stored(self, origin: str, user_agent: str, known: Record | None) -> Record | None:
        """The newer of *known* and what the store has."""
        record = await self.store.get(origin, user_agent)
        if record is None or record.user_agent != user_agent:
            return known
        if record.copy and record.copy.cut_at and record.copy.cut_at < self.config.max_bytes:
            return known  # it lacks rules that our own fetch would read
        is_newer = known is None or not record.checked_at < known.checked_at <= self.runtime.time()
        return record if is_newer else known

    async def load(self, order: Order, known: Record | None) -> Loaded:
        lease = "fetch " + key_of(order.origin, order.user_agent)
        give_up_at = self.runtime.monotonic() + self.config.timeout + LEASE_SECONDS
        is_our_turn = not self.store.is_shared
        try:
            # The store is read once more after the lease is won: its last holder may have written.
            while True:
                known = await self.stored(order.origin, order.user_agent, known)
                if known is not None and self._will_do(known, order):
                    heard = await self.news.last_heard(order.origin, known, None, order.keep)
                    return Loaded(order.user_agent, known, heard)
                if is_our_turn or self.runtime.monotonic() > give_up_at:
                    return await self._from_site(order, known)
                is_our_turn = not await self.store.acquire(lease)
                if not is_our_turn:
                    await self.runtime.wait(Wait(None, _LEASE_POLL_SECONDS))
        finally:
            self.store.release(lease)

    def _will_do(self, record: Record, order: Order) -> bool:
        if self.always_fetch or (order.context.login and not record.with_login):
            return False
        return policy.is_in_date(record, order.settings, self.runtime.time())

    async def _from_site(self, order: Order, known: Record | None) -> Loaded:
        origin, user_agent, settings = order.origin, order.user_agent, order.settings
        copy = known.copy if known else None
        outcome, sent_as, with_login = await self.fetcher.fetch(origin, order.context, copy)
        with_login = with_login or order.context.login is not None
        if sent_as is not None and sent_as != user_agent and not order.context.is_final:
            self.agents.learn(order.context.user_agent, sent_as)
            user_agent = sent_as
            known = await self.stored(origin, user_agent, None) or _if_same_agent(known, sent_as)
        if isinstance(outcome, Denied) and settings.failure_policy is FailurePolicy.CLOSED:
            outcome = Failed(outcome.reason)
        if isinstance(outcome, Failed):
            return Loaded(user_agent, known, failure=outcome)
        if isinstance(outcome, Denied):
            copy = known.copy if known else None
            record = Record(user_agent, self.runtime.time(), copy, outcome.reason, with_login)
        else:
            record = Record(user_agent, outcome.fetched_at, outcome, None, with_login)
        heard = await self.news.last_heard(origin, record, known, order.keep)
        await self.store.put(origin, record, order.keep)
        return Loaded(user_agent, record, heard)


def _if_same_agent(record: Record | None, user_agent: str) -> Record | None:
    same = record is not None and product_token(record.user_agent) == product_token(user_agent)
    return record if same else None
