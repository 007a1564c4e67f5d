"""The body of an answer: received, decompressed and cut, all within a size limit."""

import sys
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from typing import Any

_MAX_MEMBERS = 1000


def _members(start: Callable[[], Any], magic: bytes, data: bytes, room: int) -> tuple[bytes, bool]:
    """gzip and zstd allow several members in a row. Padding after one is not another."""
    text = bytearray()
    for _ in range(_MAX_MEMBERS):
        member = start()
        text += member.decompress(data, room - len(text))
        data = member.unused_data
        if not member.eof or len(text) >= room or not data.startswith(magic):
            return bytes(text), member.eof
    return bytes(text), False


def _gzip(data: bytes, room: int) -> tuple[bytes, bool]:
    gzip_or_zlib_header = zlib.MAX_WBITS | 32
    return _members(partial(zlib.decompressobj, gzip_or_zlib_header), b"\x1f", data, room)


def _deflate(data: bytes, room: int) -> tuple[bytes, bool]:
    try:
        return _gzip(data, room)
    except zlib.error:  # many servers leave out the zlib header that the name calls for
        raw = zlib.decompressobj(-zlib.MAX_WBITS)
        return raw.decompress(data, room), raw.eof


def _brotli(data: bytes, room: int) -> tuple[bytes, bool]:
    stream = import_module("brotli").Decompressor()
    return stream.process(data, output_buffer_limit=room), stream.is_finished()


def _zstd(data: bytes, room: int) -> tuple[bytes, bool]:
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    return _members(zstd.ZstdDecompressor, b"\x28\xb5\x2f\xfd", data, room)


#: From some data and a bound, each gives the decompressed start and whether the stream had ended.
_DECODERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}


def _encodings(header: str) -> list[str]:
    """Servers also put charsets and "none" in Content-Encoding; those encode nothing."""
    names = (name.strip() for name in header.lower().split(","))
    return [name for name in names if name in _DECODERS]


def decompressed(data: bytes, content_encoding: str, room: int) -> tuple[bytes, bool]:
    """About *room* bytes at most, and whether that is all. Raises ValueError if it is damaged."""
    is_whole = True
    for name in reversed(_encodings(content_encoding) if data else []):
        try:
            data, has_ended = _DECODERS[name](data, room)
        except ImportError as error:
            raise ValueError(f"it is encoded as {name}, which needs {error.name}") from None
        except Exception:  # each library has an error class of its own
            raise ValueError("its compressed data is damaged") from None
        is_whole = is_whole and has_ended
    return data, is_whole


class Body:
    """Feed it as it arrives, then read the result."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        self.limit = limit
        self.received = 0
        self._data = bytearray()
        self._encoding = content_encoding
        # Honest compressed data of twice the limit holds more text than the limit.
        self._max_received = 2 * limit + 1024 if _encodings(content_encoding) else limit

    def feed(self, chunk: bytes) -> bool:
        """Whether more is wanted."""
        self.received += len(chunk)
        self._data += chunk[: self._max_received + 1 - len(self._data)]
        return self.received <= self._max_received

    @cached_property
    def _text(self) -> bytes:
        data, is_whole = decompressed(bytes(self._data), self._encoding, self._max_received + 1)
        if is_whole or len(data) > self.limit:
            return data
        if self.received > self._max_received:
            raise ValueError("its compressed data yields no text")
        raise ValueError("its compressed data is cut short")

    @property
    def is_cut(self) -> bool:
        return len(self._text) > self.limit

    def result(self) -> bytes:
        """The bytes to read rules from. Raises ValueError if they are not all there."""
        if not self.is_cut:
            return self._text
        # At a line end, since half a rule would say something that the site did not.
        end = max(self._text.rfind(mark, 0, self.limit) for mark in (b"\n", b"\r"))
        return self._text[: end + 1]
