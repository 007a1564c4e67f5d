"""Whether a glob matches any URL of a template. Most rules fail this, and need no search."""

from collections import defaultdict
from itertools import count

from .steps import Step

_START = 0
_NON_ASCII_BYTES = [f"%{byte:X}" for byte in range(128, 256)]


class Reach:
    """An automaton whose paths spell all the URLs of a template. Its nodes are numbers."""

    def __init__(self, steps: list[Step]) -> None:
        #: For each node and character, the nodes that follow.
        self._edges: defaultdict[int, dict[str, set[int]]] = defaultdict(dict)
        self._new_nodes = count(_START + 1)
        #: Results of _after. The rules of a file mostly begin alike.
        self._known_moves: dict[tuple[frozenset[int], str], frozenset[int]] = {}
        nodes = {_START}
        for step in steps:
            nodes = self._add_step(nodes, step)
        self._ends = nodes

    def can_match(self, glob: str) -> bool:
        nodes = frozenset({_START})
        for character in glob:
            move = (nodes, character)
            if move not in self._known_moves:
                self._known_moves[move] = self._after(nodes, character)
            nodes = self._known_moves[move]
            if not nodes:
                return False
        return not nodes.isdisjoint(self._ends)

    def _add_step(self, before: set[int], step: Step) -> set[int]:
        """Returns the nodes at which the step can end."""
        end = next(self._new_nodes)
        sources = set(before)
        if step.repeats:
            sources.add(end)
        spellings = [token.spelled for token in step.tokens if token.spelled]
        if step.is_untyped_gap:
            spellings += _NON_ASCII_BYTES
        # Spellings that begin alike, as "%20" and "%21" do, share the nodes of that beginning.
        node_after: defaultdict[str, int] = defaultdict(lambda: next(self._new_nodes))
        for spelling in spellings:
            nodes = sources
            for length, character in enumerate(spelling[:-1], 1):
                inner = node_after[spelling[:length]]
                self._connect(nodes, character, inner)
                nodes = {inner}
            self._connect(nodes, spelling[-1], end)
        if step.may_be_empty:
            return before | {end}
        return {end}

    def _connect(self, sources: set[int], character: str, target: int) -> None:
        for source in sources:
            self._edges[source].setdefault(character, set()).add(target)

    def _after(self, nodes: frozenset[int], character: str) -> frozenset[int]:
        if character == "*":
            return self._all_after(nodes)
        return frozenset().union(*(self._edges[node].get(character, ()) for node in nodes))

    def _all_after(self, nodes: frozenset[int]) -> frozenset[int]:
        reached = set(nodes)
        unvisited = list(nodes)
        while unvisited:
            new = set().union(*self._edges[unvisited.pop()].values()) - reached
            reached |= new
            unvisited += new
        return frozenset(reached)
