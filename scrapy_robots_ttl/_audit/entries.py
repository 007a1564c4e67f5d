"""The lines of an audit log, as types. What an older version did not record is None."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from .._gate.decision import BY_RULE, WITHOUT_CONSENT, Reason
from .._gate.passage import Fate
from .._origin import host_of, origin_of
from .._robotstxt.groups import Rule
from .._settings.words import Purpose, UsageFileKind
from .._text import shown
from .log import FORMAT, UNCHECKED

#: The value of ``pace_asked_by`` for a pace that the user has set.
OWN_PACE = "ROBOTS_TTL_MIN_DELAY"
#: The fates of a second decision on one request, which is about its response.
ON_A_RESPONSE = frozenset({Fate.WITHHELD, Fate.DELIVERED})
_NO_CONSENT = WITHOUT_CONSENT | BY_RULE | {Reason.UNAVAILABLE}
_REASONS = frozenset({*Reason, UNCHECKED})
_Seconds = Annotated[float, Meta(ge=0, le=1e300)]


class AuditLine(Struct):
    #: In milliseconds since 1970, up to the year 2242.
    time: Annotated[int, Meta(gt=0, lt=2**33 * 1000)]


class StartLine(AuditLine):
    pass


class FileLine(AuditLine):
    sha256: str
    source: str
    body: str


class UrlLine(AuditLine):
    url: str
    origin: str


class UsageFileName(Struct, frozen=True):
    kind: UsageFileKind
    source: str
    sha256: str
    #: Why the site has no such file, if it has none.
    missing: str | None


class DecisionLine(UrlLine):
    spider: str
    agent: str
    allowed: bool
    reason: str
    rule: Rule | None
    source: str
    sha256: str | None
    fetched_at: str | None
    fate: Fate
    run: str | None
    pace: _Seconds | None
    pace_group: str
    pace_asked_by: str | None = None
    job: str | None = None
    user_agent: str | None = None
    purposes: tuple[Purpose, ...] = field(name="purpose", default=())
    also_obey: tuple[str, ...] = ()
    #: The ROBOTSTXT_PARSER, if that decided and not we.
    parser: str | None = None
    usage_files: tuple[UsageFileName, ...] = ()
    #: Whether it is the crawl's own request for a usage file.
    is_usage_file: bool = False
    #: For a reserved response: the arguments of each Signal that was read.
    signals: tuple[tuple[str, str, bool], ...] | None = None
    is_image: bool = False
    is_sitemap: bool = False
    #: Why the site would not hand over its robots.txt, such as "HTTP 403".
    denial: str | None = None
    by_browser: bool = False
    #: The URL that was asked for, if a download handler went on from there to this one.
    redirected_from: str | None = None

    def __post_init__(self) -> None:
        if self.reason not in _REASONS:
            raise ValueError(f"there is no reason {self.reason!r}")

    @property
    def is_old(self) -> bool:
        """Versions 1 and 2 have no pace, and log a page from the HTTP cache as if it were sent."""
        return self.run is None

    @property
    def was_denied(self) -> bool:
        """Whether the site kept its robots.txt back. A 404 is recorded as an empty file instead."""
        return self.reason == Reason.NO_RULES and self.sha256 is None

    @property
    def went_without_consent(self) -> bool:
        """Whether the URL was requested although the site's rules had not allowed it."""
        was_requested = self.fate is Fate.SENT or self.redirected_from is not None
        return was_requested and self.reason in _NO_CONSENT

    @property
    def hashes(self) -> list[str]:
        """Of the robots.txt and the usage files that it went by."""
        return list(filter(None, [self.sha256, *(name.sha256 for name in self.usage_files)]))


class ReplyLine(UrlLine):
    status: int | None
    error: str | None = None


class PauseLine(UrlLine):
    run: str
    pace_group: str
    seconds: _Seconds
    asked_by: str


_TYPES: dict[str, type[AuditLine]] = {
    "start": StartLine,
    "robots": FileLine,
    "usage_file": FileLine,
    "decision": DecisionLine,
    "reply": ReplyLine,
    "pause": PauseLine,
}


class Problem(Struct):
    """What is wrong with a line. It stands in for a line that cannot be used."""

    kind: str
    detail: str
    url: str | None = None


def is_of_a_log(fields: dict[str, Any]) -> bool:
    """Whether a JSON object claims to be an entry, rather than an item of a feed."""
    return "version" in fields and str(fields.get("type")) in _TYPES


def parse(fields: Any) -> AuditLine | Problem:
    """*fields* is a line's JSON. It is changed in place."""
    try:
        if fields["version"] > FORMAT:
            advice = f"version {fields['version']}; upgrade scrapy-robots-ttl"
            return Problem("newer_format", advice)
        fields["time"] = round(datetime.fromisoformat(fields["time"]).timestamp() * 1000)
        if "url" in fields:
            fields["origin"] = origin_of(fields["url"])
        if fields["type"] == "decision":
            fields["pace_group"] = fields.get("pace_group") or host_of(fields["origin"])
            if fields["version"] < 3:
                fields |= {"fate": _old_fate(fields), "run": None, "pace": None}
        return msgspec.convert(fields, _TYPES[fields["type"]])
    except KeyError as error:
        return damaged(f"{error} is missing or unknown")
    except (msgspec.ValidationError, ValueError, TypeError, OverflowError) as error:
        return damaged(error)


def damaged(cause: object) -> Problem:
    return Problem("damaged_line", f"it is no whole entry of an audit log ({shown(cause, 100)})")


def _old_fate(fields: dict[str, Any]) -> Fate:
    if "signals" in fields:
        return Fate.DELIVERED if fields["allowed"] else Fate.WITHHELD
    return Fate.SENT if fields["allowed"] else Fate.REFUSED
