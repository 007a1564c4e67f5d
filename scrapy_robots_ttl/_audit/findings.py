"""Replaying audit logs: where they disagree with their own files, or show a broken pace."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._gate.decision import BY_RULE, LETS_OUT, WITHOUT_CONSENT, Decision, Reason
from .._gate.reasons import rule_words
from .._gate.verdict import VerdictPolicy, judge
from .._purposes import page
from .._reporting.fates import Fate
from .._robotstxt.groups import Rule, as_rule
from .._robotstxt.labels import Purpose
from .._surfaces.registry import Registry
from .entries import DecisionLine, FileLine
from .log import UNCHECKED
from .pace import SentRequest, SentRequests, TooFast, terms_of
from .reader import Damage, LogLine
from .recorded import RecordedFiles, stance_of

#: A log holds the site's rules, not the user's surfaces and limits, so only the rules are replayed.
_RULES_ALONE = VerdictPolicy(Registry(), declared_only=False, obeys_delay=False, max_delay=math.inf)
_NEEDS_A_FILE = frozenset({Reason.ALLOWED, Reason.STALE, *BY_RULE})
#: These refuse a request whatever the file says of its path.
_NOT_BY_PATH = frozenset(
    {
        Reason.MAX_DELAY,
        Reason.BACKOFF,
        Reason.UNAVAILABLE,
        Reason.ORIGIN_CLOSED,
        Reason.SKIPPED_CHECK,
    }
)
_VERBS: dict[str, str] = {Reason.DISALLOWED: "disallows", Reason.RESERVED: "reserves"}


class Finding(NamedTuple):
    log: str
    line: int
    kind: str
    url: str | None
    detail: str


class _Fault(NamedTuple):
    kind: str
    detail: str


class Replay:
    def __init__(self, purposes: frozenset[Purpose] = frozenset()) -> None:
        """*purposes* are asked of the recorded files, whatever the crawl's own were."""
        self._purposes = tuple(sorted(purposes))
        self._sent = SentRequests()
        self.files = RecordedFiles()
        self.decisions = 0
        #: Decisions that another ROBOTSTXT_PARSER made.
        self.not_replayed = 0
        #: Requests in logs too old to show whether they kept the pace.
        self.pace_unknown = 0

    def findings(self, lines: Iterable[LogLine]) -> Iterator[Finding]:
        """Those of single lines as they are read, and then those of the pace."""
        for line in lines:
            finding = self._read(line)
            if finding is not None:
                yield finding
        yield from map(_too_fast, self._sent.too_fast())

    def close(self) -> None:
        self._sent.close()
        self.files.close()

    def _read(self, line: LogLine) -> Finding | None:
        log, number, entry = line
        if isinstance(entry, Damage):
            return Finding(log, number, entry.kind, None, entry.detail)
        if isinstance(entry, FileLine) and not self.files.add(entry):
            detail = "the body does not match its sha256"
            return Finding(log, number, "changed_file", entry.source, detail)
        if isinstance(entry, DecisionLine):
            self._count(line, entry)
            fault = self._fault_of(entry)
            if fault is not None:
                return Finding(log, number, fault.kind, entry.url, fault.detail)
        return None

    def _count(self, line: LogLine, decision: DecisionLine) -> None:
        self.decisions += 1
        if decision.fate != Fate.SENT:
            return
        if decision.is_old:
            self.pace_unknown += 1
            return
        terms = terms_of(decision, self.files)
        group, time, url = decision.pace_group, decision.time, decision.url
        self._sent.add(SentRequest(group, time, line.log, line.number, url, terms))

    def _fault_of(self, decision: DecisionLine) -> _Fault | None:
        if contradiction := _contradiction_in(decision):
            return _Fault("disagrees", contradiction)
        if decision.reason in WITHOUT_CONSENT:
            return _without_consent(decision)
        if decision.signals is not None:
            return _replay_response(decision)
        if not decision.file_hashes:
            if decision.reason in _NEEDS_A_FILE:
                return _Fault("missing_file", "it names no robots.txt")
            return None
        if fault := self._missing_file(decision):
            return fault
        if decision.reason in _NOT_BY_PATH:
            return None
        return self._reserved_now(decision) or self._replay_request(decision)

    def _missing_file(self, decision: DecisionLine) -> _Fault | None:
        for sha256 in decision.file_hashes:
            if sha256 in self.files:
                continue
            if sha256 == decision.sha256:
                return _Fault("missing_file", "its robots.txt is not in the log")
            return _Fault("missing_file", "its tdmrep.json or RSL document is not in the log")
        return None

    def _reserved_now(self, decision: DecisionLine) -> _Fault | None:
        if not (decision.allowed and self._purposes):
            return None
        replayed = self._judge(decision._replace(purposes=self._purposes))
        if replayed is not None and replayed.reason is Reason.RESERVED:
            return _Fault("reserved", rule_words(replayed.rule))
        return None

    def _replay_request(self, decision: DecisionLine) -> _Fault | None:
        if decision.has_other_parser and decision.reason != Reason.RESERVED:
            self.not_replayed += 1
            return None
        replayed = self._judge(decision)
        if replayed is None:
            return None  # the changed file is the finding
        is_same_rule = replayed.rule == _rule_of(decision) or self._names_another_match(decision)
        if _verb(replayed.reason) == _verb(decision.reason) and is_same_rule:
            return None
        verb = _verb(replayed.reason)
        return _disagrees(decision, f"the recorded file {verb} it ({rule_words(replayed.rule)})")

    def _names_another_match(self, decision: DecisionLine) -> bool:
        """Of several lines that give the same verdict, earlier releases could name another."""
        parsed, rule = self.files.parsed_for(decision), _rule_of(decision)
        if not decision.is_old or parsed is None or rule is None:
            return False
        is_in_file = rule in map(as_rule, parsed.group.rules)
        return is_in_file and rule.allow is (decision.reason != Reason.DISALLOWED)

    def _judge(self, decision: DecisionLine) -> Decision | None:
        rules = self.files.rules_for(decision)
        if rules is None:
            return None
        verdict = judge(decision.url, rules, _RULES_ALONE, is_usage_file=decision.is_usage_file)
        return verdict.decision()


