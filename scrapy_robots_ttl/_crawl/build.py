"""The one place that makes the objects of a crawl, from the bottom up."""

from collections.abc import Container
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings

from .._alarms.alarms import Alarms
from .._alarms.sites import SiteTable
from .._audit.log import AuditLog
from .._channels import Channels
from .._gate.commands import is_interactive
from .._gate.engine import Engine
from .._jobs import jobdir
from .._limit import ConcurrencyLimit
from .._pace.link import QueueLink
from .._pace.pacer import Pacer
from .._pace.pauses import Pauses
from .._purposes import usage_files
from .._reporting.replies import ReplyReport
from .._reporting.requests import RequestReport
from .._reporting.setup import SetupReport
from .._rules.fetch import RobotsSource
from .._rules.rules import Rules
from .._runtime import Runtime, logger
from .._settings import components
from .._settings.config import (
    Config,
    listed_urls,
    read_config,
    read_setting,
    setting_that_needs_nofollow_middleware,
)
from .._settings.mode import MODES, Mode
from .._settings.words import CloseOn
from .._surfaces.drift import turned
from .._surfaces.report import SurfaceReport
from ..stores._open import open_client
from .account import Account
from .admission import Admission
from .after_download import AfterDownload
from .asking import Asking
from .closing import Closer
from .decisions import ResponseDecisions
from .down_sites import DownSites
from .drift import DriftWatch
from .fate import FateStep
from .first_check import FirstCheck
from .keep import KeptRequests
from .lifecycle import CrawlEnd, CrawlStart, Drain
from .losses import Losses
from .notices import Notices
from .origin_watch import OriginWatch
from .own_sites import OwnSites
from .path import Path
from .reply import ReplyStep
from .rules import RulesStep
from .send import SendStep
from .spider_output import SpiderOutput
from .tracker import Tracker
from .turn import TurnStep
from .usage import UsageCheck
from .verdict import VerdictStep
from .waiting import Waiters
from .waiting_report import WaitingReport


@dataclass(frozen=True)
class Crawl:
    """The parts of a crawl that its components and commands use."""

    config: Config
    runtime: Runtime
    engine: Engine
    closer: Closer
    queues: QueueLink
    path: Path
    own_sites: OwnSites
    rules: RulesStep
    asking: Asking
    usage: UsageCheck
    spider_output: SpiderOutput
    drift: DriftWatch
    origin_watch: OriginWatch
    waiting: WaitingReport
    start: CrawlStart
    finish: CrawlEnd


