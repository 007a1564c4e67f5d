"""What a robots.txt reserves against a crawl's purposes."""

from collections.abc import Mapping, Sequence

from .._robotstxt.groups import Layer
from .._robotstxt.lines import Line
from .._robotstxt.patterns import Paths, pattern_globs, rule_globs, spelled
from .._settings.words import Purpose, UsagePolicy
from .labels import LABELS, VENDOR_TOKENS, Answers, statement

#: The name of the signal that each kind of line carries.
_SIGNALS = {"signal": "content-signal", "usage": "content-usage"}


class Reservations:
    """Reads them for a Group, from its signal lines and from other agents' groups."""

    def __init__(self, policy: UsagePolicy) -> None:
        self._purposes, self._also_obey = policy.purposes, policy.also_obey
        shared = [token for token, on in LABELS["user-agent"].items() if on & policy.purposes]
        self._obeyed = sorted({*shared, *policy.also_obey}) if policy.purposes else []
        #: The other agents whose groups it looks at.
        self.agents = frozenset([*LABELS["user-agent"], *VENDOR_TOKENS, *policy.also_obey])

    def layers(
        self, records: Sequence[Line], rules_by_agent: Mapping[str, list[Line]]
    ) -> tuple[Layer, ...]:
        """A layer for each signal, and each other agent's group, that says no somewhere."""
        layers = []
        for kind in _SIGNALS:
            signals = [(line, *_parse(line)) for line in records if line.kind == kind]
            if signals:
                layers += [_signal_layer(signals, purpose) for purpose in sorted(self._purposes)]
        for token in filter(rules_by_agent.__contains__, self._obeyed):
            rules = rules_by_agent[token]
            paths = Paths(rule_globs(line.value, line.kind == "allow") for line in rules)
            noes = [line for line in rules if line.kind == "disallow"]
            layers.append(Layer(paths, rules, noes, token if token in self._also_obey else None))
        return tuple(layer for layer in layers if layer.noes)

    def malformed(self, records: Sequence[Line]) -> tuple[Line, ...]:
        return tuple(one for one in records if one.kind in _SIGNALS and _parse(one)[1].is_malformed)


def _parse(line: Line) -> tuple[str, Answers]:
    """The path, which is empty if the line names none, and what it says of that."""
    path = line.value.split(None, 1)[0] if line.value.startswith("/") else ""
    return path, statement(_SIGNALS[line.kind], line.value.removeprefix(path).lstrip())


def _signal_layer(signals: list[tuple[Line, str, Answers]], purpose: Purpose) -> Layer:
    by_path: dict[str, tuple[Line, str, bool]] = {}
    for line, path, (says, _) in signals:
        # A longer Content-Usage rule replaces a shorter one whole; Content-Signal, key by key.
        bears_on_purpose = bool(says) if line.kind == "usage" else purpose in says
        # Of several lines for one path, however it is spelled, a no wins.
        key = spelled(path, is_pattern=True)
        has_no = key in by_path and not by_path[key][2]
        if bears_on_purpose and not has_no:
            by_path[key] = line, path or "/", says.get(purpose, True)
    if "/" in by_path:
        by_path.pop("", None)  # it covers the same URLs, and is the shorter
    return Layer(
        Paths(pattern_globs(path, permits) for _, path, permits in by_path.values()),
        lines=[line for line, _, _ in by_path.values()],
        noes=[line for line, _, permits in by_path.values() if not permits],
    )
