"""Start-up errors in one line. Scrapy leaves them to asyncio, Twisted or Python to print."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from twisted.logger import globalLogBeginner

from .._settings.values import ConfigError
from .commands import is_running


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Only under the ``scrapy`` command, whose process is about to end.

    A program that starts a crawl itself gets the exception, and keeps its own hooks and logging.
    """
    try:
        yield
    except ConfigError:
        if is_running("scrapy.cmdline"):
            _shorten_config_errors()
        raise


@cache
def _shorten_config_errors() -> None:
    print_traceback = sys.excepthook

    def print_error(kind: Any, error: BaseException, traceback: Any) -> None:
        sys.excepthook = print_traceback
        if isinstance(error, ConfigError):
            print(f"scrapy-robots-ttl: {error}", file=sys.stderr)
        else:
            print_traceback(kind, error, traceback)

    sys.excepthook = print_error
    # Until its logging has begun, Twisted also prints each unhandled error to stderr itself.
    globalLogBeginner.beginLoggingTo([], discardBuffer=True, redirectStandardIO=False)
    for name in ("asyncio", "twisted"):
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, ConfigError):
        record.name, record.msg, record.args = "scrapy_robots_ttl", str(error), ()
        record.exc_info = record.exc_text = None
    return True
