"""The witness search's own model of patterns. The real verdict confirms what it finds."""

from collections.abc import Sequence

from .._robotstxt.groups import Group
from .._robotstxt.patterns import Glob

__all__ = ["DEFAULT", "Glob", "Matcher", "globs_of", "matches"]

#: What decides a URL that no rule matches.
DEFAULT = Glob(-1, True, "*")
#: /robots.txt is always allowed, as if by a rule longer than any other.
_ROBOTS_TXT = [Glob(1 << 40, True, glob) for glob in ("/robots.txt", "/robots.txt%3F*")]


def globs_of(group: Group) -> list[list[Glob]]:
    """The rules, and each reservation. A URL is permitted if every layer allows it."""
    layers = [group.paths, *(layer.paths for layer in group.layers)]
    return [[*dict.fromkeys(paths.globs()), *_ROBOTS_TXT, DEFAULT] for paths in layers]


def matches(glob: str, target: str) -> bool:
    """Without a regular expression, which many stars would make backtrack for seconds."""
    if "*" not in glob:
        return glob == target
    first, *middle, last = glob.split("*")
    if not target.startswith(first):
        return False
    position = len(first)
    for part in middle:
        position = target.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return target.endswith(last, position)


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
