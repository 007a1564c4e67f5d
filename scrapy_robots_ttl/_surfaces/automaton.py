"""Matching text with a template in linear time, where a regular expression could backtrack."""

from collections.abc import Callable, Iterable
from functools import lru_cache

#: The nodes that the text so far has reached. It is empty once the text cannot match.
Nodes = frozenset[int]
START: Nodes = frozenset({0})
_CharacterTest = Callable[[str], object]


class Automaton:
    """It is built from left to right, so no edge leads to an earlier node."""

    def __init__(self) -> None:
        #: The characters that its words are made of.
        self.characters: set[str] = set()
        self._edges: list[list[tuple[_CharacterTest, int]]] = [[]]
        self._ends = START
        self._move = lru_cache(maxsize=2048)(self._find_move)

    def add_one_of(self, words: Iterable[str]) -> None:
        ends: set[int] = set()
        for word in words:
            nodes = self._ends
            for character in word:
                nodes = self._add_node(nodes, character.__eq__)
            ends |= nodes
            self.characters.update(word)
        self._ends = frozenset(ends)

    def add_run(self, test: _CharacterTest, *, may_be_empty: bool) -> None:
        """Any number of characters that pass the test."""
        (node,) = run = self._add_node(self._ends, test)
        self._edges[node].append((test, node))
        self._ends = self._ends | run if may_be_empty else run

    def after(self, nodes: Nodes, text: Iterable[str | None]) -> Nodes:
        """None among the characters stands for any text."""
        for character in text:
            if not nodes:
                break
            nodes = self._move(nodes, character)
        return nodes

    def is_end(self, nodes: Nodes) -> bool:
        return not nodes.isdisjoint(self._ends)

    def matches(self, text: Iterable[str | None]) -> bool:
        return self.is_end(self.after(START, text))

    def _add_node(self, sources: Nodes, test: _CharacterTest) -> Nodes:
        node = len(self._edges)
        self._edges.append([])
        for source in sources:
            self._edges[source].append((test, node))
        return frozenset({node})

    def _find_move(self, nodes: Nodes, character: str | None) -> Nodes:
        if character is not None:
            edges = (edge for node in nodes for edge in self._edges[node])
            return frozenset(target for test, target in edges if test(character))
        # Any text can lead to every later node. Edges lead forward, so one pass finds them.
        for node, its_edges in enumerate(self._edges):
            if node in nodes:
                nodes = nodes.union(target for _, target in its_edges)
        return nodes
