"""URLs as people type them, on the command line or in a list."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import UsageError

from .._origin import origin_of
from .._text import shown
from . import files
from .output import note

#: Stands in when --file is asked about bare paths.
NOWHERE = "http://saved-file.invalid"
_DOMAIN = re.compile(r"(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+(?:[/?#]|$)")
_MISTAKES_SHOWN = 10
_FILE_NAME = re.compile(r"[\w.-]+\.(?:txt|csv|list|json|jsonl|jl|gz)", re.IGNORECASE)


class Typed(NamedTuple):
    text: str
    #: Such as "line 3: ", for messages.
    where: str = ""

    def mistake(self, problem: str) -> UsageError:
        return UsageError(f"{self.where}'{shown(self.text, limit=100)}' {problem}")


class Mistakes:
    """Lines of a list that are no URL. They are reported, and the list goes on."""

    def __init__(self) -> None:
        self.count = 0
        self._shown = 0
        self._not_shown = 0

    def note(self, mistake: UsageError) -> None:
        self.count += 1
        if self._shown < _MISTAKES_SHOWN:
            self._shown += 1
            note(f"skipped {mistake}")
        else:
            self._not_shown += 1

    def note_many(self, count: int, what: str) -> None:
        self.count += count
        note(f"skipped {what}")

    def close(self) -> None:
        """Call it at the end of each list."""
        if self._not_shown:
            note(f"skipped {self._not_shown} more lines that are no URL")
        self._shown = self._not_shown = 0


def urls(
    args: list[str], known_origins: Callable[[], list[str]], mistakes: Mistakes | None = None
) -> list[str]:
    """Each as the crawl would request it. Paths go to the one origin that is known."""
    items = list(_typed(args, mistakes))
    whole = _whole_urls(items, mistakes)
    if without_scheme := sum(map(lacks_scheme, whole)):
        share = f"{without_scheme} of {len(items)} URLs"
        note(f"https:// is assumed where the scheme is missing ({share})")

    @cache
    def origins_for_paths() -> list[str]:
        return list(dict.fromkeys(map(origin_of, whole.values()))) or known_origins()

    found = []
    for item in items:
        if _is_path(item):
            found.append(url(item, origins_for_paths))
        elif item in whole:
            found.append(whole[item])
    return found


def _typed(args: list[str], mistakes: Mistakes | None) -> Iterator[Typed]:
    for arg in args:
        if arg == files.STDIN:
            yield from _typed_on_stdin(mistakes)
        else:
            yield Typed(arg.strip())


def _typed_on_stdin(mistakes: Mistakes | None) -> Iterator[Typed]:
    number = 0
    try:
        for number, line in enumerate(files.lines(files.STDIN), 1):
            if not is_blank_or_comment(line):
                yield Typed(line.strip(), f"line {number}: ")
    except files.BrokenGzip as error:
        mistake = UsageError(f"line {number + 1}: {error}")
        if mistakes is None:
            raise mistake from None
        mistakes.note(mistake)


def _whole_urls(items: list[Typed], mistakes: Mistakes | None) -> dict[Typed, str]:
    """Those that are no paths. A mistake in a list is skipped; one in an argument is raised."""
    whole = {}
    for item in items:
        if _is_path(item):
            continue
        try:
            whole[item] = _whole(item)
        except UsageError as mistake:
            if mistakes is None or not item.where:
                raise
            mistakes.note(mistake)
    return whole


def url(item: Typed, known_origins: Callable[[], list[str]]) -> str:
    if not _is_path(item):
        return _whole(item)
    sites = known_origins()
    if len(sites) == 1:
        return _url(item, sites[0])
    why = "no site is known"
    if sites:
        why = f"it could be on any of {len(sites)} sites"
    raise item.mistake(f"is a path, and {why}; give the whole URL, or --spider")


def is_blank_or_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def looks_like_url(text: str) -> bool:
    """By its start alone."""
    return text.lower().startswith(("http://", "https://", "/")) or bool(_DOMAIN.match(text))


def lacks_scheme(item: Typed) -> bool:
    return "://" not in item.text[:8] and not _is_path(item)


def origins(args: list[str]) -> list[str]:
    return list(dict.fromkeys(map(origin_of, urls(args, list))))


def _is_path(item: Typed) -> bool:
    return item.text.startswith("/") and not item.text.startswith("//")


def _whole(item: Typed) -> str:
    if _FILE_NAME.fullmatch(item.text):
        raise item.mistake("is a file's name; write --file PATH for rules, or --urls PATH for URLs")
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
