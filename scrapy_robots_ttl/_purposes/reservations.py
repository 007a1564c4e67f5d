"""What a robots.txt reserves against a crawl's purposes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .._robotstxt.groups import Layer
from .._robotstxt.lines import Line
from .._robotstxt.patterns import Paths, pattern_globs, rule_globs, spelled
from .._settings.words import Purpose, UsagePolicy
from .labels import LABELS, VENDOR_TOKENS, Answers, statement

#: The name of the signal that each kind of line carries.
_SIGNALS = {"signal": "content-signal", "usage": "content-usage"}


class _SignalLine(NamedTuple):
    line: Line
    #: Empty if the line names none.
    path: str
    statement: Answers

    def permits(self, purpose: Purpose) -> bool:
        return self.statement.says.get(purpose, True)


class Reservations:
    """Reads them for a Group, from its signal lines and from other agents' groups."""

    def __init__(self, policy: UsagePolicy) -> None:
        self._purposes, self._also_obey = policy.purposes, policy.also_obey
        shared = [token for token, on in LABELS["user-agent"].items() if on & policy.purposes]
        self._obeyed = sorted({*shared, *policy.also_obey}) if policy.purposes else []
        self.agents = frozenset([*LABELS["user-agent"], *VENDOR_TOKENS, *policy.also_obey])

    def layers(
        self, records: Sequence[Line], rules_by_agent: Mapping[str, list[Line]]
    ) -> tuple[Layer, ...]:
        layers = list(_signal_layers(records, self._purposes))
        for token in filter(rules_by_agent.__contains__, self._obeyed):
            rules = rules_by_agent[token]
            paths = Paths(rule_globs(line.value, line.kind == "allow") for line in rules)
            noes = [line for line in rules if line.kind == "disallow"]
            layers.append(Layer(paths, rules, noes, token if token in self._also_obey else None))
        return tuple(layer for layer in layers if layer.noes)

    def malformed(self, records: Sequence[Line]) -> tuple[Line, ...]:
        signals = (_parse(line) for line in records if line.kind in _SIGNALS)
        return tuple(signal.line for signal in signals if signal.statement.is_malformed)


def _parse(line: Line) -> _SignalLine:
    path = ""
    if line.value.startswith("/"):
        path = line.value.split(None, 1)[0]
    text = line.value.removeprefix(path).lstrip()
    return _SignalLine(line, path, statement(_SIGNALS[line.kind], text))


def _signal_layers(records: Sequence[Line], purposes: frozenset[Purpose]) -> Iterator[Layer]:
    for kind in _SIGNALS:
        signals = [_parse(line) for line in records if line.kind == kind]
        for purpose in sorted(purposes):
            relevant = [signal for signal in signals if _bears_on(signal, purpose)]
            if relevant:
                yield _signal_layer(_one_for_each_path(relevant, purpose), purpose)


def _bears_on(signal: _SignalLine, purpose: Purpose) -> bool:
    """A longer Content-Usage rule replaces a shorter one whole; Content-Signal, key by key."""
    if signal.line.kind == "usage":
        return bool(signal.statement.says)
    return purpose in signal.statement.says


def _one_for_each_path(signals: list[_SignalLine], purpose: Purpose) -> list[_SignalLine]:
    """Of several lines for one path, however it is spelled, a no wins."""
    by_path: dict[str, _SignalLine] = {}
    for signal in signals:
        path = spelled(signal.path, is_pattern=True)
        if path not in by_path or by_path[path].permits(purpose):
            by_path[path] = signal
    if "/" in by_path:
        by_path.pop("", None)  # it covers the same URLs, and is the shorter
    return list(by_path.values())


def _signal_layer(signals: list[_SignalLine], purpose: Purpose) -> Layer:
    return Layer(
        Paths(pattern_globs(signal.path or "/", signal.permits(purpose)) for signal in signals),
        lines=[signal.line for signal in signals],
        noes=[signal.line for signal in signals if not signal.permits(purpose)],
    )
