"""Fitting learned surfaces to today's rules, so that the same crawl again raises no drift.

Two things would raise it. A rule may overlap a surface, and goes into its ``accept``.
Or the crawl met a refused URL that a learned surface matches, as /post/a-draft does
/post/{name}. That is drift whatever is accepted, so such URLs get an *exception*:
a more specific surface that is declared disallowed.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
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
        exceptions = _Exceptions(learned, declared, sample)
        results = [_with_accept(one, exceptions.registry, sample) for one in learned]
        if None not in results:
            break
        # Without its type a gap matches more, which bears on the other surfaces. So start again.
        learned = [
            one if result else _without_a_type(one)
            for one, result in zip(learned, results, strict=True)
        ]
    return [*map(exceptions.with_remark, filter(None, results)), *exceptions.found]


def _extended(registry: Registry, found: list[Proposal]) -> Registry:
    return Registry(registry, [one.surface for one in found])


def _has_allowed_example(one: Proposal, sample: Sample) -> bool:
    """The example is a real URL less its rare parameters, and a rule may refuse it so."""
    group = sample.groups.get(one.origin)
    return group is None or group.permits(example_url(one.surface, one.origin))


def _with_accept(one: Proposal, together: Registry, sample: Sample) -> Proposal | None:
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
    surface = replace(one.surface, accept=list(dict.fromkeys(accept)))
    return replace(one, surface=surface, remarks=tuple(dict.fromkeys(remarks)))


def _without_a_type(one: Proposal) -> Proposal:
    """One untyped gap is enough to turn drift into overlaps. A slug loses the least by it."""
    template = one.surface.template.replace(":slug}", "}", 1)
    if template == one.surface.template:
        template = re.sub(":[^{}/]+}", "}", template, count=1)
    remark = "a gap has no type, since today's rules are too intricate to check one"
    return replace(one, surface=replace(one.surface, template=template), remarks=(remark,))


class _Exceptions:
    """Surfaces declared disallowed, for the refused URLs that learned surfaces match."""

    def __init__(self, learned: list[Proposal], declared: Registry, sample: Sample) -> None:
        self._sample = sample
        self._learned_names = {one.surface.name for one in learned}
        #: The declared and the learned surfaces, and the exceptions so far.
        self.registry = _extended(declared, learned)
        self.found: list[Proposal] = []
        # A template for a kind of refused URL is better than one for each URL.
        self._keep_the_safe(self._general_candidates())
        self._keep_the_safe(self._literal_candidates())
        self._left_over = Counter(surface.name for _, surface in self._refused_on_learned())

    def with_remark(self, one: Proposal) -> Proposal:
        count = self._left_over[one.surface.name]
        if not count:
            return one
        remark = (
            f"it also matches {count} of the refused URLs, and a crawl reports those as drift; "
            "stop requesting them, or narrow the template"
        )
        return replace(one, remarks=(*one.remarks, remark))

    def _refused_on_learned(self) -> Iterator[tuple[str, Surface]]:
        """Each refused URL that a learned surface still matches, with that surface."""
        for url in self._sample.refused():
            origin = origin_of(url)
            group = self._sample.groups.get(origin)
            surface = self.registry.match(origin, url)
            if group is None or surface is None or surface.name not in self._learned_names:
                continue
            if not group.permits(url):
                yield url, surface

    def _general_candidates(self) -> Iterator[Proposal]:
        learner = Learner()
        for url, _ in self._refused_on_learned():
            learner.add(url)
        return proposals(learner.shapes())

    def _literal_candidates(self) -> Iterator[Proposal]:
        seen = set()
        for url, surface in self._refused_on_learned():
            origin = origin_of(url)
            template = origin + as_literal(target_of(url), safe=_LITERAL_IN_A_URL)
            if template in seen:
                continue
            seen.add(template)
            try:
                yield Proposal(Surface(surface.name, template), 1, origin)
            except ValueError:
                continue  # no template can hold it, as with ".." in a path

    def _keep_the_safe(self, candidates: Iterable[Proposal]) -> None:
        """A crawl refuses whatever an exception matches, so it must match no allowed URL."""
        names = {surface.name for surface in self.registry}
        trials = []
        room = _MAX_EXCEPTIONS - len(self.found)
        for one in islice(filter(self._is_wholly_refused, candidates), room):
            name = unused_name(f"{one.surface.name}_refused", names)
            names.add(name)
            trials.append(replace(one, surface=replace(one.surface, name=name, allowed=False)))
        # When one is dropped, its URLs can fall to another, so count again.
        while counts := self._matches(trials, self._sample.allowed()):
            trials = [one for one in trials if not counts[one.surface.name]]
        counts = self._matches(trials, (url for url, _ in self._refused_on_learned()))
        useful = [
            replace(one, urls=counts[one.surface.name])
            for one in trials
            if counts[one.surface.name]
        ]
        self.found += useful
        self.registry = _extended(self.registry, useful)

    def _is_wholly_refused(self, one: Proposal) -> bool:
        surface = replace(one.surface, allowed=False)
        alone = Registry([surface])
        for origin, group in self._sample.groups_for(surface).items():
            if group.permits(example_url(surface, origin)):
                return False
            overlaps = overlaps_of(alone, surface, origin, group)
            if overlaps.urls or not overlaps.is_complete:
                return False
        return True

    def _matches(self, trials: list[Proposal], urls: Iterable[str]) -> Counter[str]:
        """How many of *urls* each trial would take, if all were declared."""
        counts: Counter[str] = Counter()
        if not trials:
            return counts
        registry = _extended(self.registry, trials)
        names = {one.surface.name for one in trials}
        for url in urls:
            surface = registry.match(origin_of(url), url)
            if surface is not None and surface.name in names:
                counts[surface.name] += 1
        return counts
