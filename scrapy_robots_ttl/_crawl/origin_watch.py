"""The extension's work: checking the declared origins at the start, and again at each expiry."""

from dataclasses import dataclass

from scrapy import Request
from scrapy.exceptions import DontCloseSpider

from .._gate.engine import Engine
from .._runtime import Runtime, Wait
from .._settings.config import start_origins
from .._surfaces.registry import Registry
from .closing import Closer
from .first_check import FirstCheck
from .rules import RulesStep

#: A spider that starts on more origins is a broad crawl: its bare paths are checked on contact.
_MAX_START_ORIGINS = 20
#: Between two rounds of checks the engine gets a moment to find the spider idle.
_BETWEEN_ROUNDS_SECONDS = 0.05
#: How long the first check waits for a page, to be made under the same User-Agent.
_FIRST_PAGE_SECONDS = 2.0


@dataclass(eq=False)
class OriginWatch:
    _runtime: Runtime
    _surfaces: Registry
    _engine: Engine
    _closer: Closer
    _rules: RulesStep
    _first_check: FirstCheck

    def start(self, spider: object) -> None:
        origins = self._watched_origins(spider)
        if origins:
            # Pages wait in the middleware. Waiting here would keep Ctrl-C from stopping the crawl.
            self._first_check.begin()
            self._runtime.later(0, lambda: self._runtime.spawn(self._watch(origins)))

    def spider_idle(self) -> None:
        """A spider with no requests still gets its first check."""
        if self._first_check.is_under_way:
            self._first_check.page_came.fire()  # none will come, so stop waiting for one
            raise DontCloseSpider

    def _watched_origins(self, spider: object) -> list[str]:
        """Those that templates name, and for bare paths those of the spider's start URLs."""
        starts = start_origins(spider) if self._surfaces.bare else []
        if len(starts) > _MAX_START_ORIGINS:
            starts = []
        return list(dict.fromkeys([*self._surfaces.origins, *starts]))

    async def _watch(self, origins: list[str]) -> None:
        pages = await self._first_pages(origins)
        while not self._closer.is_closing:
            # Adopting the rules is what compares the surfaces.
            await self._runtime.together(
                self._rules.for_origin(origin, page, waits_out_outage=False)
                for origin, page in pages.items()
            )
            self._first_check.end()
            self._engine.wake()
            seconds = min(self._rules.seconds_until_due(*item) for item in pages.items())
            if not self._closer.is_closing:
                await self._runtime.wait(Wait(None, max(seconds, _BETWEEN_ROUNDS_SECONDS)))
        self._first_check.end()

    async def _first_pages(self, origins: list[str]) -> dict[str, Request | None]:
        """For each origin, the page whose User-Agent, proxy and login its checks take."""
        check = self._first_check
        if not check.pages:
            await self._runtime.wait(Wait(check.page_came, _FIRST_PAGE_SECONDS))
        # A moment more, for the other origins' first pages.
        await self._runtime.wait(Wait(None, _BETWEEN_ROUNDS_SECONDS))
        any_page = next(iter(check.pages.values()), None)
        return {origin: check.pages.get(origin, any_page) for origin in origins}
