"""Getting an origin's newest record: from the store, or from the site, once for a whole fleet."""

from dataclasses import dataclass, replace

from .._robotstxt.agent import product_token
from .._runtime import Runtime, Wait
from .._settings.config import Config
from .._settings.mode import Mode
from .._settings.words import FailurePolicy, HostSettings
from ..stores._client import LEASE_SECONDS, StoreClient
from . import outages, policy
from .baselines import Baselines
from .context import FetchContext, UserAgents
from .fetch import RobotsSource
from .outages import SharedOutage
from .outcome import Denied, Failed, Outcome
from .record import Record, RobotsFile, key_of
from .web_pages import has_rules, web_page_failure

_LEASE_POLL_SECONDS = 0.1
#: A worker's timer and the store's clock differ by a little.
_EARLY_SECONDS = 0.02
#: A record stays in the store at least this long past its TTL, for rules_changed.
_KEEP_SECONDS = 30 * 86400
#: How long other workers can still hear that rules have changed.
_NOTICE_SECONDS = 60.0


@dataclass(slots=True)
class LoadJob:
    """Whose rules to load, and how."""

    origin: str
    user_agent: str
    context: FetchContext
    settings: HostSettings
    #: Set when the crawl closes. Under Twisted, the cancelled fetch looks like a failed one.
    is_cancelled: bool = False

    @property
    def outage_key(self) -> str:
        """What is a failure under the closed policy, or without a login, may be none otherwise."""
        kind = "outage"
        if self.settings.failure_policy is FailurePolicy.CLOSED:
            kind += ":closed"
        if self.context.login is not None:
            kind += ":login"
        return key_of(self.origin, self.user_agent, kind)

    @property
    def store_seconds(self) -> float:
        """How long the store keeps the record."""
        return self.settings.seconds + max(self.settings.max_stale, _KEEP_SECONDS)


@dataclass(frozen=True, slots=True)
class Loaded:
    #: The User-Agent that the site saw, which a middleware may have changed.
    user_agent: str
    #: The newest record that there is. After a failure it is out of date.
    record: Record | None
    #: The record to compare it with, for rules_changed.
    baseline: Record | None = None
    failure: Failed | None = None
    #: The outage as the fleet has it.
    shared: SharedOutage | None = None
    #: Whether this worker asked the site itself.
    is_from_site: bool = False


