"""The path pattern of one rule: how it is spelled for comparison, and how long it counts as."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9_.~/=*-]*")
#: An escaped "/", "%" or "*" does not mean what the plain character does.
_KEPT_ESCAPE = re.compile("%(2[fF5aA])")
#: The escape of a letter, a digit, "-", ".", "_" or "~".
_NEEDLESS_ESCAPE = re.compile("%(?:2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)", re.IGNORECASE)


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
    if is_pattern:
        return text
    return text.replace("*", "%2A")


def length_of(pattern: str) -> int:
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
    length = length_of(pattern)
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


def matches(glob: str, target: str) -> bool:
    """Without a regular expression, which many stars would make backtrack for seconds."""
    if "*" not in glob:
        return glob == target
    first, *middle, last = glob.split("*")
    if not target.startswith(first):
        return False
    position = len(first)
    for part in middle:
        position = target.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return target.endswith(last, position)
