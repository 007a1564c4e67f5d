"""Putting questions to a real crawler that has a spider's settings and requests no page."""

import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler, CrawlerProcessBase
from scrapy.exceptions import UsageError
from scrapy.settings import Settings, default_settings
from scrapy.utils.conf import arglist_to_dict

from .. import signals
from .._addon import Addon
from .._gate import asking
from .._gate.crawl import Crawl
from .._gate.verdict import VerdictPolicy
from .._middleware import crawl_of
from .._pace.notices import until_when
from .._robotstxt.change import RulesChange
from .._rules.effective import EffectiveRules
from .._runtime import Wait
from .._settings.config import Config, read_config, start_origins, unused_settings
from .._settings.mode import MODES, Mode
from .._settings.values import ConfigError
from .._surfaces.declared import read_surfaces
from .._surfaces.registry import Registry
from ..stores._default import DefaultFile
from ..stores._open import open_store
from .exits import Exit
from .output import note, progress
from .targets import NOWHERE

_ABOVE_ALL = 100
_MAX_AT_ONCE = 32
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


@dataclass
class Subject:
    """A spider, or the project alone, whose view of the rules is asked for."""

    name: str | None
    spider: object
    settings: Settings
    config: Config
    surfaces: Registry

    @property
    def policy(self) -> VerdictPolicy:
        return VerdictPolicy.of(self.config, self.surfaces)

    @property
    def unused(self) -> str | None:
        return unused_settings(self.settings, in_code_only=True)

    @property
    def is_strict_in_vain(self) -> bool:
        """Not for the project alone, whose spiders may each enable the middleware."""
        return self.name is not None and self.config.strict and self.unused is not None

    def check_is_covered(self) -> None:
        """Say so if its crawls would not have the middleware."""
        if self.is_strict_in_vain:
            raise UsageError(f"spider {self.name!r}: {self.unused}")
        if self.unused:
            note(self.unused)

    def check_store(self) -> None:
        """Inside the crawl, the same error would come with a traceback."""
        if self.config.store is not None and not isinstance(self.config.store, DefaultFile):
            open_store(self.config.store, Crawler(Spider, self.settings)).close()

    @property
    def origins(self) -> list[str]:
        return list(dict.fromkeys([*self.surfaces.origins, *start_origins(self.spider)]))


@dataclass
class Question:
    subject: Subject
    origins: Sequence[str]
    #: Called as each origin's answer comes, in place of keeping it: a list may have very many.
    #: It yields the size of each piece of work that it has done.
    on_answer: Callable[[EffectiveRules], Iterable[int]] | None = None
    answers: dict[str, EffectiveRules] = field(default_factory=dict)
    changes: dict[str, RulesChange] = field(default_factory=dict)
    #: The origins whose requests a crawl would refuse now, for a pause that it will not wait for.
    paused: set[str] = field(default_factory=set)
    #: For the progress bar, if there is more to do than to read each origin's rules.
    work: int = 0
    answered: int = 0


