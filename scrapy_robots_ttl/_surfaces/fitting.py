"""Fitting learned surfaces to today's rules, so that the same crawl again raises no drift.

Two things would raise it. A rule may overlap a surface, and goes into its ``accept``.
Or the crawl met a refused URL that a learned surface matches, as /post/a-draft does
/post/{name}. That is drift whatever is accepted, so such URLs get an *exception*:
a more specific surface that is declared disallowed.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from .._origin import origin_of, target_of
from .._robotstxt.groups import Group
from .drift import overlaps_of
from .learn import Learner
from .proposals import Proposal, as_literal, proposals, unused_name
from .registry import Registry, Surface, example_url, template_of

_MAX_SURFACES = 50
_MAX_EXCEPTIONS = 50
_LITERAL_IN_A_URL = "%/?:=&@!$'()+,;[]"


@dataclass(frozen=True)
class Sample:
    """The URLs of a run, and the rules. The URLs may be on disk, and are read several times."""

    #: Those that were learned from.
    allowed: Callable[[], Iterable[str]]
    #: Those that the crawl refused, or that today's rules do.
    refused: Callable[[], Iterable[str]]
    #: Today's rules, for each origin where they are known.
    groups: Mapping[str, Group]

    def groups_for(self, surface: Surface) -> dict[str, Group]:
        own = template_of(surface).origin
        return {origin: group for origin, group in self.groups.items() if own in (None, origin)}


def fitted(learner: Learner, declared: Registry, sample: Sample) -> list[Proposal]:
    """The commonest learned surfaces, then their exceptions."""
    found = proposals(learner.shapes(), taken=(surface.name for surface in declared))
    usable = (one for one in found if _has_allowed_example(one, sample))
    learned = list(islice(usable, _MAX_SURFACES))
    while True:
        together = _extended(declared, learned)
        exceptions, left_over = _exceptions(learned, together, sample)
        together = _extended(together, exceptions)
        results = [_with_accept(one, together, sample, left_over) for one in learned]
        if None not in results:
            return [*filter(None, results), *exceptions]
        # Without its type a gap matches more, which bears on the other surfaces. So start again.
        learned = [
            one if result else _without_a_type(one)
            for one, result in zip(learned, results, strict=True)
        ]


def _extended(registry: Registry, found: list[Proposal]) -> Registry:
    return Registry(registry, [one.surface for one in found])


def _has_allowed_example(one: Proposal, sample: Sample) -> bool:
    """The example is a real URL less its rare parameters, and a rule may refuse it so."""
    group = sample.groups.get(one.origin)
    return group is None or group.permits(example_url(one.surface, one.origin))


def _with_accept(
    one: Proposal, together: Registry, sample: Sample, left_over: Counter[str]
) -> Proposal | None:
    """None if its types would raise an alarm that no ``accept`` can quiet."""
    accept: list[str] = []
    refusing_origins = []
    remarks = list(one.remarks)
    for origin, group in sample.groups_for(one.surface).items():
        if not group.permits(example_url(one.surface, origin)):
            refusing_origins.append(origin)
            continue
        overlaps = overlaps_of(together, one.surface, origin, group)
        accept += [rule.text for rule in overlaps.rules]
        if overlaps.is_complete and None not in overlaps.urls:
            continue
        if template_of(one.surface).is_typed:
            return None
        remarks.append("not every rule that overlaps it could be listed")
    if refusing_origins:
        remarks.append(
            f"it will show drift on {len(refusing_origins)} of the sites, such as "
            f"{refusing_origins[0]}, which refuse its example; put a host in the template"
        )
    if count := left_over[one.surface.name]:
        remarks.append(
            f"it also matches {count} of the refused URLs, and a crawl reports those as drift; "
            "stop requesting them, or narrow the template"
        )
    surface = replace(one.surface, accept=list(dict.fromkeys(accept)))
    return replace(one, surface=surface, remarks=tuple(dict.fromkeys(remarks)))


def _without_a_type(one: Proposal) -> Proposal:
    """One untyped gap is enough to turn drift into overlaps. A slug loses the least by it."""
    template = one.surface.template.replace(":slug}", "}", 1)
    if template == one.surface.template:
        template = re.sub(":[^{}/]+}", "}", template, count=1)
    remark = "a gap has no type, since today's rules are too intricate to check one"
    return replace(one, surface=replace(one.surface, template=template), remarks=(remark,))


def _exceptions(
    learned: list[Proposal], registry: Registry, sample: Sample
) -> tuple[list[Proposal], Counter[str]]:
    """The exceptions, and for each learned surface the refused URLs that it matches even so."""
    learned_names = {one.surface.name for one in learned}

    def drifting() -> Iterator[tuple[str, str]]:
        """Each refused URL that a learned surface still matches, with that surface's name."""
        for url, name in _matches(registry, sample.refused(), learned_names):
            group = sample.groups.get(origin_of(url))
            if group is not None and not group.permits(url):
                yield url, name

    found: list[Proposal] = []
    # A template for a kind of refused URL is better than one for each URL.
    for candidates in (_general_candidates, _literal_candidates):
        refused = (one for one in candidates(drifting()) if _is_wholly_refused(one, sample))
        trials = list(_as_exceptions(islice(refused, _MAX_EXCEPTIONS - len(found)), registry))
        # A crawl refuses whatever an exception matches, so it must match no allowed URL. When one
        # is dropped, its URLs can fall to another, so count again.
        while counts := _counts(trials, registry, sample.allowed()):
            trials = [one for one in trials if one.surface.name not in counts]
        counts = _counts(trials, registry, (url for url, _ in drifting()))
        found += [replace(one, urls=n) for one in trials if (n := counts[one.surface.name])]
        registry = _extended(registry, found)
    return found, Counter(name for _, name in drifting())


