"""The report for a terminal, as one HTML file to send to someone, and as JSON."""

import sys
import tempfile
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..._cli import output
from ..._gate.decision import rule_fields
from ..._gate.passage import Fate
from ..._text import escaped, timestamp
from . import words
from .chart import Chart
from .site import Site

if TYPE_CHECKING:
    from .command import Report


def _write_tables(report: "Report") -> None:
    """Each site, and last, where it stays in view, a table of them all."""
    for limit in words.limits(report):
        output.say(limit)
    overview: list[tuple[str, ...]] = []
    for site in report.sites():
        if overview:
            output.say()
        _print_site(site)
        overview.append(words.overview_row(site))
    if len(overview) > 1:
        output.say()
        output.table(words.OVERVIEW_HEADINGS, overview)


def _print_site(site: Site) -> None:
    output.say(
        f"== {site.origin}, {words.period(*site.period)}",
        words.headline(site),
        f"Sent: {site.sent:,}. Refused: {site.refused:,}. "
        f"Pace: {words.pace_of(site)}. Least gap: {words.seconds(site.least_gap)}.",
        *(f"{name}: {value}" for name, value in words.facts(site).items()),
    )
    for title, headings, rows in words.tables(site):
        output.say("", f"{title}:")
        output.table(headings, rows)
    if site.changes:
        output.say("", "Changes of robots.txt:")
    for title, lines in map(words.diff, site.changes):
        output.say(title, *(f"  {sign} line {number}: {text}" for number, sign, text in lines))


def _write_html(report: "Report") -> None:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        # Autoescaping leaves control characters, which can hide or reorder text.
        finalize=lambda value: value if isinstance(value, Markup) else escaped(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html", globals={"words": words, "Chart": Chart})
    macros: Any = template.module
    rows = []
    # The overview comes first and is known last, so the sections wait in a file.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as sections:
        for number, site in enumerate(report.sites(), 1):
            sections.write(macros.section(site, number))
            row = {"number": number, "cells": words.overview_row(site), "tone": words.tone(site)}
            rows.append(row | {"period": site.period, "sent": site.sent, "refused": site.refused})
        sections.seek(0)
        for piece in template.generate(report=report, rows=rows, sections=map(Markup, sections)):
            # As ASCII, so that the encoding of stdout does not matter.
            sys.stdout.write(piece.encode("ascii", "xmlcharrefreplace").decode())


def _write_json(report: "Report") -> None:
    damage = {"damaged_lines": report.damaged_lines, "damage": report.damage}
    output.long_document("sites", map(_fields, report.sites()), damage)


def _fields(site: Site) -> dict[str, object]:
    since_version_3: dict[str, int | None] = {
        "cached": site.fates[Fate.CACHED],
        "kept": site.fates[Fate.KEPT],
        "too_fast": len(site.too_fast),
        "in_pause": len(site.in_pause),
    }
    is_all_old = 0 < site.old_decisions == site.decisions.count
    return {
        "origin": site.origin,
        **_period(*site.period),
        "sent": site.sent,
        "refused": site.refused,
        **(dict.fromkeys(since_version_3) if is_all_old else since_version_3),
        "withheld": site.fates[Fate.WITHHELD],
        "delivered": site.fates[Fate.DELIVERED],
        "without_consent": site.without_consent,
        "used_without_consent": site.used_without_consent,
        "redirected": site.redirected,
        "by_browser": site.by_browser,
        "old_decisions": site.old_decisions,
        "pace": site.pace.seconds,
        "pace_asked_by": site.pace.asked_by,
        "pace_groups": site.pace_groups,
        "least_gap": site.least_gap,
        "paces": [
            {
                "pace": pace.seconds,
                "asked_by": pace.asked_by,
                **_period(*requests.period),
                "sent": requests.count,
                "least_gap": site.least_gaps.get(pace),
            }
            for pace, requests in site.paces.items()
        ],
        "pauses": [
            {
                "pace_group": pauses.example.pace_group,
                "asked_by": pauses.example.asked_by,
                **_period(*pauses.period),
                "count": pauses.count,
                "seconds": round(sum(one.seconds * len(times) for one, times in pauses.batches), 3),
                "longest": max(pauses.values("seconds")),
            }
            for pauses in site.pauses
        ],
        "statuses": dict(sorted(site.statuses.items())),
        "errors": site.errors,
        "agents": site.decisions.values("agent"),
        "user_agents": site.requests.values("user_agent"),
        "spiders": site.decisions.values("spider"),
        "jobs": site.decisions.values("job"),
        "decisions": [
            {
                "fate": alike.example.fate,
                "reason": alike.example.reason,
                "rule": rule_fields(alike.example.rule),
                "count": alike.count,
                "url": words.masked(alike.example.url),
                "denial": alike.example.denial and words.masked(alike.example.denial),
                "is_redirect": alike.example.redirected_from is not None,
            }
            for alike in site.by_grounds
        ],
        "changes": [
            {
                "time": timestamp(time / 1000),
                "fetched_at": decision.fetched_at,
                "agent": decision.agent,
                "sha256_before": sha256_before,
                "sha256": decision.sha256,
                "added": rules and list(map(rule_fields, rules.added)),
                "removed": rules and list(map(rule_fields, rules.removed)),
            }
            for time, decision, sha256_before, rules in site.changes
        ],
    }


def _period(first: int, last: int) -> dict[str, str]:
    return {"first": timestamp(first / 1000), "last": timestamp(last / 1000)}


WRITERS = {"table": _write_tables, "html": _write_html, "json": _write_json}
