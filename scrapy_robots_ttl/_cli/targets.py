"""URLs as people type them, on the command line or in a list."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import UsageError

from .._core.origin import origin_of
from .._core.text import decoded, shown
from .output import note

#: Stands in when --file is asked about bare paths.
NOWHERE = "http://saved-file.invalid"
_DOMAIN = re.compile(r"(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+(?:[/?#]|$)")

_FILE_NAME = re.compile(r"[\w.-]+\.(?:txt|csv|list)", re.IGNORECASE)


class Typed(NamedTuple):
    text: str
    #: Such as "line 3: ", for messages.
    where: str = ""

    def mistake(self, problem: str) -> UsageError:
        return UsageError(f"{self.where}'{shown(self.text, limit=100)}' {problem}")


def typed(args: list[str]) -> Iterator[Typed]:
    for arg in args:
        if arg != "-":
            yield Typed(arg.strip())
            continue
        for number, line in enumerate(decoded(sys.stdin.buffer.read()).split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                yield Typed(line.strip(), f"line {number}: ")


def urls(args: list[str], known_origins: Callable[[], list[str]]) -> list[str]:
    """Each as the crawl would request it. Paths go to the one origin that is known."""
    items = list(typed(args))
    whole = {item: _whole(item) for item in items if not _is_path(item)}
    if guessed := sum("://" not in item.text[:8] for item in whole):
        note(f"https:// is assumed where the scheme is missing ({guessed} of {len(items)} URLs)")
    if path := next(filter(_is_path, items), None):
        origins = list(dict.fromkeys(map(origin_of, whole.values()))) or known_origins()
        if len(origins) != 1:
            why = f"it could be on any of {len(origins)} sites" if origins else "no site is known"
            raise path.mistake(f"is a path, and {why}; give the whole URL, or --spider")
        whole |= {item: _url(item, origins[0]) for item in items if _is_path(item)}
    return [whole[item] for item in items]


def origins(args: list[str]) -> list[str]:
    return list(dict.fromkeys(map(origin_of, urls(args, list))))


def _is_path(item: Typed) -> bool:
    return item.text.startswith("/") and not item.text.startswith("//")


def _whole(item: Typed) -> str:
    if _FILE_NAME.fullmatch(item.text):
        raise item.mistake("is a file's name; write --file PATH for rules, or - < PATH for URLs")
    if _DOMAIN.match(item.text):
        return _url(item, "https://")
    if not item.text.lower().startswith(("http://", "https://")):
        raise item.mistake("is not a URL; start it with http:// or https://, or a path with /")
    return _url(item, "")


def _url(item: Typed, start: str) -> str:
    if not item.text.isprintable() or "\ufffd" in item.text:
        raise item.mistake("has a tab, a control character or bytes that are not UTF-8")
    if re.search(r"[\s,;]https?://", item.text.partition("?")[0]):
        raise item.mistake("holds more than one URL; give one to a line")
    try:
        url = Request(start + item.text).url
        origin_of(url)
    except ValueError:
        raise item.mistake("is not a URL: its host or port is not valid") from None
    return url
