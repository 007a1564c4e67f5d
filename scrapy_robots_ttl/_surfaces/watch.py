"""A crawl's surfaces: their counts, and the drifts that new rules and refused requests start.

With RobotsTTLExtension, their origins are also checked at the start and at each expiry, and a
table is logged at the close.
"""

import logging
from contextlib import suppress
from functools import partial
from itertools import islice

from scrapy import Request
from scrapy.exceptions import DontCloseSpider
from scrapy.signals import spider_closed, spider_idle

from .. import signals
from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.decision import BY_RULE
from .._gate.passage import Fate, Passage
from .._gate.verdict import VerdictPolicy
from .._gate.watcher import Watch
from .._robotstxt.groups import Group
from .._runtime import Event, Wait
from .._settings.config import start_origins
from .._settings.words import CloseOn, CloseScope
from .._text import shown
from .declared import own_origins, read_surfaces
from .drift import DECLARED, Drift, Kind, examine, in_a_word, next_step, turned, what_happened
from .learn import Learner
from .proposals import proposals
from .registry import Registry

#: A spider that starts on more origins is a broad crawl: its bare paths are checked on contact.
_MAX_START_ORIGINS = 20
#: The first check waits this long for a page, to be made under the same User-Agent, and then a
#: moment more for the other origins' first pages.
_FIRST_PAGE_SECONDS, _OTHER_PAGES_SECONDS = 2.0, 0.05
_TEMPLATES_SHOWN = 5


class SurfaceWatch:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._channels = crawl, crawl.channels
        self._surfaces = read_surfaces(crawl.crawler.settings, crawl.crawler.spider)
        self._undeclared = Learner(max_shapes=2000)
        #: Those under way, by origin and agent, and then by the surface's name and the kind.
        self._drifts: dict[tuple[str, str], dict[tuple[str, Kind], Drift]] = {}
        crawl.policy = VerdictPolicy.of(crawl.config, self._surfaces)
        crawl.own_sites.declared = self._surfaces.origins
        crawl.rules.touched_surfaces = partial(turned, self._surfaces)
        crawl.rules.on_adopted.append(self._rules_adopted)
        crawl.on_fate.append(self._note_fate)
        crawl.for_extension.append(self._extension_opened)

    def _extension_opened(self) -> None:
        self._crawl.crawler.signals.connect(self._log_table, spider_closed)
        _OriginChecks(self._crawl, self._surfaces).start()

    def _rules_adopted(self, origin: str, agent: str, group: Group, _: Group | None) -> None:
        """It runs before any waiting request moves."""
        before, found = self._drifts.pop((origin, agent), {}), {}
        for surface in self._surfaces.of(origin):
            drift, is_proven = examine(self._surfaces, surface, origin, group)
            if drift is not None:
                found[surface.name, drift.kind] = drift
            if not is_proven:
                self._warn_of_unproven(surface.name, origin)
        for key, drift in before.items():
            # No search finds a real request again, so ask whether it is still refused.
            if key in found or (drift.kind is Kind.PARTIAL and not group.permits(drift.url)):
                self._drifts.setdefault((origin, agent), {})[key] = drift
            else:
                self._end(drift)
        for key, drift in found.items():
            if key not in before:
                self._start(drift, agent)

    def _note_fate(self, passage: Passage) -> None:
        verdict, fate = passage.verdict, passage.fate
        if verdict is None or passage.is_usage_file or passage.drops_items:
            return
        surface = verdict.surface
        is_a_request = passage.is_counted and fate in (Fate.SENT, Fate.CACHED, Fate.REFUSED)
        if surface is None:
            if is_a_request and self._surfaces:
                self._channels.count("undeclared")
                with suppress(ValueError):  # its host is not valid
                    self._undeclared.add(verdict.url)
            return
        if is_a_request:
            self._channels.count(f"surface/{surface.name}/requests")
        if fate in (Fate.REFUSED, Fate.WITHHELD):
            self._channels.count(f"surface/{surface.name}/refused")
        # A rule's refusal of a real request is a drift, even if the surface accepts that rule.
        if surface.allowed and fate in (Fate.REFUSED, Fate.KEPT) and verdict.reason in BY_RULE:
            under_way = self._drifts.get((passage.origin, verdict.rules.agent), {})
            if not any((surface.name, kind) in under_way for kind in Kind):
                decision = verdict.decision()
                drift = Drift(
                    surface, passage.origin, Kind.PARTIAL, decision.url, decision.rule, True
                )
                self._start(drift, decision.agent)

    def _start(self, drift: Drift, agent: str) -> None:
        self._drifts.setdefault((drift.origin, agent), {})[drift.surface.name, drift.kind] = drift
        self._channels.count(f"drift/{drift.kind}")
        cost = "It was found in the rules, before any request was refused"
        if drift.was_requested:
            cost = "That is the first request that it has cost"
        message = (
            f"Drift for agent '{shown(agent)}': {what_happened(drift)}. {cost}. {next_step(drift)}."
        )
        self._channels.log_limited(logging.WARNING, "drifts", message)
        self._channels.send(signals.surface_drifted, drift=drift)
        self._crawl.closer.note(CloseOn.DRIFT, drift.origin)

    def _end(self, drift: Drift) -> None:
        self._channels.log_limited(
            logging.INFO,
            "ends of drifts",
            f"Drift ended at {shown(drift.origin)}: the rules agree with surface "
            f"'{drift.surface.name}' again.",
        )
        self._channels.send(signals.surface_restored, drift=drift)

    def _warn_of_unproven(self, name: str, origin: str) -> None:
        self._channels.log_once(
            logging.WARNING,
            "surfaces that cannot be searched",
            (origin, name),
            f"The rules of {shown(origin)} are too intricate to search for URLs of surface "
            f"'{name}' that they refuse. No request is lost by that: each is still "
            "checked, and the first that is refused is reported as drift.",
        )

    def _log_table(self) -> None:
        counted = self._channels.counted
        drifts = [drift for by_key in self._drifts.values() for drift in by_key.values()]
        width = max(map(len, ["surface", *(surface.name for surface in self._surfaces)]))
        row = f"{{:<{width}}}  {{:<10}}  {{:>8}}  {{:>7}}  {{}}".format
        lines, unused = [row("surface", "declared", "requests", "refused", "drift")], []
        for surface in self._surfaces:
            name = surface.name
            requests = counted(f"surface/{name}/requests")
            refused = counted(f"surface/{name}/refused")
            words = ", ".join(sorted({in_a_word(one) for one in drifts if one.surface == surface}))
            lines.append(row(name, DECLARED[surface.allowed], requests, refused, words or "-"))
            if surface.allowed and not requests:
                unused.append(name)
        if counted("undeclared"):
            lines.append(f"Requests on no surface: {counted('undeclared')}. The commonest:")
            for one in islice(proposals(self._undeclared.shapes()), _TEMPLATES_SHOWN):
                lines.append(f"{one.urls:>8}  {shown(one.surface.template)}")
        if unused:
            lines.append(f"Never used: {', '.join(unused)}")
        self._channels.log(logging.INFO, "\n  ".join(["Surfaces:", *lines]))


