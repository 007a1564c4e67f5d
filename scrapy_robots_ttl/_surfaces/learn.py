"""Learning the shapes of URLs from a stream of them, in bounded memory.

A URL's shape is its origin and path, with a marker in place of each number.
Where many shapes differ in one segment alone, a marker replaces that segment too.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from .._origin import origin_of, target_of
from .tally import Tally
from .template import SLUG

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


class Shape(NamedTuple):
    #: Empty for a bare path.
    origin: str
    segments: tuple[str, ...]

    def with_segment(self, index: int, segment: str) -> "Shape":
        return Shape(self.origin, (*self.segments[:index], segment, *self.segments[index + 1 :]))


_Tallies = dict[Shape, Tally]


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
        """The commonest first."""
        return _commonest_first(_merged_at_each_depth(self._generalised(), _lists_at))

    def _make_room(self) -> None:
        if len(self._tallies) >= self._max_shapes:
            # Generalising merges most shapes. If it does not, the rarest are dropped.
            shapes = _commonest_first(self._generalised())
            self._tallies = dict(shapes[: self._max_shapes // 2])

    def _generalised(self) -> _Tallies:
        tallies = self._tallies
        if len(self._origins) > _MANY_ORIGINS:
            tallies = _renamed(tallies, {shape: Shape("", shape.segments) for shape in tallies})
        return _merged_at_each_depth(tallies, _gaps_at)


def segments_of(path: str) -> list[str]:
    """The last segment of a very deep path holds all the rest."""
    return path.split("/", _MAX_SEGMENTS + 1)[1:]


def split_extension(segment: str) -> tuple[str, str]:
    found = _EXTENSION.search(segment)
    if found is None:
        return segment, ""
    return segment[: found.start()], found[0]


def _with_number_markers(segment: str) -> str:
    stem, extension = split_extension(segment)
    if _NUMBERED.fullmatch(stem):
        return _DIGITS.sub(NUMBER, stem) + extension
    return segment


def _merged_at_each_depth(
    tallies: _Tallies, new_shapes_at: Callable[[int, _Tallies], dict[Shape, Shape]]
) -> _Tallies:
    for index in range(max((len(shape.segments) for shape in tallies), default=0)):
        tallies = _renamed(tallies, new_shapes_at(index, tallies))
    return tallies


def _commonest_first(tallies: _Tallies) -> list[tuple[Shape, Tally]]:
    return sorted(tallies.items(), key=lambda item: -item[1].count)


def _renamed(tallies: _Tallies, new_shapes: dict[Shape, Shape]) -> _Tallies:
    """Tallies that get the same shape are merged into a new one. None of *tallies* changes."""
    parts: defaultdict[Shape, list[Tally]] = defaultdict(list)
    for shape, tally in tallies.items():
        parts[new_shapes.get(shape, shape)].append(tally)
    return {shape: _merged(its_parts) for shape, its_parts in parts.items()}


def _merged(parts: list[Tally]) -> Tally:
    if len(parts) == 1:
        return parts[0]
    whole = Tally()
    for part in parts:
        whole.merge(part)
    return whole


def _gaps_at(index: int, tallies: _Tallies) -> dict[Shape, Shape]:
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


def _lists_at(index: int, tallies: _Tallies) -> dict[Shape, Shape]:
    """The new shape of each whose segment at *index* is one of a few words."""
    families: defaultdict[Hashable, list[Shape]] = defaultdict(list)
    for shape, tally in tallies.items():
        if index < len(shape.segments) and SLUG.holds(split_extension(shape.segments[index])[0]):
            families[shape.with_segment(index, CHOICE), frozenset(tally.parameters)].append(shape)
    new_shapes = {}
    for siblings in families.values():
        words = sorted(shape.segments[index] for shape in siblings)
        are_sections = index == 0 and any(siblings[0].segments[1:])
        if _make_a_list(words, are_sections=are_sections):
            listed = siblings[0].with_segment(index, CHOICE + "|".join(words))
            new_shapes.update(dict.fromkeys(siblings, listed))
    return new_shapes


def _make_a_list(words: list[str], *, are_sections: bool) -> bool:
    """Languages, fixed pages and categories do. Sections, as in /book/1 and /tag/1, do not."""
    if len(words) > 1 and all(map(_LANGUAGE.fullmatch, words)):
        return True
    return 2 < len(words) <= _MANY_VALUES and not are_sections
