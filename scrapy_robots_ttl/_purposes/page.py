"""What a response reserves, in its headers and its meta tags."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from typing import NamedTuple

from .._rules.outcome import http_date
from .._settings.words import Purpose
from .labels import IMAGE_LABELS, INDEXING_LABELS, LABELS, statement
from .tags import Signal as Signal

HEADERS = ("Content-Usage", "Content-Signal", "Content-Signals", "X-Robots-Tag", "tdm-reservation")

#: They are followed by a colon, and are not the name of a crawler.
_WITH_VALUES = re.compile(
    "max-(snippet|image-preview|video-preview)|unavailable_after|ai-(training|grounding)"
)
#: Any other word before a colon is a crawler's name only if a directive follows.
_AGENT_PREFIX = re.compile(r"([\w.*-]+)\s*:\s*(?=no|all|index|follow|max-|unavailable_after|ai-)")
#: "Friday, June 25, 2010" is split in three.
_MAX_DATE_PARTS = 3


class Reading(NamedTuple):
    #: The signals that say no.
    noes: list[Signal]
    malformed: list[Signal]
    #: The signals that bear on us, from which the same reading can be made again.
    relevant: list[Signal]


def read(
    signals: Sequence[Signal],
    agent: str,
    purposes: frozenset[Purpose],
    now: float,
    is_image: bool,
    is_sitemap: bool = False,
) -> Reading:
    """What *signals*, headers first and then tags, say to *agent* about *purposes*."""
    refusing = {label for label, refused in LABELS["robots"].items() if refused & purposes}
    if not is_image:
        refusing -= IMAGE_LABELS
    if is_sitemap:
        refusing -= INDEXING_LABELS  # a sitemap is read for its links, and is not indexed
    reading = Reading([], [], [])
    tdm: list[tuple[Signal, bool]] = []
    for signal in signals:
        says_no = is_malformed = False
        if signal.name.lower() == "tdm-reservation":
            # A proxy may have repeated the header, which gives "1, 1".
            values = {value.strip() for value in signal.value.split(",")}
            is_malformed = values.isdisjoint(["0", "1"])
            if not is_malformed:
                tdm.append((signal, "1" in values))
        elif (directives := directives_of(signal, agent, now)) is not None:
            says_no = bool(directives & refusing)
        elif signal.is_tag:
            continue  # a description, say, or a tag for another crawler
        else:  # Content-Usage, Content-Signal or Content-Signals
            says, is_malformed = statement(signal.name.lower().removesuffix("s"), signal.value)
            says_no = any(says.get(purpose) is False for purpose in purposes)
        reading.relevant.append(signal)
        if says_no:
            reading.noes.append(signal)
        if is_malformed:
            reading.malformed.append(signal)

    # By TDMRep a tag overrides the header. Among tags, or among headers, a 1 wins.
    if LABELS["tdm-reservation"]["1"] & purposes:
        has_tag = any(signal.is_tag for signal, _ in tdm)
        reading.noes.extend(one for one, is_1 in tdm if is_1 and one.is_tag == has_tag)
    return reading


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
        if prefix and not _WITH_VALUES.fullmatch(prefix[1]):
            is_ours = prefix[1] in (agent, "*", "robots")
            item = item[prefix.end() :]
        if is_ours:
            yield item


def _date(parts: list[str]) -> float | None:
    """The date that starts *parts*. Commas separate directives, and dates hold commas too."""
    candidates = [", ".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
    at_midnight = [f"{candidate} 00:00:00 GMT" for candidate in candidates]
    for text in candidates + at_midnight:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
        if (seconds := http_date(text)) is not None:
            return seconds
    return None
