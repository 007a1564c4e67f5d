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
from .cache import DocumentCache, Pending, Refresh
from .context import FetchContext, Query, UserAgents, has_login, user_agent_of
from .effective import EffectiveRules, ParsedFile
from .fetch import Fetched, Fetcher, RobotsSource, SavedFile
from .hops import FETCH_KEY, HopDownloader
from .loader import Load
from .memory import Entry
from .outcome import Failed, Outcome
from .parser import Parser
from .policy import Outage, RulesState, extend_outage
from .record import RobotsFile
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

# The most that an entry and a parsed line weigh, measured with tracemalloc on real files.
# A typical file takes about three fifths of its estimate.
_ENTRY_BYTES = 4000
_LINE_BYTES = 720
#: How long other workers can still hear that rules have changed.
_NOTICE_SECONDS = 60.0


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
        self.spider_name = str(getattr(crawler.spidercls, "name", ""))
        parser = Parser(crawler, config.stance)
        self.parser_name = str(crawler.settings["ROBOTSTXT_PARSER"]) if parser.is_foreign else None
        if mode.saved_file is not None:
            source = SavedFile(*mode.saved_file, config.max_bytes, runtime.time())
        self._source = source or Fetcher(self)
        self._cache = _RobotsCache(self, self._source, parser)

        self.query = self.agents.query
        self.consult = self._cache.consult
        self.is_in_memory = self._cache.is_in_memory
        self.expire = self._cache.expire
        self.can_load_more = self._cache.can_load_more

    def seconds_until_due(self, query: Query) -> float:
        """Until the next fetch of the origin's robots.txt, or of one of its usage files."""
        seconds = [self._cache.seconds_until_due(query)]
        if self.usage_files is not None:
            seconds += self.usage_files.seconds_until_due(query.origin)
        return min(seconds)

    def cancel_unwanted(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        self._cache.cancel_unwanted()
        if self.usage_files is not None:
            self.usage_files.cache.cancel_unwanted()

    async def probe(self, origin: str, page: Request, had_rules: bool) -> Failed | None:
        """Fetch robots.txt once, past the cache and the store. None if the site answers.

        If the site *had_rules*, a web page in their place is a failure too.
        """
        context = self.query(origin, page, has_passed_all=True).context(FetchContext())
        outcome = (await self._source.fetch(origin, context, None)).outcome
        if isinstance(outcome, Failed):
            return outcome
        return web_page_failure(outcome) if had_rules else None


class _RobotsCache(DocumentCache[ParsedFile, EffectiveRules]):
    document_class = EffectiveRules

    def __init__(self, rules: Rules, source: RobotsSource, parser: Parser) -> None:
        max_bytes = rules.config.cache_bytes
        if not rules.store.is_shared:
            max_bytes //= 2  # a store in memory takes the other half
        super().__init__(rules, "", max_bytes, self._evicted)
        self._rules, self._source, self._parser = rules, source, parser

    async def fetch(self, load: Load, previous: RobotsFile | None) -> Fetched:
        return await self._source.fetch(load.query.origin, load.context, previous)

    def interpret(self, load: Load, outcome: Outcome, last_good: RobotsFile | None) -> Outcome:
        """A bot wall or a login page holds no rules, and that must not open the site.

        A site may really have replaced its file with such a page. That is believed once the
        last good copy is too old to stand in.
        """
        settings, outcome = load.settings, super().interpret(load, outcome, last_good)
        if not isinstance(outcome, RobotsFile) or last_good is None:
            return outcome
        if outcome.fetched_at - last_good.fetched_at >= settings.seconds + settings.max_stale:
            return outcome
        failure = web_page_failure(outcome)
        return failure if failure is not None and has_rules(last_good) else outcome

    def parse(self, copy: RobotsFile, user_agent: str) -> ParsedFile:
        return ParsedFile(
            copy, self._parser.group(copy, self._config.robots_user_agent or user_agent)
        )

    def weigh(self, parsed: ParsedFile | None) -> int:
        if parsed is None:
            return _ENTRY_BYTES
        group = parsed.group
        lines = group.rule_count + len(group.records) + len(group.sitemaps)
        lines += sum(len(layer.lines) for layer in group.layers)
        return _ENTRY_BYTES + 2 * len(parsed.copy.body) + _LINE_BYTES * lines

    async def loaded(
        self, load: Load, document: EffectiveRules | None, earlier: Entry[EffectiveRules] | None
    ) -> None:
        rules = document
        if rules is None or rules.parsed is None:
            if load.failure is None and load.record is not None and load.record.denial is not None:
                self._report.denied(load.query.origin, load.record.denial)
            return
        # Compare with what this crawl went by, or else with what the store had.
        baseline = load.baseline
        if earlier is not None and earlier.document.agent == rules.agent:
            baseline = earlier.record
        before = None
        if baseline is not None and baseline.copy is not None:
            before = self.parse(baseline.copy, baseline.user_agent).group

        has_changed = self._adopt(rules.origin, rules.agent, rules.parsed.group, before)
        if rules.state is RulesState.IN_DATE:
            if has_changed and load.has_asked_site:  # other workers should read the store again
                self._rules.store.post(["rules", rules.origin, load.user_agent], _NOTICE_SECONDS)
            request = load.query.page or Request(f"{rules.origin}/robots.txt")
            await self._parser.announce(rules.parsed, request)

    def _adopt(self, origin: str, agent: str, group: Group, before: Group | None) -> bool:
        """Tell the crawl of rules that come into force. True if they differ from *before*."""
        change = None if before is None else compare(origin, before, group)
        if before is not None and change is not None:
            touched = self._rules.touched_surfaces(origin, before, group)
            self._report.changed(replace(change, surfaces=touched))
        self._report.adopted(origin, group)
        for listener in self._rules.on_adopted:
            listener(origin, agent, group, before if change else None)
        return change is not None

    def _start(
        self, query: Query, entry: Entry[EffectiveRules] | None, outage: Outage | None
    ) -> Refresh:
        self._rules.channels.count("cache/miss" if entry is None else "cache/expired")
        return super()._start(query, entry, outage)

    def _evicted(self, origin: str) -> None:
        self._rules.channels.count("cache/evicted")
        for listener in self._rules.on_evicted:
            listener(origin)
