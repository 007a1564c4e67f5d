"""Scrapy's headers in the form that the core reads."""

from collections.abc import Iterable

from scrapy.http import Headers


def as_text(headers: Headers) -> dict[str, str]:
    """By lower-case name, with the lines of a repeated header joined."""
    return {
        name.decode("latin-1").lower(): b", ".join(lines).decode("latin-1")
        for name, lines in headers.items()
    }


def value_of(headers: Headers, key: bytes) -> bytes | None:
    """``headers.get(key)`` for a key in title case, at a fraction of the cost.

    Scrapy's own method normalises the key and the default on every call.
    """
    lines: list[bytes] | None = dict.get(headers, key)
    if not lines:
        return None
    return lines[-1]


def as_keys(names: Iterable[str]) -> frozenset[bytes]:
    """Header names as ``Headers`` spells its keys, to ask at once whether it has any of them."""
    return frozenset(map(Headers().normkey, names))
