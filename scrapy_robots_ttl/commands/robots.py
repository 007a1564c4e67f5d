"""``scrapy robots``. Every ``scrapy`` command imports this module, so the work loads later."""

from __future__ import annotations

import sys
from argparse import Action, ArgumentError
from typing import TYPE_CHECKING, Any, NoReturn

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

_FORMS = """[URL]              the rules, pace and surfaces of a site
  scrapy robots check URL...       verdict and rule; or --urls FILE, or - for stdin
  scrapy robots drift [URL...]     each spider's surfaces, checked afresh
  scrapy robots surfaces FILE      learn surfaces from URLs or an audit log
  scrapy robots cache list         stored rules, and pauses
  scrapy robots cache clear [URL]  remove all of it, or one site's
  scrapy robots verify LOG...      replay audit logs
  scrapy robots report LOG...      what a crawl did on each site"""
# Above a spider's and a project's settings, below -s: their log files are not ours to write.
_LOG_PRIORITY = 35


class _Once(Action):
    """An option with one value. Left to itself, argparse would keep the last of several."""

    def __call__(
        self, parser: ArgumentParser, opts: Namespace, value: Any, option: str | None = None
    ) -> None:
        earlier = getattr(opts, self.dest)
        if earlier not in (None, value):
            problem = f"takes one value, and was given {earlier!r} and {value!r}"
            raise ArgumentError(self, f"{problem}; run the command once for each")
        setattr(opts, self.dest, value)


class Command(ScrapyCommand):
    def syntax(self) -> str:
        return _FORMS

    def short_desc(self) -> str:
        return "Ask what robots.txt allows, without crawling"

    def long_desc(self) -> str:
        return (
            "Ask what robots.txt allows, without requesting any page. Exit codes: 0 fine, "
            "1 a finding or a damaged line in a log, 2 usage, 6 drift, 7 disallowed, "
            "8 rules unavailable."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.allow_abbrev = False
        parser.error = _fail  # type: ignore[method-assign]
        add = parser.add_argument
        add("--spider", action=_Once, metavar="NAME", help="use this spider's settings and URLs")
        add("-a", action="append", metavar="NAME=VALUE", help="a spider argument")
        add("--agent", action=_Once, help="judge as this product token or User-Agent")
        add("--purpose", action="append", help="search, ai-input or ai-train; may be repeated")
        add("--file", action=_Once, metavar="PATH", help="read a saved robots.txt, with no network")
        add(
            "--format",
            action=_Once,
            choices=("table", "json", "html"),
            help="default: table; html is for report",
        )
        add(
            "--urls",
            action="append",
            metavar="FILE",
            help="with check or drift: a list, an audit log or a feed; may be repeated",
        )
        add("--field", action=_Once, metavar="NAME", help="the URL's field in a feed; default: url")
        add(
            "--url",
            action="append",
            metavar="PREFIX",
            help="with report: only this site, or this part of it; may be repeated",
        )
        add("--refused", action="store_true", help="with check: list only the refused URLs")
        add("--lost-only", action="store_true", help="with drift: exit 6 only for a listed URL")
        add("--fail-on", action="append", choices=("overlap", "change"), help="with drift: exit 6")
        add("--no-robots", action="store_true", help="with check: let disallowed URLs through")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        quiet = {"LOG_LEVEL": "ERROR", "LOG_FILE": None, "LOG_STDOUT": False}
        self.settings.setdict(quiet, priority=_LOG_PRIORITY)
        super().process_options(args, opts)

    def run(self, args: list[str], opts: Namespace) -> None:
        from .._cli.main import main

        assert self.crawler_process is not None
        try:
            self.exitcode = main(self.crawler_process, args, opts)
        except UsageError as error:
            _fail(str(error))


def _fail(message: str) -> NoReturn:
    from .._text import shown

    print(f"scrapy robots: error: {shown(message, limit=1000)}", file=sys.stderr)
    sys.exit(2)
