"""What the learner remembers about the URLs of one shape."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote_plus
from zlib import crc32

from .._text import Word
from .template import INT, SLUG

_MAX_PARAMETERS = 20
_MAX_COMBINATIONS = 50


class ValueType(Word):
    """From the narrowest to the widest. The value is how a template writes the type."""

    INT = ":int"
    SLUG = ":slug"
    ANY = ""


_NARROWEST_FIRST = list(ValueType)


@dataclass(frozen=True, slots=True)
class Parameter:
    """The values that one query parameter has had."""

    type: ValueType
    #: None once there have been two different ones.
    only_value: str | None
    count: int = 1

    @classmethod
    def of(cls, value: str) -> "Parameter":
        if INT.holds(value):
            return cls(ValueType.INT, value)
        if SLUG.holds(value):
            return cls(ValueType.SLUG, value)
        return cls(ValueType.ANY, value)

    def __add__(self, other: "Parameter") -> "Parameter":
        widest = max(self.type, other.type, key=_NARROWEST_FIRST.index)
        return Parameter(widest, _same(self.only_value, other.only_value), self.count + other.count)


@dataclass(slots=True)
class Combination:
    """The URLs that have one set of query parameters."""

    count: int
    #: The URL with the lowest checksum, so that the order of a list does not matter.
    example: str
    checksum: int


@dataclass(slots=True)
class Tally:
    count: int = 0
    #: For each segment of the path, its text if that has always been the same, or else None.
    only_values: list[str | None] = field(default_factory=list)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    #: By the names of the query parameters.
    combinations: dict[frozenset[str], Combination] = field(default_factory=dict)

    def add(self, url: str, segments: list[str], query: str) -> None:
        self._add_segments(segments)
        self.count += 1
        values = query_values(query)
        for name, value in values.items():
            self._add_parameter(name, Parameter.of(value))
        self._add_combination(values, Combination(1, url, crc32(url.encode(errors="replace"))))

    def merge(self, other: "Tally") -> None:
        self._add_segments(other.only_values)
        self.count += other.count
        for name, parameter in other.parameters.items():
            self._add_parameter(name, parameter)
        for names, combination in other.combinations.items():
            self._add_combination(names, combination)

    def _add_segments(self, segments: Iterable[str | None]) -> None:
        if self.count:
            self.only_values = list(map(_same, self.only_values, segments))
        else:
            self.only_values = list(segments)

    def _add_parameter(self, name: str, parameter: Parameter) -> None:
        if name in self.parameters:
            self.parameters[name] += parameter
        elif len(self.parameters) < _MAX_PARAMETERS and unquote_plus(name).isprintable():
            self.parameters[name] = parameter

    def _add_combination(self, names: Iterable[str], new: Combination) -> None:
        key = frozenset(self.parameters.keys() & names)
        if key not in self.combinations and len(self.combinations) >= _MAX_COMBINATIONS:
            key = frozenset()  # a template with no query matches these URLs too
        known = self.combinations.setdefault(key, Combination(0, new.example, new.checksum))
        known.count += new.count
        if new.checksum < known.checksum:
            known.example, known.checksum = new.example, new.checksum


def query_values(query: str) -> dict[str, str]:
    """In the URL's order, and still percent-encoded."""
    values = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        values[name] = value
    return values


def _same(one: str | None, other: str | None) -> str | None:
    if one == other:
        return one
    return None