def _general_candidates(drifting: Iterable[tuple[str, str]]) -> Iterator[Proposal]:
    learner = Learner()
    for url, _ in drifting:
        learner.add(url)
    return proposals(learner.shapes())


def _literal_candidates(drifting: Iterable[tuple[str, str]]) -> Iterator[Proposal]:
    seen = set()
    for url, name in drifting:
        template = origin_of(url) + as_literal(target_of(url), safe=_LITERAL_IN_A_URL)
        if template not in seen:
            seen.add(template)
            with suppress(ValueError):  # no template can hold it, as with ".." in a path
                yield Proposal(Surface(name, template), 1, origin_of(url))


def _is_wholly_refused(one: Proposal, sample: Sample) -> bool:
    surface = replace(one.surface, allowed=False)
    alone = Registry([surface])
    for origin, group in sample.groups_for(surface).items():
        if group.permits(example_url(surface, origin)):
            return False
        overlaps = overlaps_of(alone, surface, origin, group)
        if overlaps.urls or not overlaps.is_complete:
            return False
    return True


def _as_exceptions(candidates: Iterable[Proposal], registry: Registry) -> Iterator[Proposal]:
    names = {surface.name for surface in registry}
    for one in candidates:
        name = unused_name(f"{one.surface.name}_refused", names)
        names.add(name)
        yield replace(one, surface=replace(one.surface, name=name, allowed=False))


def _counts(trials: list[Proposal], registry: Registry, urls: Iterable[str]) -> Counter[str]:
    """How many of *urls* each trial would take, if all were declared."""
    if not trials:
        return Counter()
    names = {one.surface.name for one in trials}
    return Counter(name for _, name in _matches(_extended(registry, trials), urls, names))


def _matches(registry: Registry, urls: Iterable[str], names: set[str]) -> Iterator[tuple[str, str]]:
    """Each URL whose surface has one of the *names*, with that name."""
    for url in urls:
        surface = registry.match(origin_of(url), url)
        if surface is not None and surface.name in names:
            yield url, surface.name
