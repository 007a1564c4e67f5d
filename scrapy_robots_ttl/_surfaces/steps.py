"""A template as the search builds it: a row of steps, each with the tokens that it can add."""

import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import quote

from .._robotstxt.patterns import spelled
from .gaps import INT, SEGMENT, SLUG, Gap, GapType
from .template import ESCAPED_SLASH, PATH, Piece, Template

_ASCII = bytes(range(1, 128)).decode()
#: In the order in which they are tried, so that a witness looks like a real URL.
_CHARACTERS = list(dict.fromkeys("a1" + string.ascii_letters + string.digits + "-_" + _ASCII))


@dataclass(frozen=True, slots=True)
class Token:
    """A literal of the template, or a word or a character in a gap."""

    #: As it is given to ``Surface.url()``. Empty for a literal.
    value: str
    #: As templates match it.
    decoded: str
    #: As robots.txt patterns match it.
    spelled: str
    #: For a character: which of the gap types INT, SLUG and SEGMENT can hold it.
    fits: tuple[bool, ...] = ()


@dataclass(frozen=True, slots=True)
class Step:
    tokens: tuple[Token, ...]
    #: PATH, or the number of the query parameter whose value this is; else None.
    section_number: int | None
    gap: Gap | None = None
    #: True if it takes any number of characters, False if it takes exactly one token.
    repeats: bool = False

    @property
    def is_untyped_gap(self) -> bool:
        return self.gap is not None and not self.gap.type.is_typed

    @property
    def may_be_empty(self) -> bool:
        if self.gap is None:
            return not self.tokens[0].spelled
        return self.gap.min_length == 0


def steps_of(template: Template, example: Mapping[str, object]) -> list[Step]:
    return [_step(piece, example) for piece in template.pieces]


def character_token(character: str, keeps_slashes: bool = False, in_path: bool = False) -> Token:
    decoded = character
    quoted = quote(character, safe="")
    if character == "/" and keeps_slashes:
        quoted = "/"
    elif character == "/" and in_path:
        decoded = ESCAPED_SLASH
    fits = tuple(kind.holds(decoded) for kind in (INT, SLUG, SEGMENT))
    return Token(character, decoded, spelled(quoted), fits)


def _step(piece: Piece, example: Mapping[str, object]) -> Step:
    gap = piece.gap
    if gap is None:
        return Step((Token("", piece.decoded, spelled(piece.quoted)),), piece.section_number)
    if gap.type.choices:
        words = tuple(Token(word, word, spelled(quote(word))) for word in gap.type.choices)
        return Step(words, piece.section_number, gap)
    if not gap.type.is_typed and INT.holds(str(example.get(gap.name, ""))):
        # The example is a number, so rules about other text are unlikely to matter.
        gap = replace(gap, type=INT, min_length=1)
    characters = _characters(gap.type, piece.keeps_slashes, piece.section_number == PATH)
    return Step(characters, piece.section_number, gap, repeats=True)


@cache
def _characters(kind: GapType, keeps_slashes: bool, in_path: bool) -> tuple[Token, ...]:
    return tuple(
        character_token(character, keeps_slashes, in_path)
        for character in _CHARACTERS
        if not kind.is_typed or kind.holds(character)
    )
