"""What a crawl did on one site, worked out from that site's lines of the logs."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from ..._gate.decision import WITHOUT_CONSENT
from ..._gate.passage import Fate
from ..._robotstxt.change import RulesChange, compare
from ..entries import OWN_PACE, DecisionLine, PauseLine, ReplyLine
from ..pace import Sent, timings
from ..reader import Logs

#: Stands for a site that --url leaves out, whose name must stay out of the report too.
ANOTHER_SITE = "another site of its pace group"
#: In place of a status: the download failed, or the log has no reply.
FAILED, UNKNOWN = "error", "unknown"
_Line = TypeVar("_Line")
_Key = TypeVar("_Key", bound=Hashable)


class Lines(Generic[_Line]):
    """Lines of a log. A batch is one line, and the sorted times of all that are like it."""

    def __init__(self, batches: Iterable[tuple[_Line, Sequence[int]]]) -> None:
        """*batches* are in the order of their first times."""
        self.batches = list(batches)
        self.count = sum(len(times) for _, times in self.batches)

    @property
    def example(self) -> _Line:
        return self.batches[0][0]

    @property
    def period(self) -> tuple[int, int]:
        return self.batches[0][1][0], max(times[-1] for _, times in self.batches)

    def where(self, test: Callable[[_Line], object]) -> "Lines[_Line]":
        return Lines(batch for batch in self.batches if test(batch[0]))

    def by(self, key: Callable[[_Line], _Key]) -> "dict[_Key, Lines[_Line]]":
        groups = defaultdict(list)
        for batch in self.batches:
            groups[key(batch[0])].append(batch)
        return {value: Lines(batches) for value, batches in groups.items()}

    def counts(self, key: Callable[[_Line], _Key]) -> Counter[_Key]:
        return Counter({value: lines.count for value, lines in self.by(key).items()})

    def values(self, field: str) -> list[Any]:
        """The different values of a field, in order, less None."""
        return sorted({getattr(line, field) for line, _ in self.batches} - {None})


class Pace(NamedTuple):
    #: 0 for none, and None where the log does not say.
    seconds: float | None
    asked_by: str | None


class Change(NamedTuple):
    #: When the crawl first went by the new file.
    time: int
    decision: DecisionLine
    sha256_before: str | None
    #: None if the logs lack one of the two files.
    rules: RulesChange | None


class Site:
    def __init__(self, origin: str, lines: Lines[Any], logs: Logs, named: Collection[str]) -> None:
        """*named* holds the origins that the report may name; it is empty for all."""
        self._files, self._named = logs.files, named
        self.origin, self.period = origin, lines.period
        decisions: Lines[DecisionLine] = lines.where(lambda one: isinstance(one, DecisionLine))
        replies: Lines[ReplyLine] = lines.where(lambda one: isinstance(one, ReplyLine))
        pauses: Lines[PauseLine] = lines.where(lambda one: isinstance(one, PauseLine))

        self.decisions, self.by_grounds = decisions, list(decisions.by(_grounds).values())
        self.fates = decisions.counts(lambda one: one.fate)
        self.sent, self.refused = self.fates[Fate.SENT], self.fates[Fate.REFUSED]
        self.requests = decisions.where(lambda one: one.fate is Fate.SENT)
        self.by_browser = self.requests.where(lambda one: one.by_browser).count
        #: Requests that a download handler made by following a redirect. They are not in *sent*.
        self.redirected = decisions.where(lambda one: one.redirected_from).count
        self.old_decisions = decisions.where(lambda one: one.is_old).count
        self.without_consent = decisions.where(lambda one: one.went_without_consent).count
        self.used_without_consent = decisions.where(_was_used_without_consent).count
        #: Those that went without a robots.txt, since the site would not hand it over.
        self.denied = decisions.where(lambda one: one.was_denied)
        self.changes = list(self._changes())

        self.statuses = replies.counts(lambda one: str(one.status or FAILED))
        self.statuses += {UNKNOWN: self.sent - replies.count}  # a Counter drops it if it is 0
        failures = replies.where(lambda one: not one.status)
        self.errors = failures.counts(lambda one: one.error or UNKNOWN)

        self.pauses = list(pauses.by(lambda one: (one.pace_group, one.asked_by)).values())
        self.paces = self.requests.by(self._pace_of)
        took_a_turn = decisions.where(lambda one: not (one.is_old or one.redirected_from))
        self.pace_groups = took_a_turn.values("pace_group")
        #: Between two requests that went by one pace, and under the key None between any two.
        self.least_gaps: dict[Pace | None, float] = {}
        #: The times of the requests that broke the pace, and of those that broke a pause.
        self.too_fast, self.in_pause = array("q"), array("q")
        self._measure(logs)
        self.least_gap = self.least_gaps.get(None)

    @property
    def pace(self) -> Pace:
        """That of the latest request. If none was sent, what the site's newest file asks for."""
        if known := [pace for pace in self.paces if pace.seconds is not None]:
            return max(known, key=lambda pace: self.paces[pace].period[1])
        with_a_file = [one for one, _ in reversed(self.decisions.batches) if one.sha256]
        newest = max(with_a_file, key=lambda one: one.fetched_at or "", default=None)
        return self._pace_of(newest) if newest else Pace(None, None)

    def _pace_of(self, decision: DecisionLine) -> Pace:
        own_file_asks = self._files.delay_for(decision)
        if own_file_asks and own_file_asks >= (decision.pace or 0.0):
            return Pace(own_file_asks, self.origin)
        if not decision.pace:
            return Pace(own_file_asks, None)
        if self._named and decision.pace_asked_by not in (None, OWN_PACE, *self._named):
            return Pace(decision.pace, ANOTHER_SITE)
        return Pace(decision.pace, decision.pace_asked_by)

    def _measure(self, logs: Logs) -> None:
        def one_by_one(decision: DecisionLine, times: Sequence[int]) -> Iterator[Sent]:
            all_but_time = Sent.of(decision, self._files, about=self._pace_of(decision))[1:]
            return (Sent(time, *all_but_time) for time in times)

        requests = heapq.merge(*starmap(one_by_one, self.requests.batches), key=itemgetter(0))
        # A pause binds its whole group, whichever site asked for it.
        pauses = heapq.merge(*map(logs.pauses_of, self.pace_groups))
        for request, previous, gap, broken_pace, broken_pause in timings(requests, pauses):
            if gap is not None:
                for pace in (None, request.about) if request.about == previous.about else (None,):
                    self.least_gaps[pace] = min(gap, self.least_gaps.get(pace, gap))
            if broken_pace is not None:
                self.too_fast.append(request.time)
            if broken_pause is not None:
                self.in_pause.append(request.time)

    def _changes(self) -> Iterator[Change]:
        # By agent, a decision that went by the most recently fetched copy.
        newest: dict[str, DecisionLine] = {}
        for decision, times in self.decisions.where(lambda one: one.sha256).batches:
            earlier = newest.setdefault(decision.agent, decision)
            # Another worker goes by its older copy until that expires. That is no change back.
            if (decision.fetched_at or "") < (earlier.fetched_at or ""):
                continue
            newest[decision.agent] = decision
            if decision.sha256 == earlier.sha256:
                continue
            before = self._files.parsed_for(decision, earlier.sha256)
            after = self._files.parsed_for(decision, decision.sha256)
            if before is None or after is None:
                yield Change(times[0], decision, earlier.sha256, None)
            elif rules := compare(self.origin, before.group, after.group):
                yield Change(times[0], decision, earlier.sha256, rules)


def _grounds(decision: DecisionLine) -> Hashable:
    # A rule is known by its text, since its line may move from one copy to the next.
    rule = decision.rule and decision.rule.text
    return decision.fate, decision.reason, rule, decision.denial, bool(decision.redirected_from)


def _was_used_without_consent(decision: DecisionLine) -> bool:
    """A page that the spider got although it is reserved, or its licence cannot be read."""
    is_used = decision.fate is Fate.DELIVERED and not decision.went_without_consent
    return is_used and decision.reason in WITHOUT_CONSENT
