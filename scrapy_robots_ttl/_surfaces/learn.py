"""Learning the shapes of URLs from a stream of them, in bounded memory.

A URL's shape is its origin and path, with a marker in place of each number.
Where many shapes differ in one segment alone, a marker replaces that segment too.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus
from zlib import crc32

from .._origin import origin_of, target_of
from .template import ANYTHING, INT, SLUG, GapType

# The markers are control characters, which no requested URL holds.
#: Digits, within a segment.
NUMBER = "\0"
#: A whole segment, less any file extension: one that is a slug, and one of any text.
WORD = "\1"
TEXT = "\2"
#: All that is left of a very deep path.
REST = "\3"
#: One of a few words, which follow the marker with "|" between them.
CHOICE = "\4"

#: Such as "42", "p42", "item-42" and "2024-01-31".
_NUMBERED = re.compile(r"[A-Za-z]*[-_]?[0-9]+(?:[-_.][0-9]+){0,3}")
_DIGITS = re.compile("[0-9]+")
_EXTENSION = re.compile(
    r"(?<=.)\.(?:[sx]?html?|php|aspx?|jsp|json|xml|rss|txt|csv|pdf|docx?|xlsx?|zip|gz"
    r"|jpe?g|png|gif|webp|svg|css|js|mp[34])$"
)
_FITS_A_SLUG = re.compile(f"[A-Za-z0-9_{NUMBER}{WORD}-]+")
_LANGUAGE = re.compile("[a-z]{2}(?:[-_][A-Za-z]{2})?")
_MAX_SEGMENTS = 12
#: With more origins than this, shapes are bare paths.
_MANY_ORIGINS = 20
#: More different values than this make a gap. Fewer will do if they look like titles or ids.
_MANY_VALUES = 20
_MANY_TITLES = 4
_MAX_PARAMETERS = 20
_MAX_PARAMETER_SETS = 50


class Shape(NamedTuple):
    #: Empty for a bare path.
    origin: str
    segments: tuple[str, ...]

    def with_segment(self, index: int, segment: str) -> "Shape":
        return Shape(self.origin, (*self.segments[:index], segment, *self.segments[index + 1 :]))


@dataclass(slots=True)
class Parameter:
    """The values that one query parameter has had."""

    type: GapType
    #: None once there have been two different ones.
    only_value: str | None
    count: int = 1


class Tally:
    """What is remembered about the URLs of one shape."""

    def __init__(self) -> None:
        self.count = 0
        #: For each segment of the path, its text if that has always been the same, or else None.
        self.only_values: list[str | None] = []
        self.parameters: dict[str, Parameter] = {}
        #: How many URLs have each set of query parameters.
        self.counts: Counter[frozenset[str]] = Counter()
        #: For each set, the lowest checksum and its URL, whatever the order of the list.
        self.examples: dict[frozenset[str], tuple[int, str]] = {}

    def add(self, url: str, segments: list[str], query: str) -> None:
        self._add_paths(segments, 1)
        values = query_values(query)
        for name, value in values.items():
            kind = next((kind for kind in (INT, SLUG) if kind.holds(value)), ANYTHING)
            self._add_parameter(name, Parameter(kind, value))
        self._add_queries(values, 1, (crc32(url.encode(errors="replace")), url))

    def merge(self, other: "Tally") -> None:
        self._add_paths(other.only_values, other.count)
        for name, parameter in other.parameters.items():
            self._add_parameter(name, parameter)
        for names, count in other.counts.items():
            self._add_queries(names, count, other.examples[names])

    def _add_paths(self, segments: Iterable[str | None], count: int) -> None:
        self.only_values = list(map(_same, self.only_values, segments) if self.count else segments)
        self.count += count

    def _add_parameter(self, name: str, parameter: Parameter) -> None:
        if known := self.parameters.get(name):
            if parameter.type.narrowness < known.type.narrowness:
                known.type = parameter.type
            known.only_value = _same(known.only_value, parameter.only_value)
            known.count += parameter.count
        elif len(self.parameters) < _MAX_PARAMETERS and unquote_plus(name).isprintable():
            self.parameters[name] = parameter

    def _add_queries(self, names: Iterable[str], count: int, example: tuple[int, str]) -> None:
        key = frozenset(self.parameters.keys() & names)
        if key not in self.counts and len(self.counts) >= _MAX_PARAMETER_SETS:
            key = frozenset()  # a template with no query matches these URLs too
        self.counts[key] += count
        self.examples[key] = min(self.examples.get(key, example), example)


_Tallies = dict[Shape, Tally]
_NewShapes = dict[Shape, Shape]


class Learner:
    def __init__(self, max_shapes: int = 20_000) -> None:
        self._max_shapes = max_shapes
        self._tallies: _Tallies = {}
        self._origins: set[str] = set()

    def add(self, url: str) -> None:
        origin = ""
        if len(self._origins) <= _MANY_ORIGINS:
            origin = origin_of(url)
            self._origins.add(origin)
        path, _, query = target_of(url).partition("?")
        segments = segments_of(path)
        marked = list(map(_with_number_markers, segments))
        if len(marked) > _MAX_SEGMENTS:
            marked[-1] = REST
        shape = Shape(origin, tuple(marked))
        if shape not in self._tallies:
            self._make_room()
            self._tallies.setdefault(shape, Tally())
        self._tallies[shape].add(url, segments, query)

    def shapes(self) -> list[tuple[Shape, Tally]]:
        """The commonest first. Ask once, after the last URL."""
        self._generalise()
        self._merge_at_each_depth(_lists_at)
        return self._commonest_first()

    def _make_room(self) -> None:
        if len(self._tallies) >= self._max_shapes:
            # Generalising merges most shapes. If it does not, the rarest are dropped.
            self._generalise()
            self._tallies = dict(self._commonest_first()[: self._max_shapes // 2])

    def _commonest_first(self) -> list[tuple[Shape, Tally]]:
        return sorted(self._tallies.items(), key=lambda item: -item[1].count)

    def _generalise(self) -> None:
        if len(self._origins) > _MANY_ORIGINS:
            self._merge({shape: Shape("", shape.segments) for shape in self._tallies})
        self._merge_at_each_depth(_gaps_at)

    def _merge_at_each_depth(self, new_shapes_at: Callable[[int, _Tallies], _NewShapes]) -> None:
        for index in range(max((len(shape.segments) for shape in self._tallies), default=0)):
            self._merge(new_shapes_at(index, self._tallies))

    def _merge(self, new_shapes: _NewShapes) -> None:
        """Tallies that get the same shape become one."""
        tallies, self._tallies = self._tallies, {}
        for shape, tally in tallies.items():
            first = self._tallies.setdefault(new_shapes.get(shape, shape), tally)
            if first is not tally:
                first.merge(tally)


def query_values(query: str) -> dict[str, str]:
    """In the URL's order, and still percent-encoded."""
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return {name: value for name, _, value in pairs}


