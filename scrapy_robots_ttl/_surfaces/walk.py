"""Finding values for a template's gaps, so that its URL matches some globs and not others.

It is a best-first walk through the product of three automata: the template, the globs, and the
more specific templates, whose URLs belong to other surfaces. States are made as they are reached
and counted against a budget. An automata library would build the whole product first.
"""

import heapq
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote

from .._robotstxt.patterns import spelled
from .automaton import START, Automaton, Nodes
from .template import ESCAPED_SLASH, INT, PATH, SEGMENT, SLUG, Gap, Literal, Template

_ASCII = bytes(range(1, 128)).decode()
#: In the order in which they are tried, so that a witness looks like a real URL.
_CHARACTERS = list(dict.fromkeys("a1" + string.ascii_letters + string.digits + "-_" + _ASCII))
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


class Token(NamedTuple):
    """A literal of the template, or a word or a character in a gap."""

    #: As it is given to ``Surface.url()``, as templates match it, and as rules match it.
    value: str
    decoded: str
    spelled: str


class Step(NamedTuple):
    """A piece of the template, with the tokens that it can add to a URL."""

    piece: Literal | Gap
    tokens: Sequence[Token]
    #: True if it takes any number of them, False if it takes exactly one.
    repeats: bool = False
    may_be_empty: bool = False


def step_for(piece: Literal | Gap, example: Mapping[str, object]) -> Step:
    if isinstance(piece, Literal):
        return Step(piece, [Token("", piece.decoded, spelled(piece.quoted))])
    if piece.type.choices:
        return Step(piece, [_token(word, piece) for word in piece.type.choices])
    if not piece.is_typed and INT.holds(str(example.get(piece.name, ""))):
        # The example is a number, so rules about other text are unlikely to matter.
        piece = replace(piece, type=INT)
    return Step(piece, _characters_of(replace(piece, name="")), True, piece.may_be_empty)


@cache
def _characters_of(gap: Gap) -> list[Token]:
    return [_token(one, gap) for one in _CHARACTERS if not gap.is_typed or gap.type.holds(one)]


def _token(value: str, gap: Gap) -> Token:
    is_escaped_slash = value == "/" and gap.section == PATH and not gap.keeps_slashes
    return Token(value, ESCAPED_SLASH if is_escaped_slash else value, spelled(gap.quoted(value)))


