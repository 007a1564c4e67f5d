"""Whether a more specific template matches the URL that the search is building.

Such a URL belongs to the other surface, so it is no witness for this one.
"""

from collections.abc import Callable
from functools import cache

from .gaps import Section
from .template import PATH, Template

#: For each reader, the nodes that it has reached.
ClaimState = tuple[frozenset[int], ...]
_CharacterTest = Callable[[str], object]
_START = 0


class _Reader:
    """An automaton that reads one section of our URL, to see if it fits another template's."""

    def __init__(self, theirs: Section, section_number: int) -> None:
        self.section_number = section_number
        #: The characters that the section names, which the search must therefore try.
        self.characters: set[str] = set()
        #: For each node, the tests that lead on from it, and where to.
        self._edges: list[list[tuple[_CharacterTest, int]]] = [[]]
        nodes = self._add_literal({_START}, theirs.start)
        for gap in theirs.gaps:
            if gap.type.choices:
                nodes = set().union(*(self._add_literal(nodes, word) for word in gap.type.choices))
            elif gap.min_length:
                nodes = {self._add_run(nodes, gap.type.run.fullmatch)}
            else:
                nodes = nodes | {self._add_run(nodes, gap.type.run.fullmatch)}
            nodes = self._add_literal(nodes, gap.literal_after)
        self.ends = nodes
        self.after = cache(self._after)

    def _add_node(self, sources: set[int], test: _CharacterTest) -> int:
        node = len(self._edges)
        self._edges.append([])
        for source in sources:
            self._edges[source].append((test, node))
        return node

    def _add_run(self, sources: set[int], test: _CharacterTest) -> int:
        """A node for one or more characters that pass the test."""
        node = self._add_node(sources, test)
        self._edges[node].append((test, node))
        return node

    def _add_literal(self, sources: set[int], text: str) -> set[int]:
        self.characters.update(text)
        for character in text:
            sources = {self._add_node(sources, character.__eq__)}
        return sources

    def _after(self, nodes: frozenset[int], text: str) -> frozenset[int]:
        for character in text:
            edges = (edge for node in nodes for edge in self._edges[node])
            nodes = frozenset(target for test, target in edges if test(character))
        return nodes


class Claims:
    def __init__(self, ours: Template, more_specific: list[Template]) -> None:
        self._readers: list[_Reader] = []
        #: For each template and each of its sections, the indexes of that section's readers.
        #: A parameter has several readers if our template repeats its name, and one must fit.
        self._claims: list[list[list[int]]] = []
        for theirs in more_specific:
            if _can_overlap(ours, theirs):
                self._claims.append(self._add_readers(ours, theirs))
        self.start: ClaimState = (frozenset({_START}),) * len(self._readers)
        self.characters: set[str] = set().union(*(reader.characters for reader in self._readers))

    def after(self, state: ClaimState, section_number: int | None, text: str) -> ClaimState:
        """The state once *text* is added to that section of our URL."""
        following = list(state)
        for index, reader in enumerate(self._readers):
            if state[index] and reader.section_number == section_number:
                following[index] = reader.after(state[index], text)
        return tuple(following)

    def is_claimed(self, state: ClaimState) -> bool:
        def fits(index: int) -> bool:
            return not state[index].isdisjoint(self._readers[index].ends)

        return any(all(any(map(fits, readers)) for readers in claim) for claim in self._claims)

    def _add_readers(self, ours: Template, theirs: Template) -> list[list[int]]:
        claim = [[self._add_reader(theirs.path, PATH)]]
        for name, value in theirs.query:
            numbers = [number for number, (own, _) in enumerate(ours.query) if own == name]
            claim.append([self._add_reader(value, number) for number in numbers])
        return claim

    def _add_reader(self, theirs: Section, section_number: int) -> int:
        self._readers.append(_Reader(theirs, section_number))
        return len(self._readers) - 1


def _can_overlap(ours: Template, theirs: Template) -> bool:
    """False if they plainly match no URL that we build."""
    our_parameters = {name for name, _ in ours.query}
    if any(name not in our_parameters for name, _ in theirs.query):
        return False
    one, other = ours.path.start, theirs.path.start
    return one.startswith(other) or other.startswith(one)
