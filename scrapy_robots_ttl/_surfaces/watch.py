"""A crawl's surfaces: what new rules and refused requests mean for them.

With RobotsTTLExtension, their origins are also checked at the start and at each expiry.
"""

from functools import partial

from scrapy import Request, signals
from scrapy.exceptions import DontCloseSpider

from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.decision import BY_RULE
from .._gate.passage import Fate, Passage
from .._gate.verdict import VerdictPolicy
from .._robotstxt.groups import Group
from .._runtime import Event, Wait
from .._settings.config import start_origins
from .._settings.words import CloseOn, CloseScope
from .declared import read_surfaces
from .drift import Drift, DriftTracker, examine, turned
from .report import SurfaceReport

#: A spider that starts on more origins is a broad crawl: its bare paths are checked on contact.
_MAX_START_ORIGINS = 20
#: The first check waits this long for a page, to be made under the same User-Agent, and then a
#: moment more for the other origins' first pages.
_FIRST_PAGE_SECONDS, _OTHER_PAGES_SECONDS = 2.0, 0.05


class SurfaceWatch:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._surfaces = read_surfaces(crawl.crawler.settings, crawl.crawler.spider)
        self._report = SurfaceReport(crawl.channels, self._surfaces)
        self._tracker = DriftTracker()
        #: During the first check: the first page to come, by origin. None at any other time.
        self._first_pages: dict[str, Request] | None = None
        self._page_came, self._first_check_ended = Event(), Event()
        crawl.policy = VerdictPolicy.of(crawl.config, self._surfaces)
        crawl.own_sites.declared = self._surfaces.origins
        crawl.rules.touched_surfaces = partial(turned, self._surfaces)
        crawl.rules.on_adopted.append(self._rules_adopted)
        crawl.on_fate.append(self._note_fate)
        crawl.for_extension.append(self._start_checking)

    def _rules_adopted(self, origin: str, agent: str, group: Group, _: Group | None) -> None:
        """It runs before any waiting request moves."""
        found = []
        for surface in self._surfaces.of(origin):
            drift, is_proven = examine(self._surfaces, surface, origin, group)
            if drift is not None:
                found.append(drift)
            if not is_proven:
                self._report.not_proven(surface, origin)
        started, ended = self._tracker.adopt(found, origin, agent, group)
        for drift in ended:
            self._report.drift_ended(drift)
        for drift in started:
            self._start_drift(drift, agent)

    def _note_fate(self, passage: Passage) -> None:
        verdict, fate = passage.verdict, passage.fate
        if verdict is None or passage.is_usage_file or passage.drops_items:
            return
        surface = verdict.surface
        if passage.is_counted and fate in (Fate.SENT, Fate.CACHED, Fate.REFUSED):
            self._report.requested(surface, verdict.url)
        if surface is None:
            return
        if fate in (Fate.REFUSED, Fate.WITHHELD):
            self._crawl.channels.count(f"surface/{surface.name}/refused")
        # A rule's refusal of a real request can be the first sign of a drift.
        if fate in (Fate.REFUSED, Fate.KEPT) and verdict.reason in BY_RULE:
            decision = verdict.decision()
            agent, origin = decision.agent, passage.origin
            if drift := self._tracker.refused(surface, origin, agent, decision.url, decision.rule):
                self._start_drift(drift, agent)

    def _start_drift(self, drift: Drift, agent: str) -> None:
        self._report.drift_started(drift, agent)
        self._crawl.closer.note(CloseOn.DRIFT, drift.origin)

    # With the extension

    def _start_checking(self) -> None:
        """The origins that templates name, and for bare paths those of the start URLs."""
        crawl = self._crawl
        crawl.crawler.signals.connect(self._log_table, signals.spider_closed)
        starts = start_origins(crawl.crawler.spider) if self._surfaces.bare else []
        if len(starts) > _MAX_START_ORIGINS:
            starts = []
        if origins := list(dict.fromkeys([*self._surfaces.origins, *starts])):
            # Pages wait in the gate. Waiting here would keep Ctrl-C from stopping the crawl.
            self._first_pages = {}
            crawl.holds.append(self._hold)
            crawl.crawler.signals.connect(self._spider_idle, signals.spider_idle)
            crawl.runtime.later(0, lambda: crawl.runtime.spawn(self._first_check(origins)))

    def _hold(self, passage: Passage) -> Wait | None:
        if self._first_pages is None or passage.is_usage_file:  # the check itself needs that file
            return None
        self._first_pages.setdefault(passage.origin, passage.request)
        self._page_came.fire()
        config = self._crawl.config
        # If a drift at any site would close the crawl, no page may go before the check ends.
        if CloseOn.DRIFT in config.close_on and config.close_scope is CloseScope.SPIDER:
            return Wait(self._first_check_ended)
        return None

    def _spider_idle(self) -> None:
        """A spider with no requests still gets its first check."""
        if self._first_pages is not None:
            self._page_came.fire()  # none will come, so stop waiting for one
            raise DontCloseSpider

    async def _first_check(self, origins: list[str]) -> None:
        crawl, came = self._crawl, self._first_pages
        assert came is not None
        if not came:
            await crawl.runtime.wait(Wait(self._page_came, _FIRST_PAGE_SECONDS))
        await crawl.runtime.wait(Wait(None, _OTHER_PAGES_SECONDS))
        any_page = next(iter(came.values()), None)
        watches = [
            crawl.watcher.add(origin, "drift", 0, partial(self._check, origin, page))
            for origin, page in ((origin, came.get(origin, any_page)) for origin in origins)
        ]
        for watch in watches:
            while not watch.has_run and not crawl.closer.is_closing:
                await crawl.runtime.wait(Wait(watch.ran))
        self._first_pages = None
        self._first_check_ended.fire()
        crawl.engine.wake()

    async def _check(self, origin: str, page: Request | None) -> float:
        """Adopting the rules is what compares the surfaces. The fetch takes the User-Agent, proxy
        and login of *page*."""
        await asking.rules_for(self._crawl, origin, page)
        return self._crawl.rules.seconds_until_due(self._crawl.rules.query(origin, page))

    def _log_table(self) -> None:
        self._report.log_table(self._tracker.current())