@dataclass
class Loader:
    runtime: Runtime
    config: Config
    mode: Mode
    agents: UserAgents
    source: RobotsSource
    store: StoreClient
    #: None for usage files, whose changes are not reported.
    baselines: Baselines | None
    #: What marks its keys in the store. robots.txt has none.
    kind: str = ""

    async def load(self, job: LoadJob, known: Record | None) -> Loaded:
        """*known* is the record in memory. Of the workers on one store, one asks the site."""
        lease = "fetch " + key_of(job.origin, job.user_agent)
        give_up_at = self.runtime.monotonic() + self.config.timeout + LEASE_SECONDS
        has_lease = not self.store.is_shared
        try:
            # The store is read once more after the lease is won: its last holder may have written.
            while True:
                known = await self.stored(job.origin, job.user_agent, known)
                if known is not None and self._is_usable(known, job):
                    baseline = await self._baseline(job, known, None)
                    return Loaded(job.user_agent, known, baseline)

                outage = await self._shared_outage(job)
                if outage is not None and outage.retry_in > _EARLY_SECONDS:
                    return Loaded(job.user_agent, known, failure=outage.failure, shared=outage)

                if has_lease or self.runtime.monotonic() > give_up_at:
                    return await self._share(job, await self._from_site(job, known), outage)
                taken_for = await self.store.acquire(lease)
                has_lease = taken_for == 0
                if not has_lease:
                    await self.runtime.wait(Wait(None, _LEASE_POLL_SECONDS))
        finally:
            self.store.release(lease)

    async def stored(self, origin: str, user_agent: str, known: Record | None) -> Record | None:
        """The newer of *known* and what the store has."""
        record = await self.store.get(origin, user_agent, self.kind)
        if record is None or record.user_agent != user_agent:
            return known
        cut_at = record.copy.cut_at if record.copy else None
        if cut_at and cut_at < self.config.max_bytes:
            return known  # it lacks rules that our own fetch would read
        if known is not None and record.checked_at < known.checked_at <= self.runtime.time():
            return known
        return record

    def announce_change(self, origin: str, user_agent: str) -> None:
        """Tell the other workers to read the store again."""
        self.store.post(["rules", origin, user_agent], _NOTICE_SECONDS)

    async def _baseline(
        self, job: LoadJob, newest: Record, replaced: Record | None
    ) -> Record | None:
        if self.baselines is None:
            return None
        return await self.baselines.for_record(job.origin, newest, replaced, job.store_seconds)

    def _is_usable(self, record: Record, job: LoadJob) -> bool:
        if self.mode.always_fetch or (job.context.login and not record.with_login):
            return False
        return policy.is_in_date(record, job.settings, self.runtime.time())

    @property
    def _shares_outages(self) -> bool:
        return self.store.is_shared and not self.mode.inquiry

    async def _shared_outage(self, job: LoadJob) -> SharedOutage | None:
        if not self._shares_outages:
            return None
        return await outages.read(self.store, job.outage_key)

    async def _share(self, job: LoadJob, loaded: Loaded, earlier: SharedOutage | None) -> Loaded:
        """Begin, extend or end the fleet's outage."""
        if not self._shares_outages or job.is_cancelled:
            return loaded
        if loaded.failure is not None:
            shared = await outages.extend(self.store, job.outage_key, earlier, loaded.failure)
            return replace(loaded, shared=shared)
        if earlier is not None:
            await self.store.delete(job.outage_key)
        return loaded

    async def _from_site(self, job: LoadJob, known: Record | None) -> Loaded:
        fetched = await self.source.fetch(job.origin, job.context, known.copy if known else None)

        user_agent = job.user_agent
        if fetched.user_agent not in (None, user_agent) and not job.context.is_final:
            user_agent = fetched.user_agent or ""
            self.agents.learn(job.context.user_agent, user_agent)
            known = await self._known_as(job.origin, user_agent, known)

        last_good = known.copy if known else None
        outcome = self._as_policy_reads_it(fetched.outcome, last_good, job.settings)
        if isinstance(outcome, Failed):
            if self.mode.always_fetch:
                known = None  # a stored copy that is still in date would hide the failure
            return Loaded(user_agent, known, failure=outcome, is_from_site=True)

        with_login = fetched.with_login or job.context.login is not None
        record = self._record(user_agent, outcome, last_good, with_login)
        baseline = await self._baseline(job, record, known)
        await self.store.put(job.origin, record, job.store_seconds, self.kind)
        return Loaded(user_agent, record, baseline, is_from_site=True)

    async def _known_as(self, origin: str, user_agent: str, known: Record | None) -> Record | None:
        """What is known for the User-Agent that a middleware put in place of the expected one."""
        if (stored := await self.stored(origin, user_agent, None)) is not None:
            return stored
        if known is not None and product_token(known.user_agent) == product_token(user_agent):
            return known
        return None

    def _as_policy_reads_it(
        self, outcome: Outcome, last_good: RobotsFile | None, settings: HostSettings
    ) -> Outcome:
        if isinstance(outcome, Denied) and settings.failure_policy is FailurePolicy.CLOSED:
            return Failed(outcome.reason)
        if isinstance(outcome, RobotsFile) and last_good is not None:
            return _unless_it_wipes_rules(outcome, last_good, settings)
        return outcome

    def _record(
        self,
        user_agent: str,
        outcome: RobotsFile | Denied,
        last_good: RobotsFile | None,
        with_login: bool,
    ) -> Record:
        if isinstance(outcome, Denied):
            return Record(user_agent, self.runtime.time(), last_good, outcome.reason, with_login)
        return Record(user_agent, outcome.fetched_at, outcome, None, with_login)


def _unless_it_wipes_rules(
    answer: RobotsFile, last_good: RobotsFile, settings: HostSettings
) -> RobotsFile | Failed:
    """A bot wall or a login page holds no rules, and that must not open the site.

    A site may really have replaced its file with such a page. That is believed once the
    last good copy is too old to stand in.
    """
    if answer.fetched_at - last_good.fetched_at >= settings.seconds + settings.max_stale:
        return answer
    failure = web_page_failure(answer)
    if failure is not None and has_rules(last_good):
        return failure
    return answer
