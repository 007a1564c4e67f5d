"""The account of one site, made from its lines of the logs."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._gate.decision import WITHOUT_CONSENT
from ..._reporting.fates import Fate
from ..._robotstxt.change import RulesChange, compare
from ..entries import OWN_PACE, DecisionLine, PauseLine, ReplyLine
from ..pace import terms_of
from ..recorded import RecordedFiles
from .batches import Batch
from .pacing import Pace, Pacing
from .selection import Selection

#: Stands for a site that --url leaves out, whose name must stay out of the report too.
ANOTHER_SITE = "another site of its pace group"
#: In place of a status: the download failed, or the log has no reply.
FAILED, UNKNOWN = "error", "unknown"


class Grounds(NamedTuple):
    fate: str
    reason: str
    #: The text of the rule. Its line may move from one copy of the file to the next.
    rule: str | None


class PauseCause(NamedTuple):
    pace_group: str
    asked_by: str


@dataclass(slots=True)
class Examples:
    first: DecisionLine
    count: int = 0


@dataclass(slots=True)
class Pauses:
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
    def __init__(self, origin: str, files: RecordedFiles, selection: Selection) -> None:
        self._files = files
        self._selection = selection
        self.origin = origin
        self.first = sys.maxsize
        self.last = 0
        self.fates: Counter[str] = Counter()
        self.grounds: dict[Grounds, Examples] = {}
        self.old_decisions = 0
        self.agents: set[str] = set()
        self.purposes: set[str] = set()
        #: These two hold None for lines that have none.
        self.user_agents: set[str | None] = set()
        self.jobs: set[str | None] = set()
        self.spiders: set[str] = set()
        self.pace_groups: set[str] = set()
        self.pacing = Pacing()
        self.errors: Counter[str] = Counter()
        self.pauses: dict[PauseCause, Pauses] = {}
        self.changes: list[Change] = []
        self._replies: Counter[str] = Counter()
        #: By agent, a decision that went by the most recently fetched copy.
        self._newest_copy: dict[str, DecisionLine] = {}

    def read(self, batches: Iterable[Batch]) -> None:
        for event, times in batches:
            self.first = min(self.first, times[0])
            self.last = max(self.last, times[-1])
            if isinstance(event, DecisionLine):
                self._add_decisions(event, times)
            elif isinstance(event, ReplyLine):
                self._add_replies(event, len(times))
            else:
                self._add_pauses(event, times)
        self.pacing.measure_gaps()

    @property
    def pace(self) -> Pace:
        """That of the latest request. If none was sent, what the site's file asks for."""
        latest = self.pacing.latest_pace()
        if latest is not None:
            return latest
        for decision in self._newest_copy.values():
            return self._pace_of(decision)
        return Pace(None, None)

    def unless_old(self, count: int) -> int | None:
        """For a count that versions 1 and 2 of the log cannot give: None if there is no other."""
        if self.old_decisions and self.old_decisions == self.fates.total():
            return None
        return count

    @property
    def without_consent(self) -> int:
        return sum(
            found.count
            for grounds, found in self.grounds.items()
            if grounds.fate == Fate.SENT and grounds.reason in WITHOUT_CONSENT
        )

    @property
    def statuses(self) -> dict[str, int]:
        statuses = dict(sorted(self._replies.items()))
        unanswered = self.fates[Fate.SENT] - sum(statuses.values())
        if unanswered > 0:
            statuses[UNKNOWN] = unanswered
        return statuses

    def _add_decisions(self, decision: DecisionLine, times: Sequence[int]) -> None:
        rule_text = decision.rule[1] if decision.rule else None
        grounds = Grounds(decision.fate, decision.reason, rule_text)
        self.grounds.setdefault(grounds, Examples(decision)).count += len(times)
        self.fates[decision.fate] += len(times)
        self.agents.add(decision.agent)
        self.purposes.update(decision.purposes)
        self.spiders.add(decision.spider)
        self.jobs.add(decision.job)
        if decision.is_old:
            self.old_decisions += len(times)
        else:
            self.pace_groups.add(decision.pace_group)
        if decision.fate == Fate.SENT:
            self.user_agents.add(decision.user_agent)
            self.pacing.add(times, terms_of(decision, self._files), self._pace_of(decision))
        self._follow_rules(decision, times[0])

    def _pace_of(self, decision: DecisionLine) -> Pace:
        own_file_asks = self._files.delay_for(decision)
        if own_file_asks and own_file_asks >= (decision.pace or 0.0):
            return Pace(own_file_asks, self.origin)
        if decision.pace is None:
            return Pace(own_file_asks, None)
        asked_by = decision.pace_asked_by
        if asked_by is None or asked_by == OWN_PACE or self._selection.has_site(asked_by):
            return Pace(decision.pace, asked_by)
        return Pace(decision.pace, ANOTHER_SITE)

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
        before = self._files.parsed_for(decision._replace(sha256=newest.sha256))
        after = self._files.parsed_for(decision)
        if before is None or after is None:
            self.changes.append(Change(time, decision, newest.sha256, None))
        elif rules := compare(self.origin, before.group, after.group):
            self.changes.append(Change(time, decision, newest.sha256, rules))

    def _add_replies(self, reply: ReplyLine, count: int) -> None:
        if reply.status is None:
            self._replies[FAILED] += count
            self.errors[reply.error or UNKNOWN] += count
        else:
            self._replies[str(reply.status)] += count

    def _add_pauses(self, pause: PauseLine, times: Sequence[int]) -> None:
        cause = PauseCause(pause.pace_group, pause.asked_by)
        pauses = self.pauses.setdefault(cause, Pauses(times[0], times[-1]))
        pauses.last = max(pauses.last, times[-1])
        pauses.count += len(times)
        pauses.seconds += pause.seconds * len(times)
        pauses.longest = max(pauses.longest, pause.seconds)
