"""From learned shapes to surfaces: templates with named gaps, examples and counts."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus

from .._origin import origin_of, target_of
from .learn import CHOICE, NUMBER, REST, TEXT, WORD, Shape, segments_of, split_extension
from .registry import Surface
from .tally import Tally, ValueType, query_values

_TYPES = {WORD: ValueType.SLUG, TEXT: ValueType.ANY}
#: A year that a month follows.
_YEAR = re.compile(r"(?<![0-9])(?:19|20)[0-9]{2}(?=[-_/.][01]?[0-9](?![0-9]))")
_NEXT_IN_A_DATE = {"year": "month", "month": "day"}
#: A set of query parameters gets a surface of its own if this share of a path's URLs has it.
_COMMON_SHARE = 0.05
_MAX_QUERY_VARIANTS = 2
#: A parameter is a constant, like format=json, if it has had one value this many times.
_TIMES_FOR_A_CONSTANT = 3
_MAX_NAME_LENGTH = 40
#: A longer number would lose digits in some readers of JSON.
_MAX_DIGITS = 15
_LITERAL_IN_A_SEGMENT = "%:=&@!$'()+,;[]/"


@dataclass(frozen=True)
class Proposal:
    surface: Surface
    #: How many URLs it stands for.
    urls: int
    #: The origin of its example.
    origin: str
    #: What the user should know before pasting it.
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Variant:
    """The URLs of one shape that become one surface."""

    parameters: frozenset[str]
    urls: int
    example: str


def proposals(
    shapes: Iterable[tuple[Shape, Tally]], taken: Iterable[str] = ()
) -> Iterator[Proposal]:
    """Each is declared allowed. *taken* holds the names that are in use."""
    names = set(taken)
    for shape, tally in shapes:
        variants = _variants(tally)
        in_all = frozenset.intersection(*(variant.parameters for variant in variants))
        for variant in variants:
            writer = _TemplateWriter(shape, tally, variant)
            template = writer.template()
            words = [*writer.words, *sorted(variant.parameters - in_all)]
            name = unused_name(_name(words, shape), names)
            try:
                surface = Surface(name, template, example=writer.example or None)
            except ValueError:
                continue  # no template can hold it, as with ".." in a path
            names.add(name)
            yield Proposal(surface, variant.urls, origin_of(variant.example), _remarks(shape))


def _remarks(shape: Shape) -> tuple[str, ...]:
    if any(segment.startswith(CHOICE) for segment in shape.segments):
        return ("it lists only the words that were seen; if there can be others, write :slug",)
    return ()


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}{number}"
    return candidate


def as_literal(text: str, safe: str = _LITERAL_IN_A_SEGMENT) -> str:
    """Part of a URL, with what a template would read as syntax escaped."""
    return quote(text, safe=safe, errors="replace")


def _name(words: list[str], shape: Shape) -> str:
    if not words and not any(shape.segments):
        return "home"
    name = re.sub("[^a-z0-9]+", "_", "_".join(words).lower())
    return name.strip("_")[:_MAX_NAME_LENGTH] or "page"


def _variants(tally: Tally) -> list[_Variant]:
    """One for the parameters that all URLs have, and one for each common set beyond those."""
    chosen = _parameter_sets(tally)
    members: defaultdict[frozenset[str], list[frozenset[str]]] = defaultdict(list)
    for names in tally.combinations:
        most_specific = max((one for one in chosen if one <= names), key=len)
        members[most_specific].append(names)
    variants = []
    for parameters in filter(members.__contains__, chosen):
        urls = sum(tally.combinations[names].count for names in members[parameters])
        closest = tally.combinations[min(members[parameters], key=len)]
        variants.append(_Variant(parameters, urls, closest.example))
    return variants


def _parameter_sets(tally: Tally) -> list[frozenset[str]]:
    counts = {names: combination.count for names, combination in tally.combinations.items()}
    in_all = frozenset.intersection(*counts)
    common = [
        names
        for names in sorted(counts, key=counts.__getitem__, reverse=True)
        if names != in_all and counts[names] >= _COMMON_SHARE * tally.count
    ]
    return [in_all, *common[:_MAX_QUERY_VARIANTS]]


class _TemplateWriter:
    """Writes one template, and collects the values that its gaps have in the example URL."""

    def __init__(self, shape: Shape, tally: Tally, variant: _Variant) -> None:
        self._shape = shape
        self._tally = tally
        self._parameters = variant.parameters
        self._path, _, self._query = target_of(variant.example).partition("?")
        self._years = _YEAR.findall(self._path)
        self._last_number_name = ""
        self.example: dict[str, object] = {}
        #: The path's literal words, for the surface's name.
        self.words: list[str] = []

    def template(self) -> str:
        template = self._shape.origin
        for marked, real, only_value in zip(
            self._shape.segments, segments_of(self._path), self._tally.only_values, strict=True
        ):
            if only_value is None:
                template += "/" + self._segment_with_gaps(marked, real)
            else:
                template += "/" + self._literal_segment(real)
        pairs = [
            self._pair(name, value)
            for name, value in query_values(self._query).items()
            if name in self._parameters
        ]
        if pairs:
            template += "?" + "&".join(pairs)
        return template

    def _literal_segment(self, real: str) -> str:
        self.words.append(split_extension(real)[0])
        if real.isdigit():
            self._name_number(real)  # a month may follow
        return as_literal(real)

    def _segment_with_gaps(self, marked: str, real: str) -> str:
        if marked == REST:
            self.example["rest"] = unquote(real)
            return "{+rest}"
        if marked.startswith(CHOICE):
            return self._gap("name", ":" + marked.removeprefix(CHOICE), real)
        stem, extension = split_extension(marked)
        if stem in _TYPES:
            value = unquote(real.removesuffix(extension))
            return self._gap("name", _TYPES[stem], value) + extension
        text, *literals = map(as_literal, marked.split(NUMBER))
        self.words.append(text)
        for number, literal in zip(re.findall("[0-9]+", real), literals, strict=False):
            text += self._gap(self._name_number(number), ValueType.INT, number) + literal
        return text

    def _name_number(self, number: str) -> str:
        name = "id"
        if number in self._years:
            name = "year"
        elif len(number) <= 2:
            name = _NEXT_IN_A_DATE.get(self._last_number_name, "id")
        self._last_number_name = name
        return name

    def _pair(self, name: str, value: str) -> str:
        parameter = self._tally.parameters[name]
        is_constant = parameter.only_value is not None and parameter.count >= _TIMES_FOR_A_CONSTANT
        if is_constant and parameter.type is not ValueType.ANY:
            written = value
        else:
            identifier = re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)
            written = self._gap(identifier, parameter.type, unquote_plus(value))
        return f"{as_literal(name, safe='%+[]')}={written}"

    def _gap(self, name: str, written_type: str, value: str) -> str:
        name = unused_name(name, self.example)
        self.example[name] = value
        if written_type == ValueType.INT and len(value) <= _MAX_DIGITS and value == str(int(value)):
            self.example[name] = int(value)
        return "{" + name + written_type + "}"
