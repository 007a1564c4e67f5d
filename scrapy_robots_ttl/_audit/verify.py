"""``scrapy robots verify``: where audit logs disagree with their own files, or break the pace."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from scrapy.exceptions import UsageError

from .._cli import output
from .._cli.exits import Exit
from .._cli.inquiry import Call
from .._cli.spool import Spool
from .._gate.decision import BY_RULE, LETS_OUT, WITHOUT_CONSENT, Decision, Reason
from .._gate.passage import Fate
from .._gate.reasons import rule_words
from .._gate.verdict import VerdictPolicy, judge
from .._purposes import page
from .._robotstxt.groups import as_rule
from .._settings import values
from .._settings.words import Purpose
from .._surfaces.registry import Registry
from .entries import DecisionLine, Problem
from .log import UNCHECKED
from .pace import Sent, Timing, timings
from .reader import Logs, is_empty

#: A log holds the site's rules, not the user's surfaces and limits, so only the rules are replayed.
_RULES_ALONE = VerdictPolicy(Registry(), declared_only=False, obeys_delay=False, max_delay=math.inf)
_NEEDS_A_FILE = {Reason.ALLOWED, Reason.STALE, *BY_RULE}
#: These refuse a request whatever the file says of its path.
_NOT_BY_PATH = {"max_delay", "backoff", "unavailable", "origin_closed", "skipped_check"}
#: What the files do with a URL. Under any other reason, they allow it.
_VERBS: dict[str, str] = {Reason.DISALLOWED: "disallows", Reason.RESERVED: "reserves"}


class Finding(NamedTuple):
    log: str
    line: int
    kind: str
    url: str | None
    detail: str


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("verify takes the paths of audit logs")
    for path in filter(is_empty, call.args):
        raise UsageError(f"{path} is empty, and an audit log has at least its start line")
    purposes = values.read("--purpose", ",".join(call.opts.purpose or []), values.any_of(Purpose))
    replay = Replay(Logs(call.args), purposes)
    # Findings are printed as they come, since there can be one for every line.
    if call.as_json:
        findings = map(Finding._asdict, replay.findings())
        count = output.long_document("findings", findings, replay.totals)
    else:
        count = _print(replay, names_the_log=len(call.args) > 1)
    return Exit.FAILED if count else Exit.FINE


class Replay:
    def __init__(self, logs: Logs, purposes: frozenset[Purpose] = frozenset()) -> None:
        """*purposes* are asked of the recorded files, whatever the crawl's own were."""
        self._logs, self._files = logs, logs.files
        self._purposes = tuple(sorted(purposes))
        #: By pace group. Logs overlap in time, so they have to be sorted.
        self._sent = Spool()
        self.totals = {"decisions": 0, "files": 0, "not_replayed": 0, "pace_unknown": 0}

    def findings(self) -> Iterator[Finding]:
        """Those of single lines as they are read, and then those of the pace and the pauses."""
        for log, number, _, entry in self._logs.read():
            if isinstance(entry, Problem):
                yield Finding(log, number, entry.kind, entry.url, entry.detail)
            elif isinstance(entry, DecisionLine):
                self._count(entry, log, number)
                if problem := self._problem_of(entry):
                    yield Finding(log, number, problem.kind, entry.url, problem.detail)
        self.totals["files"] = len(self._files.is_whole)
        for pace_group, requests in self._sent.groups():
            for timing in timings(map(Sent._make, requests), self._logs.pauses_of(pace_group)):
                yield from _too_soon(timing, pace_group)

    def _count(self, decision: DecisionLine, log: str, number: int) -> None:
        self.totals["decisions"] += 1
        if decision.fate is Fate.SENT and decision.is_old:
            self.totals["pace_unknown"] += 1
        elif decision.fate is Fate.SENT:
            request = Sent.of(decision, self._files, about=(log, number, decision.url))
            self._sent.add(decision.pace_group, tuple(request), rank=request.time)

    def _problem_of(self, decision: DecisionLine) -> Problem | None:
        if contradiction := _contradiction_in(decision):
            return Problem("disagrees", contradiction)
        if decision.reason in WITHOUT_CONSENT or decision.went_without_consent:
            return _without_consent(decision)
        if decision.signals is not None:
            return _replay_response(decision)
        hashes = decision.hashes
        if not hashes and decision.reason in _NEEDS_A_FILE:
            return Problem("missing_file", "it names no robots.txt")
        for sha256 in hashes:
            if sha256 not in self._files.is_whole:
                file = "robots.txt" if sha256 == decision.sha256 else "tdmrep.json or RSL document"
                return Problem("missing_file", f"its {file} is not in the log")
        if not hashes or decision.reason in _NOT_BY_PATH:
            return None
        if decision.allowed and self._purposes:
            replayed = self._judge(replace(decision, purposes=self._purposes))
            if replayed is not None and replayed.reason is Reason.RESERVED:
                return Problem("reserved", rule_words(replayed.rule))
        return self._replay_request(decision)

    def _replay_request(self, decision: DecisionLine) -> Problem | None:
        if decision.parser and decision.reason != Reason.RESERVED:
            self.totals["not_replayed"] += 1
            return None
        replayed = self._judge(decision)
        if replayed is None:
            return None  # the changed file is the finding
        verb = _VERBS.get(replayed.reason, "allows")
        is_same_rule = replayed.rule == decision.rule or self._names_another_match(decision)
        if verb == _VERBS.get(decision.reason, "allows") and is_same_rule:
            return None
        return _disagrees(decision, f"the recorded file {verb} it ({rule_words(replayed.rule)})")

    def _names_another_match(self, decision: DecisionLine) -> bool:
        """Of several lines that give the same verdict, earlier releases could name another."""
        parsed, rule = self._files.parsed_for(decision, decision.sha256), decision.rule
        if not decision.is_old or parsed is None or rule is None:
            return False
        is_in_file = rule in map(as_rule, parsed.group.rules)
        return is_in_file and rule.allow is (decision.reason != Reason.DISALLOWED)

    def _judge(self, decision: DecisionLine) -> Decision | None:
        rules = self._files.rules_for(decision)
        if rules is None:
            return None
        verdict = judge(decision.url, rules, _RULES_ALONE, is_usage_file=decision.is_usage_file)
        return verdict.decision()


