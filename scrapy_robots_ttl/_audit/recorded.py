"""The robots.txt and usage files that audit logs hold, and what they say to a decision's agent."""

import hashlib
from functools import lru_cache

from .._cli.spool import Spool
from .._gate.decision import Reason
from .._purposes.files import UsageFile
from .._purposes.reservations import Reservations
from .._robotstxt.groups import Group
from .._rules.effective import EffectiveRules, ParsedFile
from .._rules.policy import RulesState
from .._rules.record import RobotsFile
from .._settings.words import Purpose, UsagePolicy
from .entries import DecisionLine, FileLine, UsageFileName

_FILES_KEPT_PARSED = 1024


class _AllowedByOtherParser(Group):
    """For a URL that another ROBOTSTXT_PARSER allowed. What the file reserves is ours to say."""

    def allows(self, url: str) -> bool:
        return True

    def rule_for(self, url: str) -> None:
        return None


class RecordedFiles:
    def __init__(self) -> None:
        #: For the hash of each file in the logs, whether they hold a whole copy.
        self.is_whole: dict[str, bool] = {}
        self._bodies = Spool()
        self._parsed = lru_cache(_FILES_KEPT_PARSED)(self._parse)
        self._usage_file = lru_cache(_FILES_KEPT_PARSED)(self._read_usage_file)

    def add(self, line: FileLine) -> bool:
        """False if the body does not match its hash. Such a body is never used."""
        self.is_whole.setdefault(line.sha256, False)
        try:
            body = line.body.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            return False
        matches = hashlib.sha256(body).hexdigest() == line.sha256
        if matches and not self.is_whole[line.sha256]:
            self._bodies.add(line.sha256, body)
            self.is_whole[line.sha256] = True
        return matches

    def rules_for(self, decision: DecisionLine) -> EffectiveRules | None:
        """All that the decision went by. None if the logs lack a whole copy of some file."""
        if not all(map(self.is_whole.get, decision.hashes)):
            return None
        origin, purposes = decision.origin, frozenset(decision.purposes)
        parsed = self.parsed_for(decision, decision.sha256)
        files = tuple(self._usage_file(name, origin, purposes) for name in decision.usage_files)
        return EffectiveRules(origin, decision.agent, RulesState.IN_DATE, parsed, usage_files=files)

    def parsed_for(self, decision: DecisionLine, sha256: str | None) -> ParsedFile | None:
        """A robots.txt as the decision's crawl reads it. None if the logs have no whole copy."""
        if sha256 is None or not self.is_whole.get(sha256):
            return None
        usage = UsagePolicy(frozenset(decision.purposes), frozenset(decision.also_obey))
        return self._parsed(sha256, decision.agent, usage, decision.parser)

    def delay_for(self, decision: DecisionLine) -> float | None:
        """The gap that the decision's file asks of its agent. None if that is not known."""
        if decision.sha256 is None:
            return 0.0 if decision.reason == Reason.NO_RULES else None
        parsed = self.parsed_for(decision, decision.sha256)
        return parsed.group.delay if parsed else None

    def _parse(self, sha256: str, agent: str, usage: UsagePolicy, parser: str | None) -> ParsedFile:
        body = next(self._bodies.get(sha256))
        group = (_AllowedByOtherParser if parser else Group)(body, agent, Reservations(usage))
        return ParsedFile(RobotsFile(body, source="", status=200, fetched_at=0.0), group)

    def _read_usage_file(
        self, name: UsageFileName, origin: str, purposes: frozenset[Purpose]
    ) -> UsageFile:
        body = next(self._bodies.get(name.sha256))
        return UsageFile(name.kind, name.source, origin, purposes, body, name.missing)
