"""The robots.txt and usage files that audit logs hold, and what they say to a decision's agent."""

import hashlib
import sqlite3
from functools import lru_cache

from .._gate.decision import Reason
from .._purposes.files import UsageFile
from .._robotstxt.groups import Group
from .._robotstxt.labels import Purpose, UsagePolicy
from .._rules.effective import EffectiveRules, ParsedFile
from .._rules.policy import RulesState
from .._rules.record import RobotsFile
from .._settings.words import UsageFileKind
from .entries import DecisionLine, FileLine, UsageFileName

_GROUPS_KEPT = 1024
_DELAYS_KEPT = 65_536


class _AllowedByOtherParser(Group):
    """For a URL that another ROBOTSTXT_PARSER allowed. What the file reserves is ours to say."""

    def allows(self, url: str) -> bool:
        return True

    def rule_for(self, url: str) -> None:
        return None


class RecordedFiles:
    """The bodies wait in a temporary file, since a broad crawl has very many."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE files (sha256 PRIMARY KEY, body)")
        self._parsed = lru_cache(_GROUPS_KEPT)(self._parse)
        self._usage_file = lru_cache(_GROUPS_KEPT)(self._read_usage_file)
        self._delay = lru_cache(_DELAYS_KEPT)(self._read_delay)

    def add(self, line: FileLine) -> bool:
        """False if the body does not match its hash. Such a body is never used."""
        if hashlib.sha256(line.body).hexdigest() != line.sha256:
            self._db.execute("INSERT OR IGNORE INTO files VALUES (?, NULL)", _key(line.sha256))
            return False
        self._db.execute("REPLACE INTO files VALUES (?, ?)", (*_key(line.sha256), line.body))
        return True

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM files").fetchone()[0])

    def __contains__(self, sha256: str) -> bool:
        found = self._db.execute("SELECT 1 FROM files WHERE sha256 = ?", _key(sha256))
        return found.fetchone() is not None

    def rules_for(self, decision: DecisionLine) -> EffectiveRules | None:
        """All that the decision went by. None if the logs lack a whole copy of some file."""
        parsed, purposes = self.parsed_for(decision), stance_of(decision).purposes
        if parsed is None and decision.sha256 is not None:
            return None
        try:
            usage_files = tuple(
                self._usage_file(name, decision.origin, purposes) for name in decision.usage_files
            )
        except KeyError:
            return None
        state = RulesState.IN_DATE
        return EffectiveRules(
            decision.origin, decision.agent, state, parsed, usage_files=usage_files
        )

    def parsed_for(self, decision: DecisionLine) -> ParsedFile | None:
        """None if the decision names no file, or the logs have no whole copy of it."""
        try:
            return self._parsed(
                decision.sha256, decision.agent, stance_of(decision), decision.has_other_parser
            )
        except KeyError:
            return None

    def delay_for(self, decision: DecisionLine) -> float | None:
        """The gap that the decision's file asks of its agent. None if that is not known."""
        if decision.sha256 is None:
            return 0.0 if decision.reason == Reason.NO_RULES else None
        try:
            return self._delay(decision.sha256, decision.agent)
        except KeyError:
            return None

    def close(self) -> None:
        self._db.close()

    def _parse(
        self, sha256: str, agent: str, stance: UsagePolicy, has_other_parser: bool
    ) -> ParsedFile:
        body = self._body(sha256)
        copy = RobotsFile(body, source="", status=200, fetched_at=0.0)
        if has_other_parser:
            return ParsedFile(copy, _AllowedByOtherParser(body, agent, stance))
        return ParsedFile(copy, Group(body, agent, stance))

    def _read_usage_file(
        self, name: UsageFileName, origin: str, purposes: frozenset[Purpose]
    ) -> UsageFile:
        kind, url, sha256, missing = name
        return UsageFile(UsageFileKind(kind), url, origin, purposes, self._body(sha256), missing)

    def _read_delay(self, sha256: str, agent: str) -> float:
        return Group(self._body(sha256), agent).delay

    def _body(self, sha256: str | None) -> bytes:
        """Raises KeyError, which the caches do not remember: the file may yet come."""
        query = "SELECT body FROM files WHERE sha256 = ? AND body IS NOT NULL"
        for (body,) in self._db.execute(query, _key(sha256 or "")):
            return bytes(body)
        raise KeyError(sha256)


def stance_of(decision: DecisionLine) -> UsagePolicy:
    return UsagePolicy(frozenset(map(Purpose, decision.purposes)), frozenset(decision.also_obey))


def _key(sha256: str) -> tuple[bytes]:
    # As bytes, since SQLite refuses the lone surrogates that a damaged line may hold.
    return (sha256.encode(errors="replace"),)