def build_crawl(
    crawler: Crawler,
    runtime: Runtime,
    *,
    is_subclassed: bool = False,
    source: RobotsSource | None = None,
) -> Crawl:
    """It starts no thread and no timer, and patches nothing. *source* replaces the fetcher."""
    mode = MODES.get(crawler, Mode())
    config = _config_for(crawler, mode, is_subclassed)
    engine = Engine(crawler)

    # Reporting
    channels = Channels(crawler, runtime)
    setup_report = SetupReport(channels, crawler.settings)
    surface_report = SurfaceReport(channels, config.surfaces)

    # Files and connections. If one cannot be opened, those before it are closed.
    with ExitStack() as opened:
        store = open_client(crawler, runtime, config, channels)
        opened.callback(store.abandon)
        robots = Rules(
            crawler,
            runtime,
            config,
            mode,
            channels,
            store,
            wake=engine.wake,
            others_follow=lambda: engine.others_follow,
            source=source,
        )
        audit = _open_audit_log(crawler, runtime, config, robots.parser_name)
        opened.pop_all()
    files = ExitStack()
    sites = files.enter_context(closing(SiteTable()))
    if audit is not None:
        files.callback(audit.close)

    # Alarms, drift and closing
    alarms = Alarms(channels, runtime, sites, config.keep)
    own_sites = OwnSites(crawler, config.surfaces, sites)
    losses = Losses(runtime, config, own_sites, alarms, setup_report)
    closer = Closer(crawler, runtime, config, losses.note_origin_closed)
    drift = DriftWatch(config.surfaces, closer, losses, surface_report)
    account = Account(audit, RequestReport(channels, config, surface_report), setup_report, closer)

    # Pace
    is_resumed = jobdir.is_resumed(crawler.settings)
    pacer = Pacer(runtime, config, store, engine.wake, robots.can_load_more, is_resumed=is_resumed)
    pauses = Pauses(runtime, config, pacer, store)
    queues = QueueLink(runtime, engine, pacer, channels)
    replies = ReplyStep(runtime, pauses, closer, account, ReplyReport(channels, config))

    # Rules
    robots.touched_surfaces = partial(turned, config.surfaces)
    robots.on_adopted.append(drift.rules_adopted)
    robots.on_evicted.append(pacer.rules_evicted)
    robots.on_challenge.append(replies.challenged)
    if config.usage_files and config.stance.purposes:
        usage_files.switch_on(robots)
    down_sites = DownSites(runtime, closer, robots)

    # The steps of the path
    tracker = Tracker(runtime, pacer)
    waiters = Waiters(runtime, engine, closer, pacer, queues, setup_report)
    first_check = FirstCheck(config)
    rules = RulesStep(runtime, config, channels, robots, pacer, waiters, closer, first_check)
    verdicts = VerdictStep(config, closer, pauses, down_sites)
    turns = TurnStep(runtime, engine, pacer, pauses, tracker, waiters)
    kept = KeptRequests(runtime, config, engine, closer, queues, rules, pauses, down_sites)
    fates = FateStep(config, account, queues, kept, drift, losses, closer)
    limit = ConcurrencyLimit(runtime, engine.concurrency)
    sending = SendStep(
        runtime, config, engine, limit, closer, pacer, tracker, rules, verdicts, replies, fates
    )

    # The path
    def sitemap_urls() -> Container[str]:
        return listed_urls(crawler.spider, "sitemap_urls")

    admission = Admission(
        closer, tracker, rules, verdicts, turns, fates, setup_report, sitemap_urls
    )
    asking = Asking(config, rules, verdicts)
    decisions = ResponseDecisions(config)
    after_download = AfterDownload(
        runtime, engine, pacer, replies, fates, kept, losses, decisions, setup_report
    )
    path = Path(
        config,
        engine,
        closer,
        tracker,
        robots.hops,
        own_sites,
        waiters,
        queues,
        admission,
        asking,
        sending,
        after_download,
        fates,
        setup_report,
    )

    # Start and end
    waiting = WaitingReport(runtime, crawler.settings, channels, pacer, queues, tracker, kept)
    notices = None if mode.inquiry else Notices(runtime, store, robots, pauses)
    drain = Drain(runtime, closer, pacer, waiters, robots, down_sites, setup_report)
    return Crawl(
        config=config,
        runtime=runtime,
        engine=engine,
        closer=closer,
        queues=queues,
        path=path,
        own_sites=own_sites,
        rules=rules,
        asking=asking,
        usage=UsageCheck(runtime, config, channels, tracker, fates),
        spider_output=SpiderOutput(config, channels, decisions),
        drift=drift,
        origin_watch=OriginWatch(runtime, config.surfaces, engine, closer, rules, first_check),
        waiting=waiting,
        start=CrawlStart(
            runtime,
            engine,
            closer,
            path,
            tracker,
            queues,
            drain,
            notices,
            waiting,
            alarms,
            setup_report,
        ),
        finish=CrawlEnd(
            runtime,
            channels,
            closer,
            drain,
            queues,
            kept,
            alarms,
            setup_report,
            store,
            files,
        ),
    )


def _config_for(crawler: Crawler, mode: Mode, is_subclassed: bool) -> Config:
    """The settings, as the command that runs the crawl changes them."""
    config = read_config(crawler.settings, crawler.spider)
    config = replace(config, is_middleware_subclassed=is_subclassed)
    if mode.override:
        # These would end the crawl over the very URLs that the flag lets through.
        close_on = config.close_on - {CloseOn.DRIFT, CloseOn.DISALLOWED}
        config = replace(config, override=True, close_on=close_on)
    if mode.saved_file is not None:
        config = replace(config, store=None, usage_files=frozenset())
    if mode.inquiry:
        config = replace(config, close_on=frozenset(), keep=frozenset(), audit_log=None)
    if not mode.inquiry:
        _check_set_up(config, crawler.settings)
    return config


def _check_set_up(config: Config, settings: BaseSettings) -> None:
    """Refuse, or warn of, a setting that would have no effect."""
    if config.keep and not is_interactive():
        components.refuse_keeping_in_vain(settings)
    if config.stance.purposes:
        components.refuse_purpose_in_vain(settings)
    else:
        for name in ("ALSO_OBEY", "USAGE_FILES"):
            if read_setting(settings, name):
                logger.warning("ROBOTS_TTL_%s has no effect without ROBOTS_TTL_PURPOSE.", name)
    if needs_it := setting_that_needs_nofollow_middleware(settings):
        components.refuse_without_nofollow_middleware(settings, needs_it)


def _open_audit_log(
    crawler: Crawler, runtime: Runtime, config: Config, parser_name: str | None
) -> AuditLog | None:
    if config.audit_log is None:
        return None
    return AuditLog(config, crawler.spider or crawler.spidercls, runtime.name, parser_name)
