"""Start-up errors in one line. Scrapy leaves them to asyncio, Twisted or Python to print."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from .._settings.values import ConfigError


@contextmanager
def one_line_errors() -> Iterator[None]:
    """The error is still raised, for programs that start a crawl themselves."""
    try:
        yield
    except ConfigError:
        _shorten_config_errors()
        raise


@cache
def _shorten_config_errors() -> None:
    print_traceback = sys.excepthook

    def print_error(kind: Any, error: BaseException, traceback: Any) -> None:
        if isinstance(error, ConfigError):
            print(f"scrapy-robots-ttl: {error}", file=sys.stderr)
        else:
            print_traceback(kind, error, traceback)

    sys.excepthook = print_error
    for name in ("asyncio", "twisted"):
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, ConfigError):
        record.name, record.msg, record.args = "scrapy_robots_ttl", str(error), ()
        record.exc_info = record.exc_text = None
        return True
    # Twisted logs it once more, with the traceback in the message.
    return f"{ConfigError.__module__}.ConfigError: " not in record.getMessage()
