"""The report for programs. What a log does not say is null."""

from dataclasses import asdict

from ..._cli import output
from ..._gate.decision import rule_fields
from ..._gate.passage import Fate
from ..._text import timestamp
from .logs import Logs
from .site import Change, PacedRequests, PausesAsked, Site
from .words import masked

_Fields = dict[str, object]


def write(logs: Logs) -> None:
    damage = {"damaged_lines": logs.damaged_lines, "damage": logs.damage}
    output.long_document("sites", map(_site, logs.sites()), damage)


def _site(site: Site) -> _Fields:
    is_all_old = 0 < site.old_decisions == site.fates.total()
    return {
        "origin": site.origin,
        **_period(site),
        "sent": site.sent,
        "refused": site.refused,
        "cached": None if is_all_old else site.fates[Fate.CACHED],
        "kept": None if is_all_old else site.fates[Fate.KEPT],
        "withheld": site.fates[Fate.WITHHELD],
        "delivered": site.fates[Fate.DELIVERED],
        "without_consent": site.without_consent,
        "used_without_consent": site.used_without_consent,
        "redirected": site.redirected,
        "by_browser": site.by_browser,
        "old_decisions": site.old_decisions,
        "pace": site.pace.seconds,
        "pace_asked_by": site.pace.asked_by,
        "pace_groups": sorted(site.pace_groups),
        "least_gap": site.least_gap,
        "too_fast": None if is_all_old else len(site.too_fast),
        "in_pause": None if is_all_old else len(site.in_pause),
        "paces": [
            {
                "pace": pace.seconds,
                "asked_by": pace.asked_by,
                **_period(paced),
                "sent": len(paced.times),
                "least_gap": paced.least_gap,
            }
            for pace, paced in site.paces.items()
        ],
        "pauses": [
            {**asdict(pauses), **_period(pauses), "seconds": round(pauses.seconds, 3)}
            for pauses in site.pauses.values()
        ],
        "statuses": dict(sorted(site.statuses.items())),
        "errors": site.errors,
        "agents": sorted(site.agents),
        "user_agents": sorted(filter(None, site.user_agents)),
        "spiders": sorted(site.spiders),
        "jobs": sorted(filter(None, site.jobs)),
        "decisions": [
            {
                "fate": found.first.fate,
                "reason": found.first.reason,
                "rule": rule_fields(found.first.rule),
                "count": found.count,
                "url": masked(found.first.url),
                "denial": found.first.denial and masked(found.first.denial),
                "is_redirect": found.first.redirected_from is not None,
            }
            for found in site.decisions.values()
        ],
        "changes": list(map(_change, site.changes)),
    }


def _change(change: Change) -> _Fields:
    return {
        "time": timestamp(change.time / 1000),
        "fetched_at": change.decision.fetched_at,
        "agent": change.decision.agent,
        "sha256_before": change.sha256_before,
        "sha256": change.decision.sha256,
        "added": change.rules and list(map(rule_fields, change.rules.added)),
        "removed": change.rules and list(map(rule_fields, change.rules.removed)),
    }


def _period(of: Site | PacedRequests | PausesAsked) -> _Fields:
    return {"first": timestamp(of.first / 1000), "last": timestamp(of.last / 1000)}
