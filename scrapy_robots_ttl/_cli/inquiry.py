"""Putting questions to a real crawler that has a spider's settings and requests no page."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler, CrawlerProcessBase
from scrapy.exceptions import UsageError
from scrapy.settings import Settings, default_settings

from .. import signals
from .._addon import Addon
from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.decision import Reason
from .._gate.verdict import Verdict, VerdictPolicy, judge
from .._middleware import crawl_of
from .._origin import origin_of
from .._pace.notices import until_when
from .._robotstxt.change import RulesChange
from .._rules.effective import EffectiveRules
from .._runtime import Wait
from .._settings.config import Config, read_config, start_origins, unused_settings
from .._settings.mode import MODES, Mode
from .._settings.values import ConfigError
from .._surfaces.declared import own_origins, read_surfaces
from .._surfaces.registry import Registry
from ..stores._default import DefaultFile
from ..stores._open import open_store
from . import lists
from .exits import Exit
from .output import note, progress
from .spool import Spool
from .targets import NOWHERE, KnownOrigins, Listed

_ABOVE_ALL = 100
_MAX_AT_ONCE = 32
#: After this many URLs the reactor gets a turn, or other origins' fetches would time out.
_BATCH = 200
# All that a crawl does besides downloading: it could write, send or delete something.
_BARE_CRAWL: dict[str, object] = {
    "EXTENSIONS": {},
    "EXTENSIONS_BASE": {},
    "ITEM_PIPELINES": {},
    "SPIDER_MIDDLEWARES": {},
    "JOBDIR": None,
    "HTTPCACHE_ENABLED": False,
    "SCHEDULER": default_settings.SCHEDULER,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
    "DUPEFILTER_CLASS": default_settings.DUPEFILTER_CLASS,
    "STATS_CLASS": default_settings.STATS_CLASS,
}


@dataclass(eq=False)
class Subject:
    """A spider, or the project alone, whose view of the rules is asked for."""

    name: str | None
    spider: object
    settings: Settings
    config: Config
    surfaces: Registry

    @property
    def no_middleware_warning(self) -> str | None:
        """A message, if it has settings of ours and its crawls would not have the middleware."""
        return unused_settings(self.settings, in_code_only=True)

    @property
    def is_strict_without_middleware(self) -> bool:
        """Not for the project alone, whose spiders may each enable the middleware."""
        return (
            self.name is not None and self.config.strict and self.no_middleware_warning is not None
        )

    def is_refused_for_pace(self, rules: EffectiveRules) -> bool:
        # No rule or declaration refuses this URL, so only too long a gap can.
        policy = VerdictPolicy.of(self.config, None)
        return judge(f"{rules.origin}/robots.txt", rules, policy).reason is Reason.MAX_DELAY

    def check_store(self) -> None:
        """Fails in one line for a store that does not open, where the crawl gives a traceback."""
        if self.config.store is not None and not isinstance(self.config.store, DefaultFile):
            open_store(self.config.store, Crawler(Spider, self.settings)).close()

    @property
    def origins(self) -> list[str]:
        """The sites that it names. If it names none, it may visit any that a surface names."""
        own = [*own_origins(self.surfaces, self.settings, self.spider), *start_origins(self.spider)]
        if not own and not getattr(self.spider, "allowed_domains", None):
            return list(self.surfaces.origins)
        return list(dict.fromkeys(own))


class Question:
    """What a command asks of some origins. A subclass takes the answers as they come."""

    def __init__(self, subject: Subject, origins: Iterable[str] = ()) -> None:
        self.subject = subject
        #: Each with the number of its URLs that are to be judged, and those URLs.
        self.origins = Counter(dict.fromkeys(origins, 0))
        self.urls = Spool()
        self.rules: dict[str, EffectiveRules] = {}
        self.answered = 0

    def add_url(self, url: str) -> None:
        self.origins[origin_of(url)] += 1
        self.urls.add(origin_of(url), url)

    def on_rules(self, rules: EffectiveRules) -> None:
        self.rules[rules.origin] = rules

    def on_verdict(self, verdict: Verdict) -> None:
        pass

    def on_change(self, change: RulesChange) -> None:
        pass


@dataclass
class Call:
    """One run of ``scrapy robots``."""

    process: CrawlerProcessBase
    args: list[str]
    opts: Namespace
    skipped: lists.Skipped = field(default_factory=lists.Skipped)

    @property
    def as_json(self) -> bool:
        return bool(self.opts.format == "json")

    def listed(self, paths: list[str], known_origins: KnownOrigins) -> Iterator[Listed]:
        for path in paths:
            yield from lists.read(path, known_origins, self.skipped, self.opts.field)

    def subject(self, name: str | None = None) -> Subject:
        name = name or self.opts.spider
        if name is None and self.opts.a:
            raise UsageError("-a needs --spider")
        settings, spider = self._spider(name) if name else (self.process.settings.copy(), None)
        if self.opts.purpose:
            settings.set("ROBOTS_TTL_PURPOSE", ",".join(self.opts.purpose), _ABOVE_ALL)
        if self.opts.agent:
            settings.set("ROBOTSTXT_USER_AGENT", self.opts.agent, _ABOVE_ALL)
        try:
            config = read_config(settings, spider)
            return Subject(name, spider, settings, config, read_surfaces(settings, spider))
        except ConfigError as error:
            raise UsageError(about(name, error)) from None

    def _spider(self, name: str) -> tuple[Settings, object]:
        """The spider is made and never opened: it may set its URLs and surfaces as it is made."""
        arguments: dict[str, str] = {}
        for key, equals, value in (argument.partition("=") for argument in self.opts.a or []):
            if not equals:
                raise UsageError("write -a NAME=VALUE")
            if arguments.setdefault(key, value) != value:  # Scrapy would keep only the last
                raise UsageError(
                    f"-a {key} takes one value, and was given {arguments[key]!r} and {value!r}; "
                    "run the command once for each"
                )
        names = self.process.spider_loader.list()
        if name not in names:
            raise UsageError(f"no spider {name!r}; there are: {', '.join(sorted(names)) or 'none'}")
        crawler = Crawler(self.process.spider_loader.load(name), self.process.settings)
        try:
            return crawler.settings, crawler.spidercls.from_crawler(crawler, **arguments)
        except Exception as error:
            note(f"spider {name!r} cannot be made ({error}); going by its class. Does it need -a?")
            return crawler.settings, crawler.spidercls

    def origins_for_paths(self, subject: Subject) -> list[str]:
        if self.opts.file is not None:
            return list(subject.surfaces.origins) or [NOWHERE]
        if subject.origins or subject.name is not None:
            return subject.origins
        spiders = map(self.subject, self.process.spider_loader.list())
        return list(dict.fromkeys(origin for spider in spiders for origin in spider.origins))

    def rules(self, subject: Subject, origins: list[str]) -> list[EffectiveRules]:
        question = Question(subject, origins)
        self.ask([question])
        return [question.rules[origin] for origin in origins]

    def ask(self, questions: Sequence[Question], *, afresh: bool = False) -> None:
        """*afresh* fetches each robots.txt, even if the store has a copy in date."""
        mode = Mode(self.opts.no_robots, True, afresh, self._saved_file(questions))
        for subject in (question.subject for question in questions):
            if subject.no_middleware_warning and not afresh:  # `drift` tells of all spiders at once
                if subject.is_strict_without_middleware:
                    raise UsageError(about(subject.name, subject.no_middleware_warning))
                note(subject.no_middleware_warning)
            if mode.saved_file is None:
                subject.check_store()
        # The bar counts URLs, and an origin that has none as one.
        steps = [max(urls, 1) for question in questions for urls in question.origins.values()]
        what = "Checking URLs" if sum(steps) > len(steps) else "Reading robots.txt"
        with progress(what, sum(steps), counts=True) as advance:
            for question in questions:
                probe = _probe(question, self.process.settings, advance)
                crawler = self.process.create_crawler(probe)
                MODES[crawler] = mode
                self.process.crawl(crawler)
            self.process.start()
        if any(question.answered < len(question.origins) for question in questions):
            note("stopped before every site was read")
            sys.exit(Exit.FAILED if self.process.bootstrap_failed else Exit.INTERRUPTED)

    def _saved_file(self, questions: Sequence[Question]) -> tuple[str, bytes] | None:
        if self.opts.file is None:
            return None
        limit = max(question.subject.config.max_bytes for question in questions)
        try:
            with Path(self.opts.file).open("rb") as file:
                return self.opts.file, file.read(limit + 1)
        except OSError as error:
            raise UsageError(f"cannot read {self.opts.file}: {error.strerror}") from None


def about(spider_name: str | None, message: object) -> str:
    return f"spider {spider_name!r}: {message}" if spider_name else str(message)


class _OnlyDownload(Addon):
    """The last add-on, so that it also undoes what the project's add-ons enable."""

    def update_settings(self, settings: Settings) -> None:
        settings.set("ROBOTSTXT_OBEY", True, _ABOVE_ALL)
        super().update_settings(settings)
        settings.setdict(_BARE_CRAWL, _ABOVE_ALL)


