"""Text from a site or a user, made safe to show."""

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from enum import Enum
from typing import Any

from w3lib.encoding import html_to_unicode

_USERINFO = re.compile(r"(?<=://)[^/?#\s]*@")


class Word(str, Enum):
    """An enum whose members compare, print and serialise as their plain word."""

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)


def decoded(data: bytes) -> str:
    """UTF-8 unless a byte-order mark says otherwise, with every line end as a line feed."""
    text = html_to_unicode("text/plain; charset=utf-8", data)[1]
    # RFC 9309 knows three line ends, where str.splitlines() knows eleven.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def headers_as_text(headers: Mapping[bytes, Any]) -> dict[str, str]:
    """Scrapy's headers by lower-case name, with the lines of a repeated header joined."""
    return {
        name.decode("latin-1").lower(): b", ".join(lines).decode("latin-1")
        for name, lines in headers.items()
    }


def escaped(text: str) -> str:
    """Spell out each character that a terminal would act on or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shown(text: object, limit: int = 300) -> str:
    """One short, inert line for a log or a message, without the passwords of its URLs."""
    line = _USERINFO.sub("", str(text))
    return escaped(line if len(line) <= limit else line[:limit] + "...")


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"


def timestamp(moment: datetime | float) -> str:
    """ISO 8601 in UTC, to the millisecond."""
    if not isinstance(moment, datetime):
        moment = datetime.fromtimestamp(moment, timezone.utc)
    return moment.isoformat(timespec="milliseconds")


def clock_time(moment: float) -> str:
    """For a person to read."""
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
