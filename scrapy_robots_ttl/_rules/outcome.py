"""What an HTTP answer to a request for robots.txt amounts to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from urllib.request import parse_http_list

from .._robotstxt import lines
from .._text import decoded
from .body import Body
from .record import RobotsFile

#: Header values by lower-case name.
Headers = Mapping[str, str]

#: Statuses below 500 that say nothing about the file: a 304 that we did not ask for, a proxy that
#: wants a login, a time-out and a rate limit.
_FAILURES = (304, 407, 408, 429)
_MAX_AGE = re.compile(r'max-age\s*=\s*"?([0-9]{1,12})"?')
_AGE = re.compile(r"\s*([0-9]{1,12})\s*(?:,|$)")
_LONGEST_RETRY_AFTER = 86400.0
#: A proxy may repeat the header.
_RETRY_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?(, ?[0-9]+)*")
_VALIDATOR = re.compile(r"[ -~]{1,500}")
#: Any tag at the very start, or a common HTML tag that is not inside a robots.txt comment.
_HTML_TAG = re.compile(
    r"\A\s*<[a-z?!]|"
    r"^[^#\n]*<(?:!doctype\s+html|html|head|body|title|meta|script|iframe|form|div|h1|pre|p)[\s/>]",
    re.IGNORECASE | re.MULTILINE,
)
#: What a file without rules consists of.
_LINE_OF_A_FILE = re.compile(
    r"#|(?:user-?agent|(?:dis)?allow|site-?map|licen[sc]e|host|clean-param)\s*:", re.IGNORECASE
)


@dataclass(frozen=True)
class Denied:
    """The site answers but keeps the file back: RFC 9309 reads that as no rules."""

    reason: str


@dataclass(frozen=True)
class Failed:
    reason: str
    error: BaseException | None = None
    retry_after: float = 0.0
    #: The site's name does not exist, so there is nothing to hold or keep requests for.
    hopeless: bool = False
    #: Set if the try timed out: how long the next one may take.
    next_timeout: float = 0.0


Outcome = RobotsFile | Denied | Failed
NOT_TEXT = Failed("a broken body: it is not text")


def outcome_of(
    url: str, status: int, headers: Headers, body: Body, asked_about: RobotsFile | None, now: float
) -> Outcome:
    """*asked_about* is the copy whose validators went with the request, if any did."""
    if status == 304 and asked_about is not None:
        names_lifetime = "cache-control" in headers or "expires" in headers
        max_age = _max_age(headers, now) if names_lifetime else asked_about.max_age
        return replace(asked_about, fetched_at=now, max_age=max_age)
    if status in (404, 410):
        return RobotsFile(b"", url, status, now, max_age=_max_age(headers, now))
    if 200 <= status < 300:
        return file_of(url, status, headers, body, now)
    if 300 <= status < 500 and status not in _FAILURES:
        return Denied(f"HTTP {status}")
    return Failed(f"HTTP {status}", retry_after=retry_after(headers, now))


def file_of(url: str, status: int, headers: Headers, body: Body, now: float) -> RobotsFile | Failed:
    try:
        data = body.result()
    except ValueError as error:
        return Failed(f"a broken body: {error}")
    if not lines.is_text(data):
        return NOT_TEXT
    etag, last_modified = _validator(headers, "etag"), _validator(headers, "last-modified")
    cut_at = body.limit if body.is_cut else None
    return RobotsFile(data, url, status, now, etag, last_modified, _max_age(headers, now), cut_at)


# Telling a robots.txt from what was served in its place


def has_rules(copy: RobotsFile) -> bool:
    """Whether the file tells any crawler what it may fetch, how fast, or for what use."""
    in_group = has_license = False
    for line in lines.read_lines(copy.body):
        if line.kind == "user_agent":
            in_group = True
        elif line.kind == "license":
            has_license = has_license or "://" in line.value
        elif line.kind in lines.SIGNAL_KINDS or (in_group and _is_group_rule(line)):
            return True
    # The scripts on a web page have "License: https://..." lines too.
    return has_license and not _HTML_TAG.search(decoded(copy.body))


def is_robots_file(copy: RobotsFile) -> bool:
    """False for what a site may serve in its place: a login page, a bare 202, "Try again".

    The Content-Type does not count, since many sites serve a real file as text/html.
    """
    if has_rules(copy):
        return True
    text = decoded(copy.body)
    if _HTML_TAG.search(text):  # a browser wraps a file in <pre>
        text = lines.rules_on_page(text) or ""
        if not text.strip():
            return False
    written = filter(None, map(str.strip, text.splitlines()))
    return copy.status == 200 and all(map(_LINE_OF_A_FILE.match, written))


def _is_group_rule(line: lines.Line) -> bool:
    """False for prose that starts like a directive, such as "Allow cookies to continue"."""
    if line.kind in lines.RULE_KINDS:
        return line.value.startswith(("/", "*")) or line.text.endswith(":")
    return line.kind in lines.DELAY_KINDS


def in_place_of_rules(page: RobotsFile) -> Failed:
    return Failed(f"a web page (HTTP {page.status}) came in place of its rules")


# Headers


def _validator(headers: Headers, name: str) -> str | None:
    """It goes back out in a header, so it must be plain text."""
    value = headers.get(name, "")
    return value if _VALIDATOR.fullmatch(value) else None


def _max_age(headers: Headers, now: float) -> float | None:
    """For how much longer the answer is fresh (RFC 9111, section 4.2), if the site says."""
    lifetimes = []
    for directive in parse_http_list(headers.get("cache-control", "").lower()):
        if directive in ("no-cache", "no-store"):
            lifetimes.append(0.0)
        elif found := _MAX_AGE.fullmatch(directive):
            lifetimes.append(float(found[1]))
    if not lifetimes and "expires" in headers:
        lifetimes.append(_seconds_until(headers["expires"], headers, now))
    if not lifetimes:
        return None
    age = _AGE.match(headers.get("age", ""))  # the time that it has already spent in a cache
    return max(min(lifetimes) - (float(age[1]) if age else 0.0), 0.0)


def retry_after(headers: Headers, now: float) -> float:
    """In seconds; 0 if the header is missing, in the past or no time at all."""
    value = headers.get("retry-after", "").strip()
    if _RETRY_SECONDS.fullmatch(value):
        seconds = max(map(float, value.split(",")))
    else:
        seconds = _seconds_until(value, headers, now)
    return min(seconds, _LONGEST_RETRY_AFTER)


def _seconds_until(date: str, headers: Headers, now: float) -> float:
    """0 for a date in the past, and for what is no date, such as "Expires: -1"."""
    until = http_date(date)
    if until is None:
        return 0.0
    # The site's own Date keeps a wrong clock, theirs or ours, out of it.
    sent_at = http_date(headers.get("date", "")) or now
    return max(until - sent_at, 0.0)


def http_date(value: str) -> float | None:
    try:
        parsed = parsedate_tz(value)
        return None if parsed is None else float(mktime_tz(parsed))
    except (ValueError, OverflowError):
        return None
