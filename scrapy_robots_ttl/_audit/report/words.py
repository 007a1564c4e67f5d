"""What the table and the HTML page both say. The reader may be a site's owner, not a user."""

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from ..._gate.decision import Reason
from ..._gate.passage import Fate
from ..._origin import host_of, target_of
from ..entries import OWN_PACE, DecisionLine
from ..log import UNCHECKED
from ..pace import CLOCK_SLACK
from .site import ANOTHER_SITE, FAILED, UNKNOWN, Change, Pace, Site

if TYPE_CHECKING:
    from .command import Report

NOTHING = "-"
#: The rules behind one outcome, and a diff, are cut after this many rows. JSON has them all.
_MAX_ROWS = 30
_MAX_USER_AGENTS = 5
_MAX_TEXT = 200
#: The name of a parameter that may hold a secret, also in a URL inside another, and its value.
_SECRET = re.compile(
    r"((?:(?i:token|secret|passw|passphrase|credential|signature|sess|authoriz)"
    r"|(?i:key|pass|pwd|sig|auth|sid|jwt)s?(?![a-z]))[\w.%\[\]-]{0,40}?(?:=|%3[dD]))[^&#]+"
)
_FATES: dict[str, str] = {
    Fate.SENT: "sent",
    Fate.REFUSED: "refused",
    Fate.KEPT: "kept for later",
    Fate.CACHED: "from cache",
    Fate.WITHHELD: "page discarded",
    Fate.DELIVERED: "page passed on",
}
_REASONS: dict[str, str] = {
    Reason.ALLOWED: "robots.txt allows it",
    Reason.NO_RULES: "the site has no robots.txt",
    Reason.STALE: "the last readable robots.txt allows it",
    Reason.OVERRIDDEN: "the operator overrode the rules",
    Reason.FAIL_OPEN: "the rules could not be read",
    Reason.META: "the spider skipped the check",
    Reason.DISALLOWED: "robots.txt disallows it",
    Reason.RESERVED: "reserved against the crawl's purpose",
    Reason.DECLARED_DISALLOWED: "the crawler's own rules exclude it",
    Reason.UNDECLARED: "the crawler's own rules do not cover it",
    Reason.MAX_DELAY: "the pace asked is too slow to crawl at",
    Reason.UNAVAILABLE: "the site or its rules could not be reached",
    Reason.BACKOFF: "the site asked for a long pause",
    Reason.ORIGIN_CLOSED: "the crawler had stopped crawling the site",
    Reason.SKIPPED_CHECK: "the spider skipped the check",
    UNCHECKED: "no rules were consulted",
}
OVERVIEW_HEADINGS = ("site", "sent", "refused", "pace", "least gap", "to note")
#: A title, the headings and the rows.
Table = tuple[str, tuple[str, ...], list[tuple[str, ...]]]


