"""What the rest of a crawl asks of robots.txt: the rules in force, and news of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import Response

from .._robotstxt.change import compare
from .._robotstxt.groups import Group
from .._settings.config import default_user_agent
from .cache import DocumentCache
from .context import Query, UserAgents
from .effective import EffectiveRules, ParsedFile
from .fetch import Fetched, Fetcher, RobotsSource, SavedFile
from .hops import HopDownloader
from .loader import Load
from .memory import Entry
from .outcome import has_rules, is_robots_file
from .parser import Parser
from .policy import Outage, RulesState
from .record import RobotsFile
from .report import RulesReport

if TYPE_CHECKING:
    from .._gate.crawl import Crawl
    from .._purposes.usage_files import UsageFiles

# The most that an entry and a parsed line weigh, measured with tracemalloc on real files.
# A typical file takes about three fifths of its estimate.
_ENTRY_BYTES = 4000
_LINE_BYTES = 500
#: How long other workers can still hear that rules have changed.
_NOTICE_SECONDS = 60.0


class Rules:
    def __init__(self, crawl: Crawl, source: RobotsSource | None = None) -> None:
        """*source* replaces the fetcher."""
        #: Rules have come into force, and no request has moved yet. The arguments are the origin,
        #: the agent, its group, and the group before if the rules changed.
        self.on_adopted: list[Callable[[str, str, Group, Group | None], object]] = []
        self.on_evicted: list[Callable[[str], object]] = []
        #: A bot wall came in place of the origin's robots.txt.
        self.on_challenge: list[Callable[[str, Request, Response], object]] = []
        #: For rules_changed: by surface, a URL whose verdict differs between two groups.
        self.touched_surfaces: Callable[[str, Group, Group], Mapping[str, str]] = lambda *_: {}
        self.usage_files: UsageFiles | None = None

        crawler, config = self.crawler, self.config = crawl.crawler, crawl.config
        self.runtime, self.channels, self.store = crawl.runtime, crawl.channels, crawl.store
        self.wake = crawl.engine.wake
        self.is_paused: Callable[[str], bool] = lambda origin: crawl.pacer.paused_for(origin) > 0
        self.report = RulesReport(crawl.channels, config)
        self.spider_name = str(getattr(crawler.spidercls, "name", ""))
        self.hops = HopDownloader(crawl)
        self.agents = UserAgents(
            default_user_agent(crawler.settings, crawler.spider), lambda: crawl.engine.others_follow
        )
        self.parser = parser = Parser(crawler)
        self.parser_name = str(crawler.settings["ROBOTSTXT_PARSER"]) if parser.is_foreign else None
        if config.mode.saved_file is not None:
            path, data = config.mode.saved_file
            source = SavedFile(path, data, config.max_bytes, self.runtime.time())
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


class _RobotsCache(DocumentCache[ParsedFile, EffectiveRules]):
    document_class = EffectiveRules

    def __init__(self, rules: Rules, source: RobotsSource, parser: Parser) -> None:
        super().__init__(rules, "", rules.config.cache_bytes, self._evicted)
        self._rules, self._source, self._parser = rules, source, parser

    async def fetch(self, load: Load, previous: RobotsFile | None) -> Fetched:
        return await self._source.fetch(load.query.origin, load.context, previous)

    def has_rules(self, copy: RobotsFile, load: Load) -> bool:
        return has_rules(copy)

    def is_genuine(self, copy: RobotsFile, load: Load) -> bool:
        return is_robots_file(copy)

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
        return _ENTRY_BYTES + 3 * len(parsed.copy.body) + _LINE_BYTES * lines

    async def loaded(
        self, load: Load, document: EffectiveRules | None, earlier: Entry[EffectiveRules] | None
    ) -> None:
        if document is None or document.parsed is None:
            if load.failure is None and load.record is not None and load.record.denial is not None:
                self._report.denied(load.query.origin, load.record.denial)
            return
        origin, agent, parsed = document.origin, document.agent, document.parsed
        # Compare with what this crawl went by, or else with what the store had.
        baseline = earlier.record if earlier and earlier.document.agent == agent else load.baseline
        before = None
        if baseline is not None and baseline.copy is not None:
            before = self.parse(baseline.copy, baseline.user_agent).group

        if self._adopt(origin, agent, parsed.group, before) and load.has_asked_site:
            # Other workers should read the store again.
            self._rules.store.post(["rules", origin, load.user_agent], _NOTICE_SECONDS)
        if document.state is RulesState.IN_DATE or earlier is None:
            await self._parser.announce(parsed, load.query.page or Request(f"{origin}/robots.txt"))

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
    ) -> Load:
        self._rules.channels.count("cache/miss" if entry is None else "cache/expired")
        return super()._start(query, entry, outage)

    def _evicted(self, origin: str) -> None:
        self._rules.channels.count("cache/evicted")
        for listener in self._rules.on_evicted:
            listener(origin)
