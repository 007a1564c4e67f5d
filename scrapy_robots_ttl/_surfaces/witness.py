"""The search for a witness: a URL of a surface on which the rules give a certain verdict.

A URL gets a verdict when a pattern of that verdict matches it and no stronger
pattern of the other verdict does. So each such pattern is one goal for a walk.
Whatever a walk finds is confirmed by the matcher that the crawl uses.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from weakref import WeakKeyDictionary

from .._origin import target_of
from .._robotstxt.groups import Group
from .accept import AcceptedRules
from .claims import Claims
from .globs import Glob, globs_of, matches
from .reach import Reach
from .registry import Registry, Surface, template_of
from .steps import steps_of
from .template import path_and_query
from .walk import Budget, Goal, OutOfWork, Walk

#: Stands in for the origin while a URL is confirmed, so that a result serves every origin.
_ANYWHERE = "http://host"
#: The work allowed for one surface and one file. A crawl waits for this search.
_MAX_WORK = 15_000
#: Only commands look for witnesses in a gap with no type, and it has many more values to try.
_MAX_WORK_UNTYPED = 150_000
_COST_OF_CONFIRMING = 100

#: The patterns of Allow and Disallow, then those of each reservation.
_Layers = list[list[Glob]]


@dataclass(frozen=True)
class Found:
    #: Paths with their queries, each found through another pattern.
    targets: tuple[str, ...] = ()
    #: False if the search gave up, so that there may be witnesses that it did not find.
    is_complete: bool = True


_GLOBS: "WeakKeyDictionary[Group, _Layers]" = WeakKeyDictionary()
_SEARCHES: "WeakKeyDictionary[Registry, dict[tuple[str, str], Search]]" = WeakKeyDictionary()


def search_of(registry: Registry, origin: str, surface: Surface) -> "Search":
    """A search is costly to set up, so all origins that no template names share one."""
    if origin not in registry.origins:
        origin = _ANYWHERE
    searches = _SEARCHES.setdefault(registry, {})
    key = (origin, surface.name)
    if key not in searches:
        searches[key] = Search(surface, registry.more_specific(surface, origin))
    return searches[key]


class Search:
    def __init__(self, surface: Surface, more_specific: list[Surface]) -> None:
        self._surface = surface
        self._more_specific = [template_of(other) for other in more_specific]
        self._steps = steps_of(template_of(surface), surface.example or {})
        self._reach = Reach(self._steps)
        self._claims = Claims(template_of(surface), self._more_specific)
        self.accepted = AcceptedRules(surface.accept)
        #: An unchanged file keeps its Group, so a refresh needs no new search.
        self._first_witnesses: WeakKeyDictionary[Group, Found] = WeakKeyDictionary()

    def first_witness(self, group: Group) -> Found:
        if group not in self._first_witnesses:
            self._first_witnesses[group] = self.witnesses(group, 1, self.accepted)
        return self._first_witnesses[group]

    def witnesses(self, group: Group, most: int, accepted: AcceptedRules) -> Found:
        """Up to *most* URLs whose verdict is not the declared one, nor an accepted rule's."""
        verdict = not self._surface.allowed
        budget = Budget(_MAX_WORK if template_of(self._surface).is_typed else _MAX_WORK_UNTYPED)

        def goals() -> Iterator[Goal]:
            layers = self._reachable(group, budget)
            yield from _goals(layers, accepted.globs_in(group), verdict, budget)

        def confirms(url: str) -> bool:
            return group.permits(url) == verdict and not accepted.covers(group, url)

        return self._find(goals(), confirms, most, budget)

    def turned(self, before: Group, after: Group) -> Found:
        """A URL on which the two give different verdicts."""
        budget = Budget(_MAX_WORK)

        def goals() -> Iterator[Goal]:
            old = self._reachable(before, budget)
            new = self._reachable(after, budget)
            if list(map(set, old)) != list(map(set, new)):
                yield from _goals_of_disagreement(new, old, budget)
                yield from _goals_of_disagreement(old, new, budget)

        def confirms(url: str) -> bool:
            return before.permits(url) != after.permits(url)

        return self._find(goals(), confirms, 1, budget)

    def _reachable(self, group: Group, budget: Budget) -> _Layers:
        """The patterns that match some URL of the surface."""
        if group not in _GLOBS:
            _GLOBS[group] = globs_of(group)
        layers = _GLOBS[group]
        budget.spend(sum(map(len, layers)) / 2)
        return [[one for one in layer if self._reach.can_match(one.glob)] for layer in layers]

    def _find(
        self, goals: Iterable[Goal], confirms: Callable[[str], bool], most: int, budget: Budget
    ) -> Found:
        targets: list[str] = []
        is_complete = True
        try:
            for goal in goals:
                values = self._values_for(goal, budget)
                if values is None:
                    continue
                budget.spend(_COST_OF_CONFIRMING)
                target = self._target(values)
                if target is None or not confirms(_ANYWHERE + target):
                    is_complete = False
                elif target not in targets:
                    targets.append(target)
                if len(targets) == most:
                    break
        except OutOfWork:
            is_complete = False
        return Found(tuple(targets), is_complete)

    def _values_for(self, goal: Goal, budget: Budget) -> dict[str, str] | None:
        # Claims multiply the states of a walk, and most goals are settled without them.
        no_claims = Claims(template_of(self._surface), [])
        values = Walk(self._steps, no_claims, goal, budget).values()
        if values is None or self._target(values) is not None:
            return values
        return Walk(self._steps, self._claims, goal, budget).values()

    def _target(self, values: dict[str, str]) -> str | None:
        """None if the values make no URL of this surface, as when a name stands in two gaps."""
        try:
            url = self._surface.url(**values)
        except ValueError:
            return None
        path, query = path_and_query(url)
        if any(other.matches(path, query) for other in self._more_specific):
            return None
        return target_of(url)


