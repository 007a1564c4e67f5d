"""Drift: where the live rules and a spider's declarations disagree."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .._robotstxt.groups import Group, Rule
from .._text import Word, shown
from .accept import AcceptedRules
from .registry import Registry, Surface, example_url, template_of
from .witness import search_of

DECLARED = {True: "allowed", False: "disallowed"}
#: More rules than this on one surface are not worth listing in its ``accept``.
_MAX_OVERLAPS = 500
_MAX_ACCEPT_CHARACTERS = 20_000


class Kind(Word):
    __module__ = "scrapy_robots_ttl"

    #: Declared allowed, and its example is refused.
    NARROWED = "narrowed"
    #: Declared disallowed, and its example or another of its URLs is allowed.
    WIDENED = "widened"
    #: Declared allowed, and its example is, but another of its URLs is refused.
    PARTIAL = "partial"


@dataclass(frozen=True)
class Drift:
    __module__ = "scrapy_robots_ttl"

    surface: Surface
    origin: str
    kind: Kind
    #: The surface's example, a witness, or a request that was refused.
    url: str
    rule: Rule | None
    #: Whether *url* is that of a real request.
    was_requested: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{what_happened(self)}. {next_step(self)}"


def what_happened(drift: Drift) -> str:
    name, url = drift.surface.name, shown(drift.url)
    by_rule = f", by {drift.rule}" if drift.rule else ""
    verb = "refuses" if drift.surface.allowed else "allows"
    start = f"surface '{name}' is declared {DECLARED[drift.surface.allowed]}, but robots.txt {verb}"
    if drift.was_requested:
        return f"{start} a real request for {url}{by_rule}"
    if _is_on_example(drift):
        return f"{start} its example {url}{by_rule}"
    return f"{start} some URLs that it could have, such as {url}{by_rule}"


def next_step(drift: Drift, to_accept: Sequence[Rule] = ()) -> str:
    """*to_accept* is every rule that overlaps the surface, if more than the drift's are known."""
    surface = drift.surface
    if drift.kind is Kind.NARROWED:
        return _step_for_refused_example(drift)
    if drift.was_requested:
        return "Stop requesting such URLs, or give them a surface of their own with allowed=False"
    accept = None
    if drift.rule is not None and not _is_on_example(drift):
        accept = accept_argument(surface, to_accept or [drift.rule])
    if drift.kind is Kind.WIDENED:
        step = "The crawl refuses this surface until you declare allowed=True"
        if accept is None:
            return step
        return f"{step}; to leave it so, set {accept} on the surface"
    if accept is None:
        return "If the spider never requests such URLs, narrow the template"
    return f"If the spider never requests such URLs, set {accept} on the surface"


def _step_for_refused_example(drift: Drift) -> str:
    surface = drift.surface
    step = "Stop requesting this surface, and declare it allowed=False"
    if surface.alternative is not None:
        step = f"Use surface '{surface.alternative}' instead, and declare this one allowed=False"
    if drift.rule in AcceptedRules(surface.accept):
        step = f"The rule is in accept, which never covers the example. {step}"
    if template_of(surface).gaps:
        step += "; or, if the spider's own URLs are still allowed, make one of them the example"
    return step


def accept_argument(surface: Surface, rules: Iterable[Rule]) -> str:
    """To paste into the declaration. It keeps what the surface accepts already."""
    texts = [*surface.accept, *(rule.text for rule in rules)]
    return "accept=" + shown(json.dumps(texts, ensure_ascii=False), limit=_MAX_ACCEPT_CHARACTERS)


def in_a_word(drift: Drift) -> str:
    """For a column of a table."""
    if drift.kind is Kind.NARROWED:
        return "refused"
    if drift.kind is Kind.PARTIAL:
        return "partly refused"
    if _is_on_example(drift):
        return "now allowed"
    return "partly allowed"


def _is_on_example(drift: Drift) -> bool:
    return drift.url == example_url(drift.surface, drift.origin)


def examine(
    surfaces: Registry, surface: Surface, origin: str, group: Group
) -> tuple[Drift | None, bool]:
    """The surface's drift, if it has one, and whether that answer is proven."""
    # The example stands for the spider's real requests, so `accept` does not excuse it.
    url = example_url(surface, origin)
    if group.permits(url) != surface.allowed:
        kind = Kind.NARROWED if surface.allowed else Kind.WIDENED
        return Drift(surface, origin, kind, url, group.deciding_rule(url)), True
    if not template_of(surface).is_typed:
        return None, True
    search = search_of(surfaces, origin, surface)
    found = search.first_witness(group)
    if not found.targets:
        return None, found.is_complete
    url = origin + found.targets[0]
    kind = Kind.PARTIAL if surface.allowed else Kind.WIDENED
    return Drift(surface, origin, kind, url, search.accepted.rule_to_report(group, url)), True


@dataclass
class Overlaps:
    """The rules that go against the declaration for some value of a gap, less the accepted."""

    #: A witness for each rule. The key is None where no rule decides, or none can be named.
    urls: dict[Rule | None, str] = field(default_factory=dict)
    #: Whether there are certainly no others.
    is_complete: bool = True

    @property
    def rules(self) -> list[Rule]:
        return sorted(filter(None, self.urls), key=lambda rule: rule.line)


def overlaps_of(surfaces: Registry, surface: Surface, origin: str, group: Group) -> Overlaps:
    overlaps = Overlaps()
    if not template_of(surface).gaps:
        return overlaps
    search = search_of(surfaces, origin, surface)
    # One rule can hide another, so search again with those found so far taken as accepted.
    while len(overlaps.urls) < _MAX_OVERLAPS:
        known = len(overlaps.urls)
        accepted = AcceptedRules([*surface.accept, *(rule.text for rule in overlaps.rules)])
        found = search.witnesses(group, _MAX_OVERLAPS - known, accepted)
        for target in found.targets:
            url = origin + target
            overlaps.urls.setdefault(accepted.rule_to_report(group, url), url)
        if len(overlaps.urls) == known:
            overlaps.is_complete = found.is_complete
            return overlaps
    overlaps.is_complete = False
    return overlaps


def turned(surfaces: Registry, origin: str, before: Group, after: Group) -> dict[str, str]:
    """For each surface that a change touches, a URL whose verdict it turned."""
    urls = {}
    for surface in surfaces.of(origin):
        example = example_url(surface, origin)
        if before.permits(example) != after.permits(example):
            urls[surface.name] = example
            continue
        found = search_of(surfaces, origin, surface).turned(before, after)
        if found.targets:
            urls[surface.name] = origin + found.targets[0]
    return urls
