"""The lines of an audit log, in one form for all versions.

What an older version did not record is None. Entries hold plain values only, so that they can
wait on disk to be sorted. Those about a URL start with ``time`` and ``url``.
A new type of line needs a class here, and a reader in ``_READERS``.
"""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from .._gate.decision import Reason
from .._origin import host_of, origin_of
from .._reporting.fates import Fate
from .._robotstxt.labels import Purpose
from .._settings.words import UsageFileKind
from .log import UNCHECKED

#: The newest version that this module can read.
NEWEST_VERSION = 3
#: The value of ``pace_asked_by`` for a pace that the user has set.
OWN_PACE = "ROBOTS_TTL_MIN_DELAY"
_LATEST_TIME = 2**33  # in the year 2242

Fields = dict[str, Any]
UsageFileName = tuple[str, str, str, str | None]


#: These are a second decision, on a response that is reserved. They are no requests.
ON_A_RESPONSE = frozenset({Fate.WITHHELD, Fate.DELIVERED})
_FATES = frozenset(Fate)
_REASONS = frozenset({*Reason, UNCHECKED})
_PURPOSES = frozenset(Purpose)


class StartLine(NamedTuple):
    #: As in every entry: milliseconds since 1970.
    time: int


class FileLine(NamedTuple):
    """A robots.txt, a tdmrep.json or an RSL document."""

    time: int
    sha256: str
    source: str
    body: bytes


class DecisionLine(NamedTuple):
    time: int
    url: str
    origin: str
    spider: str
    agent: str
    allowed: bool
    reason: str
    #: The line number, the text, and whether it allows: the arguments of a Rule.
    rule: tuple[int, str, bool] | None
    source: str
    sha256: str | None
    fetched_at: str | None
    fate: str
    purposes: tuple[str, ...]
    also_obey: tuple[str, ...]
    has_other_parser: bool
    #: Of each that took part: its kind, its URL, its hash, and why it is missing if it is.
    usage_files: tuple[UsageFileName, ...]
    #: Whether it is the crawl's own request for a usage file.
    is_usage_file: bool
    #: For a decision on a response: the arguments of each Signal that was read.
    signals: tuple[tuple[str, str, bool], ...] | None
    is_image: bool
    is_sitemap: bool
    run: str | None
    job: str | None
    user_agent: str | None
    pace: float | None
    pace_group: str
    pace_asked_by: str | None

    @property
    def file_hashes(self) -> list[str]:
        """Of its robots.txt and its usage files."""
        hashes = [self.sha256, *(sha256 for _, _, sha256, _ in self.usage_files)]
        return [sha256 for sha256 in hashes if sha256 is not None]

    @property
    def is_old(self) -> bool:
        """Versions 1 and 2 have no pace, and log a page from the HTTP cache as if it were sent."""
        return self.run is None


class ReplyLine(NamedTuple):
    time: int
    url: str
    origin: str
    status: int | None
    error: str | None


class PauseLine(NamedTuple):
    time: int
    url: str
    origin: str
    pace_group: str
    seconds: float
    asked_by: str


Entry = StartLine | FileLine | DecisionLine | ReplyLine | PauseLine


class DamagedLine(Exception):
    def __str__(self) -> str:
        return "it is no whole entry of an audit log"


class NewerFormat(Exception):
    """A later release wrote the line."""


def is_of_a_log(fields: Fields) -> bool:
    """Whether a JSON object claims to be an entry, rather than an item of a feed."""
    return "version" in fields and str(fields.get("type")) in _READERS


def parse(fields: Any) -> Entry:
    """From a line's JSON. Every value of the result has the type that its class declares."""
    try:
        if fields["version"] > NEWEST_VERSION:
            raise NewerFormat(f"version {fields['version']}; upgrade scrapy-robots-ttl")
        entry = _READERS[fields["type"]](fields, _milliseconds(fields["time"]))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise DamagedLine from None
    if not all(map(isinstance, entry, _TYPES[type(entry)])):
        raise DamagedLine
    return entry


def _start(fields: Fields, time: int) -> StartLine:
    return StartLine(time)


