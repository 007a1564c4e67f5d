"""URLs as people type them, on the command line or in a list."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import UsageError

from .._gate.decision import Decision
from .._gate.verdict import Verdict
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
_SECOND_URL = re.compile(r"[\s,;]https?://")
_MAX_URL = 65_536

#: Gives the origins that a bare path could be on. It is called only if there is such a path.
KnownOrigins = Callable[[], list[str]]
#: Is told of a line that is no URL. If it returns, the list goes on.
Skip = Callable[[str], None]


class Typed(NamedTuple):
    text: str
    #: Such as "line 3: ". It is empty for an argument.
    where: str


class Listed(NamedTuple):
    url: str
    #: From an audit log: whose request it was, and whether the rules let it out.
    spider: str | None = None
    was_allowed: bool = True


def origins(args: list[str]) -> list[str]:
    return list(dict.fromkeys(map(origin_of, urls(args, list, _refuse))))


def urls(args: list[str], known_origins: KnownOrigins, skip: Skip) -> list[str]:
    """Those in the arguments, where - stands for stdin. A bare path is on the others' origin."""
    typed: list[Typed] = []
    for arg in args:
        if arg != files.STDIN:
            typed.append(Typed(arg.strip(), ""))
            continue
        for number, line in enumerate(list_lines(arg, "", skip), 1):
            if not is_blank_or_comment(line):
                typed.append(Typed(line.strip(), f"line {number}: "))

    def origins_for_paths() -> list[str]:
        given = set()
        for text, _ in typed:
            with suppress(UsageError):
                given.add(origin_of(url(text, list)))
        return list(given) or known_origins()

    return [one.url for one in completed(typed, origins_for_paths, skip)]


def completed(
    items: Iterable[Typed | Listed], known_origins: KnownOrigins, skip: Skip
) -> Iterator[Listed]:
    """Makes a whole URL of each typed text. A mistake in an argument is raised, not skipped."""
    known_origins, total, without_scheme = cache(known_origins), 0, 0
    for item in items:
        if isinstance(item, Listed):
            yield item
            continue
        try:
            yield Listed(url(item.text, known_origins, item.where))
            total += 1
            without_scheme += _lacks_scheme(item.text)
        except UsageError as mistake:
            if not item.where:
                raise
            skip(str(mistake))
    if without_scheme:
        note(f"https:// is assumed where the scheme is missing ({without_scheme} of {total} URLs)")


def _refuse(problem: str) -> None:
    raise UsageError(problem)


def list_lines(path: str, where: str, skip: Skip) -> Iterator[str]:
    number = 1
    try:
        for line in files.lines(path, "Reading URLs"):
            # Under FEED_EXPORT_ENCODING = "utf-8-sig" each JSON item has a byte-order mark, and
            # so does each part of files that were joined.
            yield line.replace("\ufeff", "")
            number += 1
    except files.BrokenGzip as error:
        skip(f"{where}line {number}: {error}")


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
    elif _lacks_scheme(text):
        start = "https://"
    elif not text.lower().startswith(("http://", "https://")):
        raise mistake("is not a URL; start it with http:// or https://, or a path with /")
    if not text.isprintable() or "\ufffd" in text:
        raise mistake("has a tab, a control character or bytes that are not UTF-8")
    if _SECOND_URL.search(text.partition("?")[0]):
        raise mistake("holds more than one URL; give one to a line")
    try:
        whole = text if _PLAIN.fullmatch(text) else Request(start + text).url
        origin_of(whole)
    except ValueError:
        raise mistake("is not a URL: its host or port is not valid") from None
    return whole


def decision_to_show(verdict: Verdict) -> Decision:
    """A bare path that was put on NOWHERE is a bare path again."""
    decision = verdict.decision()
    return replace(decision, url=decision.url.removeprefix(NOWHERE))


def is_blank_or_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def looks_like_url(text: str) -> bool:
    """By its start alone."""
    return text.lower().startswith(("http://", "https://", "/")) or _lacks_scheme(text)


def _lacks_scheme(text: str) -> bool:
    return _DOMAIN.match(text) is not None
