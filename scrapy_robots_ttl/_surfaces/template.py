"""URL templates that both build and recognise URLs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from .._origin import origin_of, target_of
from .gaps import ANYTHING, Gap, GapType, Section, gap_type

#: The number of the section that is the path. Query values are numbered from 0.
PATH = -1
#: Stands for an escaped slash in a decoded path, where "/" would end the segment.
ESCAPED_SLASH = "\0"
_GAP = re.compile(r"\{(?P<plus>\+?)(?P<name>[A-Za-z_]\w*)(?::(?P<type>[^{}]*))?\}", re.ASCII)
_LONE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_URL_SYNTAX = "%/:=&?@!$'()*+,;[]"


@dataclass(frozen=True)
class Piece:
    """A literal or a gap. A URL is its template's pieces in a row."""

    #: PATH or a query value's number; None for the text between those.
    section_number: int | None
    #: A literal, as it stands in a URL and without its percent-encoding.
    quoted: str = ""
    decoded: str = ""
    gap: Gap | None = None
    #: For ``{+name}``.
    keeps_slashes: bool = False


class Template:
    """Raises ValueError, saying what is wrong, for text that is no template."""

    def __init__(self, text: str) -> None:
        #: None for a bare path, which applies to every origin.
        self.origin = _origin(text)
        self.target = target_of(text)
        path, mark, query = self.target.partition("?")
        if "*" in path:
            raise ValueError("* is no wildcard here; write {name} or {+name}, or %2A for a star")
        self.pieces: list[Piece] = []
        #: The type of each gap, by its name.
        self.types: dict[str, GapType] = {}
        self.path = self._read_section(path, PATH)
        #: Each parameter's name and value.
        self.query: list[tuple[str, Section]] = []
        if mark:
            self._read_query(query)

    @property
    def is_typed(self) -> bool:
        """Whether it has gaps, and each has a type."""
        return bool(self.types) and all(kind.is_typed for kind in self.types.values())

    @property
    def specificity(self) -> tuple[int, ...]:
        """Of two templates that match a URL, the one with the greater value wins."""
        return (
            self.path.literal_length,
            -sum(gap.type is ANYTHING for gap in self.path.gaps),
            len(self.query),
            sum(value.literal_length for _, value in self.query),
            sum(kind.narrowness for kind in self.types.values()),
            self.origin is not None,
        )

    def build(self, values: Mapping[str, object]) -> str:
        target = "".join(_text_of(piece, values) for piece in self.pieces)
        segments = target.partition("?")[0].split("/")
        if "." in segments or ".." in segments:
            # No quoting helps: Scrapy and servers resolve "%2E%2E" too.
            raise ValueError("a path segment of '.' or '..' would make the URL of another page")
        if target.startswith("//") and not self.target.startswith("//"):
            target = "/%2F" + target[2:]  # "//x" would name a host
        return (self.origin or "") + target

    def matches(self, path: str, query: str) -> bool:
        """*path* and *query* come from :func:`path_and_query`."""
        if not self.path.fits(path):
            return False
        if not self.query:
            return True
        pairs = parse_qsl(query, keep_blank_values=True)
        return all(
            any(key == name and section.fits(value) for key, value in pairs)
            for name, section in self.query
        )

    def _read_query(self, query: str) -> None:
        separator = "?"
        for pair in query.split("&"):
            name, equals, value = pair.partition("=")
            if _has_brace(name):
                raise ValueError("a gap can be a query value, not a parameter's name")
            self.pieces.append(Piece(None, separator + _quoted(name) + equals))
            separator = "&"
            if pair:
                section = self._read_section(value, len(self.query))
                self.query.append((unquote_plus(name), section))

    def _read_section(self, text: str, number: int) -> Section:
        literals = _GAP.split(text)[:: _GAP.groups + 1]
        if any(map(_has_brace, literals)):
            raise ValueError("a gap is written {name}, {+name} or {name:type}")
        if "" in literals[1:-1]:
            raise ValueError("two gaps need some text between them")
        first, *others = (_literal_piece(literal, number) for literal in literals)
        self.pieces.append(first)
        gaps = []
        for written, literal in zip(_GAP.finditer(text), others, strict=True):
            gap = self._read_gap(written, literal.decoded, in_query=number != PATH)
            gaps.append(gap)
            self.pieces += [Piece(number, gap=gap, keeps_slashes=bool(written["plus"])), literal]
        return Section(first.decoded, tuple(gaps))

    def _read_gap(self, written: re.Match[str], literal_after: str, *, in_query: bool) -> Gap:
        name, has_plus = written["name"], bool(written["plus"])
        kind = gap_type(written["type"], may_hold_slashes=in_query or has_plus)
        if has_plus and kind.is_typed:
            raise ValueError("a gap that may hold slashes, {+name}, takes no type")
        if self.types.setdefault(name, kind).description != kind.description:
            raise ValueError(f"the gap {name!r} has two types")
        if in_query and not kind.is_typed:
            return Gap(name, kind, 0, literal_after)
        return Gap(name, kind, 1, literal_after)


def path_and_query(url: str) -> tuple[str, str]:
    """The path without its percent-encoding, and the query as it is."""
    path, _, query = target_of(url).partition("?")
    return _decoded_path(path), query


def _decoded_path(path: str) -> str:
    if "%" not in path:
        return path
    return "/".join(unquote(segment).replace("/", ESCAPED_SLASH) for segment in path.split("/"))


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


def _has_brace(text: str) -> bool:
    return "{" in text or "}" in text


def _literal_piece(literal: str, section_number: int) -> Piece:
    if section_number == PATH:
        return Piece(PATH, _quoted(literal), _decoded_path(literal))
    return Piece(section_number, _quoted(literal), unquote_plus(literal))


def _quoted(literal: str) -> str:
    # A lone "%" would make an escape out of the value that follows it.
    return quote(_LONE_PERCENT.sub("%25", literal), safe=_URL_SYNTAX)


def _text_of(piece: Piece, values: Mapping[str, object]) -> str:
    gap = piece.gap
    if gap is None:
        return piece.quoted
    value = values[gap.name]
    if value is None or (value == "" and piece.section_number == PATH):
        raise ValueError(f"{gap.name!r} is {value!r}, which would make the URL of another page")
    raw = value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")
    if gap.type.is_typed and not gap.type.holds(raw.decode(errors="replace")):
        raise ValueError(f"{gap.name!r} is {value!r}, and must be {gap.type.description}")
    if piece.keeps_slashes:
        return quote(raw, safe="/")
    return quote(raw, safe="")