def _file(fields: Fields, time: int) -> FileLine:
    body = fields["body"].encode(errors="surrogateescape")
    return FileLine(time, fields["sha256"], fields["source"], body)


def _decision(fields: Fields, time: int) -> DecisionLine:
    origin = origin_of(fields["url"])
    if fields["version"] < 3:
        fields = fields | {"fate": _old_fate(fields), "run": None, "pace": None}
    entry = DecisionLine(
        time=time,
        url=fields["url"],
        origin=origin,
        spider=str(fields["spider"]),
        agent=fields["agent"],
        allowed=fields["allowed"],
        reason=fields["reason"],
        rule=_rule(fields["rule"]),
        source=fields["source"],
        sha256=fields["sha256"],
        fetched_at=fields["fetched_at"],
        fate=fields["fate"],
        purposes=tuple(fields.get("purpose", ())),
        also_obey=tuple(map(str, fields.get("also_obey", ()))),
        has_other_parser="parser" in fields,
        usage_files=tuple(map(_usage_file, fields.get("usage_files", ()))),
        is_usage_file=fields.get("is_usage_file", False),
        signals=_signals(fields.get("signals")),
        is_image=fields.get("is_image", False),
        is_sitemap=fields.get("is_sitemap", False),
        run=fields["run"],
        job=_text_or_none(fields.get("job")),
        user_agent=fields.get("user_agent"),
        pace=_seconds_or_none(fields["pace"]),
        pace_group=fields.get("pace_group") or host_of(origin),
        pace_asked_by=fields.get("pace_asked_by"),
    )
    if entry.reason not in _REASONS or entry.fate not in _FATES:
        raise ValueError("no such reason or fate")
    if not _PURPOSES.issuperset(entry.purposes):
        raise ValueError("no such purpose")
    return entry


def _old_fate(fields: Fields) -> str:
    if "signals" in fields and fields["allowed"]:
        return Fate.DELIVERED.value
    if "signals" in fields:
        return Fate.WITHHELD.value
    if fields["allowed"]:
        return Fate.SENT.value
    return Fate.REFUSED.value


def _reply(fields: Fields, time: int) -> ReplyLine:
    url = fields["url"]
    return ReplyLine(time, url, origin_of(url), fields["status"], fields.get("error"))


def _pause(fields: Fields, time: int) -> PauseLine:
    url, seconds = fields["url"], _seconds(fields["seconds"])
    return PauseLine(time, url, origin_of(url), fields["pace_group"], seconds, fields["asked_by"])


_READERS: dict[str, Callable[[Fields, int], Entry]] = {
    "start": _start,
    "robots": _file,
    "usage_file": _file,
    "decision": _decision,
    "reply": _reply,
    "pause": _pause,
}


def _milliseconds(text: str) -> int:
    seconds = datetime.fromisoformat(text).timestamp()
    if not 0 < seconds < _LATEST_TIME:
        raise ValueError("no time of a crawl")
    return round(seconds * 1000)


def _seconds(value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError("no number of seconds")
    return float(value)


def _seconds_or_none(value: Any) -> float | None:
    if value is None:
        return None
    return _seconds(value)


def _text_or_none(value: Any) -> str | None:
    if value is None:
        return None
    return str(value)


def _rule(rule: Fields | None) -> tuple[int, str, bool] | None:
    if rule is None:
        return None
    return int(rule["line"]), str(rule["text"]), bool(rule["allow"])


def _usage_file(file: Fields) -> UsageFileName:
    kind = UsageFileKind(file["kind"]).value
    return kind, str(file["source"]), str(file["sha256"]), _text_or_none(file["missing"])


def _signals(signals: list[Any] | None) -> tuple[tuple[str, str, bool], ...] | None:
    if signals is None:
        return None
    return tuple((str(name), str(value), bool(is_tag)) for name, value, is_tag in signals)


def _checkable(declared: Any) -> Any:
    """isinstance() takes no ``tuple[...]``. The readers above build those themselves."""
    if any(get_origin(one) is tuple for one in (declared, *get_args(declared))):
        return object
    return get_args(declared) or declared


#: For each class of entry, the type of each of its fields.
_TYPES = {kind: tuple(map(_checkable, get_type_hints(kind).values())) for kind in get_args(Entry)}
