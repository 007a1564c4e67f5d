"""Finding values for a template's gaps, so that its URL matches some globs and not others.

It is a best-first walk through the product of three automata: the template, the
globs, and the claims of more specific surfaces. States are made as they are reached
and counted against a budget. An automata library would build the whole product
first, with no bound.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote

from .claims import Claims, ClaimState
from .globs import Glob, Matcher
from .steps import Step, Token, character_token

#: A move costs one unit more for each this many characters of globs, whose state is that wide.
_CHARACTERS_PER_UNIT = 3000


class OutOfWork(Exception):
    pass


class Budget:
    """A limit on work. A unit is about one move of a walk."""

    def __init__(self, units: float) -> None:
        self._left = units

    def spend(self, work: float) -> None:
        self._left -= work
        if self._left < 0:
            raise OutOfWork


@dataclass(frozen=True)
class Goal:
    """A URL that matches every wanted glob and no banned one."""

    wanted: tuple[Glob, ...] = ()
    banned: tuple[Glob, ...] = ()

    def __add__(self, other: "Goal") -> "Goal":
        return Goal(self.wanted + other.wanted, self.banned + other.banned)

    @property
    def contradicts_itself(self) -> bool:
        banned = {pattern.glob for pattern in self.banned}
        return any(pattern.glob in banned for pattern in self.wanted)


class _State(NamedTuple):
    """All that matters about a URL that is partly built."""

    step_index: int
    #: Whether the gap at this step holds enough to be left.
    is_filled: bool
    #: The Matcher's state: a bit for each place that has been reached in each glob.
    places: int
    claims: ClaimState


#: The tokens chosen so far, each as the index of its step and its value.
_Choices = tuple[tuple[int, str], ...]


class Walk:
    def __init__(self, steps: list[Step], claims: Claims, goal: Goal, budget: Budget) -> None:
        self._claims = claims
        self._budget = budget
        self._globs = [pattern.glob for pattern in (*goal.wanted, *goal.banned)]
        size = sum(map(len, self._globs))
        self._move_cost = 1 + size / _CHARACTERS_PER_UNIT
        budget.spend(size * self._move_cost / 5)  # for building the matcher
        self._matcher = Matcher(self._globs)
        self._steps = [self._with_fewer_tokens(step) for step in steps]

        # Masks for the matcher's state. The wanted globs have its lowest bits.
        wanted_ends = self._matcher.ends[: len(goal.wanted)]
        self._wanted_ends = sum(wanted_ends)
        self._wanted_places = (wanted_ends[-1] << 1) - 1
        self._banned_ends = sum(self._matcher.ends[len(goal.wanted) :])
        #: A glob that ends in a star stays matched, whatever is added to the URL.
        self._banned_for_good = self._banned_ends & self._matcher.stars

    def values(self) -> dict[str, str] | None:
        """Values for the gaps that reach the goal, or None if there are none."""
        start = _State(0, False, self._matcher.start, self._claims.start)
        seen = {start}
        order = count()
        heap: list[tuple[tuple[int, ...], _State, _Choices]] = [((), start, ())]
        while heap:
            _, state, choices = heapq.heappop(heap)
            if state.step_index == len(self._steps):
                if self._is_goal(state):
                    return self._values_of(choices)
                continue
            for following, longer in self._moves(state, choices):
                if following in seen:
                    continue
                seen.add(following)
                # First what is furthest through the wanted globs and the steps, then the shortest.
                progress = (following.places & self._wanted_places).bit_length()
                rank = (-progress, -following.step_index, len(longer), next(order))
                heapq.heappush(heap, (rank, following, longer))
        return None

    def _is_goal(self, state: _State) -> bool:
        if state.places & self._wanted_ends != self._wanted_ends:
            return False
        if state.places & self._banned_ends:
            return False
        return not self._claims.is_claimed(state.claims)

    def _moves(self, state: _State, choices: _Choices) -> Iterator[tuple[_State, _Choices]]:
        index = state.step_index
        step = self._steps[index]
        self._budget.spend(self._move_cost * (1 + len(step.tokens)))
        if step.repeats and (state.is_filled or step.may_be_empty):
            yield _State(index + 1, False, state.places, state.claims), choices
        for token in step.tokens:
            following = self._after(state, step, token)
            if following is not None:
                yield following, (*choices, (index, token.value))

    def _after(self, state: _State, step: Step, token: Token) -> _State | None:
        """None if the goal is out of reach once *token* is added."""
        places = self._matcher.after(state.places, token.spelled)
        if not places & self._wanted_places or places & self._banned_for_good:
            return None
        self._budget.spend(len(state.claims) / 4)
        claims = self._claims.after(state.claims, step.section_number, token.decoded)
        if not step.repeats:
            return _State(state.step_index + 1, False, places, claims)
        # Dots alone do not fill a gap: they would make a "." or ".." segment.
        is_filled = state.is_filled or token.value != "."
        return _State(state.step_index, is_filled, places, claims)

    def _with_fewer_tokens(self, step: Step) -> Step:
        """Characters that no glob or claim names behave alike, so one of each sort will do."""
        if not step.repeats:
            return step
        tokens = list(step.tokens)
        if step.is_untyped_gap:
            tokens += self._named_beyond_ascii()
        kept = []
        sorts_kept = set()
        for token in tokens:
            if self._is_named(token):
                kept.append(token)
            elif token.value != "." and token.fits not in sorts_kept:
                kept.append(token)
                sorts_kept.add(token.fits)
        return replace(step, tokens=tuple(kept))

    def _is_named(self, token: Token) -> bool:
        if token.decoded in self._claims.characters:
            return True
        return not self._matcher.by_character.keys().isdisjoint(token.spelled)

    def _named_beyond_ascii(self) -> list[Token]:
        named = self._claims.characters.union(*map(unquote, self._globs))
        return [character_token(one) for one in sorted(named) if not one.isascii()]

    def _values_of(self, choices: _Choices) -> dict[str, str]:
        values = {}
        for index, step in enumerate(self._steps):
            if step.gap is not None:
                values[step.gap.name] = "".join(value for at, value in choices if at == index)
        return values
