"""Surfaces: the kinds of URL that a spider reads, and the registry of them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._text import shown
from .accept import checked_accept
from .template import Template, path_and_query

_NAME = re.compile(r"[\w.:-]+(?: [\w.:-]+)*")
_KEYS = ("name", "template", "allowed", "example", "alternative", "accept")


@dataclass(frozen=True)
class Surface:
    """A kind of URL, with what its author believes robots.txt says of it."""

    __module__ = "scrapy_robots_ttl"

    name: str
    template: str
    allowed: bool = True
    example: Mapping[str, object] | None = field(default=None, hash=False)
    alternative: str | None = None
    #: Rules that are known to reach some URLs of this kind, none of which the spider requests.
    accept: Sequence[str] = ()
    _template: Template = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            self._check_types()
            object.__setattr__(self, "accept", checked_accept(self.accept, allowed=self.allowed))
            object.__setattr__(self, "_template", self._parsed())
            self._check_names("example", self.example or {})
            example_url(self, "")  # raises if a value of the example does not fit its gap
        except ValueError as error:
            raise ValueError(f"surface {self.name!r}: {error}") from None

    def __str__(self) -> str:
        return self.name

    def __getstate__(self) -> dict[str, object]:
        """Only the public fields, so that a pickle in a job directory names no private class."""
        return {key: getattr(self, key) for key in _KEYS}

    def __setstate__(self, state: Mapping[str, object]) -> None:
        # The state from an earlier release has private keys, and lacks the newer fields.
        vars(self).update({key: state[key] for key in _KEYS if key in state})
        self.__post_init__()

    def url(self, /, **values: object) -> str:
        """The URL with each gap filled, the values quoted. A bare path stays a bare path."""
        try:
            self._check_names("url()", values)
            for name in self._template.gaps:
                if name not in values:
                    raise ValueError(f"url() needs a value for {name!r}")
            return self._template.build(values)
        except ValueError as error:
            raise ValueError(f"surface {self.name!r}: {error}") from None

    def _check_types(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise ValueError("a name is part of stat keys: use letters, digits, '_', '-' and '.'")
        for key, kind, words in (
            ("template", str, "text"),
            ("allowed", bool, "true or false"),
            ("example", Mapping | None, "a dict of values for the gaps"),
            ("alternative", str | None, "the name of another surface"),
        ):
            if not isinstance(getattr(self, key), kind):
                raise ValueError(f"{key} must be {words}, not {getattr(self, key)!r}")

    def _parsed(self) -> Template:
        try:
            return Template(self.template)
        except ValueError as error:
            raise ValueError(f"bad template '{shown(self.template)}': {error}") from None

    def _check_names(self, where: str, values: Mapping[str, object]) -> None:
        for name in values:
            if name not in self._template.gaps:
                raise ValueError(f"{where} names {name!r}, which is no gap in {self.template!r}")


def template_of(surface: Surface) -> Template:
    """The parsed template. It is no attribute, since Surface is public and Template is not."""
    return surface._template


def example_url(surface: Surface, origin: str) -> str:
    template = template_of(surface)
    defaults = {name: gap.type.example for name, gap in template.gaps.items()}
    url = template.build({**defaults, **(surface.example or {})})
    return url if template.origin else origin + url


class Registry:
    """The surfaces of one spider. A later declaration replaces an earlier one by name."""

    def __init__(self, *declarations: object) -> None:
        self._by_name: dict[str, Surface] = {}
        for declared in declarations:
            self._by_name.update(by_name(declared))
        self._check_alternatives()
        named = (template_of(surface).origin for surface in self)
        #: The origins that templates name.
        self.origins = tuple(dict.fromkeys(filter(None, named)))
        #: The surfaces that apply to every origin.
        self.bare = _ranked(surface for surface in self if template_of(surface).origin is None)
        self._ranked_by_origin = {origin: _ranked(self.of(origin)) for origin in self.origins}

    def __iter__(self) -> Iterator[Surface]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __getitem__(self, name: str) -> Surface:
        return self._by_name[name]

    def of(self, origin: str) -> list[Surface]:
        """The surfaces that apply to *origin*, in the order of their declaration."""
        return [surface for surface in self if template_of(surface).origin in (origin, None)]

    def more_specific(self, surface: Surface, origin: str) -> list[Surface]:
        """Those that :meth:`match` tries before *surface*."""
        ranked = self._ranked_by_origin.get(origin, self.bare)
        return ranked[: ranked.index(surface)]

    def match(self, origin: str, url: str) -> Surface | None:
        ranked = self._ranked_by_origin.get(origin, self.bare)
        if not ranked:
            return None
        path, query = path_and_query(url)
        for surface in ranked:
            # Most templates already differ in the leading text, which is much quicker to compare.
            if path.startswith(surface._template.start) and surface._template.matches(path, query):
                return surface
        return None

    def _check_alternatives(self) -> None:
        for surface in self:
            if surface.alternative is None:
                continue
            if surface.alternative == surface.name or surface.alternative not in self._by_name:
                raise ValueError(
                    f"surface {surface.name!r}: alternative names {surface.alternative!r}, "
                    "which is not another declared surface"
                )


def _ranked(surfaces: Iterable[Surface]) -> list[Surface]:
    """The most specific first. Of two that are as specific, the one that refuses comes first."""
    return sorted(
        surfaces,
        key=lambda surface: (template_of(surface).specificity, not surface.allowed),
        reverse=True,
    )


def by_name(declared: object) -> dict[str, Surface]:
    """The surfaces of one declaration, such as a setting."""
    if declared is None:
        return {}
    if isinstance(declared, str | Mapping) or not isinstance(declared, Iterable):
        raise ValueError(f"surfaces must be a list of Surface objects or dicts: {shown(declared)}")
    surfaces: dict[str, Surface] = {}
    for item in declared:
        surface = _as_surface(item)
        if surface.name in surfaces:
            raise ValueError(f"surface {surface.name!r} is declared twice; rename one")
        surfaces[surface.name] = surface
    return surfaces


def _as_surface(item: object) -> Surface:
    if isinstance(item, Surface):
        return item
    if not (isinstance(item, Mapping) and "name" in item and "template" in item):
        raise ValueError(f"a surface is a Surface or a dict with name and template: {shown(item)}")
    for key in item:
        if key not in _KEYS:
            raise ValueError(
                f"surface {item['name']!r}: unknown key {key!r}; the keys are {', '.join(_KEYS)}"
            )
    return Surface(**item)
