"""The text of a log, list or feed: a file or stdin, gzipped or not, a line at a time."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scrapy.exceptions import UsageError
from w3lib.encoding import read_bom

from . import output

STDIN = "-"
#: A longer line comes in pieces. A line of an audit log can hold a whole robots.txt.
MAX_LINE = 32 * 1024 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_LINES_PER_UPDATE = 4096


class BrokenGzip(Exception):
    """Raised after the last line that could be unpacked."""

    def __str__(self) -> str:
        return "the gzip data is cut short or damaged here, so nothing after it can be read"


def is_stream(path: str) -> bool:
    """True for stdin and for a pipe, which have no size and can be read only once."""
    return path == STDIN or Path(path).is_fifo() or Path(path).is_char_device()


def lines(path: str, progress_label: str | None = None) -> Iterator[str]:
    """With a *progress_label*, a terminal shows a progress bar."""
    try:
        size = 0 if is_stream(path) or not progress_label else Path(path).stat().st_size
        with (
            open(
                sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN
            ) as file,
            _text_of(file) as text,
            output.progress(progress_label or "", size) as advance,
        ):
            shown_bytes = 0
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE), "")):
                if size and number % _LINES_PER_UPDATE == 0:
                    advance(file.tell() - shown_bytes)
                    shown_bytes = file.tell()
                yield line
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BrokenGzip from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _text_of(file: io.BufferedReader) -> io.TextIOWrapper:
    data: io.BufferedReader | gzip.GzipFile = file
    if file.peek(2).startswith(_GZIP_MAGIC):
        data = gzip.GzipFile(fileobj=file)
    encoding, mark = read_bom(data.peek(4)[:4])
    data.read(len(mark or b""))
    return io.TextIOWrapper(data, encoding or "utf-8", errors="replace")
