"""The gate: a request's whole way through the downloader, from top to bottom.

    1 enter -> 2 wait for the rules, judge, wait for the host's turn (after any wait: 2 again)
            -> 3 refuse, or keep for later
            -> 4 queue in Scrapy's slot -> 5 judge again, send -> 6 read the reply -> 7 leave

A request is *refused* when its verdict is no: the site's rules or the user's own declarations
forbid it, the rules still cannot be read after the hold, or the site is down or asks for too long
a wait. Where the scheduler outlives the run, some of those are *kept* there instead.

It *waits* for its origin's rules, for its host's turn (a Crawl-delay, a pause or a quota), and for
room under CONCURRENT_REQUESTS. Most requests do that in the scheduler, before they come here.

It is *sent* only if its verdict is still yes, and its turn still holds, as it leaves.

All that happens to it is noted in its Passage, which the stats, alarms and audit log read.
Scrapy calls ``enter``, ``check``, ``send`` and ``answered``; ``engine.py`` says how.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from weakref import ref

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.internet.defer import CancelledError

from .._limit import ConcurrencyLimit
from .._origin import is_another_url, is_http, is_robots_txt, origin_of
from .._rules.cache import Pending
from .._rules.context import has_login, user_agent_of
from .._rules.effective import EffectiveRules
from .._rules.loader import Load
from .._rules.policy import RulesState
from .._rules.walls import is_wall
from .._runtime import Wait
from .._settings.words import CloseOn
from . import asking, report, retries
from .closing import CrawlClosing
from .deadlocks import Deadlocks
from .decision import UNAVAILABLE, Reason
from .engine import Download
from .fetches import Fetches
from .passage import AsScheduled, Fate, Passage, Stage
from .responses import attach_decision, for_sitemaps, store_decision
from .verdict import Verdict, delay_to_obey, judge, judge_invalid

if TYPE_CHECKING:
    from .crawl import Crawl

#: The page that the running task is working on. A download that the task starts inherits it.
#: The reference is weak, since a connection inherits it too and outlives the page.
_CURRENT_PAGE: ContextVar[ref[Request] | None] = ContextVar("robots_ttl_page", default=None)


class _Recalled(Exception):
    """Takes a request out of its download slot, to be judged again. No middleware sees it."""


class Gate:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._config, self._engine, self._closer = crawl.config, crawl.engine, crawl.closer
        self._rules, self._pacer, self._pauses = crawl.rules, crawl.pacer, crawl.pauses
        #: The requests that are in the downloader now, except our own for robots.txt.
        self.passages: dict[Request, Passage] = {}
        self._fetches = Fetches(crawl)
        #: Scrapy's own count leaves out the requests that wait here, which may all wake at once.
        self._on_wire = ConcurrencyLimit(crawl.runtime, crawl.engine.concurrency)
        self._deadlocks = Deadlocks(crawl, self.passages, self._on_wire)

    # 1. It enters the downloader

    def enter(
        self, enqueue: Download, request: Request, from_scheduler: bool
    ) -> Awaitable[Response | Request]:
        """No coroutine, since the host must count the request before the engine takes another."""
        # A hop is a request of our own: for a robots.txt, a usage file, or a redirect of either.
        hop = None if from_scheduler else self._rules.hops.hop_of(request)
        if hop is not None and not hop.is_usage_file:
            return self._fetches.run(request)
        try:
            origin = origin_of(request.url)
        except ValueError:  # it is not HTTP, or check() will refuse it
            return self._engine.run_middlewares(enqueue, request)
        if request in self.passages:  # each of its downloads needs a passage of its own
            request = request.copy()
        passage = Passage(self._pacer.host_of(origin), origin, request, request.url)
        if from_scheduler:
            passage.as_scheduled = AsScheduled(request, self._crawl.runtime.name)
        elif (current := _CURRENT_PAGE.get()) and (page := current()):
            passage.note_parent(self.passages.get(page))
        if hop is not None:
            passage.is_usage_file = True
            hop.is_in_gate = passage.is_in_gate  # its time-out asks, and leaves our waits out
        self.passages[request] = passage
        self._pacer.arrive(passage)
        for listener in self._crawl.on_enter:
            listener(passage)
        if self._engine.has_other_components:
            self._deadlocks.watch()
        return self._pass(enqueue, passage)

    async def _pass(self, enqueue: Download, passage: Passage) -> Response | Request:
        """Scrapy runs its middlewares. Ours calls ``check``, and the last one the download slot."""
        result: Response | Request | BaseException
        try:
            to_slot = partial(self._queue_in_slot, enqueue, passage)
            result = await self._engine.run_middlewares(to_slot, passage.request)
        except (Exception, asyncio.CancelledError) as error:
            result = error
        if passage.stage in (Stage.IN_SLOT, Stage.ON_WIRE):
            passage.is_cancelled = True  # the slot downloads it all the same, so send() ends it
        else:
            result = await self._end(passage, result)
        if isinstance(result, BaseException):
            raise result
        return result

    # 2. Our middleware: the rules, the verdict and the turn

    async def check(self, request: Request) -> Request | Response | None:
        passage = self.passages.get(request)
        if passage is not None and passage.stage is Stage.ENTERED:
            return await self._admit(passage)
        if request in self._fetches.under_way or not is_http(request.url):
            return None
        try:
            origin_of(request.url)
        except ValueError as error:
            passage = Passage(self._pacer.host_of(""), "", request, request.url)
            passage.verdict = judge_invalid(request.url, error, self._crawl.policy)
            raise self.refuse(passage) from error
        # It has not entered the downloader, or is past this point: a component is only asking.
        await asking.raise_if_refused(self._crawl, request)
        return None

    async def _admit(self, passage: Passage) -> Request | Response | None:
        """None if it may go on. It is returned if it goes back to the scheduler; a refusal raises.

        After any wait it starts again from the top, so that it goes by the rules then in force.
        """
        self._begin_check(passage)
        try:
            while True:
                verdict = self._judge(passage, await self._wait_for_rules(passage))
                if not verdict.allowed:
                    return self.keep_or_refuse(passage)
                if is_robots_txt(passage.url) and (copy := for_sitemaps(self._crawl, passage)):
                    return copy
                if await self._take_turn(passage):
                    break
        except CrawlClosing:
            return self.send_back(passage)
        passage.stage = Stage.PASSED
        _CURRENT_PAGE.set(ref(passage.request))
        return None

    def _begin_check(self, passage: Passage) -> None:
        passage.stage = Stage.CHECKING
        self._pacer.step_back(passage)
        url = passage.request.url
        if url != passage.url and is_http(url):  # a middleware has changed it in place
            self._pacer.move(passage, origin_of(url))
        passage.url = url

    async def _wait_for_rules(self, passage: Passage) -> EffectiveRules:
        if self._closer.is_halted:
            raise CrawlClosing
        for prerequisite in self._crawl.prerequisites:
            while wait := prerequisite(passage):
                await self.wait_for(passage, Pending(wait))
        has_waited = passage.awaits_rules
        rules = self._consult(passage)
        while isinstance(rules, Pending):
            await self.wait_for(passage, rules)
            rules, has_waited = self._consult(passage, rules.load), True

        if rules.state in (RulesState.IN_DATE, RulesState.DENIED):
            if has_waited and not self._rules.is_in_memory(passage.query):
                self._pacer.rules_evicted(passage.origin)  # before this request could even wake
            elif not has_waited and passage.verdict is None:
                self._crawl.channels.count("cache/hit")
        usage_files = self._rules.usage_files
        if usage_files is None or passage.is_usage_file or rules.state is RulesState.NOT_CONSULTED:
            return rules
        # A request loads usage files once. Each fetch takes the host's turn, so under a pace
        # longer than the TTL, a request that loaded them anew would never get a turn of its own.
        if passage.verdict is not None and passage.verdict.rules.origin == rules.origin:
            return _with_files_of(passage.verdict.rules, rules)
        rules = await usage_files.add_to(passage.query, rules, partial(self.wait_for, passage))
        self._pacer.stop_awaiting(passage)
        return rules

    def _consult(self, passage: Passage, awaited: Load | None = None) -> EffectiveRules | Pending:
        """The rules in force, which set the host's pace; or else what to wait for."""
        query = self._rules.query(
            passage.origin, passage.request, is_past_middlewares=passage.is_past_middlewares
        )
        if passage.is_exempt and not self._config.strict:
            agent = self._config.agent_for(query.user_agent)
            rules = EffectiveRules(passage.origin, agent, RulesState.NOT_CONSULTED)
        elif isinstance(found := self._rules.consult(query, awaited), Pending):
            return found
        else:
            rules = found
        passage.query = query
        self._pacer.rules_came(passage, rules.agent, delay_to_obey(rules, self._crawl.policy))
        return rules

    async def wait_for(self, passage: Passage, pending: Pending) -> None:
        """Wait for a fetch of the rules, or for the next try in an outage."""
        passage.outage = pending.outage
        if pending.outage is not None and not passage.was_held:
            passage.was_held = True
            self._crawl.channels.count("held")
        self._pacer.await_rules(passage, is_in_outage=pending.outage is not None)
        await self._crawl.waiters.wait(passage, pending.wait)
        if self._closer.is_halted:
            raise CrawlClosing

    def _judge(self, passage: Passage, rules: EffectiveRules, needs_site: bool = True) -> Verdict:
        """A cached page does not need its site, so to it a pause or an outage is no matter."""
        url, policy = passage.url, self._crawl.policy
        verdict = judge(
            url,
            rules,
            policy,
            is_exempt=passage.is_exempt and not self._config.strict,
            is_usage_file=passage.is_usage_file,
            obstacle=self._obstacle(passage, needs_site),
        )
        down_sites = self._crawl.down_sites
        if down_sites.outages and needs_site and verdict.allowed and down_sites.keeps(passage):
            verdict = judge(url, down_sites.in_place_of(rules), policy)
        passage.note_verdict(verdict)
        return verdict

    def _obstacle(self, passage: Passage, needs_site: bool = True) -> Reason | None:
        """What refuses the request whatever the rules say."""
        if passage.origin in self._closer.closed_origins:
            return Reason.ORIGIN_CLOSED
        if passage.skipped_check and self._config.strict:
            return Reason.SKIPPED_CHECK
        if needs_site and self._pauses.refused_for(passage.host, passage.url):
            return Reason.BACKOFF
        return None

    async def _take_turn(self, passage: Passage) -> bool:
        """True if it has its host's turn. False if it has waited, and must be judged again."""
        pacer, waiters = self._pacer, self._crawl.waiters
        if seconds := self._pauses.url_delayed_for(passage.url):
            pacer.step_aside(passage)  # the wait is this URL's own, so the host's others go ahead
            await waiters.wait(passage, Wait(None, seconds))
            pacer.step_back(passage)
            return False
        parent = passage.parent
        if parent is not None and parent.host is passage.host and parent.has_turn:
            pacer.end_turn(parent, was_sent=True)  # that page's download handler is waiting for us
        if wait := pacer.wait_for_turn(passage, self._pauses.rest_before(passage)):
            await waiters.wait(passage, wait)
            return False
        if pacer.needs_lease(passage):
            await pacer.ask_for_lease(passage)  # the turn among all who share the store
            return False
        pacer.begin_turn(passage)
        return True

    # 3. It does not go on

    def keep_or_refuse(self, passage: Passage, cached: Response | None = None) -> Request:
        keeper = self._crawl.keeper
        if keeper is None or not keeper.keep(passage):
            raise self.refuse(passage, Fate.REFUSED, cached)
        self._record_refusal(passage, Fate.KEPT)
        return passage.request

    def refuse(
        self, passage: Passage, fate: Fate = Fate.REFUSED, response: Response | None = None
    ) -> IgnoreRequest:
        """Returns the exception for the errback. *response* is one that the spider is denied."""
        self._record_refusal(passage, fate)
        assert passage.verdict is not None
        return report.refusal(self._crawl, passage.verdict, response)

    def _record_refusal(self, passage: Passage, fate: Fate) -> None:
        self.record(passage, fate)
        assert passage.verdict is not None
        if not passage.is_usage_file:  # the pages that needed the file bear what follows
            is_unavailable = passage.verdict.reason in UNAVAILABLE
            event = CloseOn.UNAVAILABLE if is_unavailable else CloseOn.DISALLOWED
            self._closer.note(event, passage.verdict.rules.origin)

    def send_back(self, passage: Passage) -> Request:
        """The crawl is closing, so the request is left for the next run."""
        if passage.as_scheduled is None:
            raise report.given_up(self._crawl, passage)
        return passage.as_scheduled.restore()

    def record(self, passage: Passage, fate: Fate) -> None:
        passage.fate = fate
        for reader in self._crawl.on_fate:
            reader(passage)

    # 4. It has passed every middleware, and queues in Scrapy's download slot

    async def _queue_in_slot(
        self, enqueue: Download, passage: Passage, request: Request
    ) -> Response | Request:
        if passage.stage is Stage.ENTERED and self._config.is_middleware_subclassed:
            passage.skipped_check = True  # its process_request returned None without calling ours
            if instead := await self._admit(passage):
                return instead
        if passage.stage is not Stage.PASSED:
            raise self._closer.unjudged(request)
        passage.is_past_middlewares = True  # so its User-Agent is final
        if own_delay := self._engine.own_delay(request):
            passage.stage = Stage.CHECKING
            self._pacer.end_turn(passage, was_sent=False)
            self._pacer.step_aside(passage)
            await own_delay
            if instead := await self._admit(passage):
                return instead
        while True:
            passage.stage = Stage.IN_SLOT
            try:
                response = await enqueue(request)
                break
            except _Recalled:
                passage.was_recalled = True
                self._leave_slot(passage)
            except CancelledError:
                raise
            except Exception:
                self._leave_slot(passage)  # it may have failed before it got into the slot
                raise
            if instead := await self._admit(passage):
                return instead
        if passage.stage is Stage.IN_SLOT:  # Scrapy has gone round send()
            passage.stage = Stage.PASSED
            raise self._closer.unjudged(request)
        return response

    def _leave_slot(self, passage: Passage) -> None:
        self._pacer.end_turn(passage, was_sent=passage.stage is Stage.ON_WIRE)
        passage.stage = Stage.ENDED

    # 5. The slot lets it go: it is judged once more, and sent

    async def send(self, download: Download, request: Request) -> Response:
        if self._config.strict:
            request.headers.pop(b"Cookie", None)
        passage = self.passages.get(request)
        if passage is None and not is_http(request.url):
            return await download(request)
        if passage is None or passage.stage is not Stage.IN_SLOT:
            raise self._closer.unjudged(request)
        has_place = False
        try:
            if passage.is_usage_file:
                if self._rules.hops.hop_of(request) is None:
                    raise IgnoreRequest("its fetch was cancelled while it was in the download slot")
                download = partial(self._rules.hops.send, download)
            fresh = await self._wait_at_head_of_slot(passage) if passage.was_recalled else None
            # What a download handler asks for goes under the place of the handler's own page.
            if passage.parent is None or passage.parent.stage is not Stage.ON_WIRE:
                if not self._on_wire.try_acquire():
                    await self._on_wire.acquire(passage)
                    fresh = None
                has_place = True
            if not self._may_leave(passage, fresh):
                self._recall_others_in_slot(passage)
                raise _Recalled
            return await self._download(download, passage)
        finally:
            if has_place:
                self._on_wire.release()
            self._leave_slot(passage)
            if passage.is_cancelled:
                self._leave(passage, CancelledError())
                self._engine.wake()

    async def _wait_at_head_of_slot(self, passage: Passage) -> EffectiveRules | None:
        """A slot that keeps each request for longer than the TTL would recall it for ever. So the
        second time it waits for a refresh here, though never through an outage."""
        rules = self._consult(passage)
        while isinstance(rules, Pending):
            if rules.outage is not None:
                return None
            try:
                await self._crawl.waiters.wait(passage, rules.wait)
            except CrawlClosing:
                return None
            rules = self._consult(passage, rules.load)
        return rules

    def _may_leave(self, passage: Passage, fresh: EffectiveRules | None) -> bool:
        """The slot may have kept it for minutes, and a middleware may have changed it.

        *fresh* rules have just been waited for, and count even if their TTL is over already.
        """
        request, verdict = passage.request, passage.verdict
        assert verdict is not None
        if request.url != passage.url:
            return False
        if fresh is None and (
            self._crawl.runtime.time() >= verdict.rules.good_until
            or (user_agent_of(request) or "") != passage.query.user_agent
            or has_login(request, passage.origin)
        ):
            found = self._consult(passage)
            if isinstance(found, Pending):
                return False
            fresh = found
        if fresh is not None:
            verdict = self._judge(passage, _with_files_of(verdict.rules, fresh))
        elif self._obstacle(passage) or passage.origin in self._crawl.down_sites.outages:
            verdict = self._judge(passage, verdict.rules)
        return verdict.allowed and passage.has_valid_turn and not self._closer.is_halted

    def _recall_others_in_slot(self, passage: Passage) -> None:
        """If the host has slowed down, each would use up a DOWNLOAD_DELAY to learn of it."""

        def has_lost_turn(request: Request) -> bool:
            other = self.passages.get(request)
            if other is None or other.host is not passage.host or other.is_cancelled:
                return False
            return not other.has_valid_turn or self._closer.is_halted

        if not passage.has_valid_turn or self._closer.is_halted:
            self._engine.take_from_slot(passage.request, has_lost_turn, _Recalled)

    async def _download(self, download: Download, passage: Passage) -> Response:
        self._record_sent(passage)  # first, since what cannot be audited must not be sent
        passage.stage = Stage.ON_WIRE
        _CURRENT_PAGE.set(ref(passage.request))
        try:
            response = await download(passage.request)
        except Exception as error:
            self._read_reply(passage, error)
            raise
        self._read_reply(passage, response)
        return response

    def _record_sent(self, passage: Passage) -> None:
        self.record(passage, Fate.SENT)
        passage.sent_at = self._crawl.runtime.monotonic()

    # 6. The reply, before any middleware can retry it out of sight

    def _read_reply(self, passage: Passage, reply: Response | Exception) -> None:
        passage.reply = reply
        for reader in self._crawl.on_reply:
            reader(passage)
        if isinstance(reply, Exception):
            return
        passage.is_challenged = is_wall(reply.status, reply.headers, reply.body)
        if passage.is_challenged:
            report.challenge(self._crawl, passage.origin, passage.request, reply)
        if asked := self._pauses.note_reply(passage, reply):
            for listener in self._crawl.on_pause:
                listener(passage, asked)

    async def answered(self, request: Request, response: Response) -> Response | Request:
        """Each response comes here first, also one that a middleware gave in the site's place."""
        passage = self.passages.get(request)
        if passage is None:
            return response
        # With no purpose, a cache hit needs no rules, so that a replay works offline.
        is_unjudged = passage.stage is Stage.ENTERED and not is_robots_txt(request.url)
        if is_unjudged and self._config.usage_policy.purposes:
            self._begin_check(passage)
            try:
                rules = await self._wait_for_rules(passage)
            except CrawlClosing:
                return self.send_back(passage)
            if not self._judge(passage, rules, needs_site=False).allowed:
                return self.keep_or_refuse(passage, response)
        is_cached = "cached" in response.flags
        if passage.fate is None and is_cached:
            passage.is_cached = True
            self.record(passage, Fate.CACHED)
        elif passage.fate is None and passage.stage is Stage.PASSED:
            self._record_sent(passage)  # that middleware may well have asked the site itself
            self._read_reply(passage, response)
        if passage.stage is Stage.PASSED:
            self._pacer.end_turn(passage, was_sent=not is_cached)
            passage.stage = Stage.ENDED
        if passage.fate is not Fate.SENT or is_cached:
            return response
        if is_another_url(response.url, passage.url):
            await self._judge_redirect(passage, response)
        if self._config.has_http_cache:
            store_decision(passage, response)
        if passage.was_told_to_wait:
            retries.take_over(self._crawl, passage, response)
        return response

    async def _judge_redirect(self, passage: Passage, response: Response) -> None:
        """A download handler, such as a browser, has followed a redirect by itself.

        That request cannot be taken back, but a refused response is withheld from the spider.
        """
        assert passage.verdict is not None
        if passage.verdict.reason is Reason.META or passage.is_usage_file:
            return
        if origin_of(response.url) == passage.origin:
            verdict = judge(response.url, passage.verdict.rules, self._crawl.policy)
        else:
            verdict = await asking.verdict_on(self._crawl, response.url, passage.request)
        passage.verdict = passage.redirect_verdict = verdict
        if not verdict.allowed:
            raise self.refuse(passage, Fate.WITHHELD, response)
        self.record(passage, Fate.DELIVERED)
        passage.note_verdict(verdict)

    # 7. It leaves the downloader

    async def _end(
        self, passage: Passage, result: Response | Request | BaseException
    ) -> Response | Request | BaseException:
        """*result* is what the middlewares made of it: a response, a next request, or an error."""
        if passage.was_told_to_wait:
            result = retries.next_try(self._crawl, passage, result) or result
        self._leave(passage, result)
        if self._crawl.keeper and await self._crawl.down_sites.may_start_afresh(passage):
            # It goes back to the scheduler with all its retries, and is kept if its site is down.
            assert passage.as_scheduled is not None
            passage.as_scheduled.start_afresh(bypass_http_cache=self._config.has_http_cache)
            result = passage.result = passage.as_scheduled.restore()
        for reader in self._crawl.on_end:
            reader(passage)
        return result

    def _leave(self, passage: Passage, result: Response | Request | BaseException) -> None:
        passage.result = result
        if passage.stage is Stage.PASSED:
            # A later middleware has replaced the request, or raised. Unless it plainly dropped
            # the request it may have asked the site, and even then the host gets its gap.
            if not passage.was_dropped:
                self._record_sent(passage)
            self._pacer.end_turn(passage, was_sent=True)
        if isinstance(result, Request) and isinstance(passage.reply, Response):
            self._pauses.note_redirect(passage, passage.reply, result.url)
        elif isinstance(result, Response) and not passage.is_usage_file:
            attach_decision(self._crawl, passage, result)
        del self.passages[passage.request]
        self._pacer.depart(passage, was_checked=passage.stage is not Stage.ENTERED)


def _with_files_of(earlier: EffectiveRules, rules: EffectiveRules) -> EffectiveRules:
    """*rules*, with the usage files that a request has loaded beside *earlier* ones."""
    if earlier.unreadable is not None and rules.state is not RulesState.UNAVAILABLE:
        trouble, unreadable = earlier.trouble, earlier.unreadable
        rules = replace(rules, state=earlier.state, trouble=trouble, unreadable=unreadable)
    if earlier.usage_files:
        rules = replace(rules, usage_files=earlier.usage_files)
    return rules
