"""URL templates that both build and recognise URLs."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from .origin import origin_of, target_of

_GAP = re.compile(r"\{(\+?)([A-Za-z_]\w*)\}", re.ASCII)
_LONE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_URL_SYNTAX = "%/:=&?@!$'()*+,;[]"


class _Gap(NamedTuple):
    spans_segments: bool
    #: The literal text up to the next gap.
    then: str


class _Shape(NamedTuple):
    """A path or a query value: literal text, then any number of gaps."""

    start: str
    gaps: tuple[_Gap, ...]

    @property
    def literal_length(self) -> int:
        return len(self.start) + sum(len(gap.then) for gap in self.gaps)


class Template:
    """Raises ValueError, saying what is wrong, for text that is no template."""

    def __init__(self, text: str) -> None:
        self.origin = _origin(text)
        self._target = target_of(text)
        path, _, query = self._target.partition("?")
        self.names = tuple(dict.fromkeys(gap[2] for gap in _GAP.finditer(self._target)))
        if "*" in path:
            raise ValueError("* is no wildcard here; write {name} or {+name}, or %2A for a star")
        self._path = _shape(path, in_query=False)
        self._query: list[tuple[str, _Shape]] = []
        for name, _, value in (pair.partition("=") for pair in query.split("&") if pair):
            if "{" in name or "}" in name:
                raise ValueError("a gap can be a query value, not a parameter's name")
            self._query.append((unquote_plus(name), _shape(value, in_query=True)))
        #: What every matching path starts with.
        self.prefix = self._path.start
        self.specificity = (
            self._path.literal_length,
            -sum(gap.spans_segments for gap in self._path.gaps),
            len(self._query),
            sum(shape.literal_length for _, shape in self._query),
            self.origin is not None,
        )

    def build(self, values: Mapping[str, object]) -> str:
        path, mark, query = self._target.partition("?")
        path = _fill(path, values, in_query=False)
        if not {".", ".."}.isdisjoint(path.split("/")):
            # No quoting helps: Scrapy and servers resolve "%2E%2E" too.
            raise ValueError("a path segment of '.' or '..' would make the URL of another page")
        if path.startswith("//") and not self._target.startswith("//"):
            path = "/%2F" + path[2:]  # "//x" would name a host
        return (self.origin or "") + path + mark + _fill(query, values, in_query=True)

    def matches(self, path: str, query: str) -> bool:
        """*path* comes from :func:`decoded_path`; *query* is as in the URL."""
        if not _fits(self._path, path, least=1):
            return False
        pairs = parse_qsl(query, keep_blank_values=True) if self._query else []
        return all(
            any(key == name and _fits(shape, value, least=0) for key, value in pairs)
            for name, shape in self._query
        )


def decoded_path(path: str) -> str:
    """*path* without its percent-encoding. An escaped slash stays inside its segment."""
    if "%" not in path:
        return path
    return "/".join(unquote(segment).replace("/", "\0") for segment in path.split("/"))


def _origin(text: str) -> str | None:
    if "#" in text:
        raise ValueError("a fragment (#...) is never sent to a site; leave it out")
    if text != text.strip() or not text.isprintable():
        raise ValueError("it has stray white space or control characters")
    if text.startswith("/") and not text.startswith("//"):
        return None
    if "://" not in text:
        raise ValueError('it must start with "/", "http://" or "https://"')
    authority = re.split("[/?]", text.partition("://")[2], maxsplit=1)[0]
    if re.search("[{}*@]", authority):
        raise ValueError(
            "its host must be plain text; declare a surface for each host, or use a bare path"
        )
    return origin_of(text)


def _shape(text: str, *, in_query: bool) -> _Shape:
    parts = _GAP.split(text)
    if any("{" in literal or "}" in literal for literal in parts[::3]):
        raise ValueError("a gap is written {name} or {+name}")
    start, *literals = map(unquote_plus if in_query else decoded_path, parts[::3])
    if not all(literals[:-1]):
        raise ValueError("two gaps need some text between them")
    spans = (in_query or plus == "+" for plus in parts[1::3])
    return _Shape(start, tuple(map(_Gap, spans, literals)))


def _fill(text: str, values: Mapping[str, object], *, in_query: bool) -> str:
    parts = _GAP.split(text)
    filled = [_quoted(parts[0])]
    for plus, name, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        value = values[name]
        if value is None or (value == "" and not in_query):
            raise ValueError(f"{name!r} is {value!r}, which would make the URL of another page")
        raw = value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")
        filled += [quote(raw, safe="/" if plus else ""), _quoted(literal)]
    return "".join(filled)


def _quoted(literal: str) -> str:
    # A lone "%" would make an escape out of the value that follows it.
    return quote(_LONE_PERCENT.sub("%25", literal), safe=_URL_SYNTAX)


def _fits(shape: _Shape, text: str, least: int) -> bool:
    """Whether *text* has the shape, with *least* characters or more in each gap.

    It carries every place where a gap can start forward at once, so the time
    is linear in the text where a regex would backtrack.
    """
    if not text.startswith(shape.start):
        return False
    if not shape.gaps:
        return len(text) == len(shape.start)
    starts = [len(shape.start)]
    for gap in shape.gaps[:-1]:
        following, searched = [], -1
        for start in starts:
            if start <= searched:
                continue
            slash = -1 if gap.spans_segments else text.find("/", start)
            searched = len(text) if slash < 0 else slash
            found = start + least - 1
            while (found := text.find(gap.then, found + 1, searched + len(gap.then))) >= 0:
                following.append(found + len(gap.then))
        starts = following
    last = shape.gaps[-1]
    end = len(text) - len(last.then)
    if not text.endswith(last.then):
        return False
    earliest = 0 if last.spans_segments else text.rfind("/", 0, end) + 1
    return any(earliest <= start <= end - least for start in starts)
