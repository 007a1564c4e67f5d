"""What the learner remembers about the URLs of one shape."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_plus
from zlib import crc32

from .template import ANYTHING, INT, SLUG, GapType

_MAX_PARAMETERS = 20
_MAX_PARAMETER_SETS = 50


@dataclass(frozen=True, slots=True)
class Parameter:
    """The values that one query parameter has had."""

    type: GapType
    #: None once there have been two different ones.
    only_value: str | None
    count: int = 1

    def __add__(self, other: "Parameter") -> "Parameter":
        widest = min(self.type, other.type, key=lambda kind: kind.narrowness)
        return Parameter(widest, _same(self.only_value, other.only_value), self.count + other.count)


class Tally:
    def __init__(self) -> None:
        self.count = 0
        #: For each segment of the path, its text if that has always been the same, or else None.
        self.only_values: list[str | None] = []
        self.parameters: dict[str, Parameter] = {}
        #: How many URLs have each set of query parameters, and one of them after its checksum.
        #: The lowest checksum wins, so that the order of a list does not matter.
        self.counts: Counter[frozenset[str]] = Counter()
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
        if name in self.parameters:
            self.parameters[name] += parameter
        elif len(self.parameters) < _MAX_PARAMETERS and unquote_plus(name).isprintable():
            self.parameters[name] = parameter

    def _add_queries(self, names: Iterable[str], count: int, example: tuple[int, str]) -> None:
        key = frozenset(self.parameters.keys() & names)
        if key not in self.counts and len(self.counts) >= _MAX_PARAMETER_SETS:
            key = frozenset()  # a template with no query matches these URLs too
        self.counts[key] += count
        self.examples[key] = min(self.examples.get(key, example), example)


def query_values(query: str) -> dict[str, str]:
    """In the URL's order, and still percent-encoded."""
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return {name: value for name, _, value in pairs}


def _same(one: str | None, other: str | None) -> str | None:
    return one if one == other else None
