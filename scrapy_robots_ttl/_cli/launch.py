"""What ``crawl`` and ``runspider`` add to Scrapy's own: the override and the exit codes."""

import sys
from argparse import ArgumentParser, Namespace

from scrapy import Request, signals
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError

from .._addon import install_guard
from .._alarms.check import CHECK_KEY
from .._gate.closing import AUDIT_FAILED, JOB_FAILED, KEPT, UNJUDGED
from .._gate.commands import on_first_crawler
from .._rules.hops import FETCH_KEY
from .._settings import components
from .._settings.config import read_setting
from .._settings.mode import MODES, Mode
from .._text import shown
from .exits import Exit

_EXIT_FOR_REASON = {
    "robots_blocked": Exit.BLOCKED,
    "robots_drift": Exit.DRIFT,
    "robots_disallowed": Exit.DISALLOWED,
    "robots_unavailable": Exit.UNAVAILABLE,
    AUDIT_FAILED: Exit.FAILED,
    UNJUDGED: Exit.FAILED,
    JOB_FAILED: Exit.FAILED,
    KEPT: Exit.KEPT,
}


def warn_of_override() -> None:
    # Not through logging, which a setting could silence.
    print("WARNING: --no-robots: URLs that robots.txt disallows are let through.", file=sys.stderr)


class Launcher(ScrapyCommand):
    _has_started = _got_a_page = False
    _launched: Crawler | None = None

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.allow_abbrev = False  # or --no-r would do
        parser.add_argument(
            "--no-robots",
            action="store_true",
            help="fetch URLs that robots.txt disallows; the pace and the failure policy still hold",
        )

    def run(self, args: list[str], opts: Namespace) -> None:
        process = self.crawler_process
        assert process is not None
        install_guard(process.settings)
        on_first_crawler(process, lambda crawler: self._prepare(crawler, opts.no_robots))
        try:
            if unknown := [arg for arg in args if arg.startswith("-")]:
                raise _Mistake(f"unknown option {shown(unknown[0])}; options are written in full")
            super().run(args, opts)  # type: ignore[safe-super]
        except _Mistake as mistake:
            print(f"scrapy: error: {mistake}", file=sys.stderr)
            self.exitcode = Exit.USAGE
        if self._launched is not None and not self.exitcode:
            self.exitcode = self._exit_code(self._launched)

    def _prepare(self, crawler: Crawler, override: bool) -> None:
        self._launched = crawler
        crawler.signals.connect(self._response_received, signals.response_received)
        crawler.signals.connect(self._spider_opened, signals.spider_opened)
        if override:
            if not components.has_middleware(crawler.settings):
                raise _Mistake(
                    "--no-robots has nothing to override: RobotsTTLMiddleware is not enabled for "
                    f"this spider. {components.how_to_enable(crawler.settings)}"
                )
            MODES[crawler] = Mode(override=True)
            warn_of_override()

    def _spider_opened(self) -> None:
        self._has_started = True

    def _response_received(self, request: Request) -> None:
        self._got_a_page |= FETCH_KEY not in request.meta and CHECK_KEY not in request.meta

    def _exit_code(self, crawler: Crawler) -> int:
        if not self._has_started:
            return Exit.FAILED  # a start-up error, for which Scrapy 2.14 itself exits 0
        stats = crawler.stats.get_stats()
        code = _EXIT_FOR_REASON.get(stats.get("finish_reason", ""), Exit.FINE)
        if not self._got_a_page and code not in (Exit.BLOCKED, Exit.FAILED, Exit.KEPT):
            if stats.get("robots_ttl/unavailable"):
                return Exit.UNAVAILABLE
            if code is Exit.FINE and stats.get("robotstxt/forbidden"):
                return Exit.DISALLOWED
        lost = stats.get("robots_ttl/lost", 0)
        if code is Exit.FINE and lost and lost > read_setting(crawler.settings, "MONITOR_MAX_LOST"):
            return Exit.LOST
        return code


class _Mistake(UsageError):
    """A usage error of ours, told in one line."""
