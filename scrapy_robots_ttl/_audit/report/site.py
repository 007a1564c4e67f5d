"""What a crawl did on one site, added up from that site's lines of the logs."""

import heapq
import sys
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from operator import itemgetter
from typing import NamedTuple

from ..._gate.decision import WITHOUT_CONSENT
from ..._gate.passage import Fate
from ..._robotstxt.change import RulesChange, compare
from ..entries import OWN_PACE, DecisionLine, PauseLine, ReplyLine
from ..pace import LoggedPause, Sent, gaps, in_pauses
from ..recorded import RecordedFiles

#: Stands for a site that --url leaves out, whose name must stay out of the report too.
ANOTHER_SITE = "another site of its pace group"
#: In place of a status: the download failed, or the log has no reply.
FAILED, UNKNOWN = "error", "unknown"


@dataclass(slots=True)
class Decisions:
    """Those with one fate, reason and rule."""

    first: DecisionLine
    count: int = 0


class Pace(NamedTuple):
    #: 0 for none, and None where the log does not say.
    seconds: float | None
    asked_by: str | None


@dataclass(slots=True)
class PacedRequests:
    """Those that went by one pace."""

    first: int
    last: int
    times: "array[int]" = field(default_factory=lambda: array("q"))
    least_gap: float | None = None


@dataclass(slots=True)
class PausesAsked:
    """Those that one header asked of one pace group."""

    pace_group: str
    asked_by: str
    first: int
    last: int
    count: int = 0
    seconds: float = 0.0
    longest: float = 0.0


class Change(NamedTuple):
    #: When the crawl first went by the new file.
    time: int
    decision: DecisionLine
    sha256_before: str | None
    #: None if the logs lack one of the two files.
    rules: RulesChange | None


