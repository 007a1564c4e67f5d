"""The search for a witness: a URL of a surface on which the rules give a certain verdict.

A URL gets a verdict when a pattern of that verdict matches it and no stronger pattern of the
other verdict does. So each such pattern is one goal for a walk. The walk has its own model of
patterns, and whatever it finds is confirmed by the crawl's real verdict.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .._origin import target_of
from .._robotstxt.groups import Group
from .._robotstxt.patterns import Glob
from .accept import AcceptedRules
from .automaton import Automaton
from .registry import Registry, Surface, template_of
from .template import path_and_query
from .walk import Budget, Goal, Matcher, OutOfWork, Rivals, Walk, step_for

#: Stands in for the origin while a URL is confirmed, so that a result serves every origin.
_ANYWHERE = "http://host"
#: The work allowed for one surface and one file. A crawl waits for this search.
_MAX_WORK = 15_000
#: Only commands look for witnesses in a gap with no type, and it has many more values to try.
_MAX_WORK_UNTYPED = 150_000
_COST_OF_CONFIRMING = 100
#: /robots.txt is allowed as if by the longest rule, and any URL as if by the shortest.
_UNWRITTEN_RULES = [
    Glob(1 << 40, True, "/robots.txt"),
    Glob(1 << 40, True, "/robots.txt%3F*"),
    Glob(-1, True, "*"),
]

#: The patterns of Allow and Disallow, then those of each reservation.
_Layers = list[list[Glob]]
#: Caches, whose entries go with their Group or Registry.
_LAYERS: "WeakKeyDictionary[Group, _Layers]" = WeakKeyDictionary()
_SEARCHES: "WeakKeyDictionary[Registry, dict[tuple[str, str], Search]]" = WeakKeyDictionary()


class Found(NamedTuple):
    #: Paths with their queries, each found through another pattern.
    targets: list[str]
    #: False if the search gave up, so that there may be witnesses that it did not find.
    is_complete: bool


def search_of(registry: Registry, origin: str, surface: Surface) -> "Search":
    """A search is costly to set up, so all origins that no template names share one."""
    searches = _SEARCHES.setdefault(registry, {})
    key = (origin if origin in registry.origins else _ANYWHERE, surface.name)
    if key not in searches:
        searches[key] = Search(surface, registry.more_specific(surface, origin))
    return searches[key]


class Search:
    def __init__(self, surface: Surface, more_specific: list[Surface]) -> None:
        self._surface, self._template = surface, template_of(surface)
        self._more_specific = [template_of(other) for other in more_specific]
        self._rivals = Rivals(self._template, self._more_specific)
        self._steps = [step_for(piece, surface.example or {}) for piece in self._template.pieces]
        #: The surface's URLs as rules see them. Most rules match none, and need no walk.
        self._urls = Automaton()
        for step in self._steps:
            spellings = [token.spelled for token in step.tokens]
            if step.repeats:
                characters = set("".join(spellings))
                self._urls.add_run(characters.__contains__, may_be_empty=step.may_be_empty)
            else:
                self._urls.add_one_of(spellings)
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
        budget = Budget(_MAX_WORK if self._template.is_typed else _MAX_WORK_UNTYPED)

        def goals() -> Iterator[Goal]:  # lazily, so that _find sees the budget run out
            layers = self._layers(group, budget)
            yield from _goals(layers, verdict, budget, accepted.globs_in(group))

        def confirms(url: str) -> bool:
            return group.permits(url) == verdict and not accepted.covers(group, url)

        return self._find(goals(), confirms, most, budget)

    def turned(self, before: Group, after: Group) -> Found:
        """A URL on which the two give different verdicts."""
        budget = Budget(_MAX_WORK)

        def goals() -> Iterator[Goal]:
            old, new = self._layers(before, budget), self._layers(after, budget)
            if list(map(set, old)) == list(map(set, new)):
                return
            for refusing, allowing in ((new, old), (old, new)):
                for refusal in _goals(refusing, False, budget):
                    for permission in _goals(allowing, True, budget):
                        both = _all_of([refusal, permission])
                        if set(both.wanted).isdisjoint(both.banned):
                            yield both

        return self._find(goals(), lambda url: before.permits(url) != after.permits(url), 1, budget)

    def _layers(self, group: Group, budget: Budget) -> _Layers:
        """The patterns that can match a URL of the surface."""
        if group not in _LAYERS:
            paths = [group.paths, *(layer.paths for layer in group.layers)]
            _LAYERS[group] = [[*dict.fromkeys(one.globs()), *_UNWRITTEN_RULES] for one in paths]
        budget.spend(sum(map(len, _LAYERS[group])) / 2)
        return [list(filter(self._can_match, layer)) for layer in _LAYERS[group]]

    def _can_match(self, pattern: Glob) -> bool:
        return self._urls.matches(None if one == "*" else one for one in pattern.glob)

    def _find(
        self, goals: Iterable[Goal], confirms: Callable[[str], bool], most: int, budget: Budget
    ) -> Found:
        targets: list[str] = []
        is_complete = True
        try:
            for goal in goals:
                # Rivals multiply the states of a walk, and most goals are settled without them.
                values = Walk(self._steps, Rivals(self._template, []), goal, budget).values()
                if values is not None and self._target(values) is None:
                    values = Walk(self._steps, self._rivals, goal, budget).values()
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
        return Found(targets, is_complete)

    def _target(self, values: dict[str, str]) -> str | None:
        """None if the values make no URL of this surface, as when a name stands in two gaps."""
        try:
            url = self._template.build(values)
        except ValueError:
            return None
        if any(other.matches(*path_and_query(url)) for other in self._more_specific):
            return None
        return target_of(url)


def _goals(
    layers: _Layers, verdict: bool, budget: Budget, accepted: list[set[Glob]] | None = None
) -> Iterator[Goal]:
    """Each way in which a URL can get *verdict* from patterns that are not accepted."""
    by_layer = [
        _goals_in_layer(layer, accepted[number] if accepted else set(), verdict, budget)
        for number, layer in enumerate(layers)
    ]
    if verdict:  # to permit a URL takes every layer
        for one_of_each in product(*by_layer):
            budget.spend(len(one_of_each))
            yield _all_of(one_of_each)
    else:  # to refuse it, one is enough
        for goals in by_layer:
            yield from goals


def _goals_in_layer(
    patterns: list[Glob], accepted: set[Glob], verdict: bool, budget: Budget
) -> Iterator[Goal]:
    against = [one for one in patterns if one.allow != verdict or one in accepted]
    hiding = [one for one in against if one in accepted]
    matcher = Matcher([one.glob for one in hiding])
    ends = dict(zip(hiding, matcher.ends, strict=True))
    for pattern in patterns:
        if pattern.allow != verdict or pattern in accepted:
            continue
        budget.spend(2 + len(against) / 10)
        # The longer pattern wins, then Allow. An accepted one that ties may be the one to decide.
        stronger = [one for one in against if (one.length, one.allow) >= (pattern.length, verdict)]
        # A stronger accepted pattern that matches this one's own text matches all of its URLs.
        places = matcher.after(matcher.start, pattern.glob)
        if not any(places & ends.get(one, 0) for one in stronger):
            yield Goal([pattern.glob], [one.glob for one in stronger])


def _all_of(goals: Iterable[Goal]) -> Goal:
    whole = Goal([], [])
    for goal in goals:
        whole.wanted.extend(goal.wanted)
        whole.banned.extend(goal.banned)
    return whole