def _contradiction_in(decision: DecisionLine) -> str | None:
    if decision.reason == UNCHECKED:
        if decision.fate is not Fate.CACHED:
            return f"only a page from the cache can be {UNCHECKED}"
    elif decision.allowed is not (decision.reason in LETS_OUT):
        return f"'allowed' does not go with the reason {decision.reason}"
    if decision.fate is Fate.SENT and not decision.allowed:
        return f"it was sent although the reason is {decision.reason}"
    return None


def _without_consent(decision: DecisionLine) -> Problem:
    detail = decision.reason
    if decision.rule is not None:
        detail += f" ({rule_words(decision.rule)})"
    if decision.fate is Fate.CACHED:
        detail += ", served from the cache"
    if decision.redirected_from is not None:
        detail += (
            f"; the download handler followed a redirect from {decision.redirected_from}, "
            f"and the response was {decision.fate}"
        )
    return Problem("without_consent", detail)


def _replay_response(decision: DecisionLine) -> Problem | None:
    signals = [page.Signal(*signal) for signal in decision.signals or ()]
    purposes, then, rule = frozenset(decision.purposes), decision.time / 1000, decision.rule
    reading = page.read(
        signals, decision.agent, purposes, then, decision.is_image, decision.is_sitemap
    )
    if decision.reason == Reason.RESERVED and rule and rule.text in map(str, reading.noes):
        return None
    return _disagrees(decision, "the recorded headers and tags give another verdict")


def _disagrees(decision: DecisionLine, detail: str) -> Problem:
    if decision.is_old:
        detail += (
            "; an earlier release wrote this line, and its reading may have been corrected since"
        )
    return Problem("disagrees", detail)


def _too_soon(timing: Timing, pace_group: str) -> Iterator[Finding]:
    request, previous, gap, pace, pause = timing
    log, line, url = request.about
    if pace is not None:
        where = _where(*previous.about[:2], seen_from=log)
        detail = (
            f"{gap:g} s after the request at {where}, where the pace of {pace_group} is {pace:g} s"
        )
        if request.in_force < pace:
            detail += "; the crawl did not go by that, as when ROBOTS_TTL_CRAWL_DELAY is False"
        elif request.run != previous.run:
            detail += "; these are two runs, which share a pace only through a ROBOTS_TTL_STORE"
        yield Finding(log, line, "too_fast", url, detail)
    if pause is not None:
        where = _where(pause.log, pause.line, seen_from=log)
        detail = (
            f"{(request.time - pause.time) / 1000:g} s into the pause of {pause.seconds:g} s for "
            f"{pace_group}, which {pause.asked_by} asked for at {where}"
        )
        if request.run != pause.run:
            detail += "; these are two runs, which share a pause only through a ROBOTS_TTL_STORE"
        yield Finding(log, line, "in_pause", url, detail)


def _where(log: str, line: int, *, seen_from: str) -> str:
    return f"line {line}" if log == seen_from else f"line {line} of {log}"


def _print(replay: Replay, *, names_the_log: bool) -> int:
    count, totals = 0, replay.totals
    for finding in replay.findings():
        count += 1
        where = f"{finding.log}, line {finding.line}" if names_the_log else f"line {finding.line}"
        parts = (where, finding.kind.replace("_", " "), finding.url, finding.detail)
        output.say(": ".join(filter(None, parts)))
    output.totals({"Decisions": totals["decisions"], "Files": totals["files"], "Findings": count})
    if totals["not_replayed"]:
        output.say(f"Made by another ROBOTSTXT_PARSER, not replayed: {totals['not_replayed']}.")
    if totals["pace_unknown"]:
        output.note(
            f"whether {totals['pace_unknown']} requests kept the pace is unknown: an earlier "
            "release logged them, which did not tell a request from a page of the HTTP cache"
        )
    return count
