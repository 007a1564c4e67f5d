"""What the table and the HTML page both say. The reader may be a site's owner, not a user."""

from datetime import datetime, timezone
from typing import NamedTuple

from ..._gate.decision import Reason
from ..._origin import host_of, target_of
from ..._reporting.fates import Fate
from ..entries import OWN_PACE
from ..log import UNCHECKED
from .account import Account
from .pacing import Pace
from .site import ANOTHER_SITE, FAILED, Change, Site

UNKNOWN = "unknown"
NOTHING = "-"
#: The rules behind one outcome, and a diff, are cut after this many rows. JSON has them all.
MAX_ROWS = 30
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


class DiffLine(NamedTuple):
    #: "+" or "-"
    sign: str
    number: int
    text: str


def moment(milliseconds: int, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(milliseconds / 1000, timezone.utc).strftime(form)


def period(first: int, last: int) -> str:
    if moment(first) == moment(last):
        return f"{moment(first)} UTC"
    if moment(first, "%F") == moment(last, "%F"):
        return f"{moment(first)} to {moment(last, '%H:%M:%S')} UTC"
    return f"{moment(first)} to {moment(last)} UTC"


def seconds(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.3f}".rstrip("0").rstrip(".") + " s"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def cut(text: str) -> str:
    if len(text) > _MAX_TEXT:
        return text[:_MAX_TEXT] + "..."
    return text


def pace(asked: Pace) -> str:
    if asked.seconds is None:
        return UNKNOWN
    if not asked.seconds:
        return "none"
    return seconds(asked.seconds)


def pace_of(site: Site) -> str:
    """A range if it changed, so that the least gap is not read against the wrong pace."""
    known = sorted({one.seconds for one in site.pacing.paces if one.seconds is not None})
    if len(known) > 1:
        return f"{seconds(known[0])} to {seconds(known[-1])}"
    return pace(site.pace)


def overview_row(site: Site) -> tuple[str, ...]:
    counts = {
        "too fast": site.pacing.too_fast,
        "without consent": site.without_consent,
        "rule changes": len(site.changes),
        "pauses": sum(pauses.count for pauses in site.pauses.values()),
    }
    return (
        site.origin,
        f"{site.fates[Fate.SENT]:,}",
        f"{site.fates[Fate.REFUSED]:,}",
        pace_of(site),
        seconds(site.pacing.least_gap),
        ", ".join(f"{what}: {count:,}" for what, count in counts.items() if count),
    )


def has_faults(site: Site) -> bool:
    return bool(site.pacing.too_fast or site.without_consent)


def summary(site: Site) -> str:
    """Whether the rules and the pace were kept."""
    sent = site.fates[Fate.SENT]
    if not sent:
        return "No page was requested from the site."
    consent = "No disallowed URL was requested."
    if site.without_consent:
        requests = counted(site.without_consent, "request")
        consent = f"{requests} went out without the consent of robots.txt."
    return f"{consent} {_pace_summary(site)}"


def _pace_summary(site: Site) -> str:
    if site.pacing.too_fast:
        return f"{counted(site.pacing.too_fast, 'request')} came sooner than the pace allowed."
    if all(one.seconds == 0 for one in site.pacing.paces):
        return "No pace was asked for."
    if site.old_decisions:
        return "Whether every request kept the pace is unknown."
    return "The pace was kept."


def facts(site: Site) -> dict[str, str]:
    found = {
        "User-Agent": _user_agents(site),
        "Name in robots.txt": ", ".join(sorted(site.agents)) or NOTHING,
        "Replies": ", ".join(map(_status, site.statuses.items())) or NOTHING,
    }
    if site.purposes:
        found["Purpose"] = ", ".join(sorted(site.purposes))
    if groups := site.pace_groups - {host_of(site.origin)}:
        found["Paced together with"] = "the other hosts of " + ", ".join(sorted(groups))
    return found


def _user_agents(site: Site) -> str:
    names = sorted(map(cut, filter(None, site.user_agents)))
    if len(names) > _MAX_USER_AGENTS:
        names[_MAX_USER_AGENTS:] = [f"and {len(names) - _MAX_USER_AGENTS} more"]
    if None in site.user_agents:
        names.append(UNKNOWN if site.old_decisions else "none")
    return "; ".join(names) or NOTHING


def _status(status_and_count: tuple[str, int]) -> str:
    status, count = status_and_count
    if status == FAILED:
        return f"{count:,} failed"
    if status == UNKNOWN:
        return f"{count:,} {UNKNOWN}"
    return f"{count:,} with HTTP {status}"


def tables(site: Site) -> list[Table]:
    return [table for table in (_decisions(site), _paces(site), _pauses(site)) if table.rows]


def _decisions(site: Site) -> Table:
    """For each outcome the commonest rules, and one row for the rest."""
    rows: list[tuple[str, ...]] = []
    commonest = sorted(site.grounds.items(), key=lambda pair: pair[1].count, reverse=True)
    for fate, outcome in _FATES.items():
        of_this_fate = [(grounds, found) for grounds, found in commonest if grounds.fate == fate]
        for grounds, found in of_this_fate[:MAX_ROWS]:
            why = _REASONS.get(grounds.reason, grounds.reason)
            rule, example = cut(grounds.rule or NOTHING), cut(target_of(found.first.url))
            rows.append((f"{found.count:,}", outcome, why, rule, example))
        if rest := [found.count for _, found in of_this_fate[MAX_ROWS:]]:
            rows.append((f"{sum(rest):,}", outcome, counted(len(rest), "other rule"), "", ""))
    headings = ("count", "outcome", "why", "rule", "such as")
    return Table("Requests, and the rules behind them", headings, rows)


def _paces(site: Site) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            f"{kept.sent:,}",
            pace(asked),
            seconds(kept.least_gap),
            _asker(asked, site),
            period(kept.first, kept.last),
        )
        for asked, kept in site.pacing.paces.items()
    ]
    if all(asked.asked_by in (None, site.origin) for asked in site.pacing.paces) and len(rows) == 1:
        rows = []  # the site's figures say it all
    return Table("Pace", ("sent", "pace", "least gap", "asked by", "when"), rows)