class _OriginChecks:
    """Reads the rules of the surfaces' origins unprompted, for SurfaceWatch to compare."""

    def __init__(self, crawl: Crawl, surfaces: Registry) -> None:
        self._crawl, self._surfaces = crawl, surfaces
        #: Until the first check has ended: the first page to come, by origin.
        self._first_pages: dict[str, Request] | None = None
        self._page_came, self._first_check_ended = Event(), Event()

    def start(self) -> None:
        crawl, spider = self._crawl, self._crawl.crawler.spider
        crawl.prerequisites.append(self._hold)
        origins = own_origins(self._surfaces, crawl.crawler.settings, spider)
        starts = start_origins(spider)
        if self._surfaces.bare and len(starts) <= _MAX_START_ORIGINS:
            origins += starts
        if origins:
            # Pages wait in the gate. Waiting here would keep Ctrl-C from stopping the crawl.
            self._first_pages = {}
            crawl.crawler.signals.connect(self._spider_idle, spider_idle)
            crawl.runtime.later(0, lambda: crawl.runtime.spawn(self._first_check(origins)))

    def _hold(self, passage: Passage) -> Wait | None:
        if passage.is_usage_file:  # the check itself needs that file
            return None
        if self._first_pages is None:
            if passage.origin in self._surfaces.origins:  # only a project-wide surface may name it
                self._watch(passage.origin, passage.request)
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
        origins += [origin for origin in came if origin in self._surfaces.origins]
        for watch in [self._watch(origin, came.get(origin, any_page)) for origin in origins]:
            while not watch.has_run and not crawl.closer.is_closing:
                await crawl.runtime.wait(Wait(watch.ran))
        self._first_pages = None
        self._first_check_ended.fire()
        crawl.engine.wake()

    def _watch(self, origin: str, page: Request | None) -> Watch:
        """The fetch takes the User-Agent, proxy and login of *page*."""
        crawl = self._crawl

        async def check() -> float:
            await asking.rules_for(crawl, origin, page)
            return crawl.rules.seconds_until_due(crawl.rules.query(origin, page))

        return crawl.watcher.add(origin, "drift", 0, check)
