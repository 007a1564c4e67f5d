"""The difference in meaning between two copies of a robots.txt."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from .groups import Group, Rule, as_rule
from .lines import RULE_KINDS, Line
from .patterns import pattern_globs

#: Hashing a large group is slow, and the answer never changes.
_MEANINGS: "WeakKeyDictionary[Group, int]" = WeakKeyDictionary()


@dataclass(frozen=True)
class RulesChange:
    """Lines that now apply to our agent, and lines that no longer do."""

    __module__ = "scrapy_robots_ttl"

    origin: str
    added: tuple[Rule, ...]
    removed: tuple[Rule, ...]
    #: By the name of each surface that the change touches, a URL whose verdict it turned.
    surfaces: Mapping[str, str] = field(default_factory=dict, compare=False)


def compare(origin: str, before: Group, after: Group) -> RulesChange | None:
    if before is after:
        return None
    old, new = _meanings(before), _meanings(after)
    if old.keys() == new.keys():
        return None
    return RulesChange(origin, added=_only_in(new, old), removed=_only_in(old, new))


def meaning_of(group: Group) -> int:
    """The same for two groups between which :func:`compare` finds no change."""
    if group not in _MEANINGS:
        _MEANINGS[group] = hash(frozenset(_meanings(group)))
    return _MEANINGS[group]


def _only_in(these: dict[Hashable, Line], those: dict[Hashable, Line]) -> tuple[Rule, ...]:
    return tuple(map(as_rule, sorted(line for key, line in these.items() if key not in those)))


def _meanings(group: Group) -> dict[Hashable, Line]:
    """Each line of the group, under a key that its other spellings share."""
    meanings: dict[Hashable, Line] = {}
    for line in group.rules:
        meanings.setdefault(_rule_meaning(line), line)
    for line in group.records:
        meanings.setdefault(_record_meaning(line), line)
    for layer in group.layers:
        for line in layer.lines:
            if line.kind in RULE_KINDS:  # of another agent's group, obeyed for the purpose
                meanings.setdefault(("for the purpose", _rule_meaning(line)), line)
    if group.delay_line is not None:
        meanings[group.delay] = group.delay_line
    return meanings


def _rule_meaning(line: Line) -> Hashable:
    return tuple(pattern_globs(line.value, line.kind == "allow"))


def _record_meaning(line: Line) -> Hashable:
    if line.kind == "license":
        return line.kind, line.value
    name = line.text.removesuffix(line.value).rstrip(": \t").lower()
    value = "".join(line.value.split())
    if line.kind != "usage":  # only Content-Usage is case-sensitive
        value = value.lower()
    return name, frozenset(value.split(","))
