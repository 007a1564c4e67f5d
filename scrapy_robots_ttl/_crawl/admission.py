"""Rules, verdict and turn in a row, until a request may go on or has its fate."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response, TextResponse

from .._gate.decision import Reason
from .._gate.verdict import Verdict
from .._origin import is_robots_txt
from .._reporting.setup import SetupReport
from .closing import Closer
from .fate import FateStep
from .rules import RulesStep
from .state import PAGE_IN_MIDDLEWARES, RequestState, Stage
from .tracker import Tracker
from .turn import TurnStep
from .verdict import VerdictStep
from .waiting import CrawlClosing


@dataclass
class Admission:
    _closer: Closer
    _tracker: Tracker
    _rules: RulesStep
    _verdicts: VerdictStep
    _turns: TurnStep
    _fates: FateStep
    _report: SetupReport
    _sitemap_urls: Callable[[], Container[str]]

    async def admit(self, state: RequestState) -> Request | Response | None:
        """None if the request may go on. It is returned if it is kept, or the crawl is closing.
        A refusal is raised.

        After any wait it starts again from the top, so that it goes by the rules then in force.
        """
        self._tracker.begin_check(state)
        self._tracker.follow_rewrite(state)
        try:
            while True:
                verdict = await self._judge(state)
                if not verdict.allowed:
                    return self._fates.keep_or_refuse(state)
                if (robots_txt := self._own_copy(verdict)) is not None:
                    return robots_txt
                if await self._turns.take(state):
                    break
        except CrawlClosing:
            return self._send_back(state)
        state.stage = Stage.PASSED
        PAGE_IN_MIDDLEWARES.set(state)
        return None

    async def admit_answered(self, state: RequestState, response: Response) -> Response | Request:
        """For a page that was answered before our middleware, as by the HTTP cache.

        It gets the same verdict as a download, and needs no turn.
        """
        self._tracker.begin_check(state)
        try:
            verdict = await self._judge(state, needs_site=False)
        except CrawlClosing:
            return self._send_back(state)
        if not verdict.allowed:
            return self._fates.keep_or_refuse(state, response)
        return response

    async def _judge(self, state: RequestState, *, needs_site: bool = True) -> Verdict:
        if self._closer.is_halted:
            raise CrawlClosing
        rules = await self._rules.for_request(state)
        verdict = self._verdicts.for_request(state, rules, needs_site=needs_site)
        state.update_mark()
        return verdict

    def _own_copy(self, verdict: Verdict) -> Response | None:
        """A SitemapSpider that starts from robots.txt gets the copy that we have just fetched."""
        if not is_robots_txt(verdict.url) or verdict.url not in self._sitemap_urls():
            return None
        parsed = verdict.rules.parsed
        if verdict.reason is not Reason.ALLOWED or parsed is None or parsed.copy.cut_at:
            return None
        return TextResponse(verdict.url, body=parsed.copy.body, encoding="utf-8", flags=["cached"])

    def _send_back(self, state: RequestState) -> Request:
        if state.as_scheduled is None:
            raise IgnoreRequest(self._report.given_up(state.request))
        return state.as_scheduled.restore()