def moment(milliseconds: int, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(milliseconds / 1000, timezone.utc).strftime(form)


def period(first: int, last: int) -> str:
    if moment(first) == moment(last):
        return f"{moment(first)} UTC"
    if moment(first, "%F") == moment(last, "%F"):
        return f"{moment(first)} to {moment(last, '%H:%M:%S')} UTC"
    return f"{moment(first)} to {moment(last)} UTC"


def seconds(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.3f}".rstrip("0").rstrip(".") + " s"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def masked(url: str) -> str:
    """A report is made to be passed on, so it shows no key, token or password."""
    return _SECRET.sub(r"\1***", url)


def _cut(text: str) -> str:
    return text[:_MAX_TEXT] + "..." if len(text) > _MAX_TEXT else text


def _pace(pace: Pace) -> str:
    if pace.seconds is None:
        return UNKNOWN
    return seconds(pace.seconds) if pace.seconds else "none"


def pace_of(site: Site) -> str:
    """A range if it changed, so that the least gap is not read against the wrong pace."""
    known = sorted({one.seconds for one in site.paces if one.seconds is not None})
    if len(known) > 1:
        return f"{seconds(known[0])} to {seconds(known[-1])}"
    return _pace(site.pace)


def overview_row(site: Site) -> tuple[str, ...]:
    counts = {
        "too fast": len(site.too_fast),
        "during a pause": len(site.in_pause),
        "without consent": site.without_consent + site.used_without_consent,
        "by browser": site.by_browser,
        "rule changes": len(site.changes),
        "pauses": sum(pauses.count for pauses in site.pauses),
    }
    notes = [f"{what}: {count:,}" for what, count in counts.items() if count]
    if site.denied.count:
        notes.append("robots.txt denied")
    if _is_pace_unknown(site):
        notes.append("pace unknown")
    figures = (f"{site.sent:,}", f"{site.refused:,}", pace_of(site), seconds(site.least_gap))
    return site.origin, *figures, ", ".join(notes)


def tone(site: Site) -> str:
    if site.too_fast or site.in_pause or site.without_consent or site.used_without_consent:
        return "faults"
    unknowns = (site.old_decisions, site.by_browser, site.denied.count, _is_pace_unknown(site))
    return UNKNOWN if any(unknowns) else "fine"


def headline(site: Site) -> str:
    """Whether the rules and the pace were kept. It claims nothing that the log does not know."""
    sentences = [*_on_consent(site), *_on_pace(site)]
    if site.by_browser:
        sentences.append(
            f"A browser fetched {counted(site.by_browser, 'page')}; the images, scripts and "
            "other URLs that it loaded along the way are not in the log."
        )
    return " ".join(sentences)


def _on_consent(site: Site) -> Iterator[str]:
    if site.without_consent:
        requests = counted(site.without_consent, "request")
        yield f"{requests} went out without the consent of robots.txt."
    elif not site.sent and not site.redirected:
        yield "No page was requested from the site."
    elif site.by_browser:
        yield "The log shows no request for a disallowed URL."
    elif not site.denied.count:
        yield "No disallowed URL was requested."
    if site.denied.count:
        causes = ", ".join(map(masked, site.denied.values("denial"))) or "cause unknown"
        yield f"The site would not hand over its robots.txt ({causes}), which counts as no rules."
    if site.used_without_consent:
        pages = counted(site.used_without_consent, "page")
        yield f"The crawl used {pages} without the site's consent to its purpose."


def _on_pace(site: Site) -> Iterator[str]:
    if site.too_fast:
        yield f"{counted(len(site.too_fast), 'request')} came sooner than the pace allowed."
    if site.in_pause:
        yield f"{counted(len(site.in_pause), 'request')} came during a pause that was asked for."
    if site.too_fast or site.in_pause or not site.sent:
        return
    if _is_pace_unknown(site):
        yield "Whether every request kept the pace is unknown."
    elif any(
        pace and gap < (pace.seconds or 0) - CLOCK_SLACK for pace, gap in site.least_gaps.items()
    ):
        # That is no fault: two runs have two clocks, and do not share the user's own minimum.
        yield "Each run kept the pace; the least gap lies between two runs."
    elif any(pace.seconds for pace in site.paces):
        yield "The pace was kept."
    else:
        yield "No pace applied to any request."
    if site.pauses:
        yield "No request came during a pause."


def _is_pace_unknown(site: Site) -> bool:
    if site.old_decisions:
        return any(pace.seconds != 0 for pace in site.paces)
    return any(pace.seconds is None for pace in site.paces)


def headline_of_all(tones: list[str]) -> tuple[str, str]:
    """From the tone of each site, the tone and the words for all."""
    if "faults" in tones:
        return "faults", (
            f"On {counted(tones.count('faults'), 'site')}, listed first, requests came "
            "too soon or went without the site's consent."
        )
    if UNKNOWN in tones:
        return UNKNOWN, (
            "The log shows no disallowed URL and no request that came too soon. For "
            f"{counted(tones.count(UNKNOWN), 'site')} it does not tell all; see the notes below."
        )
    return "fine", "No disallowed URL was requested, and no request came too soon."


def facts(site: Site) -> dict[str, str]:
    statuses = {FAILED: "failed", UNKNOWN: UNKNOWN}
    replies = [
        f"{count:,} {statuses.get(status, f'with HTTP {status}')}"
        for status, count in sorted(site.statuses.items())
    ]
    found = {
        "User-Agent": _user_agents(site),
        "Name in robots.txt": ", ".join(site.decisions.values("agent")) or NOTHING,
        "Replies": ", ".join(replies) or NOTHING,
    }
    if purposes := set().union(*site.decisions.values("purposes")):
        found["Purpose"] = ", ".join(sorted(purposes))
    if groups := [group for group in site.pace_groups if group != host_of(site.origin)]:
        found["Paced together with"] = "the other hosts of " + ", ".join(groups)
    if site.old_decisions:
        found["Note"] = (
            f"An earlier release logged {counted(site.old_decisions, 'decision')}. Their replies, "
            "User-Agent and pauses are unknown, and a page from the crawler's cache counts as sent."
        )
    return found


def _user_agents(site: Site) -> str:
    names = list(map(_cut, site.requests.values("user_agent")))
    if len(names) > _MAX_USER_AGENTS:
        names[_MAX_USER_AGENTS:] = [f"and {len(names) - _MAX_USER_AGENTS} more"]
    if site.requests.where(lambda one: one.user_agent is None).count:
        names.append(UNKNOWN if site.old_decisions else "none")
    return "; ".join(names) or NOTHING


def tables(site: Site) -> Iterator[Table]:
    if site.decisions.count:
        headings = ("count", "outcome", "why", "rule", "such as")
        yield "Requests, and the rules behind them", headings, list(_decision_rows(site))
    # If robots.txt alone set one pace, the site's figures say it all.
    if len(site.paces) > 1 or any(pace.asked_by not in (None, site.origin) for pace in site.paces):
        yield "Pace", ("sent", "pace", "least gap", "asked by", "when"), list(_pace_rows(site))
    if site.pauses:
        headings = ("count", "longest", "asked by", "for all of", "when")
        yield "Pauses that the site asked for", headings, list(_pause_rows(site))


def _decision_rows(site: Site) -> Iterator[tuple[str, ...]]:
    """For each outcome the commonest rules, and one row for the rest."""
    commonest = sorted(site.by_grounds, key=lambda alike: alike.count, reverse=True)
    for fate, outcome in _FATES.items():
        of_this_fate = [alike for alike in commonest if alike.example.fate == fate]
        for alike in of_this_fate[:_MAX_ROWS]:
            first = alike.example
            rule = _cut(first.rule.text) if first.rule else NOTHING
            what = f"redirect followed, {outcome}" if first.redirected_from else outcome
            yield f"{alike.count:,}", what, _why(first), rule, _cut(masked(target_of(first.url)))
        if rest := [alike.count for alike in of_this_fate[_MAX_ROWS:]]:
            yield f"{sum(rest):,}", outcome, counted(len(rest), "other rule"), "", ""


def _why(decision: DecisionLine) -> str:
    if not decision.was_denied:
        return _REASONS[decision.reason]
    return f"robots.txt denied: {masked(decision.denial or 'cause unknown')}"


def _pace_rows(site: Site) -> Iterator[tuple[str, ...]]:
    askers = {
        None: NOTHING,
        OWN_PACE: "the crawler's own minimum",
        site.origin: "robots.txt",
        ANOTHER_SITE: ANOTHER_SITE,
    }
    for pace, requests in site.paces.items():
        asker = askers.get(pace.asked_by, f"{pace.asked_by}/robots.txt")
        least_gap = seconds(site.least_gaps.get(pace))
        yield f"{requests.count:,}", _pace(pace), least_gap, asker, period(*requests.period)


def _pause_rows(site: Site) -> Iterator[tuple[str, ...]]:
    for pauses in site.pauses:
        first, longest = pauses.example, seconds(max(pauses.values("seconds")))
        yield f"{pauses.count:,}", longest, first.asked_by, first.pace_group, period(*pauses.period)


def diff(change: Change) -> tuple[str, list[tuple[int, str, str]]]:
    """A title, and the lines for our agent: each one's number in its own copy, + or -, and text."""
    title = f"From {moment(change.time)} UTC, for {change.decision.agent}"
    if change.rules is None:
        return f"{title}: what changed is unknown, since the logs lack one of the two files", []
    lines = [(rule.line, "-", _cut(rule.text)) for rule in change.rules.removed]
    lines += [(rule.line, "+", _cut(rule.text)) for rule in change.rules.added]
    lines.sort(key=lambda line: line[0])
    if len(lines) > _MAX_ROWS:
        title += f": the first {_MAX_ROWS} of {len(lines):,} lines"
    return title, lines[:_MAX_ROWS]


def limits(report: "Report") -> Iterator[str]:
    """What the report leaves out, so that no headline is taken for more than the logs show."""
    prefixes = " or ".join(report.prefixes)
    if not report.lines_counted:
        yield (
            f"The logs hold no request for {prefixes}." if prefixes else "The logs hold no request."
        )
    elif report.has_part_of_a_site:
        yield f"Only URLs that start with {prefixes} are counted."
    if report.damaged_lines:
        lines = counted(report.damaged_lines, "line")
        yield f"{lines} of the log could not be read, so requests may be missing."
