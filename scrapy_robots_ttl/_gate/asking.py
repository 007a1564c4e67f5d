"""Rules and verdicts for those who only ask. Nothing is sent or counted, and no turn is taken."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request

from .._origin import origin_of
from .._rules.cache import Pending
from .._rules.effective import EffectiveRules
from .._rules.outcome import Failed
from .._rules.policy import RulesState
from .decision import Reason
from .report import refusal
from .verdict import Verdict, judge

if TYPE_CHECKING:
    from .crawl import Crawl


class _GaveUp(Exception):
    def __init__(self, pending: Pending) -> None:
        self.trouble = pending.outage.last if pending.outage else Failed("the crawl has stopped")


async def rules_for(
    crawl: Crawl, origin: str, like: Request | None = None, *, waits_out_outage: bool = False
) -> EffectiveRules:
    """The rules that a request *like* this one would go by.

    Unless it *waits_out_outage*, it returns between two tries of an outage, and at a close.
    """

    async def wait(pending: Pending) -> None:
        if crawl.closer.is_closing:
            goes_on = waits_out_outage and pending.outage is None and not crawl.closer.is_halted
        else:
            goes_on = waits_out_outage or pending.load is not None
        if not goes_on:
            raise _GaveUp(pending)
        await crawl.runtime.wait(pending.wait)

    query = crawl.rules.query(origin, like)
    try:
        rules = crawl.rules.consult(query)
        while isinstance(rules, Pending):
            await wait(rules)
            query = crawl.rules.query(origin, like)  # the fetch may have shown another User-Agent
            rules = crawl.rules.consult(query, rules.load)
        if crawl.rules.usage_files is None:
            return rules
        return await crawl.rules.usage_files.add_to(query, rules, wait)
    except _GaveUp as gave_up:
        agent = crawl.config.agent_for(query.user_agent)
        return EffectiveRules(origin, agent, RulesState.UNAVAILABLE, trouble=gave_up.trouble)


async def verdict_on(crawl: Crawl, url: str, like: Request | None = None) -> Verdict:
    rules = await rules_for(crawl, origin_of(url), like, waits_out_outage=True)
    obstacle = Reason.ORIGIN_CLOSED if rules.origin in crawl.closer.closed_origins else None
    return judge(url, rules, crawl.policy, obstacle=obstacle)


async def raise_if_refused(crawl: Crawl, request: Request) -> None:
    """For a component that calls ``process_request`` as it would Scrapy's own middleware."""
    if crawl.config.exempts(request):
        return
    verdict = await verdict_on(crawl, request.url, request)
    if not verdict.allowed:
        raise refusal(crawl, verdict)
