"""Long lists of URLs, or audit logs, read a line at a time."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from scrapy.exceptions import UsageError
from w3lib.encoding import read_bom

from .._core.decision import WITHOUT_CONSENT
from .._core.origin import origin_of
from . import output, targets

#: As the crawl would request it already, which spares making a Request of it.
_PLAIN = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:[/?][A-Za-z0-9/?&=%+_.~-]*)?")
#: An audit log's line can hold a whole robots.txt.
_MAX_LINE, _MAX_URL = 32 * 1024 * 1024, 65_536


class Listed(NamedTuple):
    url: str
    #: From an audit log: whose request it was, and whether the rules let it out.
    spider: str | None = None
    was_allowed: bool = True


def read(
    path: str, known_origins: Callable[[], list[str]], mistakes: targets.Mistakes
) -> Iterator[Listed]:
    """*path* is - for stdin."""
    known_origins = cache(known_origins)
    guessed, is_empty = 0, True
    for number, line in enumerate(_lines(path), 1):
        item = targets.Typed(line.strip(), f"line {number}: ")
        is_empty = is_empty and item.text[:1] in ("", "#")
        try:
            if item.text.startswith("{"):
                yield from _of_audit_line(item)
            elif len(item.text) > _MAX_URL:
                raise item.mistake("is too long for a URL")
            elif _PLAIN.fullmatch(item.text) and _has_origin(item.text):
                yield Listed(item.text)
            elif item.text and not item.text.startswith("#"):
                yield Listed(targets.url(item, known_origins))
                guessed += targets.lacks_scheme(item)
        except UsageError as mistake:
            mistakes.note(mistake)
    if is_empty:
        raise UsageError(f"{path} has no URL")
    if guessed:
        output.note(f"https:// is assumed where the scheme is missing ({guessed} URLs)")
    mistakes.close()


def _has_origin(url: str) -> bool:
    try:
        return bool(origin_of(url))
    except ValueError:
        return False


def _of_audit_line(item: targets.Typed) -> Iterator[Listed]:
    try:
        entry = json.loads(item.text)
        if entry["type"] == "decision" and _has_origin(entry["url"]):
            was_allowed = entry["allowed"] and entry["reason"] not in WITHOUT_CONSENT
            yield Listed(entry["url"], str(entry["spider"]), was_allowed)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise item.mistake("is neither a URL nor a line of an audit log") from None


def _lines(path: str) -> Iterator[str]:
    try:
        with Path(path).open("rb") if path != "-" else open(sys.stdin.fileno(), "rb") as file:
            size = Path(path).stat().st_size if path != "-" else 0
            encoding, mark = read_bom(file.peek(4)[:4])
            file.read(len(mark or b""))
            text = io.TextIOWrapper(file, encoding or "utf-8", errors="replace")
            with output.progress("Reading URLs", size or None) as advance:
                for line in iter(partial(text.readline, _MAX_LINE), ""):
                    advance(len(line))
                    yield line
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
