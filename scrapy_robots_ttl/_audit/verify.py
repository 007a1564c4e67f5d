"""``scrapy robots verify``: replay audit logs offline."""

from collections.abc import Iterable
from contextlib import closing

from scrapy.exceptions import UsageError

from .._cli import output
from .._cli.exits import Exit
from .._cli.inquiry import Call
from .._robotstxt.labels import Purpose
from .._settings import values
from . import reader
from .findings import Finding, Replay


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("verify takes the paths of audit logs")
    for path in call.args:
        if reader.is_empty(path):
            raise UsageError(f"{path} is empty, and an audit log has at least its start line")
    purposes = values.read("--purpose", ",".join(call.opts.purpose or []), values.any_of(Purpose))
    with closing(Replay(purposes)) as replay:
        # Findings are printed as they come, since there can be one for every line.
        findings = replay.findings(reader.read(call.args))
        if call.as_json:
            count = _print_json(findings, replay)
        else:
            count = _print_text(findings, replay, names_the_log=len(call.args) > 1)
    if count:
        return Exit.FAILED
    return Exit.FINE


def _print_json(findings: Iterable[Finding], replay: Replay) -> int:
    document = output.StreamedDocument("findings")
    for finding in findings:
        document.add(finding._asdict())
    document.end(
        decisions=replay.decisions,
        files=len(replay.files),
        not_replayed=replay.not_replayed,
        pace_unknown=replay.pace_unknown,
    )
    return document.count


def _print_text(findings: Iterable[Finding], replay: Replay, *, names_the_log: bool) -> int:
    count = 0
    for finding in findings:
        count += 1
        where = f"line {finding.line}"
        if names_the_log:
            where = f"{finding.log}, {where}"
        parts = (where, finding.kind.replace("_", " "), finding.url, finding.detail)
        output.say(": ".join(filter(None, parts)))
    output.totals({"Decisions": replay.decisions, "Files": len(replay.files), "Findings": count})
    if replay.not_replayed:
        output.say(f"Made by another ROBOTSTXT_PARSER, not replayed: {replay.not_replayed}.")
    if replay.pace_unknown:
        output.note(
            f"whether {replay.pace_unknown} requests kept the pace is unknown: an earlier release "
            "logged them, which did not tell a request from a page of the HTTP cache"
        )
    return count
