"""Which of a list of rules decides a URL.

Protego cannot do this for us: it takes all escapes that are not UTF-8 for the same character,
measures a rule after escaping it, and does not say which rule decided.
"""

import re
from collections.abc import Iterable
from typing import Final
from urllib.parse import unquote

from .._origin import target_of
from .patterns import Glob, matches, spelled

__all__ = ["Paths", "spelled"]

_DOT_SEGMENT = re.compile(r"/(?:\.|%2[eE]){1,2}(?:[/?]|$)")

#: A glob with its rule's length, verdict and negated index. Of two that match, the greater
#: decides: the longer, then Allow, then the earlier rule. It is a plain tuple because the garbage
#: collector skips those, and a broad crawl holds tens of thousands.
_Entry = tuple[int, bool, int, str]
_ALLOW: Final = 1
_NEGATED_INDEX: Final = 2
_GLOB: Final = 3


class Paths:
    """Rules, each given as its globs. The longest match decides, and Allow wins a tie."""

    def __init__(self, rules: Iterable[Iterable[Glob]]) -> None:
        # A file can hold tens of thousands of rules, so a check does not match them one by one.
        #: Most rules are plain prefixes, which can be looked up.
        self._by_prefix: dict[str, _Entry] = {}
        #: The others are filed under one of their literal parts, which a match must contain.
        self._by_literal: dict[str, list[_Entry]] = {}
        for index, globs in enumerate(rules):
            for length, allow, glob in globs:
                self._add((length, allow, -index, glob))
        self._prefix_lengths = sorted({len(prefix) for prefix in self._by_prefix})

    def _add(self, entry: _Entry) -> None:
        literals = entry[_GLOB].split("*")
        if len(literals) == 2 and not literals[1]:
            prefix = literals[0]
            self._by_prefix[prefix] = max(entry, self._by_prefix.get(prefix, entry))
        else:
            self._by_literal.setdefault(min(literals, key=self._crowding), []).append(entry)

    def _crowding(self, literal: str) -> tuple[int, int]:
        """Least for the literal that the fewest rules are filed under, and then the longest."""
        return len(self._by_literal.get(literal, ())), -len(literal)

    def globs(self) -> list[Glob]:
        """Those that can decide a URL, in the order of their rules."""
        entries = list(self._by_prefix.values())
        for filed in self._by_literal.values():
            entries += filed
        entries.sort(key=lambda entry: -entry[_NEGATED_INDEX])
        return [Glob(length, allow, glob) for length, allow, _, glob in entries]

    def allows(self, url: str) -> bool:
        entry = self._deciding_entry(url)
        return entry is None or entry[_ALLOW]

    def deciding(self, url: str) -> int | None:
        """The index of the rule behind the verdict on *url*, if any matches."""
        entry = self._deciding_entry(url)
        if entry is None:
            return None
        return -entry[_NEGATED_INDEX]

    def refusing(self, url: str) -> int | None:
        """The index of the rule that refuses *url*, or None if it is allowed."""
        entry = self._deciding_entry(url)
        if entry is None or entry[_ALLOW]:
            return None
        return -entry[_NEGATED_INDEX]

    def _deciding_entry(self, url: str) -> _Entry | None:
        """A path with "." or ".." segments must be allowed both as written and as resolved."""
        target = target_of(url)
        written = self._best_match(target)
        is_refused = written is not None and not written[_ALLOW]
        if is_refused or not _DOT_SEGMENT.search(target):
            return written
        resolved = self._best_match(_resolved(target))
        if resolved is not None and not resolved[_ALLOW]:
            return resolved
        return written

    def _best_match(self, target: str) -> _Entry | None:
        if target.partition("?")[0] == "/robots.txt":
            return None  # always allowed
        target = spelled(target)
        found = []
        for length in self._prefix_lengths:
            if length > len(target):
                break
            if target[:length] in self._by_prefix:
                found.append(self._by_prefix[target[:length]])
        for literal, entries in self._by_literal.items():
            if literal in target:
                found += [entry for entry in entries if matches(entry[_GLOB], target)]
        return max(found, default=None)


def _resolved(target: str) -> str:
    """``/open/../closed`` as the server will read it."""
    path, mark, query = target.partition("?")
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if unquote(segment) == "..":
            del kept[-1:]
        elif unquote(segment) != ".":
            kept.append(segment)
    if unquote(segments[-1]) in (".", ".."):
        kept.append("")
    return f"/{'/'.join(kept)}{mark}{query}"
