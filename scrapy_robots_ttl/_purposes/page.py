"""What a response reserves, in its headers and its meta tags."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone

from .._rules.outcome import http_date
from .._settings.words import Purpose
from .labels import IMAGE_LABELS, INDEXING_LABELS, LABELS, statement
from .tags import Signal as Signal

HEADERS = ("Content-Usage", "Content-Signal", "Content-Signals", "X-Robots-Tag", "tdm-reservation")

#: They are followed by a colon, and are not the name of a crawler.
_WITH_VALUES = (
    "max-snippet",
    "max-image-preview",
    "max-video-preview",
    "unavailable_after",
    "ai-training",
    "ai-grounding",
)
#: Any other word before a colon is a crawler's name only if a directive follows.
_AGENT_PREFIX = re.compile(
    r"([\w.*-]+)\s*:\s*(?=no|all|index|follow|max-|unavailable_after|ai-)",
)
#: "Friday, June 25, 2010" is split in three.
_MAX_DATE_PARTS = 3


@dataclass
class Reading:
    #: The signals that say no.
    noes: list[Signal] = field(default_factory=list)
    malformed: list[Signal] = field(default_factory=list)
    #: The signals that bear on us, from which the same reading can be made again.
    relevant: list[Signal] = field(default_factory=list)


def read(
    signals: Sequence[Signal],
    agent: str,
    purposes: frozenset[Purpose],
    now: float,
    is_image: bool,
    is_sitemap: bool = False,
) -> Reading:
    """What *signals*, headers first and then tags, say to *agent* about *purposes*."""
    refusing_labels = _refusing_labels(purposes, is_image, is_sitemap)
    reading = Reading()
    tdm_signals = []
    for signal in signals:
        directives = directives_of(signal, agent, now)
        if signal.name.lower() == "tdm-reservation":
            tdm_signals.append(signal)
        elif directives is not None:
            if directives & refusing_labels:
                reading.noes.append(signal)
        elif signal.is_tag:
            continue  # a description, say, or a tag for another crawler
        else:
            _read_statement(signal, purposes, reading)
        reading.relevant.append(signal)
    _read_tdm_reservations(tdm_signals, purposes, reading)
    return reading


def _refusing_labels(purposes: frozenset[Purpose], is_image: bool, is_sitemap: bool) -> set[str]:
    labels = {label for label, refused in LABELS["robots"].items() if refused & purposes}
    if not is_image:
        labels -= IMAGE_LABELS
    if is_sitemap:
        labels -= INDEXING_LABELS  # a sitemap is read for its links, and is not indexed
    return labels


def _read_statement(header: Signal, purposes: frozenset[Purpose], reading: Reading) -> None:
    """Content-Usage, Content-Signal or Content-Signals."""
    stated = statement(header.name.lower().removesuffix("s"), header.value)
    if stated.is_malformed:
        reading.malformed.append(header)
    if any(stated.says.get(purpose) is False for purpose in purposes):
        reading.noes.append(header)


def _read_tdm_reservations(
    signals: list[Signal], purposes: frozenset[Purpose], reading: Reading
) -> None:
    """By TDMRep a tag overrides the header. Among tags, or among headers, a 1 wins."""
    valid = []
    for signal in signals:
        if _tdm_values(signal) & {"0", "1"}:
            valid.append(signal)
        else:
            reading.malformed.append(signal)
    if not LABELS["tdm-reservation"]["1"] & purposes:
        return
    tags = [signal for signal in valid if signal.is_tag]
    reading.noes += [signal for signal in tags or valid if "1" in _tdm_values(signal)]


def _tdm_values(signal: Signal) -> set[str]:
    """A proxy may have repeated the header, which gives "1, 1"."""
    return {value.strip() for value in signal.value.split(",")}


def directives_of(signal: Signal, agent: str, now: float) -> set[str] | None:
    """The words of an X-Robots-Tag header or a robots tag that are for everyone or for *agent*.

    They are in lower case, such as "noindex" and "ai-training:disallow". "unavailable_after" is
    among them once its date has passed. None for any other kind of header or tag.
    """
    names = ("robots", agent) if signal.is_tag else ("x-robots-tag",)
    if signal.name.lower() not in names:
        return None
    items = list(_items_for(agent, signal.value))
    words: set[str] = set()
    for index, item in enumerate(items):
        name, _, value = item.partition(":")
        if name.strip() != "unavailable_after":
            words.update(":".join(part.strip() for part in item.split(":")).split())
            continue
        expires_at = _date([value, *items[index + 1 : index + _MAX_DATE_PARTS]])
        if expires_at is not None and expires_at <= now:
            words.add("unavailable_after")
    return words


def _items_for(agent: str, value: str) -> Iterator[str]:
    """A prefix such as "otherbot:" covers the items after it, up to the next prefix."""
    is_ours = True
    for written in re.split("[,;]", value.lower().replace('"', "")):
        item = written.strip()
        prefix = _AGENT_PREFIX.match(item)
        if prefix and prefix[1] not in _WITH_VALUES:
            is_ours = prefix[1] in (agent, "*", "robots")
            item = item[prefix.end() :]
        if is_ours:
            yield item


def _date(parts: list[str]) -> float | None:
    """The date that starts *parts*. Commas separate directives, and dates hold commas too."""
    candidates = [", ".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
    at_midnight = [f"{candidate} 00:00:00 GMT" for candidate in candidates]
    for text in candidates + at_midnight:
        moment = _iso_date(text) or http_date(text)
        if moment is not None:
            return moment
    return None


def _iso_date(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
