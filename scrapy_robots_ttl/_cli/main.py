"""``scrapy robots``: from the arguments to a sub-command."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

from scrapy.crawler import CrawlerProcessBase
from scrapy.exceptions import UsageError

from .._audit import verify
from .._audit.report import command as report
from .._settings.values import ConfigError
from . import cache, check, drift, show, surfaces
from .exits import Exit
from .inquiry import Call


class _Subcommand(NamedTuple):
    name: str
    run: Callable[[Call], int]
    #: The options that it takes besides --format.
    options: tuple[str, ...]


#: Each option, with its name in the parsed arguments.
_OPTIONS = {
    "--spider": "spider",
    "-a": "spargs",
    "--agent": "agent",
    "--purpose": "purpose",
    "--file": "file",
    "--no-robots": "no_robots",
    "--refused": "refused",
    "--urls": "urls",
    "--field": "field",
    "--url": "url",
    "--fail-on": "fail_on",
    "--lost-only": "lost_only",
}
_FOR_RULES = ("--spider", "-a", "--agent", "--purpose", "--file")
_LISTING = _Subcommand("the listing", show.run, _FOR_RULES)
_SUBCOMMANDS = (
    _Subcommand("check", check.run, (*_FOR_RULES, "--urls", "--field", "--no-robots", "--refused")),
    _Subcommand("drift", drift.run, (*_FOR_RULES, "--urls", "--field", "--fail-on", "--lost-only")),
    _Subcommand("surfaces", surfaces.run, (*_FOR_RULES, "--field")),
    _Subcommand("cache", cache.run, ("--spider", "-a", "--purpose")),
    _Subcommand("verify", verify.run, ("--purpose",)),
    _Subcommand("report", report.run, ("--url",)),
)


def main(process: CrawlerProcessBase, args: list[str], opts: Namespace) -> int:
    for arg in args:
        if arg.startswith("-") and arg != "-":
            raise UsageError(f"unknown option {arg}; see scrapy robots --help")
    subcommand = _subcommand_in(args)
    if subcommand is not _LISTING:
        args = args[1:]
    _check_options(subcommand, opts)
    _check_spider_arguments(opts.spargs or [])
    try:
        code = subcommand.run(Call(process, args, opts))
        sys.stdout.flush()
    except ConfigError as error:
        raise UsageError(str(error)) from None
    except BrokenPipeError:  # as under `| head`
        # Python flushes stdout again at exit, and would print the same error there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.BROKEN_PIPE.value
    return int(code)


def _subcommand_in(args: list[str]) -> _Subcommand:
    if not args:
        return _LISTING
    word = args[0]
    for subcommand in _SUBCOMMANDS:
        if subcommand.name == word:
            return subcommand
    if word.isalpha() and word != "localhost":
        names = ", ".join(subcommand.name for subcommand in _SUBCOMMANDS)
        raise UsageError(f"{word!r} is neither a URL nor one of {names}")
    return _LISTING


def _check_options(subcommand: _Subcommand, opts: Namespace) -> None:
    for option, name in _OPTIONS.items():
        if getattr(opts, name) and option not in subcommand.options:
            raise UsageError(f"{option} does not go with {subcommand.name}")
    if opts.format == "html" and subcommand.name != "report":
        raise UsageError(f"--format html does not go with {subcommand.name}, only with report")


def _check_spider_arguments(arguments: list[str]) -> None:
    """Scrapy would keep only the last of two values for one name."""
    values: dict[str, str] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if values.setdefault(name, value) != value:
            raise UsageError(
                f"-a {name} takes one value, and was given {values[name]!r} and {value!r}; "
                "run the command once for each"
            )
