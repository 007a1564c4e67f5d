"""What the rest of a crawl asks of robots.txt: the rules in force, and news of them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import Response

from .. import signals
from .._origin import host_of
from .._robotstxt.agent import product_token
from .._robotstxt.change import RulesChange, compare
from .._robotstxt.groups import Group, Rule, as_rule
from .._settings.config import default_user_agent
from .._text import shown
from .body import Body
from .cache import DocumentCache
from .context import Query, UserAgents
from .effective import EffectiveRules, ParsedFile
from .hops import HopDownloader
from .loader import Load
from .memory import Entry
from .outcome import Outcome, has_rules, is_robots_file, outcome_of
from .parser import Parser
from .policy import Outage, RulesState
from .record import RobotsFile

if TYPE_CHECKING:
    from .._gate.crawl import Crawl
    from .._purposes.usage_files import UsageFiles

#: The most that a parsed line weighs, measured with tracemalloc on real files. A typical file
#: takes about three fifths of its estimate.
_LINE_BYTES = 500
#: How long other workers can still hear that rules have changed.
_NOTICE_SECONDS = 60.0
_MAX_LINES_SHOWN = 10


class Rules(DocumentCache[EffectiveRules]):
    def __init__(self, crawl: Crawl) -> None:
        super().__init__(crawl, EffectiveRules, "", crawl.config.cache_bytes)
        #: Rules have come into force, and no request has moved yet. The arguments are the origin,
        #: the agent, its group, and the group before if the rules changed.
        self.on_adopted: list[Callable[[str, str, Group, Group | None], object]] = []
        #: A bot wall came in place of the origin's robots.txt.
        self.on_challenge: list[Callable[[str, Request, Response], object]] = []
        #: For rules_changed: by surface, a URL whose verdict differs between two groups.
        self.touched_surfaces: Callable[[str, Group, Group], Mapping[str, str]] = lambda *_: {}
        self.usage_files: UsageFiles | None = None

        user_agent = default_user_agent(crawl.crawler.settings, crawl.crawler.spider)
        self.agents = UserAgents(user_agent, lambda: crawl.engine.others_follow)
        self.query = self.agents.query
        self.spider_name = str(getattr(crawl.crawler.spidercls, "name", ""))
        self.hops = HopDownloader(crawl)
        self.parser = Parser(crawl.crawler)

    def seconds_until_due(self, query: Query) -> float:
        """Until the next fetch of the origin's robots.txt, or of one of its usage files."""
        others = self.usage_files.seconds_until_all_due(query.origin) if self.usage_files else []
        return min([super().seconds_until_due(query), *others])

    def cancel_unwanted(self) -> None:
        super().cancel_unwanted()
        if self.usage_files is not None:
            self.usage_files.cancel_unwanted()

    def expire(self, origin: str, user_agent: str) -> None:
        """Another worker has stored a changed file."""
        if entry := self._memory.get((origin, product_token(user_agent))):
            entry.record = replace(entry.record, is_expired=True)
            entry.document = replace(entry.document, good_until=0.0)

    # robots.txt as a kind of document

    def _start(
        self, query: Query, entry: Entry[EffectiveRules] | None, outage: Outage | None
    ) -> Load:
        self._channels.count("cache/miss" if entry is None else "cache/expired")
        return super()._start(query, entry, outage)

    async def fetch(self, load: Load) -> Outcome:
        if self._config.mode.saved_file is None:
            return await super().fetch(load)
        path, data = self._config.mode.saved_file
        body = Body("", self._config.max_bytes)
        body.feed(data)
        return outcome_of(path, 200, {}, body, None, self._runtime.time())

    def _has_rules(self, copy: RobotsFile, load: Load) -> bool:
        return has_rules(copy)

    def _is_genuine(self, copy: RobotsFile, load: Load) -> bool:
        return is_robots_file(copy)

    def _parse(self, copy: RobotsFile, user_agent: str) -> tuple[ParsedFile, int]:
        group = self.parser.group(copy, self._config.robots_user_agent or user_agent)
        lines = group.rule_count + len(group.records) + len(group.sitemaps)
        lines += sum(len(layer.lines) for layer in group.layers)
        return ParsedFile(copy, group), 3 * len(copy.body) + _LINE_BYTES * lines

    def _evicted(self, name: str) -> None:
        self._channels.count("cache/evicted")
        self.crawl.pacer.rules_evicted(name)

    async def _loaded(self, load: Load, earlier: Entry[EffectiveRules] | None) -> None:
        """Tell the crawl of the rules that come into force."""
        rules: EffectiveRules | None = load.result
        if rules is not None and rules.state is RulesState.DENIED and rules.good_until:
            self._tell_of_denial(rules)  # not while it only stands in during an outage
        if rules is None or rules.parsed is None:
            return
        origin, agent, group = rules.origin, rules.agent, rules.parsed.group
        # Compare with what this crawl went by, or else with what the store had.
        baseline = earlier.record if earlier and earlier.document.agent == agent else load.baseline
        before = change = None
        if baseline is not None and baseline.copy is not None:
            before = self._parse(baseline.copy, baseline.user_agent)[0].group
            change = compare(origin, before, group)
        if before is not None and change is not None:
            touched = self.touched_surfaces(origin, before, group)
            self._tell_of_change(replace(change, surfaces=touched))
            if load.has_asked_site:  # other workers should read the store again
                self.crawl.store.post(["rules", origin, load.query.user_agent], _NOTICE_SECONDS)
        self._tell_of_group(origin, group)
        for listener in self.on_adopted:
            listener(origin, agent, group, before if change else None)
        if rules.state is RulesState.IN_DATE or earlier is None:
            await self.parser.announce(rules.parsed, load.query)

    # Messages

    def _tell_of_denial(self, rules: EffectiveRules) -> None:
        assert rules.trouble is not None
        self._channels.log_once(
            # S3 and its like answer 403 for any file that is missing.
            logging.INFO if rules.trouble.reason == "HTTP 403" else logging.WARNING,
            "sites that deny access to robots.txt",
            rules.origin,
            f"{shown(rules.origin)}/robots.txt gave {shown(rules.trouble.reason)}, which counts as "
            "no rules. To refuse such sites, set ROBOTS_TTL_FAILURE_POLICY to 'closed'.",
        )

    def _tell_of_change(self, change: RulesChange) -> None:
        self._channels.count("rules_changed")
        parts = []
        if change.added:
            parts.append(f"added {_listed(change.added)}")
        if change.removed:
            parts.append(f"removed {_listed(change.removed)}")
        if change.surfaces:
            parts.append(f"it touches the surfaces {', '.join(change.surfaces)}")
        message = f"{shown(change.origin)}/robots.txt changed: {'; '.join(parts)}."
        self._channels.log_limited(logging.INFO, "changes of rules", message)
        self._channels.send(signals.rules_changed, change=change)

    def _tell_of_group(self, origin: str, group: Group) -> None:
        """Of the pace that it asks for, and of a reservation that no purpose heeds."""
        channels, config, host = self._channels, self._config, host_of(origin)
        if group.delay_line and config.crawl_delay and group.delay <= config.max_delay:
            asked = f"{group.delay:g} s between requests: {as_rule(group.delay_line)}"
            message = f"{shown(host)} asks for {asked}."
            channels.log_once(
                logging.INFO, "hosts that ask for a pace", (host, group.delay), message
            )
        if group.first_reservation and channels.is_first("reserves", origin):
            channels.count("reservations_seen")
            if channels.is_first("reserves"):
                channels.log(
                    logging.INFO,
                    f"{shown(origin)}/robots.txt reserves some uses of its content: "
                    f"{as_rule(group.first_reservation)}. To honour that, set ROBOTS_TTL_PURPOSE. "
                    "Further such sites are only counted.",
                )


def _listed(rules: tuple[Rule, ...]) -> str:
    words = ", ".join(map(str, rules[:_MAX_LINES_SHOWN]))
    if len(rules) > _MAX_LINES_SHOWN:
        return f"{words} and {len(rules) - _MAX_LINES_SHOWN} more"
    return words
