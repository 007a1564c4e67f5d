"""What the rest of a crawl asks of robots.txt: the rules in force, and news of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from .._channels import Channels
from .._robotstxt.change import compare
from .._robotstxt.groups import Group
from .._runtime import Runtime
from .._settings.config import Config, default_user_agent
from .._settings.mode import Mode
from ..stores._client import StoreClient
from .baselines import Baselines
from .cache import Pending, RulesCache
from .context import FetchContext, Query, UserAgents, has_login, user_agent_of
from .effective import EffectiveRules
from .entries import Entries
from .fetch import Fetcher, RobotsSource, SavedFile
from .hops import FETCH_KEY, HopDownloader
from .loader import Loader
from .outcome import Failed
from .parser import Parser
from .policy import Outage, RulesState, extend_outage
from .refresher import Refresh, Refresher
from .report import RulesReport
from .web_pages import has_rules, web_page_failure

if TYPE_CHECKING:
    from .._purposes.usage_files import UsageFiles

__all__ = [
    "FETCH_KEY",
    "EffectiveRules",
    "Failed",
    "Outage",
    "Pending",
    "Query",
    "Refresh",
    "Rules",
    "RulesState",
    "extend_outage",
    "has_login",
    "has_rules",
    "user_agent_of",
]


class Rules:
    def __init__(
        self,
        crawler: Crawler,
        runtime: Runtime,
        config: Config,
        mode: Mode,
        channels: Channels,
        store: StoreClient,
        *,
        wake: Callable[[], None],
        others_follow: Callable[[], bool],
        source: RobotsSource | None = None,
    ) -> None:
        """*wake* tells the engine that more origins can be loaded. *source* replaces the fetcher.

        *others_follow* says whether a middleware other than Scrapy's own runs after ours.
        """
        #: Rules have come into force, and no request has moved yet. The arguments are the origin,
        #: the agent, its group, and the group before if the rules changed.
        self.on_adopted: list[Callable[[str, str, Group, Group | None], object]] = []
        self.on_evicted: list[Callable[[str], object]] = []
        #: A bot wall came in place of the origin's robots.txt.
        self.on_challenge: list[Callable[[str, Request, Response], object]] = []
        #: For rules_changed: by surface, a URL whose verdict differs between two groups.
        self.touched_surfaces: Callable[[str, Group, Group], Mapping[str, str]] = lambda *_: {}
        self.usage_files: UsageFiles | None = None

        self.runtime, self.config, self.mode = runtime, config, mode
        self.channels, self.store, self.wake = channels, store, wake
        self.report = RulesReport(channels, config)
        self.hops = HopDownloader(crawler, runtime, config.max_bytes)
        self.agents = UserAgents(
            default_user_agent(crawler.settings, crawler.spider), others_follow
        )
        parser = Parser(crawler, config.stance)
        self.parser_name = str(crawler.settings["ROBOTSTXT_PARSER"]) if parser.is_foreign else None

        if mode.saved_file is not None:
            source = SavedFile(*mode.saved_file, config.max_bytes, runtime.time())
        self._source = source or Fetcher(runtime, config, self.hops, self.report, self._challenged)
        baselines = Baselines(store, mode, str(getattr(crawler.spidercls, "name", "")))
        loader = Loader(runtime, config, mode, self.agents, self._source, store, baselines)
        # A store in memory takes the other half of the bound.
        max_bytes = config.cache_bytes if store.is_shared else max(config.cache_bytes // 2, 1)
        entries = Entries(max_bytes, self._evicted)
        self._refresher = Refresher(
            runtime, config, wake, entries, loader, parser, self.report, self._adopted
        )
        self._cache = RulesCache(runtime, config, entries, self._refresher)

        self.query = self.agents.query
        self.consult = self._cache.consult
        self.is_in_memory = self._cache.is_in_memory
        self.expire = self._cache.expire
        self.can_load_more = self._refresher.can_load_more

    def seconds_until_due(self, query: Query) -> float:
        """Until the next fetch of the origin's robots.txt, or of one of its usage files."""
        seconds = [self._cache.seconds_until_due(query)]
        if self.usage_files is not None:
            seconds += self.usage_files.seconds_until_due(query.origin)
        return min(seconds)

    def cancel_unwanted(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        self._refresher.cancel_unwanted()
        if self.usage_files is not None:
            self.usage_files.cancel_unwanted()

    async def probe(self, origin: str, page: Request, had_rules: bool) -> Failed | None:
        """Fetch robots.txt once, past the cache and the store. None if the site answers.

        If the site *had_rules*, a web page in their place is a failure too.
        """
        context = self.query(origin, page, has_passed_all=True).context(FetchContext())
        outcome = (await self._source.fetch(origin, context, None)).outcome
        if isinstance(outcome, Failed):
            return outcome
        return web_page_failure(outcome) if had_rules else None

    def _adopted(self, origin: str, agent: str, group: Group, before: Group | None) -> bool:
        change = None if before is None else compare(origin, before, group)
        if before is not None and change is not None:
            touched = self.touched_surfaces(origin, before, group)
            self.report.changed(replace(change, surfaces=touched))
        self.report.adopted(origin, group)
        for listener in self.on_adopted:
            listener(origin, agent, group, before if change else None)
        return change is not None

    def _evicted(self, origin: str) -> None:
        self.channels.count("cache/evicted")
        for listener in self.on_evicted:
            listener(origin)

    def _challenged(self, origin: str, request: Request, response: Response) -> None:
        for listener in self.on_challenge:
            listener(origin, request, response)
