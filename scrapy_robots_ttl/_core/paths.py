"""Path matching. Protego does all of it; this module only puts the questions."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from protego import Protego

from .origin import target_of

# Protego would start a new line at any of these, so a pattern could smuggle in a rule.
_LINE_BREAKS = re.compile("[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_DOT_SEGMENT = re.compile(r"/(?:\.|%2[eE]){1,2}(?:[/?#]|$)")

#: Whether the rule allows, and its path pattern.
Pattern = tuple[bool, str]


class Paths:
    """The Allow and Disallow patterns of one group."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        self._parsed = _parse(patterns)

    def allows(self, url: str) -> bool:
        return self._parsed.can_fetch(url, "*") and (
            _DOT_SEGMENT.search(url) is None or self._parsed.can_fetch(_resolved(url), "*")
        )

    def deciding(self, url: str) -> int | None:
        """The index of the pattern behind the verdict on *url*, if any matches."""
        allowed = self.allows(url)
        if not allowed and self._parsed.can_fetch(url, "*"):
            url = _resolved(url)
        same_way: dict[str, int] = {}
        for index, (allow, pattern) in enumerate(self._patterns):
            if allow == allowed:
                same_way.setdefault(pattern, index)
        best = _longest_match(_plausible(same_way, url), allowed, url)
        if best is None and not allowed:
            best = _longest_match(same_way, allowed, url)
        return None if best is None else same_way[best]


def _parse(patterns: Iterable[Pattern]) -> Protego:
    text = "".join(f"{'allow' if allow else 'disallow'}:{path}\n" for allow, path in patterns)
    return Protego.parse("user-agent:*\n" + _LINE_BREAKS.sub(lambda c: quote(c[0]), text))


def _resolved(url: str) -> str:
    """``/open/../closed`` as the server will read it."""
    path, mark, query = target_of(url).partition("?")
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        dots = unquote(segment)
        if dots == "..":
            del kept[-1:]
        elif dots != ".":
            kept.append(segment)
    if dots in (".", ".."):
        kept.append("")
    return f"http://host/{'/'.join(kept)}{mark}{query}"


def _plausible(patterns: Iterable[str], url: str) -> Iterable[str]:
    """Skip patterns whose text is not even in the URL: each question to Protego is a parse."""
    decoded = unquote(target_of(url))
    spellings = f"{decoded}\n{quote(decoded, errors='replace')}"
    for pattern in patterns:
        # Protego lets "Allow: /a/index.html" stand for "/a/" too.
        plain = unquote(pattern).removesuffix("$").removesuffix("index.html")
        if all(map(spellings.__contains__, plain.split("*"))):
            yield pattern


def _longest_match(patterns: Iterable[str], allow: bool, url: str) -> str | None:
    best = None
    for pattern in patterns:
        alone = [(False, "/"), (True, pattern)] if allow else [(False, pattern)]
        if _parse(alone).can_fetch(url, "*") != allow:
            continue
        # Allow wins a tie, so a Disallow that beats it is the longer by Protego's measure.
        if best is None or not _parse([(True, best), (False, pattern)]).can_fetch(url, "*"):
            best = pattern
    return best
