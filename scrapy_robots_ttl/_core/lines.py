"""The lines of a robots.txt that we understand, with their numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .text import decoded

_SPELLINGS = {
    "user_agent": "user[-_ ]?agents?",
    "allow": "allow(?:ed)?",
    "disallow": "dis[- ]?s?al?low(?:ed)?|diasllow|disallaw",
    "crawl_delay": "crawl[-_ ]?delay",
    "request_rate": "request[-_ ]?rate",
    "sitemap": "site[-_ ]?maps?",
    "license": "licen[sc]e",
    "record": "content-signal|content-usage|visit[-_ ]?time|noindex",
}
_DIRECTIVE = re.compile(
    r"^[^\S\n]*(?:"
    + "|".join(f"(?P<{kind}>{spelling})" for kind, spelling in _SPELLINGS.items())
    + r")(?:[^\S\n]*:|[^\S\n]+)[^#\n]*",
    re.IGNORECASE | re.MULTILINE,
)


class Line(NamedTuple):
    number: int
    kind: str
    value: str
    text: str


def read_lines(body: bytes) -> Iterator[Line]:
    # What a broken or doubled byte-order mark leaves must not hide the first line.
    text = decoded(body).lstrip("\ufffd\ufeff")
    number, position = 1, 0
    for found in _DIRECTIVE.finditer(text):
        number += text.count("\n", position, found.start())
        position = found.start()
        kind = str(found.lastgroup)
        value = text[found.end(kind) : found.end()].strip().removeprefix(":").lstrip()
        yield Line(number, kind, value, found[0].strip())
