"""The downloader middleware. A request's way reads from the top of ``_admit`` to its end."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.exceptions import IgnoreRequest, NotConfigured

from .._core.answer import CHALLENGE_HEADERS, Failed, is_challenge
from .._core.decision import LETS_OUT, WITHOUT_CONSENT, Basis, Decision, Reason, decision
from .._core.origin import host_of, is_http, origin_of
from .._core.policy import Standing
from .._core.text import shown
from ..exceptions import RobotsDisallowed, RobotsUnavailable
from . import components, internals, jobdir
from .askers import user_agent_of
from .audit import AUDIT_FAILED
from .cache import Pending
from .config import read_config
from .fetch import FETCH_KEY, as_text
from .pace import Stage
from .parts import Parts
from .runtime import Runtime, Wait
from .waiting import Visit, restore

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from .._core.surfaces import Surface
    from .pace import Ticket

META_KEY = "robots_ttl"
_FROM_CACHE = (Standing.IN_DATE, Standing.DENIED)
_CHALLENGE_NAMES = frozenset(name.title().encode() for name in CHALLENGE_HEADERS)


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
            raise self._refusal(request, Reason.UNAVAILABLE, None, nowhere) from error
        ticket = parts.traffic.arrive(request, host_of(origin))
        return await self._admit(ticket, visit, origin, last_step=False)

    async def _admit(
        self, ticket: Ticket, visit: Visit, origin: str, *, last_step: bool
    ) -> Request | None:
        """Let the request out, refuse it, or send it back to the scheduler.

        After any wait it starts again from the top, so that a request is judged
        by the rules in force when it leaves.
        """
        parts, request = self._parts, ticket.request
        traffic, room, judge = parts.traffic, parts.room, parts.judge
        terms = parts.config.terms_for(ticket.host.name)
        is_exempt = request.meta.get("dont_obey_robotstxt") and not parts.config.strict
        flight, was_cached = None, not visit.was_returned
        try:
            while True:
                if parts.closer.reason is not None:
                    room.turn_away(request)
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

                # Surface and verdict
                surface = judge.surfaces.match(origin, request.url)
                reason = Reason.META if is_exempt else judge.reason(request.url, surface, basis)
                if was_cached and basis.standing in _FROM_CACHE:
                    was_cached = False
                    parts.report.count("cache/hit")
                traffic.set_delay(ticket.host, origin, judge.pace(basis), terms.min_delay)
                if reason not in LETS_OUT:
                    raise self._refusal(request, reason, surface, basis)

                # Pace
                if (wait := traffic.wait_for_turn(ticket)) is not None:
                    if await room.for_turn(ticket, wait):
                        break
                elif traffic.needs_lease(ticket):
                    await traffic.ask_fleet(ticket)
                else:
                    self._let_out(ticket, reason, surface, basis)
                    return None
        finally:
            if ticket.stage is Stage.CHECKING:
                traffic.finish(ticket)
        return room.send_back(request, visit)

    def _let_out(
        self, ticket: Ticket, reason: Reason, surface: Surface | None, basis: Basis
    ) -> None:
        parts, request = self._parts, ticket.request
        if reason in WITHOUT_CONSENT:
            rule = basis.rules.group.rule_for(request.url) if basis.rules else None
            mark = {"reason": reason.value, "rule": rule and rule.text, "source": basis.source}
            request.meta[META_KEY] = mark
        parts.room.warn_if_crowded()
        parts.traffic.let_through(ticket)
        if parts.askers.others_follow and ticket.agent is None:
            # The last step may judge it again, and then this must not count.
            ticket.agent = basis.agent
            ticket.account = partial(self._account, ticket, reason, surface, basis)
        elif not self._account(ticket, reason, surface, basis):
            raise _unaudited(request)

    def _account(
        self, ticket: Ticket, reason: Reason, surface: Surface | None, basis: Basis
    ) -> bool:
        """Count and audit a request that is let out. False if the audit log has failed."""
        parts = self._parts
        if parts.audit is not None and not self._audited(
            decision(ticket.request.url, reason, surface, basis), basis
        ):
            return False
        parts.report.let_out(reason, surface, is_paced=ticket.host.gate.delay > 0)
        return True

    def _refusal(
        self, request: Request, reason: Reason, surface: Surface | None, basis: Basis
    ) -> IgnoreRequest:
        made = decision(request.url, reason, surface, basis)
        why = self._parts.judge.explain(made, basis)
        self._audited(made, basis)
        self._parts.report.refused(request, made, basis, why)
        if reason is not Reason.UNAVAILABLE:
            return RobotsDisallowed(f"Forbidden by robots.txt: {shown(made.url)} is {why}", made)
        error = RobotsUnavailable(f"{shown(made.url)} is {why}", made)
        error.__cause__ = basis.trouble.error if basis.trouble else None
        return error

    def _audited(self, made: Decision, basis: Basis) -> bool:
        audit = self._parts.audit
        try:
            if audit is not None:
                audit.record(made, basis.rules)
        except OSError as error:
            self._parts.report.log(
                logging.ERROR, f"The audit log cannot be written, so the crawl stops: {error}"
            )
            self._parts.closer.close(AUDIT_FAILED)
            return False
        return True

    def _spider_opened(self) -> None:
        engine = self._parts.runtime.crawler.engine
        self._parts.askers.others_follow = internals.add_last_step(engine, self, self._last_step)

    async def _last_step(self, request: Request) -> Request | None:
        """Judge again if a later middleware has made the request another agent's."""
        parts = self._parts
        ticket = parts.traffic.find(request, Stage.PASSED)
        if ticket is None or ticket.account is None:
            return None
        account, ticket.account = ticket.account, None
        if ticket.agent == parts.cache.agent(user_agent_of(request) or ""):
            if not account():
                raise _unaudited(request)
            return None
        parts.traffic.take_back(ticket)
        request.meta.pop(META_KEY, None)
        return await self._admit(ticket, Visit(request), origin_of(request.url), last_step=True)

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

    def process_exception(self, request: Request, exception: Exception) -> None:
        restore(request)
        self._parts.traffic.ended(request)

    def _response_downloaded(self, request: Request, response: Response) -> None:
        # A signal, because the retry middleware can take a 503 before process_response sees it.
        if (
            not _CHALLENGE_NAMES.isdisjoint(response.headers)
            and is_challenge(as_text(response.headers))
            and not self._parts.fetcher.is_ours(request)
        ):
            self._parts.report.challenge(request, response)


def _unaudited(request: Request) -> IgnoreRequest:
    return IgnoreRequest(f"{shown(request.url)} was not sent: the audit log cannot be written.")


def parts_of(crawler: Crawler, who: str) -> Parts:
    middleware = crawler.get_downloader_middleware(RobotsTTLMiddleware)
    if middleware is None:
        raise components.without_middleware(who)
    return middleware._parts
