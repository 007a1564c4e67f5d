"""All that a crawl is told: stats, signals and log lines."""

import inspect
import logging
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from .. import signals
from .._core.change import RulesChange
from .._core.decision import Decision, EffectiveRules, Reason
from .._core.drift import Drift, DriftTracker
from .._core.origin import host_of, origin_of
from .._core.policy import HostSettings, Outage, RulesState
from .._core.record import RobotsFile
from .._core.rules import Group
from .._core.surfaces import Surface
from .._core.text import shown
from .._scrapy.runtime import Runtime, logger
from .._settings.components import MIDDLEWARE, QUEUE, SCHEDULER, names
from .._settings.config import Config

#: How many "said once" lines are remembered. In a broader crawl one may be said again.
_MAX_REMEMBERED = 20_000
_MAX_LINES_SHOWN = 10
_STAT_OF = {
    Reason.ALLOWED: "allowed",
    Reason.NO_RULES: "allowed",
    Reason.STALE: "allowed",
    Reason.OVERRIDDEN: "overridden",
    Reason.FAIL_OPEN: "unchecked/fail_open",
    Reason.META: "unchecked/meta",
}


class Reporter:
    def __init__(self, crawler: Crawler, runtime: Runtime, config: Config) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._config = config
        self._has_surfaces = bool(config.surfaces)
        self._increase: Callable[[str], None] = crawler.stats.inc_value
        self._said: LRUCache[int, bool] = LRUCache(_MAX_REMEMBERED)
        self._handlers: set[Deferred[Any]] = set()
        self.drift = DriftTracker()

    def count(self, name: str) -> None:
        self._increase("robots_ttl/" + name)

    def count_stock(self, name: str) -> None:
        self._increase("robotstxt/" + name)

    def log(self, level: int, message: str) -> None:
        logger.log(level, "%s", message, extra={"spider": self._crawler.spider})

    def _is_first(self, *topic: Hashable) -> bool:
        if self._said.get(hash(topic)):
            return False
        self._said[hash(topic)] = True
        return True

    def _send(self, signal: object, **arguments: object) -> None:
        results = self._crawler.signals.send_catch_log(
            signal, spider=self._crawler.spider, **arguments
        )
        for _, result in results:
            if inspect.iscoroutine(result):
                task = self._runtime.spawn(result, until_close=False)
                self._handlers.add(task)
                task.addBoth(lambda _, done: self._handlers.discard(done), task)

    async def handlers_done(self) -> None:
        for task in list(self._handlers):
            await self._runtime.finished(task)

    # Requests

    def let_out(self, reason: Reason, surface: Surface | None, *, is_paced: bool) -> None:
        self.count(_STAT_OF[reason])
        if is_paced:
            self.count("paced")
        if reason is Reason.STALE:
            self.count("cache/stale")
        self._count_surface(surface)

    def _count_surface(self, surface: Surface | None) -> None:
        if self._has_surfaces:
            self.count(f"surface/{surface.name}/requests" if surface else "undeclared")

    def refused(
        self, request: Request, decision: Decision, effective: EffectiveRules, why: str
    ) -> None:
        is_unavailable = decision.reason is Reason.UNAVAILABLE
        surface = decision.surface
        self._increase("robots_ttl/unavailable" if is_unavailable else "robotstxt/forbidden")
        self._count_surface(surface)
        if surface is not None:
            self.count(f"surface/{surface.name}/refused")
        cause = decision.rule.text if decision.rule else surface and surface.name
        if self._is_first(
            "refused", effective.origin, decision.reason, not is_unavailable and cause
        ):
            self.log(
                logging.WARNING if is_unavailable else logging.INFO,
                f"{shown(decision.url)} is {why}. Others like it are logged at DEBUG.",
            )
        elif logger.isEnabledFor(logging.DEBUG):
            self.log(logging.DEBUG, f"{shown(decision.url)} is {why}.")
        self._send(signals.request_refused, request=request, decision=decision)
        if surface is not None and decision.reason is Reason.DISALLOWED:
            started = self.drift.refused(
                surface, effective.origin, effective.agent, decision.url, decision.rule
            )
            if started is not None:
                self._drifted(started, effective.agent)

    def given_up(self, request: Request) -> str:
        message = (
            f"{shown(request.url)} was not sent: the crawl stopped while it waited for its "
            "host, and it has no place in the scheduler to go back to."
        )
        self.log(logging.WARNING, message)
        return message

    def unseen(self, response: Response) -> None:
        if self._is_first("unseen"):
            self.log(
                logging.WARNING,
                f"{shown(response.url)} was not checked against robots.txt: a downloader "
                "middleware before ours fetched it, itself or through a service. Put ours before "
                f"that one, with {MIDDLEWARE!r}: 100 in DOWNLOADER_MIDDLEWARES.",
            )

    def finishing(self, requests: int, seconds: float) -> None:
        self.log(
            logging.INFO,
            f"Requests from outside the scheduler, such as media, are finished at their hosts' "
            f"pace: {requests} wait now, which takes about {seconds:.0f} s. Ctrl-C again ends it.",
        )

    def challenge(self, request: Request, response: Response) -> None:
        self.count("blocked")
        host = host_of(origin_of(request.url))
        if self._is_first("challenge", host):
            self.log(
                logging.WARNING,
                f"{shown(host)} answered {shown(request.url)} with a bot challenge (HTTP "
                f"{response.status}). It is not solved; ask the site for access.",
            )
        self._send(signals.challenge_seen, request=request, response=response)

    # Pace

    def _pace(self, host: str, group: Group) -> None:
        if group.delay_line is not None and self._is_first("pace", host, group.delay):
            self.log(
                logging.INFO,
                f"{shown(host)} asks for {group.delay:g} s between requests: "
                f'"{shown(group.delay_line.text)}" (line {group.delay_line.number}).',
            )

    def crowded(self) -> None:
        if not self._is_first("crowded"):
            return
        settings = self._crawler.settings
        fix = f"Set SCHEDULER_PRIORITY_QUEUE = {QUEUE!r}, so that they wait in the scheduler."
        if names(settings["SCHEDULER_PRIORITY_QUEUE"], QUEUE) or not names(
            settings["SCHEDULER"], SCHEDULER
        ):
            fix = "They cannot wait in this scheduler, so raise that setting."
        self.log(
            logging.WARNING,
            "Requests that wait for a slow host have filled CONCURRENT_REQUESTS and hold up the "
            f"other hosts. {fix}",
        )

    # Rules

    def adopted(self, origin: str, agent: str, group: Group) -> None:
        if self._config.crawl_delay and group.delay <= self._config.max_delay:
            self._pace(host_of(origin), group)
        started, ended = self.drift.adopt(self._config.surfaces.of(origin), origin, agent, group)
        for drift in ended:
            self.log(
                logging.INFO,
                f"Drift ended at {shown(origin)}: surface '{drift.surface.name}' is no longer "
                f"{drift.kind}.",
            )
            self._send(signals.surface_restored, drift=drift)
        for drift in started:
            self._drifted(drift, agent)

    def _drifted(self, drift: Drift, agent: str) -> None:
        self.count(f"drift/{drift.kind}")
        then = "Such URLs are refused"
        if not drift.surface.allowed:
            then = "It stays refused until the declaration changes"
        self.log(logging.WARNING, f"Drift for agent '{shown(agent)}': {drift}. {then}.")
        self._send(signals.surface_drifted, drift=drift)

    def surfaces_table(self) -> None:
        stats = self._crawler.stats
        drifting = {(d.surface.name, d.kind) for d in self.drift.current()}
        rows = [("surface", "declared", "requests", "refused", "drift")]
        unused = []
        for surface in self._config.surfaces:
            requests, refused = (
                stats.get_value(f"robots_ttl/surface/{surface.name}/{what}", 0)
                for what in ("requests", "refused")
            )
            drift = ", ".join(sorted(kind for name, kind in drifting if name == surface.name))
            declared = "allowed" if surface.allowed else "disallowed"
            rows.append((surface.name, declared, str(requests), str(refused), drift or "-"))
            if surface.allowed and not requests:
                unused.append(surface.name)
        width = max(len(row[0]) for row in rows)
        lines = [f"  {a:<{width}}  {b:<10}  {c:>8}  {d:>7}  {e}" for a, b, c, d, e in rows]
        if undeclared := stats.get_value("robots_ttl/undeclared"):
            lines.append(f"  Requests on no surface: {undeclared}")
        if unused:
            lines.append(f"  Never used: {', '.join(unused)}")
        self.log(logging.INFO, "\n".join(["Surfaces:", *lines]))

    def changed(self, change: RulesChange) -> None:
        self.count("rules_changed")
        parts = []
        for verb, rules in (("added", change.added), ("removed", change.removed)):
            more = len(rules) - _MAX_LINES_SHOWN
            listed = ", ".join(map(str, rules[:_MAX_LINES_SHOWN]))
            if rules:
                parts.append(f"{verb} {listed}" + (f" and {more} more" if more > 0 else ""))
        self.log(logging.INFO, f"{shown(change.origin)}/robots.txt changed: {'; '.join(parts)}.")
        self._send(signals.rules_changed, change=change)

    def truncated(self, copy: RobotsFile) -> None:
        self.count("truncated")
        if self._is_first("truncated", copy.source):
            self.log(
                logging.WARNING,
                f"{shown(copy.source)} is longer than ROBOTS_TTL_MAX_BYTES ({copy.cut_at}). Rules "
                "past that point are not read; raise the setting to obey them.",
            )

    def denied(self, origin: str, reason: str) -> None:
        if self._is_first("denied", origin):
            self.log(
                logging.WARNING,
                f"{shown(origin)}/robots.txt gave {shown(reason)}, which counts as no rules. To "
                "refuse such sites, set ROBOTS_TTL_FAILURE_POLICY to 'closed'.",
            )

    def outage(
        self, origin: str, outage: Outage, before: Outage | None, settings: HostSettings
    ) -> None:
        """*before* is the same outage, as it stood after the failure before this one."""
        state = outage.led_to
        is_news = before is None or (
            before.led_to is RulesState.STALE and state is not before.led_to
        )
        then = {
            RulesState.STALE: "The last good copy stands in",
            RulesState.OPEN: "Requests go out unchecked, as the failure policy is 'open'",
            RulesState.HOLD: f"Requests wait for it, up to {settings.hold:g} s, and then fail",
            RulesState.UNAVAILABLE: "Requests to the site fail",
        }[state]
        reason = shown(outage.last.reason)
        self.log(
            logging.WARNING if is_news else logging.DEBUG,
            f"{shown(origin)}/robots.txt cannot be read: {reason.rstrip('.')}. {then}.",
        )
        if is_news and state is not RulesState.STALE:
            self._send(signals.rules_unavailable, origin=origin, reason=reason)

    def outage_ended(self, origin: str) -> None:
        self.log(logging.INFO, f"{shown(origin)}/robots.txt answers again.")

    # The store

    def store_failed(self, address: str, error: Exception, *, is_news: bool) -> None:
        self.count("store/errors")
        if is_news:
            self.log(
                logging.WARNING,
                f"The store {address} failed: {shown(error).rstrip('.')}. Until it is back, this "
                "crawl goes on from memory and keeps the pace on its own.",
            )

    def store_is_back(self, address: str) -> None:
        self.log(logging.INFO, f"The store {address} is back.")
