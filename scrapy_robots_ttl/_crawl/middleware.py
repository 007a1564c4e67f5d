"""The downloader middleware. A request's way reads from the top of ``_admit`` to its end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.exceptions import IgnoreRequest, NotConfigured

from .._core.answer import CHALLENGE_HEADERS, Failed, is_challenge
from .._core.decision import LETS_OUT, WITHOUT_CONSENT, Basis, Reason
from .._core.origin import host_of, is_http, origin_of
from .._core.policy import Standing, Terms
from .._core.text import shown
from . import components, internals, jobdir
from .askers import user_agent_of
from .cache import Pending
from .config import read_config
from .fetch import FETCH_KEY, as_text
from .ledger import Grounds
from .pace import Stage
from .parts import Parts
from .runtime import Runtime, Wait
from .waiting import Visit, restore

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from .pace import Ticket

META_KEY = "robots_ttl"
_FROM_CACHE = (Standing.IN_DATE, Standing.DENIED)
_CHALLENGE_NAMES = frozenset(name.title().encode() for name in CHALLENGE_HEADERS)


class _Overtaken(IgnoreRequest):
    """Takes a request out of its download slot, to go back to the scheduler."""


class RobotsTTLMiddleware:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLMiddleware:
        if components.is_turned_off(crawler.settings):
            read_config(crawler.settings, crawler.spider)  # strict mode refuses to be turned off
            raise NotConfigured(
                "ROBOTSTXT_OBEY is False, so no robots.txt is read or obeyed. "
                "Remove that setting to turn it on."
            )
        components.refuse_stock(crawler.settings)
        jobdir.refuse_unresumable(crawler.settings)
        return cls(Parts(Runtime(crawler)))

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        connect = parts.runtime.crawler.signals.connect
        connect(self._spider_opened, signals.spider_opened)
        connect(self._reached_downloader, signals.request_reached_downloader)
        connect(parts.traffic.left_downloader, signals.request_left_downloader)
        connect(self._response_downloaded, signals.response_downloaded)
        connect(parts.close, signals.spider_closed)

    async def process_request(self, request: Request) -> Request | None:
        parts = self._parts
        if FETCH_KEY in request.meta and parts.fetcher.is_ours(request):
            return None
        visit = Visit(request)
        request.meta.pop(META_KEY, None)  # it may be inherited from another request
        try:
            origin = origin_of(request.url)
        except ValueError as error:
            if not is_http(request.url):
                return None
            nowhere = Basis("", "*", Standing.UNAVAILABLE, trouble=Failed(str(error)))
            raise parts.ledger.refusal(
                request, Grounds(Reason.UNAVAILABLE, None, nowhere)
            ) from error
        ticket = parts.traffic.arrive(request, host_of(origin))
        return await self._admit(ticket, visit, origin, last_step=False)

    async def _admit(
        self, ticket: Ticket, visit: Visit, origin: str, *, last_step: bool
    ) -> Request | None:
        """Let the request out, refuse it, or send it back to the scheduler.

        After any wait it starts again from the top, so that a request is judged
        by the rules in force when it leaves. Each ``break`` sends it back.
        """
        parts, request = self._parts, ticket.request
        traffic, room = parts.traffic, parts.room
        terms = parts.config.terms_for(ticket.host.name)
        is_exempt = bool(request.meta.get("dont_obey_robotstxt")) and not parts.config.strict
        flight, was_cached = None, not visit.was_returned
        try:
            while True:
                if parts.closer.reason is not None:
                    room.give_up_if_unscheduled(request)
                    break
                if parts.opening is not None:
                    if await room.for_opening(ticket, Wait(parts.opening)):
                        break
                    continue

                # Rules and policy
                asker = parts.askers.of(request, last_step=last_step)
                if is_exempt:
                    basis = Basis(origin, parts.cache.agent(asker.user_agent), Standing.OPEN)
                else:
                    found = parts.cache.consult(origin, asker, terms, flight)
                    if isinstance(found, Pending):
                        flight, was_cached = found.flight, False
                        if await room.for_rules(ticket, visit, origin, found):
                            break
                        continue
                    basis, flight = found, None

                if was_cached and basis.standing in _FROM_CACHE:
                    was_cached = False
                    parts.report.count("cache/hit")

                # Surface and verdict
                grounds = self._judge(ticket, basis, terms, is_exempt=is_exempt)

                # Pace
                if (wait := traffic.wait_for_turn(ticket)) is not None:
                    if await room.for_turn(ticket, wait):
                        break
                elif traffic.needs_lease(ticket):
                    await traffic.ask_fleet(ticket)
                else:
                    _mark(request, grounds)
                    room.warn_if_crowded()
                    traffic.let_through(ticket, grounds)
                    return None
        finally:
            if ticket.stage is Stage.CHECKING:
                traffic.finish(ticket)
        return room.send_back(request, visit)

    def _judge(self, ticket: Ticket, basis: Basis, terms: Terms, *, is_exempt: bool) -> Grounds:
        """Raise the refusal, or give the grounds on which the request may leave."""
        parts, request = self._parts, ticket.request
        judge = parts.judge
        surface = judge.surfaces.match(basis.origin, request.url)
        reason = Reason.META if is_exempt else judge.reason(request.url, surface, basis)
        grounds = Grounds(reason, surface, basis)
        parts.traffic.set_delay(ticket.host, basis.origin, judge.pace(basis), terms.min_delay)
        if reason not in LETS_OUT:
            raise parts.ledger.refusal(request, grounds)
        return grounds

    def _spider_opened(self) -> None:
        engine = self._parts.runtime.crawler.engine
        self._parts.askers.others_follow = internals.add_last_step(engine, self, self._last_step)
        internals.before_each_download(engine, self._leaving)

    async def _last_step(self, request: Request) -> Request | None:
        """Judge again if a later middleware has made the request another agent's."""
        parts = self._parts
        ticket = parts.traffic.find(request, Stage.PASSED)
        if ticket is None or ticket.grounds is None:
            return None
        if ticket.grounds.basis.agent == parts.cache.agent(user_agent_of(request) or ""):
            return None
        parts.traffic.take_back(ticket)
        request.meta.pop(META_KEY, None)
        return await self._admit(ticket, Visit(request), origin_of(request.url), last_step=True)

    async def _leaving(self, request: Request) -> None:
        """The last word. Scrapy's download slot may have kept the request for minutes."""
        parts = self._parts
        ticket = parts.traffic.find(request, Stage.IN_SLOT)
        if ticket is None or (grounds := ticket.grounds) is None:
            return
        ticket.stage, ticket.grounds = Stage.DOWNLOADING, None
        if parts.runtime.time() >= grounds.basis.good_until and grounds.reason is not Reason.META:
            grounds = await self._judge_again(ticket, grounds.basis.origin)
        if parts.closer.reason is not None or ticket.slowdowns != ticket.host.gate.slowdowns:
            raise _Overtaken
        if not parts.ledger.let_out(ticket, grounds):
            raise IgnoreRequest(
                f"{shown(request.url)} was not sent: the audit log cannot be written."
            )

    async def _judge_again(self, ticket: Ticket, origin: str) -> Grounds:
        """It waits for a fetch on the spot: were it to queue anew, the rules could expire anew."""
        parts, request = self._parts, ticket.request
        asker = parts.askers.of(request, last_step=True)
        terms, flight = parts.config.terms_for(ticket.host.name), None
        request.meta.pop(META_KEY, None)
        while isinstance(found := parts.cache.consult(origin, asker, terms, flight), Pending):
            # The limit is for a middleware that puts the fetch in this very slot, behind us.
            is_overdue = flight is not None and found.flight is flight
            if found.is_held or is_overdue or parts.runtime.stopping:
                raise _Overtaken
            await parts.runtime.wait(Wait(found.wait.bell, parts.config.timeout))
            flight = found.flight
        grounds = self._judge(ticket, found, terms, is_exempt=False)
        _mark(request, grounds)
        return grounds

    def _reached_downloader(self, request: Request) -> None:
        parts = self._parts
        if parts.config.strict:
            request.headers.pop(b"Cookie", None)
        if FETCH_KEY in request.meta and parts.fetcher.is_ours(request):
            parts.fetcher.leaving(request)
        else:
            parts.traffic.reached_downloader(request)

    def process_response(self, request: Request, response: Response) -> Response:
        restore(request)  # an earlier middleware may have answered before we saw it again
        self._parts.traffic.ended(request, sent="cached" not in response.flags)
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        visit = Visit(request)
        self._parts.traffic.ended(request)
        if isinstance(exception, _Overtaken):
            return self._parts.room.send_back(request, visit)
        return None

    def _response_downloaded(self, request: Request, response: Response) -> None:
        # A signal, because the retry middleware can take a 503 before process_response sees it.
        if (
            not _CHALLENGE_NAMES.isdisjoint(response.headers)
            and is_challenge(as_text(response.headers))
            and not self._parts.fetcher.is_ours(request)
        ):
            self._parts.report.challenge(request, response)


def _mark(request: Request, grounds: Grounds) -> None:
    reason, _, basis = grounds
    if reason in WITHOUT_CONSENT:
        rule = basis.rules.group.rule_for(request.url) if basis.rules else None
        mark = {"reason": reason.value, "rule": rule and rule.text, "source": basis.source}
        request.meta[META_KEY] = mark


def parts_of(crawler: Crawler, who: str) -> Parts:
    middleware = crawler.get_downloader_middleware(RobotsTTLMiddleware)
    if middleware is None:
        raise components.without_middleware(who, crawler.settings)
    return middleware._parts
