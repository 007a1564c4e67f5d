"""The report for programs. What a log does not say is null."""

from ..._cli import output
from ..._gate.decision import rule_fields
from ..._reporting.fates import Fate
from ..._robotstxt.groups import Rule
from ..._text import timestamp
from .account import Account
from .pacing import Pace, PaceKept
from .site import Change, Examples, Grounds, PauseCause, Pauses, Site

Fields = dict[str, object]


def write(account: Account) -> None:
    document = output.StreamedDocument("sites")
    for site in account.sites():
        document.add(_site(site))
    damage = [one._asdict() for one in account.damage]
    document.end(damaged_lines=account.damaged_lines, damage=damage)


def _site(site: Site) -> Fields:
    return {
        "origin": site.origin,
        "first": _time(site.first),
        "last": _time(site.last),
        "sent": site.fates[Fate.SENT],
        "refused": site.fates[Fate.REFUSED],
        "cached": site.unless_old(site.fates[Fate.CACHED]),
        "kept": site.unless_old(site.fates[Fate.KEPT]),
        "withheld": site.fates[Fate.WITHHELD],
        "delivered": site.fates[Fate.DELIVERED],
        "without_consent": site.without_consent,
        "old_decisions": site.old_decisions,
        "pace": site.pace.seconds,
        "pace_asked_by": site.pace.asked_by,
        "pace_groups": sorted(site.pace_groups),
        "least_gap": site.pacing.least_gap,
        "too_fast": site.unless_old(site.pacing.too_fast),
        "paces": [_pace(pace, kept) for pace, kept in site.pacing.paces.items()],
        "pauses": [_pauses(cause, pauses) for cause, pauses in site.pauses.items()],
        "statuses": site.statuses,
        "errors": site.errors,
        "agents": sorted(site.agents),
        "user_agents": sorted(filter(None, site.user_agents)),
        "spiders": sorted(site.spiders),
        "jobs": sorted(filter(None, site.jobs)),
        "decisions": [_decisions(grounds, found) for grounds, found in site.grounds.items()],
        "changes": [_change(change) for change in site.changes],
    }


def _pace(pace: Pace, kept: PaceKept) -> Fields:
    return {
        "pace": pace.seconds,
        "asked_by": pace.asked_by,
        "first": _time(kept.first),
        "last": _time(kept.last),
        "sent": kept.sent,
        "least_gap": kept.least_gap,
    }


def _pauses(cause: PauseCause, pauses: Pauses) -> Fields:
    return {
        "pace_group": cause.pace_group,
        "asked_by": cause.asked_by,
        "first": _time(pauses.first),
        "last": _time(pauses.last),
        "count": pauses.count,
        "seconds": round(pauses.seconds, 3),
        "longest": pauses.longest,
    }


def _decisions(grounds: Grounds, found: Examples) -> Fields:
    rule = found.first.rule
    return {
        "fate": grounds.fate,
        "reason": grounds.reason,
        "rule": rule and rule_fields(Rule(*rule)),
        "count": found.count,
        "url": found.first.url,
    }


def _change(change: Change) -> Fields:
    fields: Fields = {
        "time": _time(change.time),
        "fetched_at": change.decision.fetched_at,
        "agent": change.decision.agent,
        "sha256_before": change.sha256_before,
        "sha256": change.decision.sha256,
        "added": None,
        "removed": None,
    }
    if change.rules is not None:
        fields["added"] = [rule_fields(rule) for rule in change.rules.added]
        fields["removed"] = [rule_fields(rule) for rule in change.rules.removed]
    return fields


def _time(milliseconds: int) -> str:
    return timestamp(milliseconds / 1000)