def _same(one: str | None, other: str | None) -> str | None:
    return one if one == other else None


def segments_of(path: str) -> list[str]:
    """The last segment of a very deep path holds all the rest."""
    return path.split("/", _MAX_SEGMENTS + 1)[1:]


def split_extension(segment: str) -> tuple[str, str]:
    found = _EXTENSION.search(segment)
    if found is None:
        return segment, ""
    return segment[: found.start()], found[0]


@lru_cache(maxsize=1024)
def _with_number_markers(segment: str) -> str:
    stem, extension = split_extension(segment)
    if _NUMBERED.fullmatch(stem):
        return _DIGITS.sub(NUMBER, stem) + extension
    return segment


def _gaps_at(index: int, tallies: _Tallies) -> _NewShapes:
    """The new shape of each whose segment at *index* is one of many."""
    new_shapes = {}
    for siblings in _siblings_at(index, tallies):
        stems = {shape: split_extension(shape.segments[index])[0] for shape in siblings}
        counts: Counter[str] = Counter()
        for shape, stem in stems.items():
            counts[stem] += tallies[shape].count
        values = _gap_values(counts, is_top_level=index == 0)
        if not _are_many(values, is_top_level=index == 0):
            continue
        marker = WORD if all(map(_FITS_A_SLUG.fullmatch, values)) else TEXT
        for shape, stem in stems.items():
            if stem in values:
                extension = shape.segments[index].removeprefix(stem)
                new_shapes[shape] = shape.with_segment(index, marker + extension)
    return new_shapes


def _siblings_at(index: int, tallies: _Tallies) -> list[list[Shape]]:
    """Shapes that are alike up to *index*, and in depth, extension and trailing slash."""
    families: defaultdict[Hashable, list[Shape]] = defaultdict(list)
    for shape in tallies:
        segments = shape.segments
        if index >= len(segments) or segments[index] in ("", REST):
            continue
        _, extension = split_extension(segments[index])
        ends_in_slash = segments[-1] == ""
        family = (shape.origin, segments[:index], len(segments), extension, ends_in_slash)
        families[family].append(shape)
    return list(families.values())


def _gap_values(counts: Counter[str], *, is_top_level: bool) -> set[str]:
    """A segment's values, less those that are so common as to be kinds of URL themselves."""
    total = counts.total()

    def stands_alone(value: str, count: int) -> bool:
        if value in (WORD, TEXT) or count <= _MANY_VALUES:
            return False
        if is_top_level:
            return count >= total / 10  # a section, as "book" is in /book/1 beside /jane/1
        return NUMBER in value and count >= total / 2  # as /book/1 is beside /book/new

    return {value for value, count in counts.items() if not stands_alone(value, count)}


def _are_many(values: set[str], *, is_top_level: bool) -> bool:
    is_a_gap_already = WORD in values or TEXT in values
    if is_a_gap_already or len(values) > _MANY_VALUES:
        return True
    # At the top level, names such as "about-us" are fixed pages.
    titles = sum(not value.isalpha() for value in values)
    return titles > _MANY_TITLES and not is_top_level


def _lists_at(index: int, tallies: _Tallies) -> _NewShapes:
    """The new shape of each whose segment at *index* is one of a few words."""
    families: defaultdict[Hashable, list[Shape]] = defaultdict(list)
    for shape, tally in tallies.items():
        if index < len(shape.segments) and SLUG.holds(split_extension(shape.segments[index])[0]):
            families[shape.with_segment(index, CHOICE), frozenset(tally.parameters)].append(shape)
    new_shapes = {}
    for siblings in families.values():
        words = sorted(shape.segments[index] for shape in siblings)
        are_sections = index == 0 and any(siblings[0].segments[1:])
        if _are_a_list(words, are_sections=are_sections):
            listed = siblings[0].with_segment(index, CHOICE + "|".join(words))
            new_shapes.update(dict.fromkeys(siblings, listed))
    return new_shapes


def _are_a_list(words: list[str], *, are_sections: bool) -> bool:
    """Languages, fixed pages and categories are. Sections, as in /book/1 and /tag/1, are not."""
    if len(words) > 1 and all(map(_LANGUAGE.fullmatch, words)):
        return True
    return 2 < len(words) <= _MANY_VALUES and not are_sections
