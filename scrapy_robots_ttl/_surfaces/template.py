"""URL templates that both build and recognise URLs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from .._origin import origin_of, target_of
from .automaton import Automaton

#: A template's sections are its path, and its query values, which are numbered from 0.
PATH = -1
#: Stands for an escaped slash in a decoded path, where "/" would end the segment.
ESCAPED_SLASH = "\0"
_GAP = re.compile(r"\{(?P<plus>\+?)(?P<name>[A-Za-z_]\w*)(?::(?P<type>[^{}]*))?\}", re.ASCII)
_CHOICE = re.compile(r"[\w.~-]*[\w~-][\w.~-]*")
_LONE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_URL_SYNTAX = "%/:=&?@!$'()*+,;[]"


@dataclass(frozen=True)
class GapType:
    values: re.Pattern[str]
    #: Higher for a type that holds less; 0 for a gap with no type.
    narrowness: int = 0
    example: str = "example"
    #: For messages: what a value must be.
    description: str = ""
    choices: tuple[str, ...] = ()

    def holds(self, value: str) -> bool:
        return self.values.fullmatch(value) is not None


SEGMENT = GapType(re.compile("[^/]+"))
ANYTHING = GapType(re.compile(".+", re.DOTALL))
SLUG = GapType(re.compile("[A-Za-z0-9_-]+"), 1, description="ASCII letters, digits, '-' and '_'")
INT = GapType(re.compile("[0-9]+"), 2, example="1", description="digits")
_NAMED_TYPES = {"int": INT, "slug": SLUG}


@dataclass(frozen=True)
class Literal:
    #: None for the text between two sections.
    section: int | None
    #: As it stands in a URL, and without its percent-encoding.
    quoted: str
    decoded: str = ""


@dataclass(frozen=True)
class Gap:
    section: int
    name: str
    type: GapType
    #: For ``{+name}``.
    keeps_slashes: bool

    @property
    def is_typed(self) -> bool:
        return self.type.narrowness > 0

    @property
    def may_be_empty(self) -> bool:
        return self.section != PATH and not self.is_typed

    def quoted(self, value: object) -> str:
        if value is None or (value == "" and self.section == PATH):
            raise ValueError(
                f"{self.name!r} is {value!r}, which would make the URL of another page"
            )
        raw = value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")
        if self.is_typed and not self.type.holds(raw.decode(errors="replace")):
            raise ValueError(f"{self.name!r} is {value!r}, and must be {self.type.description}")
        return quote(raw, safe="/" if self.keeps_slashes else "")


class Template:
    """Raises ValueError, saying what is wrong, for text that is no template."""

    def __init__(self, text: str) -> None:
        #: None for a bare path, which applies to every origin.
        self.origin = _origin(text)
        self._target = target_of(text)
        path, mark, query = self._target.partition("?")
        if "*" in path:
            raise ValueError("* is no wildcard here; write {name} or {+name}, or %2A for a star")
        #: A URL is these in a row.
        self.pieces: list[Literal | Gap] = []
        self.gaps: dict[str, Gap] = {}
        #: The decoded path up to the first gap.
        self.start = _decoded_path(path.partition("{")[0])
        self.path = self._read_section(path, PATH)
        #: Each parameter's name and value.
        self.query: list[tuple[str, Automaton]] = []
        if mark:
            self._read_query(query)
        #: Whether it has gaps, and each has a type.
        self.is_typed = bool(self.gaps) and all(gap.is_typed for gap in self.gaps.values())

    @property
    def specificity(self) -> tuple[int, ...]:
        """Of two templates that match a URL, the one with the greater value wins."""
        literals = [piece for piece in self.pieces if isinstance(piece, Literal)]
        gaps = [piece for piece in self.pieces if isinstance(piece, Gap)]
        return (
            sum(len(literal.decoded) for literal in literals if literal.section == PATH),
            -sum(gap.keeps_slashes for gap in gaps if gap.section == PATH),
            len(self.query),
            sum(len(literal.decoded) for literal in literals),
            sum(gap.type.narrowness for gap in self.gaps.values()),
            self.origin is not None,
        )

    def build(self, values: Mapping[str, object]) -> str:
        target = "".join(
            piece.quoted(values[piece.name]) if isinstance(piece, Gap) else piece.quoted
            for piece in self.pieces
        )
        segments = target.partition("?")[0].split("/")
        if "." in segments or ".." in segments:
            # No quoting helps: Scrapy and servers resolve "%2E%2E" too.
            raise ValueError("a path segment of '.' or '..' would make the URL of another page")
        if target.startswith("//") and not self._target.startswith("//"):
            target = "/%2F" + target[2:]  # "//x" would name a host
        return (self.origin or "") + target

    def matches(self, path: str, query: str) -> bool:
        """*path* and *query* come from :func:`path_and_query`."""
        if not self.path.matches(path):
            return False
        if not self.query:
            return True
        pairs = parse_qsl(query, keep_blank_values=True)
        return all(
            any(key == name and section.matches(value) for key, value in pairs)
            for name, section in self.query
        )

    def _read_query(self, query: str) -> None:
        for number, pair in enumerate(query.split("&")):
            name, equals, value = pair.partition("=")
            if _has_brace(name):
                raise ValueError("a gap can be a query value, not a parameter's name")
            self.pieces.append(Literal(None, ("&" if number else "?") + _quoted(name) + equals))
            if pair:
                self.query.append((unquote_plus(name), self._read_section(value, len(self.query))))

    def _read_section(self, text: str, section: int) -> Automaton:
        """The result matches the section's text without percent-encoding."""
        literals = _GAP.split(text)[:: _GAP.groups + 1]
        if any(map(_has_brace, literals)):
            raise ValueError("a gap is written {name}, {+name} or {name:type}")
        if "" in literals[1:-1]:
            raise ValueError("two gaps need some text between them")
        automaton = Automaton()
        for literal, written in zip(literals, [*_GAP.finditer(text), None], strict=True):
            decoded = _decoded_path(literal) if section == PATH else unquote_plus(literal)
            self.pieces.append(Literal(section, _quoted(literal), decoded))
            automaton.add_one_of([decoded])
            if written is None:
                break
            gap = self._read_gap(written, section)
            self.pieces.append(gap)
            if gap.type.choices:
                automaton.add_one_of(gap.type.choices)
            else:
                automaton.add_run(gap.type.holds, may_be_empty=gap.may_be_empty)
        return automaton

    def _read_gap(self, written: re.Match[str], section: int) -> Gap:
        name, has_plus = written["name"], bool(written["plus"])
        kind = ANYTHING if has_plus or section != PATH else SEGMENT
        if written["type"] is not None:
            kind = _gap_type(written["type"])
        gap = Gap(section, name, kind, has_plus)
        if has_plus and gap.is_typed:
            raise ValueError("a gap that may hold slashes, {+name}, takes no type")
        if self.gaps.setdefault(name, gap).type.description != kind.description:
            raise ValueError(f"the gap {name!r} has two types")
        return gap


def _gap_type(written: str) -> GapType:
    if written in _NAMED_TYPES:
        return _NAMED_TYPES[written]
    choices = tuple(written.split("|"))
    if len(choices) < 2 or not all(map(_CHOICE.fullmatch, choices)):
        raise ValueError(
            f"a gap's type is int, slug or a list of words such as en|de, not {written!r}"
        )
    values = re.compile("|".join(map(re.escape, choices)))
    return GapType(values, 3, choices[0], f"one of {', '.join(choices)}", choices)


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


def _quoted(literal: str) -> str:
    # A lone "%" would make an escape out of the value that follows it.
    return quote(_LONE_PERCENT.sub("%25", literal), safe=_URL_SYNTAX)
