"""One crawl: the parts that the gate and the features share, and their start and end."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Protocol

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider

from .._alarms.alarms import Alarms
from .._alarms.down_sites import DownSites
from .._alarms.own_sites import OwnSites
from .._alarms.sites import Sites
from .._channels import Channels
from .._pace import notices
from .._pace.backoff import PauseAsked
from .._pace.link import QueueLink
from .._pace.pacer import Pacer
from .._pace.pauses import Pauses
from .._rules.rules import Rules
from .._runtime import Runtime, Wait
from .._settings.config import Config
from ..stores._open import open_client
from . import report, waiting
from .closing import KEPT, SHUT_OUT, UNJUDGED, Closer
from .engine import Engine, incompatible
from .gate import Gate
from .passage import Passage
from .verdict import VerdictPolicy
from .watcher import Watcher

_DRAIN_TICK_SECONDS = 0.1

Reader = Callable[[Passage], None]


class Keeper(Protocol):
    """What sets requests aside in a scheduler that outlives the run."""

    def keep(self, passage: Passage) -> bool:
        """Whether the refused request is now set aside."""

    def covers_outage(self, passage: Passage) -> bool:
        """Whether the request would be kept if its site were down."""

    def release(self, origin: str) -> None:
        """Have the origin's kept requests judged again."""

    def release_next(self) -> bool:
        """For an idle spider. True if kept requests were waiting for other requests to end."""


class Crawl:
    def __init__(self, crawler: Crawler, config: Config, runtime: Runtime) -> None:
        """It starts no thread and no timer, and patches nothing."""
        self.crawler, self.config, self.runtime = crawler, config, runtime
        self.channels = channels = Channels(crawler, runtime)
        self.engine = engine = Engine(crawler)
        self.closer = Closer(crawler, runtime, config, channels)
        self.watcher = Watcher(runtime, self.closer, engine.wake)
        self.policy = VerdictPolicy.of(config, None)
        #: What is closed with the crawl.
        self.files = ExitStack()

        # Where features attach, in the order of a request's way. So do `policy`, `rules.on_adopted`
        # and `rules.usage_files`.
        self.on_enter: list[Reader] = []
        #: Each may give something that the request must wait for before it is judged.
        self.prerequisites: list[Callable[[Passage], Wait | None]] = []
        self.keeper: Keeper | None = None
        #: It is about to be sent, or is cached, refused or kept; again if its response is refused.
        self.on_fate: list[Reader] = [partial(report.fate, self)]
        self.on_reply: list[Reader] = []
        self.on_pause: list[Callable[[Passage, PauseAsked], None]] = [partial(report.pause, self)]
        self.on_end: list[Reader] = [partial(report.end, self)]
        #: RobotsTTLExtension calls these as the spider opens.
        self.for_extension: list[Callable[[], None]] = []

        self.store = store = open_client(crawler, runtime, config, channels)
        try:
            self.rules = Rules(self)
        except BaseException:
            store.abandon()
            raise
        self.pacer = Pacer(runtime, config, store, engine.wake, self.rules.can_load_more)
        self.pauses = Pauses(runtime, config, self.pacer, store)
        self.queues = QueueLink(self)
        self.waiters = waiting.Waiters(self)
        self.own_sites = OwnSites(crawler, self.files.enter_context(closing(Sites())))
        self.down_sites = DownSites(self)
        self.alarms = Alarms(self)
        self.gate: Gate = Gate(self)
        self.rules.on_challenge.append(partial(report.challenge, self))

    def abandon(self) -> None:
        """For a crawl that cannot start."""
        self.store.abandon()
        self.files.close()

    def connect(self) -> None:
        self.crawler.signals.connect(self._spider_opened, signals.spider_opened)
        self.crawler.signals.connect(self._spider_idle, signals.spider_idle)
        self.crawler.signals.connect(self._spider_closed, signals.spider_closed)

    def attach(self, middleware: object) -> None:
        """Hook into the engine, or close the crawl. Only the first call does anything."""
        if self.engine.is_attached or self.closer.is_closing:
            return
        try:
            self.engine.attach(middleware, self)
        except AttributeError as error:
            self.channels.log(logging.ERROR, str(incompatible(f"an attribute ({error})")))
            self.closer.halt(UNJUDGED)

    async def _spider_opened(self) -> None:
        """Background work starts only now, so that an error at start-up leaves none running."""
        self.alarms.start()
        waiting.start_logging(self)
        await notices.read(self)  # a pause that an earlier run left holds from the first request
        if not self.config.mode.inquiry:
            self.runtime.spawn(notices.listen(self))

    def _spider_idle(self) -> None:
        if self.keeper and self.keeper.release_next():
            raise DontCloseSpider
        if self.down_sites.check_now() or self.watcher.is_busy():
            raise DontCloseSpider
        self.alarms.settle()
        if self.queues.kept():
            raise CloseSpider(KEPT)

    def engine_is_closing(self, reason: str, at_once: bool) -> str:
        """Returns the finish reason."""
        self.closer.engine_is_closing()
        if at_once:
            self.closer.stop_sending()
        self.runtime.later(_DRAIN_TICK_SECONDS, self._drain)
        self.alarms.settle_if_last()
        return SHUT_OUT if reason == "finished" and self.alarms.is_crawl_shut_out else reason

    def _drain(self) -> None:
        """The engine waits for every download, also for a robots.txt that nobody needs now."""
        self.watcher.cancel()
        self.rules.cancel_unwanted()
        self.waiters.tell_of_those_left()
        self.runtime.later(_DRAIN_TICK_SECONDS, self._drain)

    async def _spider_closed(self) -> None:
        self.alarms.settle_if_last()
        self.alarms.log_summary()
        if kept := sum(self.queues.kept().values()):
            self.channels.log(
                logging.WARNING,
                f"Requests kept in the scheduler: {kept}. Run this job again to have them "
                "judged again.",
            )
        await self.channels.handlers_done()
        self.closer.stop_sending()
        self.rules.cancel_unwanted()
        await self.runtime.close()
        await self.store.close()
        self.files.close()
