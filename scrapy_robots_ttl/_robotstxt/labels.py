"""Purposes, each signal's labels for them, and what a robots.txt reserves against them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import http_sf

from .._text import Word
from .lines import Line
from .patterns import Paths, pattern_globs, rule_globs, spelled


class Purpose(Word):
    SEARCH = "search"
    AI_INPUT = "ai-input"
    AI_TRAIN = "ai-train"


_SEARCH = {Purpose.SEARCH}
_INPUT = {Purpose.AI_INPUT}
_TRAIN = {Purpose.AI_TRAIN}
_AI = _INPUT | _TRAIN

#: For each signal, the purposes that each of its labels bears on.
LABELS: dict[str, dict[str, set[Purpose]]] = {
    "content-usage": {"search": _SEARCH, "ai-use": _INPUT, "train-ai": _TRAIN},
    "content-signal": {"search": _SEARCH, "ai-input": _INPUT, "ai-train": _TRAIN},
    "user-agent": {"__usage_ai-training": _TRAIN},
    "tdm-reservation": {"1": _AI},
    "robots": {
        "noindex": _SEARCH,
        "none": _SEARCH,
        "unavailable_after": _SEARCH,
        "noimageindex": _SEARCH,
        "noai": _AI,
        "noml": _AI,
        "noimageai": _AI,
        "ai-training:disallow": _TRAIN,
        "ai-grounding:disallow": _INPUT,
    },
    "rsl": {
        "all": _SEARCH | _AI,
        "search": _SEARCH,
        "ai-all": _AI,
        "ai-input": _INPUT,
        "ai-train": _TRAIN,
        # Older documents borrow the words of Content-Usage.
        "ai-use": _INPUT,
        "train-ai": _TRAIN,
        "ai-index": _INPUT,
        "ai-summarize": _INPUT,
        "train-genai": _TRAIN,
    },
}
#: The RSL labels for a part of a purpose. A no to the part is a no to it; a yes is not enough.
PARTIAL_LABELS = frozenset(["ai-index", "ai-summarize", "train-genai"])
#: The robots labels that count only on an image.
IMAGE_LABELS = frozenset(["noimageai", "noimageindex"])
#: The robots labels that keep a page out of search results.
INDEXING_LABELS = frozenset(["noindex", "none", "unavailable_after"])
#: Each addresses one vendor, so it is reported, and obeyed only through ROBOTS_TTL_ALSO_OBEY.
VENDOR_TOKENS = ("gptbot", "claudebot", "google-extended", "applebot-extended", "ccbot")

_PAIR = re.compile(r"([\w-]{1,40})[ \t]*[=:][ \t]*\"?(\w*)")
#: Content-Signal's key "use". Only "full" includes training.
_USE = re.compile(r"(?<![\w-])use[ \t]*[=:][ \t]*\"?(immediate|reference|full)\b")
_STRICT_ANSWERS = {"y": True, "n": False}
_LENIENT_ANSWERS = {**_STRICT_ANSWERS, "yes": True, "no": False}
#: The name of the signal that each kind of line carries.
_SIGNALS = {"signal": "content-signal", "usage": "content-usage"}

#: A label and its answer: True for a yes, False for a no, None for anything else.
_Answer = tuple[str, bool | None]


class UsagePolicy(NamedTuple):
    """What a crawl is for, and the other crawlers' tokens whose groups it obeys for that."""

    purposes: frozenset[Purpose] = frozenset()
    also_obey: frozenset[str] = frozenset()

    @property
    def tokens(self) -> list[str]:
        """The agents whose groups say what is reserved against the purposes."""
        if not self.purposes:
            return []
        shared = [token for token, on in LABELS["user-agent"].items() if on & self.purposes]
        return sorted({*shared, *self.also_obey})


class Statement(NamedTuple):
    #: True for a yes. A purpose that is missing is unknown.
    says: dict[Purpose, bool]
    is_malformed: bool


def statement(signal: str, text: str) -> Statement:
    """*signal* is content-usage, which is read strictly, or content-signal, leniently."""
    parse = _strictly if signal == "content-usage" else _leniently
    answers = parse(text)
    says: dict[Purpose, bool] = {}
    has_bad_value = False
    for label, answer in answers:
        for purpose in LABELS[signal].get(label, ()):
            if answer is None:
                has_bad_value = True
            else:
                says[purpose] = answer and says.get(purpose, True)
    uses = _USE.findall(text.lower()) if signal == "content-signal" else []
    if set(uses) - {"full"}:
        says.setdefault(Purpose.AI_TRAIN, False)
    return Statement(says, is_malformed=has_bad_value or not (says or uses))


def _strictly(text: str) -> list[_Answer]:
    try:
        members = http_sf.parse(text.encode(errors="replace"), tltype="dictionary")
    except ValueError:
        return []
    assert isinstance(members, dict)
    return [(label, _strict_answer(member)) for label, member in members.items()]


def _strict_answer(member: object) -> bool | None:
    # A quoted "n" equals the token n, and must not count.
    if isinstance(member, tuple) and isinstance(member[0], http_sf.Token):
        return _STRICT_ANSWERS.get(str(member[0]))
    return None


def _leniently(text: str) -> list[_Answer]:
    return [(label, _LENIENT_ANSWERS.get(value)) for label, value in _PAIR.findall(text.lower())]


class Layer(NamedTuple):
    """One mechanism's answer for one purpose, as Allow and Disallow rules: a no disallows."""

    paths: Paths
    #: The line behind each rule of *paths*.
    lines: list[Line]
    #: Those of the lines that say no.
    noes: list[Line]


class _SignalLine(NamedTuple):
    line: Line
    #: Empty if the line names none.
    path: str
    statement: Statement

    def permits(self, purpose: Purpose) -> bool:
        return self.statement.says.get(purpose, True)


def reserving_layers(
    records: Sequence[Line], rules_by_agent: Mapping[str, list[Line]], policy: UsagePolicy
) -> tuple[Layer, ...]:
    """A layer for each signal, and each other agent's group, that says no somewhere."""
    if not policy.purposes:
        return ()
    layers = list(_signal_layers(records, policy.purposes))
    for token in policy.tokens:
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
