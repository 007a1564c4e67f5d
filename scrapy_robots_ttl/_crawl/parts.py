"""The parts of one crawl, built once and wired together."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from .._core.decision import Judge
from ..stores._memory import MemoryStore
from . import jobdir
from .askers import Askers
from .audit import AuditLog
from .cache import Cache
from .closer import Closer
from .config import Config, default_user_agent, read_config
from .fetch import Fetcher, SavedFileFetcher
from .ledger import Ledger
from .loader import Loader
from .mode import MODES, Mode
from .pace import Traffic
from .parser import Parser
from .report import Reporter
from .runtime import Bell, Runtime
from .store import Records, SharedRecords, address, open_store
from .values import CloseOn
from .waiting import Parking, WaitingRoom

if TYPE_CHECKING:
    from scrapy.crawler import Crawler


class Parts:
    def __init__(self, runtime: Runtime) -> None:
        crawler = runtime.crawler
        mode = MODES.get(crawler, Mode())
        self.runtime = runtime
        self.config = config = _adjusted(read_config(crawler.settings, crawler.spider), mode)
        self.judge = Judge(
            config.surfaces,
            declared_only=config.declared_only,
            obeys_delay=config.crawl_delay,
            max_delay=config.max_delay,
            override=mode.override,
        )
        self.closer = Closer(runtime, config.close_on)
        self.report = report = Reporter(runtime, config, self.closer)
        self.askers = Askers(default_user_agent(crawler.settings, crawler.spider))
        parser = Parser(crawler)

        parsed_bytes = config.cache_bytes
        if config.store is None:
            # Packed records are under a tenth the size of parsed ones, so many more stay.
            parsed_bytes = max(config.cache_bytes // 2, 1)
            self.records = Records(MemoryStore(parsed_bytes, runtime.time), runtime)
        else:
            store = open_store(config.store, crawler)
            self.records = SharedRecords(store, runtime, report, address(config.store))
        self.audit = _audit_log(config, crawler, parser)
        self.ledger = Ledger(self.judge, report, self.audit, self.closer)
        self.traffic = traffic = Traffic(runtime, self.records, self.ledger)
        if jobdir.is_resumed(crawler.settings):
            traffic.count_from_now()

        if mode.saved_file is None:
            self.fetcher = Fetcher(runtime, config, report, traffic)
        else:
            self.fetcher = SavedFileFetcher(runtime, config, report, traffic, *mode.saved_file)
        self.loader = Loader(
            runtime, config, self.askers, self.fetcher, self.records, mode.always_fetch
        )
        self.cache = Cache(runtime, config, report, parser, self.loader, parsed_bytes)
        self.parking = Parking(runtime)
        self.room = WaitingRoom(runtime, traffic, self.parking, report)
        #: While the extension checks the declared origins, pages wait for this bell.
        self.opening: Bell | None = None

    async def close(self) -> None:
        await self.report.handlers_done()
        await self.runtime.close()
        await self.records.close()
        if self.audit is not None:
            self.audit.close()


def _adjusted(config: Config, mode: Mode) -> Config:
    if mode.override:
        # These would end the crawl over the very URLs that the flag lets through.
        config = replace(config, close_on=config.close_on - {CloseOn.DRIFT, CloseOn.DISALLOWED})
    if mode.saved_file is not None:
        config = replace(config, store=None)
    if mode.inquiry:
        config = replace(config, close_on=frozenset(), audit_log=None)
    return config


def _audit_log(config: Config, crawler: Crawler, parser: Parser) -> AuditLog | None:
    if config.audit_log is None:
        return None
    parser_name = str(crawler.settings["ROBOTSTXT_PARSER"]) if parser.is_foreign else None
    return AuditLog(config.audit_log, (crawler.spider or crawler.spidercls).name, parser_name)