@dataclass
class Call:
    """One run of ``scrapy robots``."""

    process: CrawlerProcessBase
    args: list[str]
    opts: Namespace

    @property
    def as_json(self) -> bool:
        return bool(self.opts.format == "json")

    def subject(self, name: str | None = None) -> Subject:
        name = name or self.opts.spider
        spider: object = None
        if name is None:
            if self.opts.spargs:
                raise UsageError("-a needs --spider")
            settings = self.process.settings.copy()
        else:
            settings, spider = self._made(name)
        if self.opts.purpose:
            settings.set("ROBOTS_TTL_PURPOSE", ",".join(self.opts.purpose), _ABOVE_ALL)
        if self.opts.agent:
            settings.set("ROBOTSTXT_USER_AGENT", self.opts.agent, _ABOVE_ALL)
        try:
            config = read_config(settings, spider)
            return Subject(name, spider, settings, config, read_surfaces(settings, spider))
        except ConfigError as error:
            raise UsageError(f"spider {name!r}: {error}" if name else str(error)) from None

    def _made(self, name: str) -> tuple[Settings, object]:
        """The spider is made and never opened: it may set its URLs and surfaces as it is made."""
        names = self.process.spider_loader.list()
        if name not in names:
            raise UsageError(f"no spider {name!r}; there are: {', '.join(sorted(names)) or 'none'}")
        try:
            arguments = arglist_to_dict(self.opts.spargs or [])
        except ValueError:
            raise UsageError("write -a NAME=VALUE") from None
        crawler = Crawler(self.process.spider_loader.load(name), self.process.settings)
        try:
            return crawler.settings, crawler.spidercls.from_crawler(crawler, **arguments)
        except Exception as error:
            note(f"spider {name!r} cannot be made ({error}); going by its class. Does it need -a?")
            return crawler.settings, crawler.spidercls

    def known_origins(self, subject: Subject) -> list[str]:
        """The subject's; for a project that names none itself, those of its spiders."""
        if subject.origins or subject.name is not None:
            return subject.origins
        spiders = map(self.subject, self.process.spider_loader.list())
        return list(dict.fromkeys(origin for spider in spiders for origin in spider.origins))

    def origins_for_paths(self, subject: Subject) -> list[str]:
        if self.opts.file is None:
            return self.known_origins(subject)
        return list(subject.surfaces.origins) or [NOWHERE]

    def ask(self, questions: Sequence[Question], *, afresh: bool = False) -> None:
        mode = Mode(self.opts.no_robots, True, afresh, self._saved_file(questions))
        for question in questions:
            if not afresh:  # `drift` tells of these itself, for all spiders at once
                question.subject.check_is_covered()
            if mode.saved_file is None:
                question.subject.check_store()
        self._crawl(questions, mode)
        if any(question.answered < len(question.origins) for question in questions):
            note("stopped before every site was read")
            sys.exit(Exit.FAILED if self.process.bootstrap_failed else Exit.INTERRUPTED)

    def _crawl(self, questions: Sequence[Question], mode: Mode) -> None:
        origins = sum(len(question.origins) for question in questions)
        work = sum(question.work or len(question.origins) for question in questions)
        what = "Reading robots.txt" if work == origins else "Checking URLs"
        with progress(what, work, counts=True) as advance:
            for question in questions:
                probe = _probe(question, self.process.settings, advance)
                crawler = self.process.create_crawler(probe)
                MODES[crawler] = mode
                self.process.crawl(crawler)
            self.process.start()

    def _saved_file(self, questions: Sequence[Question]) -> tuple[str, bytes] | None:
        if self.opts.file is None:
            return None
        limit = max(question.subject.config.max_bytes for question in questions)
        try:
            with Path(self.opts.file).open("rb") as file:
                return self.opts.file, file.read(limit + 1)
        except OSError as error:
            raise UsageError(f"cannot read {self.opts.file}: {error.strerror}") from None


class _OnlyDownload(Addon):
    """The last add-on, so that it also undoes what the project's add-ons enable."""

    def update_settings(self, settings: Settings) -> None:
        settings.set("ROBOTSTXT_OBEY", True, _ABOVE_ALL)
        super().update_settings(settings)
        settings.setdict(_BARE_CRAWL, _ABOVE_ALL)


def _probe(question: Question, process: Settings, advance: Callable[[int], object]) -> type[Spider]:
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

        def changed(self, change: RulesChange) -> None:
            question.changes[change.origin] = change

        async def start(self) -> AsyncIterator[Any]:
            self.crawler.signals.connect(self.changed, signals.rules_changed)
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
        host = crawl.pacer.host_of(origin)
        if seconds := host.throttle.paused_for(crawl.runtime.monotonic()):
            note(f"{host.name} has asked for a pause. {until_when(crawl, seconds)}")
        if crawl.pauses.refused_for(host, origin):
            question.paused.add(origin)
        effective = await asking.rules_for(crawl, origin)
        if crawl.closer.is_closing:
            return
        if effective.parsed and effective.parsed.copy.cut_at:
            note(f"{effective.source} is read only up to ROBOTS_TTL_MAX_BYTES")
        if question.on_answer is None:
            question.answers[origin] = effective
        else:
            for steps in question.on_answer(effective):
                advance(steps)
                await crawl.runtime.wait(Wait(None, 0))
                if crawl.closer.is_closing:
                    return
        question.answered += 1
        advance(1)
