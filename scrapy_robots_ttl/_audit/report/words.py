"""What the table and the HTML page both say. The reader may be a site's owner, not a user."""

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import NamedTuple

from ..._gate.decision import Reason
from ..._gate.passage import Fate
from ..._origin import host_of, target_of
from ..entries import OWN_PACE, DecisionLine
from ..log import UNCHECKED
from ..pace import CLOCK_SLACK
from .site import ANOTHER_SITE, FAILED, UNKNOWN, Change, Pace, PacedRequests, Site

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


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


class Diff(NamedTuple):
    title: str
    #: Each has its number in its own copy of the file, "+" or "-", and its text.
    lines: list[tuple[int, str, str]]
    #: Words for the lines that are left out.
    more: str = ""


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
        "pauses": sum(pauses.count for pauses in site.pauses.values()),
    }
    notes = [f"{what}: {count:,}" for what, count in counts.items() if count]
    if site.denials:
        notes.append("robots.txt denied")
    if _is_pace_unknown(site):
        notes.append("pace unknown")
    return (
        site.origin,
        f"{site.sent:,}",
        f"{site.refused:,}",
        pace_of(site),
        seconds(site.least_gap),
        ", ".join(notes),
    )


def tone(site: Site) -> str:
    if site.has_faults:
        return "faults"
    unknowns = (site.old_decisions, site.by_browser, site.denials, _is_pace_unknown(site))
    return UNKNOWN if any(unknowns) else "fine"


def headline(site: Site) -> str:
    """Whether the rules and the pace were kept. It claims nothing that the log does not know."""
    return " ".join([*_on_consent(site), *_on_pace(site), *_on_browser(site)])


def _on_consent(site: Site) -> Iterator[str]:
    if site.without_consent:
        requests = counted(site.without_consent, "request")
        yield f"{requests} went out without the consent of robots.txt."
    elif not site.sent and not site.redirected:
        yield "No page was requested from the site."
    elif site.by_browser:
        yield "The log shows no request for a disallowed URL."
    elif not site.denials:
        yield "No disallowed URL was requested."
    if site.denials:
        causes = ", ".join(sorted(map(masked, site.denials - {UNKNOWN}))) or "cause unknown"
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
    elif any(_has_shorter_gap(pace, paced) for pace, paced in site.paces.items()):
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


def _has_shorter_gap(pace: Pace, paced: PacedRequests) -> bool:
    """Without a fault: two runs have two clocks, and do not share a minimum of the user's own."""
    return paced.least_gap is not None and paced.least_gap < (pace.seconds or 0) - CLOCK_SLACK


def _on_browser(site: Site) -> Iterator[str]:
    if site.by_browser:
        yield (
            f"A browser fetched {counted(site.by_browser, 'page')}; the images, scripts and "
            "other URLs that it loaded along the way are not in the log."
        )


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
    found = {
        "User-Agent": _user_agents(site),
        "Name in robots.txt": ", ".join(sorted(site.agents)) or NOTHING,
        "Replies": ", ".join(_replies(site)) or NOTHING,
    }
    if site.purposes:
        found["Purpose"] = ", ".join(sorted(site.purposes))
    if groups := site.pace_groups - {host_of(site.origin)}:
        found["Paced together with"] = "the other hosts of " + ", ".join(sorted(groups))
    return found


def _user_agents(site: Site) -> str:
    names = sorted(map(_cut, filter(None, site.user_agents)))
    if len(names) > _MAX_USER_AGENTS:
        names[_MAX_USER_AGENTS:] = [f"and {len(names) - _MAX_USER_AGENTS} more"]
    if None in site.user_agents:
        names.append(UNKNOWN if site.old_decisions else "none")
    return "; ".join(names) or NOTHING


def _replies(site: Site) -> Iterator[str]:
    for status, count in sorted(site.statuses.items()):
        words = {FAILED: "failed", UNKNOWN: UNKNOWN}.get(status, f"with HTTP {status}")
        yield f"{count:,} {words}"


def tables(site: Site) -> list[Table]:
    return [table for table in (_decisions(site), _paces(site), _pauses(site)) if table.rows]


def _decisions(site: Site) -> Table:
    """For each outcome the commonest rules, and one row for the rest."""
    rows: list[tuple[str, ...]] = []
    commonest = sorted(site.decisions.values(), key=lambda found: found.count, reverse=True)
    for fate, outcome in _FATES.items():
        of_this_fate = [found for found in commonest if found.first.fate == fate]
        for found in of_this_fate[:_MAX_ROWS]:
            first = found.first
            rule = _cut(first.rule.text) if first.rule else NOTHING
            example = _cut(masked(target_of(first.url)))
            what = f"redirect followed, {outcome}" if first.redirected_from else outcome
            rows.append((f"{found.count:,}", what, _why(first), rule, example))
        if rest := [found.count for found in of_this_fate[_MAX_ROWS:]]:
            rows.append((f"{sum(rest):,}", outcome, counted(len(rest), "other rule"), "", ""))
    headings = ("count", "outcome", "why", "rule", "such as")
    return Table("Requests, and the rules behind them", headings, rows)


def _why(decision: DecisionLine) -> str:
    if not decision.was_denied:
        return _REASONS[decision.reason]
    return f"robots.txt denied: {masked(decision.denial or 'cause unknown')}"


def _paces(site: Site) -> Table:
    askers = {
        None: NOTHING,
        OWN_PACE: "the crawler's own minimum",
        site.origin: "robots.txt",
        ANOTHER_SITE: ANOTHER_SITE,
    }
    rows: list[tuple[str, ...]] = [
        (
            f"{len(paced.times):,}",
            _pace(pace),
            seconds(paced.least_gap),
            askers.get(pace.asked_by, f"{pace.asked_by}/robots.txt"),
            period(paced.first, paced.last),
        )
        for pace, paced in site.paces.items()
    ]
    if all(pace.asked_by in (None, site.origin) for pace in site.paces) and len(rows) == 1:
        rows = []  # the site's figures say it all
    return Table("Pace", ("sent", "pace", "least gap", "asked by", "when"), rows)


def _pauses(site: Site) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            f"{pauses.count:,}",
            seconds(pauses.longest),
            pauses.asked_by,
            pauses.pace_group,
            period(pauses.first, pauses.last),
        )
        for pauses in site.pauses.values()
    ]
    headings = ("count", "longest", "asked by", "for all of", "when")
    return Table("Pauses that the site asked for", headings, rows)


def diff(change: Change) -> Diff:
    """The lines that bear on our agent."""
    title = f"From {moment(change.time)} UTC, for {change.decision.agent}"
    if change.rules is None:
        why = "since the logs lack one of the two files"
        return Diff(f"{title}: what changed is {UNKNOWN}, {why}", [])
    lines = [(rule.line, "-", _cut(rule.text)) for rule in change.rules.removed]
    lines += [(rule.line, "+", _cut(rule.text)) for rule in change.rules.added]
    lines.sort(key=lambda line: line[0])
    if len(lines) <= _MAX_ROWS:
        return Diff(title, lines)
    return Diff(title, lines[:_MAX_ROWS], f"and {counted(len(lines) - _MAX_ROWS, 'more line')}")


def caveats(site: Site) -> Iterator[str]:
    if site.old_decisions:
        yield (
            f"An earlier release logged {counted(site.old_decisions, 'decision')}. Their replies, "
            "User-Agent and pauses are unknown, and a page from the crawler's cache counts as sent."
        )


def nothing_found(prefixes: list[str]) -> str:
    if prefixes:
        return f"The logs hold no request for {' or '.join(prefixes)}."
    return "The logs hold no request."
