"""Reading ``Headers`` as the dict that it is: title-case bytes to lists of bytes.

Its own methods normalise each key and value, which would be a fifth of a check's time.
"""

from collections.abc import Callable
from typing import Any

from scrapy.http import Headers

lines_of: Callable[[Any, bytes], list[bytes] | None] = dict.get
snapshot: Callable[[Any], dict[bytes, list[bytes]]] = dict.copy


def as_text(headers: Headers) -> dict[str, str]:
    return {
        name.decode("latin-1").lower(): b", ".join(lines).decode("latin-1")
        for name, lines in headers.items()
    }
