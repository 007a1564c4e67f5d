"""``scrapy robots``: from the arguments to a sub-command.

They are no subparsers of argparse, since the listing has no name, and since Scrapy's own options,
such as -s, may stand anywhere.
"""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

from scrapy.crawler import CrawlerProcessBase
from scrapy.exceptions import UsageError

from .._audit import verify
from .._audit.report import command as report
from .._settings.values import ConfigError
from .._surfaces import drift_command, learn_command
from . import cache, check, show
from .exits import Exit
from .inquiry import Call

_LISTING = "the listing"
_FOR_RULES = ("--spider", "-a", "--agent", "--purpose", "--file")
_FOR_LISTS = (*_FOR_RULES, "--urls", "--field")
#: Each with the options that it takes besides --format.
_SUBCOMMANDS: dict[str, tuple[Callable[[Call], Exit], tuple[str, ...]]] = {
    _LISTING: (show.run, _FOR_RULES),
    "check": (check.run, (*_FOR_LISTS, "--no-robots", "--refused")),
    "drift": (drift_command.run, (*_FOR_LISTS, "--fail-on", "--lost-only")),
    "surfaces": (learn_command.run, (*_FOR_RULES, "--field")),
    "cache": (cache.run, ("--spider", "-a", "--purpose")),
    "verify": (verify.run, ("--purpose",)),
    "report": (report.run, ("--url",)),
}


def main(process: CrawlerProcessBase, args: list[str], opts: Namespace) -> int:
    for arg in args:
        if arg.startswith("-") and arg != "-":
            raise UsageError(f"unknown option {arg}; see scrapy robots --help")
    name = _LISTING
    if args and args[0].isalpha() and args[0] != "localhost":
        name, *args = args
    if name not in _SUBCOMMANDS:
        names = ", ".join(other for other in _SUBCOMMANDS if other != _LISTING)
        raise UsageError(f"{name!r} is neither a URL nor one of {names}")
    _check_options(name, opts)
    run, call = _SUBCOMMANDS[name][0], Call(process, args, opts)
    try:
        code = run(call)
        call.skipped.note_the_rest()
        sys.stdout.flush()
    except ConfigError as error:
        raise UsageError(str(error)) from None
    except BrokenPipeError:  # as under `| head`
        # Python flushes stdout again at exit, and would print the same error there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.BROKEN_PIPE
    return int(max(code, Exit.USAGE) if call.skipped.count else code)


def _check_options(name: str, opts: Namespace) -> None:
    for _, options in _SUBCOMMANDS.values():
        for option in options:
            is_given = getattr(opts, option.lstrip("-").replace("-", "_"))
            if is_given and option not in _SUBCOMMANDS[name][1]:
                raise UsageError(f"{option} does not go with {name}")
    if opts.format == "html" and name != "report":
        raise UsageError(f"--format html does not go with {name}, only with report")