def _contradiction_in(decision: DecisionLine) -> str | None:
    if decision.reason == UNCHECKED:
        if decision.fate != Fate.CACHED:
            return f"only a page from the cache can be {UNCHECKED}"
    elif decision.allowed is not (decision.reason in LETS_OUT):
        return f"'allowed' does not go with the reason {decision.reason}"
    if decision.fate == Fate.SENT and not decision.allowed:
        return f"it was sent although the reason is {decision.reason}"
    return None


def _without_consent(decision: DecisionLine) -> _Fault:
    detail = decision.reason
    if decision.rule is not None:
        detail += f" ({rule_words(_rule_of(decision))})"
    if decision.fate == Fate.CACHED:
        detail += ", served from the cache"
    return _Fault("without_consent", detail)


def _replay_response(decision: DecisionLine) -> _Fault | None:
    signals = [page.Signal(*signal) for signal in decision.signals or ()]
    purposes, then = stance_of(decision).purposes, decision.time / 1000
    reading = page.read(
        signals, decision.agent, purposes, then, decision.is_image, decision.is_sitemap
    )
    rule = _rule_of(decision)
    if decision.reason == Reason.RESERVED and rule and rule.text in map(str, reading.noes):
        return None
    return _disagrees(decision, "the recorded headers and tags give another verdict")


def _disagrees(decision: DecisionLine, detail: str) -> _Fault:
    if decision.is_old:
        detail += (
            "; an earlier release wrote this line, and its reading may have been corrected since"
        )
    return _Fault("disagrees", detail)


def _verb(reason: str) -> str:
    """What the files do with the URL. Under any other reason, they let it pass."""
    return _VERBS.get(reason, "allows")


def _rule_of(decision: DecisionLine) -> Rule | None:
    if decision.rule is None:
        return None
    return Rule(*decision.rule)


def _too_fast(pair: TooFast) -> Finding:
    first, second = pair.first, pair.second
    where = f"line {first.line}"
    if first.log != second.log:
        where += f" of {first.log}"
    detail = (
        f"{pair.gap:g} s after the request at {where}, "
        f"where the pace of {second.pace_group} is {pair.pace:g} s"
    )
    if second.terms.in_force < pair.pace:
        detail += "; the crawl did not go by that, as when ROBOTS_TTL_CRAWL_DELAY is False"
    elif first.terms.run != second.terms.run:
        detail += "; these are two runs, which share a pace only through a ROBOTS_TTL_STORE"
    return Finding(second.log, second.line, "too_fast", second.url, detail)
