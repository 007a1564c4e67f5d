"""The gaps of a template, and what each type of gap may hold."""

import re
from dataclasses import dataclass

_CHOICE = re.compile(r"[\w.~-]*[\w~-][\w.~-]*")


@dataclass(frozen=True)
class GapType:
    #: Matches the longest run of characters that the gap may hold.
    run: re.Pattern[str]
    #: Higher for a type that holds less; 0 for no type.
    narrowness: int = 0
    example: str = "example"
    #: For messages: what a value must be.
    description: str = ""
    choices: tuple[str, ...] = ()

    @property
    def is_typed(self) -> bool:
        return self.narrowness > 0

    def holds(self, value: str) -> bool:
        if self.choices:
            return value in self.choices
        return bool(value and self.run.fullmatch(value))


SEGMENT = GapType(re.compile("[^/]*"))
ANYTHING = GapType(re.compile(".*", re.DOTALL))
SLUG = GapType(re.compile("[A-Za-z0-9_-]*"), 1, description="ASCII letters, digits, '-' and '_'")
INT = GapType(re.compile("[0-9]*"), 2, example="1", description="digits")
_NAMED_TYPES = {"int": INT, "slug": SLUG}


def gap_type(written: str | None, *, may_hold_slashes: bool) -> GapType:
    """*written* is what follows the colon in ``{name:type}``."""
    if written is None and may_hold_slashes:
        return ANYTHING
    if written is None:
        return SEGMENT
    if written in _NAMED_TYPES:
        return _NAMED_TYPES[written]
    choices = tuple(written.split("|"))
    if len(choices) < 2 or not all(map(_CHOICE.fullmatch, choices)):
        raise ValueError(
            f"a gap's type is int, slug or a list of words such as en|de, not {written!r}"
        )
    return GapType(SEGMENT.run, 3, choices[0], f"one of {', '.join(choices)}", choices)


@dataclass(frozen=True)
class Gap:
    name: str
    type: GapType
    #: 0 for an untyped query value, which may be empty. Otherwise 1.
    min_length: int
    #: The literal text up to the next gap.
    literal_after: str


@dataclass(frozen=True)
class Section:
    """A template's path or one of its query values: literal text, then any number of gaps.

    It holds no percent-encoding, and nor does the text that it is matched with.
    """

    start: str
    gaps: tuple[Gap, ...]

    @property
    def literal_length(self) -> int:
        return len(self.start) + sum(len(gap.literal_after) for gap in self.gaps)

    def fits(self, text: str) -> bool:
        if not self.gaps:
            return text == self.start
        if not text.startswith(self.start):
            return False
        # Every position where the next gap could start is carried forward at once.
        # That takes linear time, where a regular expression would backtrack.
        starts = [len(self.start)]
        for gap in self.gaps[:-1]:
            starts = _starts_after(gap, text, starts)
        return _fills_the_rest(self.gaps[-1], text, starts)


def _starts_after(gap: Gap, text: str, starts: list[int]) -> list[int]:
    """In rising order, each position at which the gap and the literal after it can end."""
    literal = gap.literal_after
    if gap.type.choices:
        spans = [choice + literal for choice in gap.type.choices]
        return sorted(
            {
                start + len(span)
                for start in starts
                for span in spans
                if text.startswith(span, start)
            }
        )
    ends = []
    searched_to = -1
    for start in starts:
        if start <= searched_to:
            continue  # inside the previous run, whose ends include this start's
        run = gap.type.run.match(text, start)
        assert run is not None  # a run may be empty
        searched_to = run.end()
        limit = searched_to + len(literal)
        position = text.find(literal, start + gap.min_length, limit)
        while position >= 0:
            ends.append(position + len(literal))
            position = text.find(literal, position + 1, limit)
    return ends


def _fills_the_rest(gap: Gap, text: str, starts: list[int]) -> bool:
    """Whether the last gap and its literal reach from one of *starts* to the end of *text*."""
    if not text.endswith(gap.literal_after):
        return False
    end = len(text) - len(gap.literal_after)
    starts = [start for start in starts if start + gap.min_length <= end]
    if gap.type.choices:
        return any(text[start:end] in gap.type.choices for start in starts)
    # If the gap can hold the text from any start, it can hold it from the last one.
    return bool(starts) and gap.type.run.fullmatch(text, starts[-1], end) is not None
