"""A surface's ``accept``: the rules that its author knows to overlap it."""

from collections.abc import Hashable, Iterable

from .._robotstxt.groups import Group, Rule, as_rule
from .._robotstxt.lines import Line, read_lines
from .._robotstxt.patterns import Glob, pattern_globs, rule_globs, spelled
from .._text import shown

_PATH_RULES = ("allow", "disallow")
_RESERVATIONS = ("signal", "usage")
_EXAMPLE = '["Disallow: /*draft"]'


def checked_accept(accept: object, *, allowed: bool) -> tuple[str, ...]:
    """The user's value as a tuple. Raises ValueError, saying what is wrong with it."""
    if accept is None:
        return ()
    if not isinstance(accept, list | tuple | set | frozenset):
        raise ValueError(f"accept must be a list of rules, such as {_EXAMPLE}, not {accept!r}")
    for text in accept:
        line = _rule_line(text)
        if line is None:
            raise ValueError(
                f"accept holds {shown(repr(text))}, which is not one Allow, Disallow, "
                f"Content-Signal or Content-Usage line; write it as the site does: {_EXAMPLE}"
            )
        if line.kind in _PATH_RULES and (line.kind == "allow") == allowed:
            raise ValueError(
                f"accept holds {shown(repr(text))}, which agrees with allowed={allowed}; "
                "list only the rules that go against the declaration"
            )
    return tuple(accept)


class AcceptedRules:
    """Recognises the accepted rules in a file, however either side has spelled them."""

    def __init__(self, texts: Iterable[str]) -> None:
        lines = filter(None, map(_rule_line, texts))
        self._meanings = frozenset(map(_meaning, lines))

    def __contains__(self, rule: Rule | None) -> bool:
        if rule is None or not self._meanings:
            return False
        line = _rule_line(rule.text)
        return line is not None and _meaning(line) in self._meanings

    def covers(self, group: Group, url: str) -> bool:
        """Whether accepted rules decide the verdict on *url*."""
        is_accepted = [rule in self for rule in _deciding_rules(group, url)]
        if group.permits(url):
            return any(is_accepted)
        # The rules and each reservation can refuse a URL alone, so all that do must be accepted.
        return all(is_accepted)

    def rule_to_report(self, group: Group, url: str) -> Rule | None:
        """The first rule behind the verdict on *url* that is not accepted."""
        for rule in _deciding_rules(group, url):
            if rule is not None and rule not in self:
                return rule
        return None

    def globs_in(self, group: Group) -> list[set[Glob]]:
        """For the rules and for each reservation, the globs that come from accepted lines."""
        layers = [group.rules, *(layer.lines for layer in group.layers)]
        return [self._globs_among(lines) for lines in layers]

    def _globs_among(self, lines: list[Line]) -> set[Glob]:
        if not self._meanings:
            return set()
        accepted = (line for line in lines if _meaning(line) in self._meanings)
        return {glob for line in accepted for glob in _globs(line)}


def _rule_line(text: object) -> Line | None:
    """*text* as a robots.txt would be read, if it is exactly one rule."""
    if not isinstance(text, str) or "\n" in text.strip() or "\r" in text.strip():
        return None
    line = next(iter(read_lines(text.encode(errors="replace"))), None)
    if line is None or not line.value or line.kind not in (*_PATH_RULES, *_RESERVATIONS):
        return None
    return line


def _meaning(line: Line) -> Hashable:
    """Equal for two spellings of one rule. A path keeps its letter case, as it does in a URL."""
    if line.kind in _PATH_RULES:
        return line.kind, spelled(line.value, is_pattern=True)
    path = _reserved_path(line)
    statements = "".join(line.value.removeprefix(path).lower().split()).split(",")
    return line.kind, spelled(path, is_pattern=True), frozenset(statements)


def _deciding_rules(group: Group, url: str) -> list[Rule | None]:
    """The deciding rule of each layer that gives *url* its verdict. None where no rule is known."""
    verdict = group.permits(url)
    rules = []
    if group.allows(url) == verdict:
        rules.append(group.rule_for(url))
    for layer in group.layers:
        index = layer.paths.deciding(url)
        if index is not None and (layer.paths.refusing(url) is None) == verdict:
            rules.append(as_rule(layer.lines[index]))
    return rules


def _globs(line: Line) -> list[Glob]:
    if line.kind in _PATH_RULES:
        return rule_globs(line.value, line.kind == "allow")
    # A reservation can say yes to one purpose and no to another. A layer holds only one of these.
    path = _reserved_path(line) or "/"
    return pattern_globs(path, allow=True) + pattern_globs(path, allow=False)


def _reserved_path(line: Line) -> str:
    """Empty if the reservation is for the whole site."""
    if line.value.startswith("/"):
        return line.value.split()[0]
    return ""
