"""What the table and the HTML page both say. The reader may be a site's owner, not a user."""

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import NamedTuple

from ..._gate.decision import Reason
from ..._gate.passage import Fate
from ..._origin import host_of, target_of
from ..entries import OWN_PACE
from ..log import UNCHECKED
from .site import ANOTHER_SITE, FAILED, UNKNOWN, Change, Pace, Site

NOTHING = "-"
#: The rules behind one outcome, and a diff, are cut after this many rows. JSON has them all.
_MAX_ROWS = 30
_MAX_USER_AGENTS = 5
_MAX_TEXT = 200
_FATES: dict[str, str] = {
    Fate.SENT: "sent",
    Fate.REFUSED: "refused",
    Fate.KEPT: "put off",
    Fate.CACHED: "from cache",
    Fate.WITHHELD: "fetched, then discarded",
    Fate.DELIVERED: "page passed on",
}
_REASONS: dict[str, str] = {
    Reason.ALLOWED: "robots.txt allows it",
    Reason.NO_RULES: "the site gives no robots.txt",
    Reason.STALE: "the last readable robots.txt allows it",
    Reason.OVERRIDDEN: "the operator overrode the rules",
    Reason.FAIL_OPEN: "robots.txt could not be read",
    Reason.META: "the spider skipped the check",
    Reason.DISALLOWED: "robots.txt disallows it",
    Reason.RESERVED: "reserved against the crawl's purpose",
    Reason.DECLARED_DISALLOWED: "the crawler's own rules exclude it",
    Reason.UNDECLARED: "the crawler's own rules do not cover it",
    Reason.MAX_DELAY: "the pace asked is too slow to crawl at",
    Reason.UNAVAILABLE: "robots.txt could not be read",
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
        "without consent": site.without_consent,
        "rule changes": len(site.changes),
        "pauses": sum(pauses.count for pauses in site.pauses.values()),
    }
    return (
        site.origin,
        f"{site.sent:,}",
        f"{site.refused:,}",
        pace_of(site),
        seconds(site.least_gap),
        ", ".join(f"{what}: {count:,}" for what, count in counts.items() if count),
    )


def tone(site: Site) -> str:
    if site.has_faults:
        return "faults"
    return UNKNOWN if site.old_decisions else "fine"


def headline(site: Site) -> str:
    """Whether the rules and the pace were kept."""
    if not site.sent:
        return "No page was requested from the site."
    consent = "No disallowed URL was requested."
    if site.without_consent:
        requests = counted(site.without_consent, "request")
        consent = f"{requests} went out without the consent of robots.txt."
    return f"{consent} {_pace_headline(site)}"


def _pace_headline(site: Site) -> str:
    if site.too_fast:
        return f"{counted(len(site.too_fast), 'request')} came sooner than the pace allowed."
    if all(one.seconds == 0 for one in site.paces):
        return "No pace was asked for."
    if site.old_decisions:
        return "Whether every request kept the pace is unknown."
    return "The pace was kept."


def headline_of_all(tones: list[str]) -> tuple[str, str]:
    """From the tone of each site, the tone and the words for all."""
    if "faults" in tones:
        return "faults", (
            f"On {counted(tones.count('faults'), 'site')}, listed first, requests came "
            "too soon or went out without the consent of robots.txt."
        )
    if UNKNOWN in tones:
        return UNKNOWN, (
            "No disallowed URL was requested. Whether each request kept the pace is unknown."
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
            why = _REASONS.get(first.reason, first.reason)
            rule = _cut(first.rule.text) if first.rule else NOTHING
            rows.append((f"{found.count:,}", outcome, why, rule, _cut(target_of(first.url))))
        if rest := [found.count for found in of_this_fate[_MAX_ROWS:]]:
            rows.append((f"{sum(rest):,}", outcome, counted(len(rest), "other rule"), "", ""))
    headings = ("count", "outcome", "why", "rule", "such as")
    return Table("Requests, and the rules behind them", headings, rows)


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
