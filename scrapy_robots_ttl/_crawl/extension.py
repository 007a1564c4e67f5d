"""The extension: what no request triggers."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.exceptions import DontCloseSpider, NotConfigured

from .._core.origin import origin_of
from .._core.surfaces import Registry
from . import components
from .middleware import parts_of
from .parts import Parts
from .runtime import Bell, Wait

if TYPE_CHECKING:
    from scrapy import Spider
    from scrapy.crawler import Crawler

#: A spider that starts on more origins is a broad crawl: its bare paths are checked on contact.
_MAX_START_ORIGINS = 20
#: Between two rounds of checks the engine gets a moment to find the spider idle.
_PAUSE_SECONDS = 0.05


class RobotsTTLExtension:
    _parts: Parts

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLExtension:
        settings = crawler.settings
        if not components.is_enabled(settings, "DOWNLOADER_MIDDLEWARES", components.MIDDLEWARE):
            raise components.without_middleware("RobotsTTLExtension", settings)
        if components.is_turned_off(settings):
            raise NotConfigured
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def _spider_opened(self, spider: Spider) -> None:
        self._parts = parts = parts_of(self._crawler, "RobotsTTLExtension")
        if parts.config.surfaces:
            self._crawler.signals.connect(self._log_table, signals.spider_closed)
        if origins := watched_origins(parts.config.surfaces, spider):
            self._crawler.signals.connect(self._spider_idle, signals.spider_idle)
            # Pages wait in the middleware. Waiting here would keep Ctrl-C from stopping the crawl.
            parts.opening = Bell()
            parts.runtime.later(0, lambda: parts.runtime.spawn(self._watch(origins)))

    def _spider_idle(self) -> None:
        if self._parts.opening is not None:
            raise DontCloseSpider

    async def _watch(self, origins: list[str]) -> None:
        parts = self._parts
        while not parts.runtime.stopping:
            await parts.runtime.together(map(self._check, origins))
            if (opening := parts.opening) is not None:
                parts.opening = None
                opening.ring()
                parts.runtime.wake_engine()
            asker = parts.askers.of(None)
            seconds = min(parts.cache.seconds_until_due(origin, asker) for origin in origins)
            await parts.runtime.wait(Wait(None, max(seconds, _PAUSE_SECONDS)))

    async def _check(self, origin: str) -> None:
        # Adopting the rules is what compares the surfaces.
        await self._parts.cache.resolve(origin, self._parts.askers.of(None), holds=False)

    def _log_table(self) -> None:
        parts, stats = self._parts, self._crawler.stats
        drifting = {(d.surface.name, d.kind) for d in parts.report.drift.current()}
        rows = [("surface", "declared", "requests", "refused", "drift")]
        unused = []
        for surface in parts.config.surfaces:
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
        parts.report.log(logging.INFO, "\n".join(["Surfaces:", *lines]))


def start_origins(spider: object) -> list[str]:
    origins: dict[str, None] = {}
    urls = getattr(spider, "start_urls", ())
    for url in urls if isinstance(urls, list | tuple | set) else ():  # never use up a generator
        with suppress(ValueError, TypeError):
            origins[origin_of(url)] = None
    return list(origins)


def watched_origins(surfaces: Registry, spider: object) -> list[str]:
    """Those that templates name, and for bare paths those of the spider's start URLs."""
    starts = start_origins(spider) if surfaces.bare else []
    return list(
        dict.fromkeys([*surfaces.origins, *(starts if len(starts) <= _MAX_START_ORIGINS else [])])
    )
