"""From learned shapes to surfaces: templates with named gaps, examples and counts."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus

from .._origin import origin_of, target_of
from . import learn
from .learn import CHOICE, NUMBER, REST, TEXT, WORD, Shape, Tally, split_extension
from .registry import Surface
from .template import ANYTHING, INT, SLUG

_WRITTEN_TYPES = {INT: ":int", SLUG: ":slug", ANYTHING: ""}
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


def proposals(
    shapes: Iterable[tuple[Shape, Tally]], taken: Iterable[str] = ()
) -> Iterator[Proposal]:
    """Each is declared allowed. *taken* holds the names that are in use."""
    names = set(taken)
    for shape, tally in shapes:
        remarks: tuple[str, ...] = ()
        if any(segment.startswith(CHOICE) for segment in shape.segments):
            remarks = (
                "it lists only the words that were seen; if there can be others, write :slug",
            )
        variants = _query_variants(tally)
        in_all = frozenset.intersection(*variants)
        for parameters, seen in variants.items():
            _, example = tally.examples[min(seen, key=len)]
            writer = _TemplateWriter(shape, tally, example)
            template = writer.template(parameters)
            name = unused_name(_name([*writer.words, *sorted(parameters - in_all)], shape), names)
            try:
                surface = Surface(name, template, example=writer.example or None)
            except ValueError:
                continue  # no template can hold it, as with ".." in a path
            names.add(name)
            urls = sum(tally.counts[one] for one in seen)
            yield Proposal(surface, urls, origin_of(example), remarks)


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
    if not any([*words, *shape.segments]):
        return "home"
    name = re.sub("[^a-z0-9]+", "_", "_".join(words).lower())
    return name.strip("_")[:_MAX_NAME_LENGTH] or "page"


def _query_variants(tally: Tally) -> dict[frozenset[str], list[frozenset[str]]]:
    """Each set of parameters that gets a surface, with the sets that the surface will match.

    They are the parameters that all URLs have, and each common set beyond those.
    """
    in_all = frozenset.intersection(*tally.counts)
    common = [
        names
        for names, count in tally.counts.most_common()
        if names != in_all and count >= _COMMON_SHARE * tally.count
    ]
    seen: dict[frozenset[str], list[frozenset[str]]]
    seen = {names: [] for names in (in_all, *common[:_MAX_QUERY_VARIANTS])}
    for names in tally.counts:
        seen[max((one for one in seen if one <= names), key=len)].append(names)
    return {names: matched for names, matched in seen.items() if matched}


class _TemplateWriter:
    """Writes one template, and collects the values that its gaps have in the example URL."""

    def __init__(self, shape: Shape, tally: Tally, example_url: str) -> None:
        self._shape = shape
        self._tally = tally
        self._path, _, self._query = target_of(example_url).partition("?")
        self._years = _YEAR.findall(self._path)
        self._last_number_name = ""
        self.example: dict[str, object] = {}
        #: The path's literal words, for the surface's name.
        self.words: list[str] = []

    def template(self, parameters: frozenset[str]) -> str:
        template, real_segments = self._shape.origin, learn.segments_of(self._path)
        segments = zip(self._shape.segments, real_segments, self._tally.only_values, strict=True)
        for marked, real, only_value in segments:
            if only_value is None:
                template += "/" + self._segment_with_gaps(marked, real)
            else:
                template += "/" + self._literal_segment(real)
        values = learn.query_values(self._query)
        pairs = [self._pair(name, value) for name, value in values.items() if name in parameters]
        return f"{template}?{'&'.join(pairs)}" if pairs else template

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
        if stem in (WORD, TEXT):
            value = unquote(real.removesuffix(extension))
            return self._gap("name", ":slug" if stem == WORD else "", value) + extension
        text, *literals = map(as_literal, marked.split(NUMBER))
        self.words.append(text)
        for number, literal in zip(re.findall("[0-9]+", real), literals, strict=False):
            text += self._gap(self._name_number(number), ":int", number) + literal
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
        if is_constant and parameter.type is not ANYTHING:
            written = value
        else:
            identifier = re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_]", "_", name)
            written = self._gap(identifier, _WRITTEN_TYPES[parameter.type], unquote_plus(value))
        return f"{as_literal(name, safe='%+[]')}={written}"

    def _gap(self, name: str, written_type: str, value: str) -> str:
        name = unused_name(name, self.example)
        self.example[name] = value
        if written_type == ":int" and len(value) <= _MAX_DIGITS and value == str(int(value)):
            self.example[name] = int(value)
        return "{" + name + written_type + "}"
