"""URLs as people type them, on the command line or in a list."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from scrapy import Request
from scrapy.exceptions import UsageError

from .._origin import origin_of
from .._text import shown
from . import files
from .output import note

#: The origin of bare paths, where --file gives the rules and no site is known.
NOWHERE = "http://saved-file.invalid"
_DOMAIN = re.compile(r"(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+(?:[/?#]|$)")
_FILE_NAME = re.compile(r"[\w.-]+\.(?:txt|csv|list|json|jsonl|jl|gz)", re.IGNORECASE)
#: A URL that is already as the crawl would request it, which spares making a Request of it.
_PLAIN = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:[/?][A-Za-z0-9/?&=%+_.~-]*)?")
_MAX_URL = 65_536
_SKIPPED_LINES_SHOWN = 10

#: Gives the origins that a bare path could be on. It is called only if there is such a path.
KnownOrigins = Callable[[], list[str]]


class Skipped:
    """The lines of a command's lists that are no URL. They are reported, and the list goes on."""

    def __init__(self) -> None:
        self.count = 0
        self._in_this_list = 0

    def add(self, problem: object) -> None:
        self.count += 1
        self._in_this_list += 1
        if self._in_this_list <= _SKIPPED_LINES_SHOWN:
            note(f"skipped {problem}")

    def end_list(self) -> None:
        if self._in_this_list > _SKIPPED_LINES_SHOWN:
            note(f"skipped {self._in_this_list - _SKIPPED_LINES_SHOWN} more lines that are no URL")
        self._in_this_list = 0


def origins(args: list[str]) -> list[str]:
    return list(dict.fromkeys(map(origin_of, urls(args, list))))


def urls(args: list[str], known_origins: KnownOrigins, skipped: Skipped | None = None) -> list[str]:
    """Those in the arguments, where - stands for the lines of stdin.

    A bare path is on the origin of the others. Without *skipped*, any mistake is raised.
    """

    def skip(mistake: UsageError) -> None:
        if skipped is None:
            raise mistake
        skipped.add(mistake)

    @cache
    def origins_for_paths() -> list[str]:
        given = set()
        for text, _ in typed:
            with suppress(UsageError):
                given.add(origin_of(url(text, list)))
        return list(given) or known_origins()

    typed = list(_typed(args, skip))
    found, without_scheme = [], 0
    for text, where in typed:
        try:
            found.append(url(text, origins_for_paths, where))
            without_scheme += lacks_scheme(text)
        except UsageError as mistake:
            if not where:
                raise
            skip(mistake)
    note_assumed_scheme(without_scheme, len(found))
    return found


def _typed(args: list[str], skip: Callable[[UsageError], None]) -> Iterator[tuple[str, str]]:
    for arg in args:
        if arg != files.STDIN:
            yield arg.strip(), ""
            continue
        for number, line in enumerate(list_lines(arg, "", skip), 1):
            if not is_blank_or_comment(line):
                yield line.strip(), f"line {number}: "


def list_lines(path: str, where: str, skip: Callable[[UsageError], None]) -> Iterator[str]:
    number = 1
    try:
        for line in files.lines(path, "Reading URLs"):
            # Under FEED_EXPORT_ENCODING = "utf-8-sig" each JSON item has a byte-order mark, and
            # so does each part of files that were joined.
            yield line.replace("\ufeff", "")
            number += 1
    except files.BrokenGzip as error:
        skip(UsageError(f"{where}line {number}: {error}"))


def url(text: str, known_origins: KnownOrigins, where: str = "") -> str:
    """As the crawl would request it. *where*, such as "line 3: ", starts a mistake's message."""

    def mistake(problem: str) -> UsageError:
        return UsageError(f"{where}'{shown(text, limit=100)}' {problem}")

    start = ""
    if len(text) > _MAX_URL:
        raise mistake("is too long for a URL")
    if text.startswith("/") and not text.startswith("//"):
        sites = known_origins()
        if len(sites) != 1:
            why = f"it could be on any of {len(sites)} sites" if sites else "no site is known"
            raise mistake(f"is a path, and {why}; give the whole URL, or --spider")
        start = sites[0]
    elif _FILE_NAME.fullmatch(text):
        raise mistake("is a file's name; write --file PATH for rules, or --urls PATH for URLs")
    elif lacks_scheme(text):
        start = "https://"
    elif not text.lower().startswith(("http://", "https://")):
        raise mistake("is not a URL; start it with http:// or https://, or a path with /")
    if not text.isprintable() or "\ufffd" in text:
        raise mistake("has a tab, a control character or bytes that are not UTF-8")
    if re.search(r"[\s,;]https?://", text.partition("?")[0]):
        raise mistake("holds more than one URL; give one to a line")
    try:
        whole = text if _PLAIN.fullmatch(text) else Request(start + text).url
        origin_of(whole)
    except ValueError:
        raise mistake("is not a URL: its host or port is not valid") from None
    return whole


def is_blank_or_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def looks_like_url(text: str) -> bool:
    """By its start alone."""
    return text.lower().startswith(("http://", "https://", "/")) or lacks_scheme(text)


def lacks_scheme(text: str) -> bool:
    return _DOMAIN.match(text) is not None


def note_assumed_scheme(count: int, total: int) -> None:
    if count:
        note(f"https:// is assumed where the scheme is missing ({count} of {total} URLs)")