class Site:
    def __init__(self, origin: str, files: RecordedFiles, selected: Collection[str]) -> None:
        """*selected* holds the origins that the report may name; it is empty for all."""
        self._files = files
        self._selected = selected
        self.origin = origin
        self.first, self.last = sys.maxsize, 0
        self.fates: Counter[str] = Counter()
        self.decisions: dict[tuple[object, ...], Decisions] = {}
        self.old_decisions = 0
        self.without_consent = 0
        #: Pages that the spider got although they are reserved, or their licence cannot be read.
        self.used_without_consent = 0
        self.by_browser = 0
        #: Requests that a download handler made by following a redirect. They are not in *sent*.
        self.redirected = 0
        #: Why the site would not hand over its robots.txt, for the requests that went without.
        self.denials: set[str] = set()
        self.agents: set[str] = set()
        self.purposes: set[str] = set()
        self.spiders: set[str] = set()
        self.pace_groups: set[str] = set()
        #: These two hold None for lines that have none.
        self.user_agents: set[str | None] = set()
        self.jobs: set[str | None] = set()
        self.statuses: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.paces: dict[Pace, PacedRequests] = {}
        self.least_gap: float | None = None
        #: The times of the requests that broke the pace, and of those that broke a pause.
        self.too_fast, self.in_pause = array("q"), array("q")
        self.pauses: dict[tuple[str, str], PausesAsked] = {}
        self.changes: list[Change] = []
        #: For each batch, one of its requests and the times of all.
        self._sent: list[tuple[Sent, Sequence[int]]] = []
        #: By agent, a decision that went by the most recently fetched copy.
        self._newest_copy: dict[str, DecisionLine] = {}

    def read(self, batches: Iterable[tuple[object, Sequence[int]]]) -> None:
        """A batch is a line, and the sorted times of all the lines that are like it."""
        for line, times in batches:
            self.first, self.last = min(self.first, times[0]), max(self.last, times[-1])
            if isinstance(line, DecisionLine):
                self._add_decisions(line, times)
            elif isinstance(line, PauseLine):
                self._add_pauses(line, times)
            elif isinstance(line, ReplyLine) and line.status is None:
                self.statuses[FAILED] += len(times)
                self.errors[line.error or UNKNOWN] += len(times)
            elif isinstance(line, ReplyLine):
                self.statuses[str(line.status)] += len(times)
        if self.sent > self.statuses.total():
            self.statuses[UNKNOWN] = self.sent - self.statuses.total()

    def measure(self, pauses: list[LoggedPause]) -> None:
        """Finds the least gaps, and the requests that came too soon."""
        for first, second, gap, broken in gaps(self._requests()):
            if self.least_gap is None or gap < self.least_gap:
                self.least_gap = gap
            paced = second.about
            if first.about is paced and (paced.least_gap is None or gap < paced.least_gap):
                paced.least_gap = gap
            if broken is not None:
                self.too_fast.append(second.time)
        if pauses:
            self.in_pause.extend(sent.time for sent, _ in in_pauses(self._requests(), pauses))

    @property
    def sent(self) -> int:
        return self.fates[Fate.SENT]

    @property
    def refused(self) -> int:
        return self.fates[Fate.REFUSED]

    @property
    def has_faults(self) -> bool:
        faults = (self.too_fast, self.in_pause, self.without_consent, self.used_without_consent)
        return any(faults)

    @property
    def pace(self) -> Pace:
        """That of the latest request. If none was sent, what the site's file asks for."""
        if known := [pace for pace in self.paces if pace.seconds is not None]:
            return max(known, key=lambda pace: self.paces[pace].last)
        return next(map(self._pace_of, self._newest_copy.values()), Pace(None, None))

    def _add_decisions(self, decision: DecisionLine, times: Sequence[int]) -> None:
        # A rule is known by its text, since its line may move from one copy to the next.
        rule, is_redirect = decision.rule and decision.rule.text, bool(decision.redirected_from)
        grounds = (decision.fate, decision.reason, rule, decision.denial, is_redirect)
        self.decisions.setdefault(grounds, Decisions(decision)).count += len(times)
        self.fates[decision.fate] += len(times)
        self.agents.add(decision.agent)
        self.purposes.update(decision.purposes)
        self.spiders.add(decision.spider)
        self.jobs.add(decision.job)
        if decision.is_old:
            self.old_decisions += len(times)
        elif not is_redirect:
            self.pace_groups.add(decision.pace_group)
        if decision.went_without_consent:
            self.without_consent += len(times)
        elif decision.fate is Fate.DELIVERED and decision.reason in WITHOUT_CONSENT:
            self.used_without_consent += len(times)
        if decision.was_denied:
            self.denials.add(decision.denial or UNKNOWN)
        if is_redirect:
            self.redirected += len(times)
        if decision.fate is Fate.SENT:
            self._add_sent(decision, times)
        self._follow_rules(decision, times[0])

    def _add_sent(self, decision: DecisionLine, times: Sequence[int]) -> None:
        if decision.by_browser:
            self.by_browser += len(times)
        self.user_agents.add(decision.user_agent)
        paced = self.paces.setdefault(self._pace_of(decision), PacedRequests(times[0], times[-1]))
        paced.times.extend(times)
        paced.last = max(paced.last, times[-1])
        self._sent.append((Sent.of(decision, self._files, about=paced), times))

    def _requests(self) -> Iterator[Sent]:
        """In order of time."""

        def of_batch(one: Sent, times: Sequence[int]) -> Iterator[Sent]:
            return (Sent(time, *one[1:]) for time in times)

        return iter(heapq.merge(*starmap(of_batch, self._sent), key=itemgetter(0)))

    def _pace_of(self, decision: DecisionLine) -> Pace:
        own_file_asks = self._files.delay_for(decision)
        if own_file_asks and own_file_asks >= (decision.pace or 0.0):
            return Pace(own_file_asks, self.origin)
        if not decision.pace:
            return Pace(own_file_asks, None)
        if self._selected and decision.pace_asked_by not in (None, OWN_PACE, *self._selected):
            return Pace(decision.pace, ANOTHER_SITE)
        return Pace(decision.pace, decision.pace_asked_by)

    def _follow_rules(self, decision: DecisionLine, time: int) -> None:
        if decision.sha256 is None:
            return
        newest = self._newest_copy.setdefault(decision.agent, decision)
        # Another worker goes by its older copy until that expires. That is no change back.
        if (decision.fetched_at or "") < (newest.fetched_at or ""):
            return
        self._newest_copy[decision.agent] = decision
        if decision.sha256 == newest.sha256:
            return
        before = self._files.parsed_for(decision, newest.sha256)
        after = self._files.parsed_for(decision, decision.sha256)
        if before is None or after is None:
            self.changes.append(Change(time, decision, newest.sha256, None))
        elif rules := compare(self.origin, before.group, after.group):
            self.changes.append(Change(time, decision, newest.sha256, rules))

    def _add_pauses(self, pause: PauseLine, times: Sequence[int]) -> None:
        cause = (pause.pace_group, pause.asked_by)
        pauses = self.pauses.setdefault(cause, PausesAsked(*cause, times[0], times[-1]))
        pauses.last = max(pauses.last, times[-1])
        pauses.count += len(times)
        pauses.seconds += pause.seconds * len(times)
        pauses.longest = max(pauses.longest, pause.seconds)