def _goals(
    layers: _Layers, accepted: list[set[Glob]], verdict: bool, budget: Budget
) -> Iterator[Goal]:
    """Each way in which a URL can get *verdict* from patterns that are not accepted."""
    by_layer = [
        _goals_in_layer(layer, accepted_here, verdict, budget)
        for layer, accepted_here in zip(layers, accepted, strict=True)
    ]
    if verdict:
        # To permit a URL takes every layer.
        for one_of_each in product(*by_layer):
            budget.spend(len(one_of_each))
            yield sum(one_of_each, Goal())
    else:
        # To refuse it, one is enough.
        for goals in by_layer:
            yield from goals


def _goals_in_layer(
    patterns: list[Glob], accepted: set[Glob], verdict: bool, budget: Budget
) -> Iterator[Goal]:
    rivals = [one for one in patterns if one.allow != verdict or one in accepted]
    for pattern in patterns:
        if pattern.allow != verdict or pattern in accepted:
            continue
        budget.spend(2 + len(rivals) / 10)
        # An accepted pattern that is just as strong may be the one that decides.
        stronger = [one for one in rivals if _strength(one) >= _strength(pattern)]
        if not _is_hidden(pattern, by=accepted.intersection(stronger)):
            yield Goal(wanted=(pattern,), banned=tuple(stronger))


def _is_hidden(pattern: Glob, by: set[Glob]) -> bool:
    """Whether another glob plainly matches all that *pattern* does, as "/a*" does for "/a*b".

    The pattern is read as text, so that only a star of the other can match its stars.
    """
    return any(matches(other.glob, pattern.glob) for other in by)


def _strength(pattern: Glob) -> tuple[int, bool]:
    """The longer pattern wins, and of two as long, the one that allows."""
    return pattern.length, pattern.allow


def _goals_of_disagreement(refusing: _Layers, allowing: _Layers, budget: Budget) -> Iterator[Goal]:
    for refusal in _goals(refusing, [set() for _ in refusing], False, budget):
        for permission in _goals(allowing, [set() for _ in allowing], True, budget):
            both = refusal + permission
            if not both.contradicts_itself:
                yield both
