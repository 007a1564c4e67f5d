"""ROBOTS_TTL_USAGE_FILES: which tdmrep.json and RSL documents an origin has, and what they say.

They are fetched, cached, stored and retried as robots.txt is, in a cache of their own.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from cachetools import LRUCache

from .._origin import origin_of
from .._rules.cache import DocumentCache, Pending
from .._rules.context import Query
from .._rules.effective import Document, EffectiveRules
from .._rules.fetch import Fetched, Fetcher
from .._rules.loader import Load
from .._rules.policy import RulesState
from .._rules.record import RobotsFile
from .._rules.rules import Rules
from .._settings.words import UsageFileKind
from . import rsl, tdmrep
from .files import DISALLOWED, UsageFile
from .usage_report import UsageFileReport

#: A robots.txt that names more documents than this gets no more requests for them.
_MAX_LICENSES = 5
#: What parsed files may take, counted by their bodies.
_MAX_PARSED_BYTES = 2 * 1024 * 1024
_OVERHEAD_BYTES = 1000
_ENTRY_BYTES = 4000
_MAX_ORIGINS = 10_000


@dataclass(frozen=True, slots=True)
class Wanted:
    """A file that applies to an origin."""

    kind: UsageFileKind
    url: str
    #: Why it must not be fetched, if it must not.
    obstacle: str | None = None


def switch_on(rules: Rules) -> None:
    rules.usage_files = UsageFiles(rules)


class _FileCache(DocumentCache[RobotsFile, Document[RobotsFile]]):
    """It holds copies as they came, since what a file says depends on the origin that names it."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules, "usage_file", rules.config.cache_bytes // 4)
        self._fetcher = Fetcher(rules)

    async def fetch(self, load: Load, previous: RobotsFile | None) -> Fetched:
        return await self._fetcher.fetch(load.query.origin, load.context, previous, load.query.url)

    def parse(self, copy: RobotsFile, user_agent: str) -> RobotsFile:
        return copy

    def weigh(self, parsed: RobotsFile | None) -> int:
        return _ENTRY_BYTES + (2 * len(parsed.body) if parsed else 0)


class UsageFiles:
    def __init__(self, rules: Rules) -> None:
        self.cache = _FileCache(rules)
        self._config = rules.config
        self._on_read = UsageFileReport(rules.channels).read
        #: So that each file is parsed once. Equal files are equal keys.
        self._parsed: LRUCache[UsageFile, UsageFile] = LRUCache(_MAX_PARSED_BYTES, _weight)
        self._asked: LRUCache[str, dict[str, Query]] = LRUCache(_MAX_ORIGINS)

    async def add_to(
        self, query: Query, rules: EffectiveRules, wait: Callable[[Pending], Awaitable[None]]
    ) -> EffectiveRules:
        """*rules* with the tdmrep.json and RSL documents that apply beside them."""
        for wanted in self.wanted(rules):
            found = None
            if wanted.obstacle is None:
                file_query = self.query(wanted, query)
                answer = self.cache.consult(file_query)
                while isinstance(answer, Pending):
                    await wait(answer)
                    answer = self.cache.consult(file_query, answer.refresh)
                found = answer
            rules = self.add(rules, wanted, found)
        return rules

    def wanted(self, rules: EffectiveRules) -> list[Wanted]:
        """*rules* are the origin's robots.txt, which names its RSL documents."""
        if rules.state is RulesState.UNAVAILABLE:
            return []
        self._asked.pop(rules.origin, None)  # robots.txt may name other documents now
        kinds, wanted = self._config.usage_files, []
        if UsageFileKind.TDMREP in kinds and self._config.stance.purposes & tdmrep.PURPOSES:
            wanted.append(
                _unless_disallowed(UsageFileKind.TDMREP, rules.origin + tdmrep.PATH, rules)
            )
        if UsageFileKind.RSL in kinds and rules.parsed is not None:
            for number, written in enumerate(rules.parsed.group.license_urls[: _MAX_LICENSES + 1]):
                wanted.append(_license(written, number, rules))
        return wanted

    def query(self, wanted: Wanted, for_rules: Query) -> Query:
        """The file is fetched as the page's robots.txt is. A login goes to its own origin alone."""
        has_login = for_rules.has_login and origin_of(wanted.url) == for_rules.origin
        query = replace(for_rules, url=wanted.url, has_login=has_login)
        self._asked.setdefault(for_rules.origin, {})[wanted.url] = replace(query, page=None)
        return query

    def add(
        self, rules: EffectiveRules, wanted: Wanted, found: Document[RobotsFile] | None
    ) -> EffectiveRules:
        """*rules* with one more file. *found* is the cache's answer, if the cache was asked."""
        if found is not None and found.state in (RulesState.UNAVAILABLE, RulesState.OPEN):
            if rules.state is RulesState.UNAVAILABLE:
                return rules
            return replace(rules, state=found.state, trouble=found.trouble, unreadable=wanted.url)
        file = self._file(rules.origin, wanted, found)
        if file not in self._parsed:
            self._parsed[file] = file
            self._on_read(file)
        return replace(rules, usage_files=(*rules.usage_files, self._parsed[file]))

    def seconds_until_due(self, origin: str) -> list[float]:
        """For each file of the origin's that has been asked for."""
        return list(map(self.cache.seconds_until_due, self._asked.get(origin, {}).values()))

    def _file(self, origin: str, wanted: Wanted, found: Document[RobotsFile] | None) -> UsageFile:
        file = UsageFile(wanted.kind, wanted.url, origin, self._config.stance.purposes)
        if found is None:
            return replace(file, missing=wanted.obstacle)
        if found.parsed is None:
            assert found.trouble is not None
            return replace(file, missing=found.trouble.reason)
        copy = found.parsed
        if not copy.is_file:
            return replace(file, missing=f"HTTP {copy.status}")
        if copy.cut_at:
            return replace(file, missing=f"it is larger than {copy.cut_at} bytes")
        return replace(file, body=copy.body)


def _license(written: str, number: int, rules: EffectiveRules) -> Wanted:
    if number >= _MAX_LICENSES:
        return Wanted(UsageFileKind.RSL, written, f"only {_MAX_LICENSES} documents are read")
    try:
        url = rsl.document_url(written, rules.origin)
    except ValueError as error:
        return Wanted(UsageFileKind.RSL, written, str(error))
    return _unless_disallowed(UsageFileKind.RSL, url, rules)


def _unless_disallowed(kind: UsageFileKind, url: str, rules: EffectiveRules) -> Wanted:
    """A file on another origin is judged by that origin's rules, when it is requested."""
    is_here = origin_of(url) == rules.origin
    if is_here and rules.parsed is not None and not rules.parsed.group.allows(url):
        return Wanted(kind, url, DISALLOWED)
    return Wanted(kind, url)


def _weight(file: UsageFile) -> int:
    return min(len(file.body) + _OVERHEAD_BYTES, _MAX_PARSED_BYTES)
