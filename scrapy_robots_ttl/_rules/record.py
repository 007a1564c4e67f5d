"""What is remembered of an origin's robots.txt, and its stored form."""

import hashlib
import json
import math
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote

FORMAT = 1
_LARGEST_BODY = 1 << 30


@dataclass(frozen=True)
class RobotsFile:
    """A good answer: a file, or the site's word (404, 410) that it has none."""

    body: bytes
    #: The URL that answered, after redirects.
    source: str
    status: int
    fetched_at: float
    etag: str | None = None
    last_modified: str | None = None
    #: What Cache-Control allows, in seconds.
    max_age: float | None = None
    #: The limit at which the file was cut, if it was longer.
    cut_at: int | None = None

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @property
    def is_file(self) -> bool:
        return self.status not in (404, 410)

    @property
    def came_with_error(self) -> bool:
        """Some sites send their rules with a status such as 403 or 418."""
        return self.is_file and self.status >= 400


@dataclass(frozen=True, slots=True)
class Record:
    """The last good copy, and a denial if that is what the site said last."""

    user_agent: str
    checked_at: float
    copy: RobotsFile | None
    #: Why the site would not hand over the file, such as "HTTP 403".
    denial: str | None = None
    #: Whether the site was asked with a login. The login itself is never recorded.
    with_login: bool = False
    #: Whether it must be confirmed, however young it is. This is not stored.
    is_expired: bool = False


def key_of(origin: str, user_agent: str, kind: str = "") -> str:
    """A *kind* marks what is kept beside the record that crawls go by."""
    if kind:
        return f"{quote(kind, safe=':')} {origin} {user_agent}"
    return f"{origin} {user_agent}"


def pack(record: Record) -> bytes:
    """A line of JSON, then the body under zlib. It holds no time of day: the store keeps time."""
    header: dict[str, object] = {
        "version": FORMAT,
        "user_agent": record.user_agent,
        "denial": record.denial,
        "with_login": record.with_login,
        "copy": None,
    }
    copy = record.copy
    if copy is not None:
        header["copy"] = {
            "source": copy.source,
            "status": copy.status,
            "older_by": record.checked_at - copy.fetched_at,
            "etag": copy.etag,
            "last_modified": copy.last_modified,
            "max_age": copy.max_age,
            "cut_at": copy.cut_at,
            "sha256": copy.sha256,
        }
    body = copy.body if copy else b""
    return json.dumps(header).encode() + b"\n" + _compressed(body)


@lru_cache(maxsize=1)
def _compressed(body: bytes) -> bytes:
    """A new file is stored twice in a row: as the record, and as what the spider went by."""
    return zlib.compress(body, zlib.Z_BEST_SPEED)


def unpack(data: bytes, checked_at: float) -> Record | None:
    """None for anything but a whole record of this format."""
    line, _, packed_body = data.partition(b"\n")
    try:
        header = json.loads(line)
        if header["version"] != FORMAT:
            return None
        copy = None if header["copy"] is None else _copy(header["copy"], packed_body, checked_at)
        denial = _typed(header["denial"], str if copy is None else str | None)
        with_login = header.get("with_login") is True
        return Record(_typed(header["user_agent"], str), checked_at, copy, denial, with_login)
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError, zlib.error):
        return None


def _copy(fields: dict[str, Any], packed_body: bytes, checked_at: float) -> RobotsFile:
    copy = RobotsFile(
        body=zlib.decompressobj().decompress(packed_body, _LARGEST_BODY),
        source=_typed(fields["source"], str),
        status=_typed(fields["status"], int),
        fetched_at=checked_at - _typed(fields["older_by"], int | float),
        etag=_typed(fields["etag"], str | None),
        last_modified=_typed(fields["last_modified"], str | None),
        max_age=_typed(fields["max_age"], int | float | None),
        cut_at=_typed(fields["cut_at"], int | None),
    )
    if copy.sha256 != fields["sha256"] or not (
        math.isfinite(copy.fetched_at) and copy.fetched_at > 0
    ):
        raise ValueError("damaged copy")
    return copy


def _typed(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind}")
    return value
