"""What a robots.txt reserves against a purpose, and for which paths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .labels import Purpose, Statement, UsagePolicy, statement
from .lines import Line
from .paths import Paths
from .patterns import pattern_globs, rule_globs, spelled

#: The name of the signal that each kind of line carries.
_SIGNALS = {"signal": "content-signal", "usage": "content-usage"}


@dataclass(frozen=True)
class Layer:
    """One mechanism's answer for one purpose, as Allow and Disallow rules: a no disallows."""

    paths: Paths
    #: The line behind each rule of *paths*.
    lines: list[Line]
    #: Those of the lines that say no.
    noes: list[Line]


@dataclass(frozen=True)
class _SignalLine:
    line: Line
    #: Empty if the line names none.
    path: str
    statement: Statement

    def permits(self, purpose: Purpose) -> bool:
        return self.statement.says.get(purpose, True)


def reserving_layers(
    records: Sequence[Line], rules_by_agent: Mapping[str, list[Line]], stance: UsagePolicy
) -> tuple[Layer, ...]:
    """A layer for each signal, and each other agent's group, that says no somewhere."""
    if not stance.purposes:
        return ()
    layers = list(_signal_layers(records, stance.purposes))
    for token in stance.tokens:
        if token in rules_by_agent:
            layers.append(_group_layer(rules_by_agent[token]))
    return tuple(layer for layer in layers if layer.noes)


def malformed(records: Sequence[Line]) -> list[Line]:
    signals = (_parse(line) for line in records if line.kind in _SIGNALS)
    return [signal.line for signal in signals if signal.statement.is_malformed]


def _parse(line: Line) -> _SignalLine:
    path = ""
    if line.value.startswith("/"):
        path = line.value.split(None, 1)[0]
    text = line.value.removeprefix(path).lstrip()
    return _SignalLine(line, path, statement(_SIGNALS[line.kind], text))


def _group_layer(rules: list[Line]) -> Layer:
    paths = Paths(rule_globs(line.value, line.kind == "allow") for line in rules)
    return Layer(paths, rules, [line for line in rules if line.kind == "disallow"])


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