def _probe(question: Question, process: Settings, advance: Callable[[int], object]) -> type[Spider]:
    """A spider that stands in for the subject, and answers the question instead of crawling."""
    subject = question.subject

    class Probe(Spider):
        name = subject.name or "robots"

        @classmethod
        def update_settings(cls, settings: Any) -> None:
            settings.update(subject.settings)
            # The default store may lie in JOBDIR, which this crawl does not have.
            settings.set("ROBOTS_TTL_STORE", subject.config.store, _ABOVE_ALL)
            settings.set("TWISTED_REACTOR", process["TWISTED_REACTOR"], _ABOVE_ALL)
            settings.set("ADDONS", {**settings.getdict("ADDONS"), _OnlyDownload: 1e9}, _ABOVE_ALL)

        def __getattr__(self, name: str) -> Any:
            # Its surfaces, and whatever the project's middlewares read from their spider.
            return getattr(subject.spider, name)

        def closed(self, reason: str) -> None:
            if self.crawler.stats.get_value("robots_ttl/store/errors"):
                note("the store failed; the answers come from the sites alone")
            fetched = self.crawler.stats.get_value("robotstxt/request_count", 0)
            if fetched < question.answered and MODES[self.crawler].saved_file is None:
                note("stored copies were used; to ask the sites, add -s ROBOTS_TTL_STORE=None")

        async def start(self) -> AsyncIterator[Any]:
            self.crawler.signals.connect(question.on_change, signals.rules_changed)
            crawl = crawl_of(self.crawler, "scrapy robots")
            at_once = min(self.settings.getint("CONCURRENT_REQUESTS") or _MAX_AT_ONCE, _MAX_AT_ONCE)
            origins = iter(question.origins)
            workers = (_answer_each(origins, question, crawl, advance) for _ in range(at_once))
            await crawl.runtime.together(workers)
            return
            yield

    return Probe


