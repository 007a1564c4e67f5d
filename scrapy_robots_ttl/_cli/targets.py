"""URLs as people type them, on the command line or in a list."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import UsageError

from .._core.origin import origin_of
from .._core.text import decoded, shown
from .output import note

#: Stands in when --file is asked about bare paths.
NOWHERE = "http://saved-file.invalid"
_DOMAIN = re.compile(r"(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+(?:[/?#]|$)")
_MISTAKES_SHOWN = 10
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


class Mistakes:
    """Lines of a list that are no URL. They are reported, and the list goes on."""

    def __init__(self) -> None:
        self.count = 0

    def note(self, mistake: UsageError) -> None:
        self.count += 1
        if self.count <= _MISTAKES_SHOWN:
            note(f"skipped {mistake}")

    def close(self) -> None:
        if self.count > _MISTAKES_SHOWN:
            note(f"skipped {self.count - _MISTAKES_SHOWN} more lines that are no URL")


def urls(
    args: list[str], known_origins: Callable[[], list[str]], mistakes: Mistakes | None = None
) -> list[str]:
    """Each as the crawl would request it. Paths go to the one origin that is known."""
    items, whole = list(typed(args)), {}
    for item in (item for item in items if not _is_path(item)):
        try:
            whole[item] = _whole(item)
        except UsageError as mistake:
            if mistakes is None or not item.where:
                raise
            mistakes.note(mistake)
    if guessed := sum(map(lacks_scheme, whole)):
        note(f"https:// is assumed where the scheme is missing ({guessed} of {len(items)} URLs)")
    sites = cache(lambda: list(dict.fromkeys(map(origin_of, whole.values()))) or known_origins())
    return [
        whole.get(item) or url(item, sites) for item in items if item in whole or _is_path(item)
    ]


def url(item: Typed, known_origins: Callable[[], list[str]]) -> str:
    if not _is_path(item):
        return _whole(item)
    if len(sites := known_origins()) != 1:
        why = f"it could be on any of {len(sites)} sites" if sites else "no site is known"
        raise item.mistake(f"is a path, and {why}; give the whole URL, or --spider")
    return _url(item, sites[0])


def lacks_scheme(item: Typed) -> bool:
    return "://" not in item.text[:8] and not _is_path(item)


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