class Matcher:
    """Several globs at once. A state is an integer with a bit for each place in each glob."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.by_character: dict[str, int] = {}
        #: The places that a star follows, the first place of each glob, and the last.
        self.stars = self.start = 0
        self.ends: list[int] = []
        place = 1
        for glob in globs:
            self.start |= place
            for character in glob:
                if character == "*":
                    self.stars |= place
                else:
                    place <<= 1
                    self.by_character[character] = self.by_character.get(character, 0) | place
            self.ends.append(place)
            place <<= 1

    def after(self, state: int, text: str) -> int:
        for character in text:
            advanced = (state << 1) & self.by_character.get(character, 0)
            absorbed_by_a_star = state & self.stars
            state = advanced | absorbed_by_a_star
        return state


class Rivals:
    """Follows a URL of our template as it is built, to see if a more specific one matches it."""

    def __init__(self, ours: Template, more_specific: list[Template]) -> None:
        #: Each section of a rival, with the number of the section of ours that it reads.
        self._readers: list[tuple[Automaton, int]] = []
        #: For each rival and each of its sections, the indexes of that section's readers.
        #: A parameter has several if our template repeats its name, and one must match.
        self._rivals: list[list[range]] = []
        sections: dict[str, list[int]] = {}
        for number, (name, _) in enumerate(ours.query):
            sections.setdefault(name, []).append(number)
        for theirs in more_specific:
            start_alike = ours.start.startswith(theirs.start) or theirs.start.startswith(ours.start)
            if start_alike and all(name in sections for name, _ in theirs.query):
                values = [self._add(value, sections[name]) for name, value in theirs.query]
                self._rivals.append([self._add(theirs.path, [PATH]), *values])
        self.start = (START,) * len(self._readers)
        self.characters = {one for reader, _ in self._readers for one in reader.characters}

    def after(self, state: tuple[Nodes, ...], section: int | None, text: str) -> tuple[Nodes, ...]:
        return tuple(
            reader.after(nodes, text) if reads == section else nodes
            for (reader, reads), nodes in zip(self._readers, state, strict=True)
        )

    def match(self, state: tuple[Nodes, ...]) -> bool:
        def is_end(index: int) -> bool:
            return self._readers[index][0].is_end(state[index])

        return any(all(any(map(is_end, readers)) for readers in one) for one in self._rivals)

    def _add(self, reader: Automaton, sections: list[int]) -> range:
        self._readers += [(reader, section) for section in sections]
        return range(len(self._readers) - len(sections), len(self._readers))


class Goal(NamedTuple):
    """A URL that matches every wanted glob and no banned one."""

    wanted: list[str]
    banned: list[str]


class _State(NamedTuple):
    """All that matters about a URL that is partly built."""

    step_index: int
    #: Whether the gap at this step holds enough to be left.
    is_filled: bool
    #: The states of the Matcher and of the Rivals.
    places: int
    rivals: tuple[Nodes, ...]


class Walk:
    def __init__(self, steps: list[Step], rivals: Rivals, goal: Goal, budget: Budget) -> None:
        self._rivals = rivals
        self._budget = budget
        self._globs = goal.wanted + goal.banned
        size = sum(map(len, self._globs))
        self._move_cost = 1 + size / _CHARACTERS_PER_UNIT
        budget.spend(size * self._move_cost / 5)  # for building the matcher
        self._matcher = Matcher(self._globs)
        self._steps = [self._with_fewer_tokens(step) if step.repeats else step for step in steps]

        # Masks for the matcher's state. The wanted globs have its lowest bits.
        wanted_ends = self._matcher.ends[: len(goal.wanted)]
        self._wanted_ends = sum(wanted_ends)
        self._wanted_places = (wanted_ends[-1] << 1) - 1
        self._all_ends = sum(self._matcher.ends)
        #: A glob that ends in a star stays matched, whatever is added to the URL.
        self._banned_for_good = (self._all_ends - self._wanted_ends) & self._matcher.stars

    def values(self) -> dict[str, str] | None:
        """Values for the gaps that reach the goal, or None if there are none."""
        start = _State(0, False, self._matcher.start, self._rivals.start)
        seen = {start}
        order = count()
        # Each state has its rank, and the text that each step has added on the way to it.
        heap: list[tuple[tuple[int, ...], _State, list[str]]] = [
            ((), start, [""] * len(self._steps))
        ]
        while heap:
            _, state, texts = heapq.heappop(heap)
            if state.step_index == len(self._steps):
                matches_the_wanted_alone = state.places & self._all_ends == self._wanted_ends
                if matches_the_wanted_alone and not self._rivals.match(state.rivals):
                    pieces = zip((step.piece for step in self._steps), texts, strict=True)
                    return {piece.name: text for piece, text in pieces if isinstance(piece, Gap)}
                continue
            for following, value in self._moves(state):
                if following in seen:
                    continue
                seen.add(following)
                longer = texts.copy()
                longer[state.step_index] += value
                # First what is furthest through the wanted globs and the steps, then the shortest.
                progress = (following.places & self._wanted_places).bit_length()
                rank = (-progress, -following.step_index, sum(map(len, longer)), next(order))
                heapq.heappush(heap, (rank, following, longer))
        return None

    def _moves(self, state: _State) -> Iterator[tuple[_State, str]]:
        index = state.step_index
        step = self._steps[index]
        self._budget.spend(self._move_cost * (1 + len(step.tokens)))
        if state.is_filled or step.may_be_empty:
            yield _State(index + 1, False, state.places, state.rivals), ""
        for token in step.tokens:
            places = self._matcher.after(state.places, token.spelled)
            if not places & self._wanted_places or places & self._banned_for_good:
                continue
            self._budget.spend(len(state.rivals) / 4)
            rivals = self._rivals.after(state.rivals, step.piece.section, token.decoded)
            if step.repeats:
                # Dots alone do not fill a gap: they would make a "." or ".." segment.
                is_filled = state.is_filled or token.value != "."
                yield _State(index, is_filled, places, rivals), token.value
            else:
                yield _State(index + 1, False, places, rivals), token.value

    def _with_fewer_tokens(self, step: Step) -> Step:
        """Characters that no glob or rival names behave alike, so one of each sort will do."""
        gap, tokens = step.piece, list(step.tokens)
        if isinstance(gap, Gap) and not gap.is_typed:
            named = self._rivals.characters.union(*map(unquote, self._globs))
            tokens += [_token(one, gap) for one in sorted(named) if not one.isascii()]
        kept: dict[object, Token] = {}
        for token in tokens:
            is_in_a_glob = not self._matcher.by_character.keys().isdisjoint(token.spelled)
            if is_in_a_glob or token.decoded in self._rivals.characters:
                kept[token] = token
            elif token.value != ".":
                kept.setdefault(_sort_of(token.decoded), token)
        return step._replace(tokens=list(kept.values()))


@cache
def _sort_of(character: str) -> tuple[bool, ...]:
    return tuple(kind.holds(character) for kind in (INT, SLUG, SEGMENT))
