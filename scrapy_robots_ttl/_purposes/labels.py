"""Each signal's labels for the purposes, and what a statement made of them says."""

import re
from typing import Any, NamedTuple

import http_sf

from .._robotstxt.groups import TRAINING_TOKEN
from .._settings.words import Purpose

_SEARCH = {Purpose.SEARCH}
_INPUT = {Purpose.AI_INPUT}
_TRAIN = {Purpose.AI_TRAIN}
_AI = _INPUT | _TRAIN

#: For each signal, the purposes that each of its labels bears on.
LABELS: dict[str, dict[str, set[Purpose]]] = {
    "content-usage": {"search": _SEARCH, "ai-use": _INPUT, "train-ai": _TRAIN},
    "content-signal": {"search": _SEARCH, "ai-input": _INPUT, "ai-train": _TRAIN},
    "user-agent": {TRAINING_TOKEN: _TRAIN},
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
_ANSWERS = {**_STRICT_ANSWERS, "yes": True, "no": False}


class Answers(NamedTuple):
    #: True for a yes. A purpose that is missing is unknown.
    says: dict[Purpose, bool]
    is_malformed: bool


def statement(signal: str, text: str) -> Answers:
    """*signal* is content-usage, which is read strictly, or content-signal, leniently."""
    if signal == "content-usage":
        answers, uses = _strictly(text), []
    else:
        answers = [(label, _ANSWERS.get(word)) for label, word in _PAIR.findall(text.lower())]
        uses = _USE.findall(text.lower())
    says: dict[Purpose, bool] = {}
    has_bad_value = False
    for label, answer in answers:
        for purpose in LABELS[signal].get(label, ()):
            if answer is None:
                has_bad_value = True
            else:
                says[purpose] = answer and says.get(purpose, True)
    if set(uses) - {"full"}:
        says.setdefault(Purpose.AI_TRAIN, False)
    return Answers(says, is_malformed=has_bad_value or not (says or uses))


def _strictly(text: str) -> list[tuple[str, bool | None]]:
    """Each label with its answer: True for a yes, False for a no, None for anything else."""
    try:
        members: Any = http_sf.parse(text.encode(errors="replace"), tltype="dictionary")
    except ValueError:
        return []
    # A quoted "n" equals the token n, and must not count.
    return [
        (label, _STRICT_ANSWERS.get(str(value)) if isinstance(value, http_sf.Token) else None)
        for label, (value, _) in members.items()
    ]