def _asker(asked: Pace, site: Site) -> str:
    if asked.asked_by is None:
        return NOTHING
    if asked.asked_by == OWN_PACE:
        return "the crawler's own minimum"
    if asked.asked_by == site.origin:
        return "robots.txt"
    if asked.asked_by == ANOTHER_SITE:
        return ANOTHER_SITE
    return f"{asked.asked_by}/robots.txt"


def _pauses(site: Site) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            f"{pauses.count:,}",
            seconds(pauses.longest),
            cause.asked_by,
            cause.pace_group,
            period(pauses.first, pauses.last),
        )
        for cause, pauses in site.pauses.items()
    ]
    headings = ("count", "longest", "asked by", "for all of", "when")
    return Table("Pauses that the site asked for", headings, rows)


def change_title(change: Change) -> str:
    title = f"From {moment(change.time)} UTC, for {change.decision.agent}"
    if change.rules is None:
        return f"{title}: what changed is {UNKNOWN}, since the logs lack one of the two files"
    return title


def diff(change: Change) -> list[DiffLine]:
    """The lines that bear on our agent. Each has its number in its own copy of the file."""
    if change.rules is None:
        return []
    lines = [DiffLine("-", rule.line, cut(rule.text)) for rule in change.rules.removed]
    lines += [DiffLine("+", rule.line, cut(rule.text)) for rule in change.rules.added]
    return sorted(lines, key=lambda line: line.number)


def caveat(site: Site) -> str | None:
    if not site.old_decisions:
        return None
    return (
        f"An earlier release logged {counted(site.old_decisions, 'decision')}. Their replies, "
        "User-Agent and pauses are unknown, and a page from the crawler's cache counts as sent."
    )


def nothing_found(account: Account) -> str:
    if account.selection.prefixes:
        return f"The logs hold no request for {' or '.join(account.selection.prefixes)}."
    return "The logs hold no request."
