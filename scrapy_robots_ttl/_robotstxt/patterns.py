"""Which of a list of path patterns decides a URL.

Protego says whether a pattern matches. Spelling and ranking are ours, because Protego takes all
escapes that are not UTF-8 for one character, measures a rule after escaping it, and does not say
which rule decided.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Final, NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from protego import Protego

from .._origin import target_of

_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9_.~/=*-]*")
#: An escaped "/", "%" or "*" does not mean what the plain character does.
_KEPT_ESCAPE = re.compile("%(2[fF5aA])")
#: The escape of a letter, a digit, "-", ".", "_" or "~".
_NEEDLESS_ESCAPE = re.compile("%(?:2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"/(?:\.|%2[eE]){1,2}(?:[/?]|$)")

#: Past this many characters of candidates, a check asks Protego about blocks of rules at once.
_MAX_CANDIDATE_LENGTH = 1000
_BLOCK_SIZE = 32

#: A glob with its rule's length, verdict and negated index. Of two that match, the greater
#: decides: the longer, then Allow, then the earlier rule. It is a plain tuple because the garbage
#: collector skips those, and a broad crawl holds tens of thousands.
_Entry = tuple[int, bool, int, str]
_ALLOW: Final = 1
_NEGATED_INDEX: Final = 2
_GLOB: Final = 3
_is_allow = itemgetter(_ALLOW)


class Glob(NamedTuple):
    """A pattern as it is matched. Of two that match, the greater tuple decides."""

    length: int
    allow: bool
    #: It matches a whole path and query, so a pattern without "$" gets a star at its end.
    glob: str


def spelled(text: str, *, is_pattern: bool = False) -> str:
    """The one spelling that all ways to escape the same octets share.

    A star is a wildcard in a pattern and an ordinary character in a URL.
    """
    if not _NEEDS_NO_ESCAPE.fullmatch(text):
        kept = _KEPT_ESCAPE.sub(lambda escape: "%25" + escape[1].upper(), text)
        text = quote(unquote_to_bytes(kept.encode(errors="surrogatepass")), safe="/%=*")
    return text if is_pattern else text.replace("*", "%2A")


def _length_of(pattern: str) -> int:
    """The pattern's octets as written, after the two changes of RFC 9309, section 2.2.2.

    An octet outside ASCII counts as its escape, and a needless escape as its character.
    """
    if pattern.isascii() and "%" not in pattern:
        return len(pattern)
    octets = _NEEDLESS_ESCAPE.sub("_", pattern).encode(errors="surrogatepass")
    return len(octets) + 2 * sum(octet > 127 for octet in octets)


def pattern_globs(pattern: str, allow: bool) -> list[Glob]:
    """The ways in which *pattern* can match."""
    if not pattern:
        return []
    length = _length_of(pattern)
    if pattern.startswith(("http://", "https://")):
        pattern = "/" + pattern  # as in Scrapy's own parser, it matches a path that holds the URL
    # A "$" at the end anchors the pattern, and can also stand for the character itself.
    globs = [Glob(length, allow, spelled(pattern, is_pattern=True) + "*")]
    if pattern.endswith("$"):
        globs.insert(0, Glob(length, allow, spelled(pattern[:-1], is_pattern=True)))
    return globs


def rule_globs(pattern: str, allow: bool) -> list[Glob]:
    """The same for an Allow or Disallow line. "Allow: /a/index.html" also allows "/a/"."""
    globs = pattern_globs(pattern, allow)
    if allow and pattern.endswith("/index.html"):
        globs += pattern_globs(pattern.removesuffix("index.html") + "$", allow)[:1]
    return globs


class Paths:
    """Rules, each given as its globs. The longest match decides, and Allow wins a tie.

    A file can hold tens of thousands of rules, so an index picks the few that could match a URL,
    and Protego is asked about those alone.
    """

    __slots__ = ("_blocks", "_by_literal", "_by_prefix", "_prefix_lengths")

    def __init__(self, rules: Iterable[Iterable[Glob]]) -> None:
        #: Most rules have no wildcard, and are filed under the prefix that they name.
        self._by_prefix: dict[str, _Entry] = {}
        by_literal: dict[str, list[_Entry]] = {}
        for index, globs in enumerate(rules):
            for length, allow, glob in globs:
                entry = (length, allow, -index, glob)
                literals = glob.split("*")
                if len(literals) == 2 and not literals[1]:
                    prefix = literals[0]
                    self._by_prefix[prefix] = max(entry, self._by_prefix.get(prefix, entry))
                else:
                    by_literal.setdefault(_rarest(literals, by_literal), []).append(entry)
        self._prefix_lengths = tuple(sorted(set(map(len, self._by_prefix))))
        #: The others are filed under one of their literal parts, which a match must contain.
        self._by_literal = {literal: tuple(filed) for literal, filed in by_literal.items()}
        self._blocks: list[tuple[Protego, list[_Entry]]] | None = None

    def globs(self) -> list[Glob]:
        """Those that can decide a URL, in the order of their rules."""
        entries = sorted(self._entries(), key=lambda entry: -entry[_NEGATED_INDEX])
        return [Glob(length, allow, glob) for length, allow, _, glob in entries]

    def refusing(self, url: str) -> int | None:
        """The index of the rule that refuses *url*, or None if it is allowed."""
        for target in targets_of(url):
            candidates = self._candidates(target)
            if all(map(_is_allow, candidates)):
                continue  # no rule could refuse it
            best = next(self._matches(target, candidates), None)
            if best is not None and not best[_ALLOW]:
                return -best[_NEGATED_INDEX]
        return None

    def deciding(self, url: str) -> int | None:
        """The index of the rule behind the verdict on *url*, if any matches."""
        best = [next(self._matches(one, self._candidates(one)), None) for one in targets_of(url)]
        refusals = (entry for entry in best if entry is not None and not entry[_ALLOW])
        entry = next(refusals, best[0])
        return None if entry is None else -entry[_NEGATED_INDEX]

    def matching(self, target: str) -> Iterator[tuple[int, int]]:
        """The length and index of each rule that matches one of targets_of(), longest first."""
        for length, _, negated_index, _ in self._matches(target, self._candidates(target)):
            yield length, -negated_index

    def _candidates(self, target: str) -> list[_Entry]:
        if not target:
            return []
        found: list[_Entry] = []
        for length in self._prefix_lengths:
            if length > len(target):
                break
            if target[:length] in self._by_prefix:
                found.append(self._by_prefix[target[:length]])
        for literal in self._by_literal:
            if literal in target:
                found += self._by_literal[literal]
        return found

    def _matches(self, target: str, candidates: list[_Entry]) -> Iterator[_Entry]:
        """The strongest first."""
        url = "http://host" + _for_protego(target)
        if sum(len(entry[_GLOB]) for entry in candidates) <= _MAX_CANDIDATE_LENGTH:
            for entry in sorted(candidates, reverse=True):
                if not _cached_protego(entry[_GLOB]).can_fetch(url, "*"):
                    yield entry
            return
        # A file can be written to defeat the index. It then costs about what it costs Protego.
        if self._blocks is None:
            ranked = sorted(self._entries(), reverse=True)
            blocks = (ranked[at : at + _BLOCK_SIZE] for at in range(0, len(ranked), _BLOCK_SIZE))
            self._blocks = [(_protego(*(one[_GLOB] for one in block)), block) for block in blocks]
        for protego, block in self._blocks:
            if not protego.can_fetch(url, "*"):
                yield from (one for one in block if not _protego(one[_GLOB]).can_fetch(url, "*"))

    def _entries(self) -> list[_Entry]:
        filed = (entry for entries in self._by_literal.values() for entry in entries)
        return [*self._by_prefix.values(), *filed]


def _rarest(literals: list[str], by_literal: dict[str, list[_Entry]]) -> str:
    """The literal that the fewest rules are filed under, and of those the longest."""
    literals.sort(key=len, reverse=True)
    if literals[0] not in by_literal:
        return literals[0]
    return min(literals, key=lambda literal: len(by_literal.get(literal, ())))


def _protego(*globs: str) -> Protego:
    """A Protego that refuses a URL if one of *globs* matches it."""
    patterns = (glob[:-1] if glob.endswith("*") else glob + "$" for glob in globs)
    rules = "".join(f"Disallow: {_for_protego(pattern)}\n" for pattern in patterns)
    return Protego.parse("User-agent: *\n" + rules)


#: Shared by all sites, which have many rules in common, so that no site holds Protego's objects.
_cached_protego = lru_cache(maxsize=512)(_protego)


def _for_protego(text: str) -> str:
    """A spelled path or pattern, in a form that Protego compares as it stands.

    Protego would decode the escapes, so "%" gets a code that no other text can contain. The
    leading segment keeps Protego from reading a path as "/robots.txt" or as "//host".
    """
    return "/-" + text.translate({ord("%"): "~_~", ord("~"): "~__~", ord("_"): "~___~"})


def targets_of(url: str) -> list[str]:
    """The path and query. With "." or ".." segments it counts both as written and as resolved.

    That of /robots.txt, which no rule matches, is empty.
    """
    target = target_of(url)
    targets = [target, _resolved(target)] if _DOT_SEGMENT.search(target) else [target]
    return ["" if one.partition("?")[0] == "/robots.txt" else spelled(one) for one in targets]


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