async def _answer_each(
    origins: Iterable[str], question: Question, crawl: Crawl, advance: Callable[[int], object]
) -> None:
    """Several of these run at once, and each takes the next of the same *origins*."""
    for origin in origins:
        host, obstacle = crawl.pacer.host_of(origin), None
        if seconds := host.paused_for(crawl.runtime.monotonic()):
            note(f"{host.name} has asked for a pause. {until_when(crawl, seconds)}")
        # `drift` always fetches, and to it a pause is no refusal.
        if crawl.pauses.refused_for(host, origin) and not crawl.config.mode.always_fetch:
            obstacle = Reason.BACKOFF
        rules = await asking.rules_for(crawl, origin)
        if crawl.closer.is_closing:
            return
        if rules.parsed and rules.parsed.copy.cut_at:
            note(f"{rules.source} is read only up to ROBOTS_TTL_MAX_BYTES")
        question.on_rules(rules)
        for number, url in enumerate(question.urls.get(origin), 1):
            question.on_verdict(judge(url, rules, crawl.policy, obstacle=obstacle))
            if number % _BATCH == 0:
                advance(_BATCH)
                await crawl.runtime.wait(Wait(None, 0))
                if crawl.closer.is_closing:
                    return
        question.answered += 1
        advance(question.origins[origin] % _BATCH if question.origins[origin] else 1)
