"""Verdicts for those who only ask. Nothing is sent or counted, and no host gives up a turn."""

from dataclasses import dataclass

from scrapy import Request

from .._gate.verdict import Verdict
from .._origin import origin_of
from .._settings.config import Config
from .fate import refusal
from .rules import RulesStep
from .verdict import VerdictStep


@dataclass
class Asking:
    _config: Config
    _rules: RulesStep
    _verdicts: VerdictStep

    async def verdict(self, url: str, like: Request | None = None) -> Verdict:
        rules = await self._rules.for_origin(origin_of(url), like)
        return self._verdicts.for_url(url, rules)

    async def raise_if_refused(self, request: Request) -> None:
        """For a component that calls ``process_request`` as it would Scrapy's own middleware."""
        if request.meta.get("dont_obey_robotstxt") and not self._config.strict:
            return
        verdict = await self.verdict(request.url, request)
        if not verdict.allowed:
            raise refusal(verdict, verdict.decision(), self._config)
