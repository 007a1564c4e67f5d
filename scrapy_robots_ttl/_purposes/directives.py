"""The directives of an X-Robots-Tag header or a robots meta tag, such as "noindex, nofollow"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from .._rules.outcome import http_date
from .meta_tags import Signal

#: The rest of a longer header or tag is not read.
MAX_VALUE_LENGTH = 2000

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
_COLON = re.compile(r"\s*:\s*")
#: "Friday, June 25, 2010" is split in three.
_MAX_DATE_PARTS = 3


@dataclass(frozen=True)
class Directives:
    #: In lower case, such as "noindex" and "ai-training:disallow".
    words: frozenset[str]
    #: The earliest unavailable_after date.
    expires_at: float | None


def directives_of(signal: Signal, agent: str) -> Directives | None:
    """Those for everyone or for *agent*. None for any other kind of header or tag."""
    names = ("robots", agent) if signal.is_tag else ("x-robots-tag",)
    if signal.name.lower() not in names:
        return None
    items = list(_items_for(agent, signal.value[:MAX_VALUE_LENGTH]))
    words: set[str] = set()
    dates = []
    for index, item in enumerate(items):
        name, _, value = item.partition(":")
        if name.strip() == "unavailable_after":
            dates.append(_date([value, *items[index + 1 : index + _MAX_DATE_PARTS]]))
        else:
            words.update(_COLON.sub(":", item).split())
    return Directives(frozenset(words), min((x for x in dates if x is not None), default=None))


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
