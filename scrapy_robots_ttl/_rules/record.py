"""What is remembered of an origin's robots.txt, and its stored form."""

import hashlib
import json
import math
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import quote

import msgspec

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


class _StoredCopy(msgspec.Struct):
    source: str
    status: int
    #: It holds no time of day, since the store keeps time. This is from the record's last check.
    older_by: float
    etag: str | None
    last_modified: str | None
    max_age: float | None
    cut_at: int | None
    sha256: str


class _Header(msgspec.Struct, kw_only=True):
    version: Literal[1]
    user_agent: str
    denial: str | None
    with_login: bool = False
    copy: _StoredCopy | None


def pack(record: Record) -> bytes:
    """A line of JSON, then the body under zlib."""
    copy, fields = record.copy, None
    if copy is not None:
        fields = {name: getattr(copy, name, None) for name in _StoredCopy.__struct_fields__}
        fields["older_by"] = record.checked_at - copy.fetched_at
    header = {"version": 1, "user_agent": record.user_agent, "denial": record.denial}
    line = json.dumps({**header, "with_login": record.with_login, "copy": fields})
    return line.encode() + b"\n" + _compressed(copy.body if copy else b"")


@lru_cache(maxsize=1)  # a new copy is stored twice in a row: for all, and as a spider's baseline
def _compressed(body: bytes) -> bytes:
    return zlib.compress(body, zlib.Z_BEST_SPEED)


def unpack(data: bytes, checked_at: float) -> Record | None:
    """None for anything but a whole record of this format."""
    line, _, compressed = data.partition(b"\n")
    try:
        header = msgspec.convert(json.loads(line), _Header)
        body = zlib.decompressobj().decompress(compressed, _LARGEST_BODY)
    except (ValueError, RecursionError, zlib.error, msgspec.ValidationError):
        return None
    copy, is_whole = None, header.denial is not None
    if header.copy is not None:
        fields = msgspec.structs.asdict(header.copy)
        sha256, fetched_at = fields.pop("sha256"), checked_at - fields.pop("older_by")
        copy = RobotsFile(body, fetched_at=fetched_at, **fields)
        is_whole = copy.sha256 == sha256 and 0 < fetched_at < math.inf
    record = Record(header.user_agent, checked_at, copy, header.denial, header.with_login)
    return record if is_whole else None
