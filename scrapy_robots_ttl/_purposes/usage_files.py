"""ROBOTS_TTL_USAGE_FILES: which tdmrep.json and RSL documents apply, and fetching them.

They are fetched, cached, stored and retried as robots.txt is, in a cache of their own.
"""

import logging
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from urllib.parse import urljoin

from cachetools import LRUCache
from w3lib.url import safe_url_string

from .._gate.crawl import Crawl
from .._markup import root_element
from .._origin import origin_of, without_credentials
from .._rules.cache import DocumentCache, Pending
from .._rules.context import Query
from .._rules.effective import Document, EffectiveRules
from .._rules.loader import Load
from .._rules.outcome import NOT_TEXT, Denied, Failed, Outcome
from .._rules.policy import RulesState
from .._rules.record import RobotsFile
from .._settings.words import FailurePolicy, UsageFileKind
from .._text import shown
from . import rsl, tdmrep
from .files import UsageFile
from .tags import PageTags

#: A robots.txt or a page that names more documents than this gets no more requests for them.
_MAX_LICENSES = 5
#: What parsed files may take, counted by their bodies.
_MAX_PARSED_BYTES = 2 * 1024 * 1024
_OVERHEAD_BYTES = 1000
_MAX_ORIGINS = 10_000
#: A tdmrep.json that failed says nothing for this long, and is then asked for again.
_RETRY_SECONDS = 300.0
_WEB_PAGE = "it is a web page"
#: Most sites have no tdmrep.json and say so in one of these ways, which is not worth a warning.
_ABSENT = ("HTTP 404", "HTTP 410", "HTTP 403", _WEB_PAGE)

Waiter = Callable[[Pending], Awaitable[None]]
#: An origin's files, and the time until which all of them are in date.
_Gathered = tuple[tuple[UsageFile, ...], float]


class UsageFiles(DocumentCache[Document[RobotsFile]]):
    """It holds copies as they came, since what a file says depends on the origin that names it."""

    def __init__(self, crawl: Crawl) -> None:
        super().__init__(crawl, Document, "usage_file", crawl.config.cache_bytes // 4)
        kinds, self._purposes = crawl.config.usage_files, crawl.config.usage_policy.purposes
        self._reads_tdmrep = UsageFileKind.TDMREP in kinds and self._purposes & tdmrep.PURPOSES
        self._reads_rsl = UsageFileKind.RSL in kinds
        #: So that each file is parsed once. Equal files are equal keys.
        self._parsed: LRUCache[UsageFile, UsageFile] = LRUCache(_MAX_PARSED_BYTES, _weight)
        #: So that a request need not gather its files one by one.
        self._gathered: LRUCache[Hashable, _Gathered] = LRUCache(_MAX_PARSED_BYTES, _total_weight)
        #: By origin, what the cache was last asked for it.
        self._asked: LRUCache[str, list[Query]] = LRUCache(_MAX_ORIGINS)

    # Usage files as a kind of document

    def interpret(self, load: Load, outcome: Outcome, last_good: RobotsFile | None) -> Outcome:
        """A known reservation is guarded as the rules of robots.txt are.

        Where none is known, a site that fails to give a tdmrep.json does not use that protocol,
        and a licence that is not even text, such as a PDF file, is no RSL document.
        """
        is_known = last_good is not None and self._has_rules(last_good, load)
        if is_known or not (_is_tdmrep(load) or outcome == NOT_TEXT):
            return super().interpret(load, outcome, last_good)
        if isinstance(outcome, RobotsFile) or self.crawl.closer.is_halted or load.is_cancelled:
            return outcome  # a fetch that our own close has cut short is no word from the site
        url, now = load.query.name, self._runtime.time()
        if outcome == NOT_TEXT:
            return RobotsFile(b"", url, 200, now)
        if isinstance(outcome, Failed) and load.settings.failure_policy is FailurePolicy.CLOSED:
            return outcome
        # It is stored as a file that is absent, with the cause for a body.
        max_age = None if isinstance(outcome, Denied) else _RETRY_SECONDS
        return RobotsFile(shown(outcome.reason).encode(), url, 404, now, max_age=max_age)

    def _has_rules(self, copy: RobotsFile, load: Load) -> bool:
        if _is_tdmrep(load):
            return copy.is_file and tdmrep.TdmRep(copy.body).reserves_anything
        return rsl.is_rsl(copy.body)

    def _is_genuine(self, copy: RobotsFile, load: Load) -> bool:
        is_flawless = _is_tdmrep(load) and tdmrep.TdmRep(copy.body).problem is None
        return is_flawless or self._has_rules(copy, load)

    def _parse(self, copy: RobotsFile, user_agent: str) -> tuple[RobotsFile, int]:
        return copy, 2 * len(copy.body)

    # Those that apply to a page

    async def add_to(self, query: Query, rules: EffectiveRules, wait: Waiter) -> EffectiveRules:
        """*rules* with the tdmrep.json and RSL documents that apply beside them."""
        if rules.state is RulesState.UNAVAILABLE:
            return rules
        # Each new copy of robots.txt, which may name other documents, has a good_until of its own.
        key = (query.origin, query.user_agent, query.has_login, rules.good_until)
        files, good_until = self._gathered.get(key, ((), 0.0))
        if self._runtime.time() < good_until:
            return replace(rules, usage_files=files)
        wanted = []
        if self._reads_tdmrep:
            wanted.append(self._wanted(UsageFileKind.TDMREP, rules.origin + tdmrep.PATH, rules))
        if self._reads_rsl and rules.parsed is not None:
            wanted += self._licenses(rules.parsed.group.license_urls, rules.origin, rules)
        rules, good_until = await self._gather(wanted, query, rules, wait)
        self._gathered[key] = rules.usage_files, good_until
        return rules

    async def attached_to(
        self, page_url: str, tags: PageTags, query: Query, rules: EffectiveRules, wait: Waiter
    ) -> EffectiveRules:
        """The RSL documents that a page holds or links. *rules* are those it was fetched under."""
        alone = EffectiveRules(rules.origin, rules.agent, RulesState.IN_DATE)
        if not self._reads_rsl:
            return alone
        url = without_credentials(page_url)
        inline = UsageFile(UsageFileKind.RSL, url, rules.origin, self._purposes)
        wanted = [replace(inline, body=body) for body in tags.licenses if body]
        wanted += self._licenses(tags.license_links, url, rules)
        return (await self._gather(wanted, query, alone, wait))[0]

    def seconds_until_all_due(self, origin: str) -> list[float]:
        return list(map(self.seconds_until_due, self._asked.get(origin, ())))

    def _licenses(self, links: list[str], base: str, rules: EffectiveRules) -> list[UsageFile]:
        wanted: list[UsageFile] = []
        for link in list(dict.fromkeys(links))[: _MAX_LICENSES + 1]:
            try:
                if len(wanted) == _MAX_LICENSES:
                    raise ValueError(f"only {_MAX_LICENSES} documents are read")
                url = safe_url_string(urljoin(base, link))
                wanted.append(self._wanted(UsageFileKind.RSL, url, rules))
            except ValueError as error:
                file = UsageFile(UsageFileKind.RSL, link, rules.origin, self._purposes)
                wanted.append(replace(file, missing=str(error)))
        return wanted

    def _wanted(self, kind: UsageFileKind, url: str, rules: EffectiveRules) -> UsageFile:
        """A file on another origin is judged by that origin's rules, when it is requested."""
        missing = None
        if origin_of(url) == rules.origin and rules.parsed and not rules.parsed.group.allows(url):
            missing = "robots.txt disallows it"
        return UsageFile(kind, url, rules.origin, self._purposes, missing=missing)

    async def _gather(
        self, wanted: list[UsageFile], for_page: Query, rules: EffectiveRules, wait: Waiter
    ) -> tuple[EffectiveRules, float]:
        """*rules* with the files, and the time until which all are in date.

        If a file cannot be read, *rules* come back in its state.
        """
        files, asked, good_until = [], [], rules.good_until
        for file in wanted:
            if file.body or file.missing:  # it is inline, or must not be fetched
                files.append(self._parse_once(file, rules))
                continue
            # It is fetched as the page's robots.txt is. A login goes to its own origin alone.
            has_login = for_page.has_login and origin_of(file.url) == for_page.origin
            query = replace(for_page, url=file.url, has_login=has_login)
            asked.append(replace(query, page=None))
            found = self.consult(query)
            while isinstance(found, Pending):
                await wait(found)
                found = self.consult(query, found.load)
            good_until = min(good_until, found.good_until if found.trouble is None else 0)
            if found.state not in (RulesState.UNAVAILABLE, RulesState.OPEN):
                files.append(self._parse_once(_as_found(file, found), rules))
            elif rules.state is not RulesState.UNAVAILABLE:
                rules = replace(
                    rules, state=found.state, trouble=found.trouble, unreadable=file.url
                )
        self._asked[rules.origin] = asked
        return replace(rules, usage_files=tuple(files)), good_until

    def _parse_once(self, file: UsageFile, rules: EffectiveRules) -> UsageFile:
        parsed = self._parsed.get(file)
        if parsed is None:
            parsed = self._parsed[file] = file
            self._tell_of_problem(file, rules)
        return parsed

    def _tell_of_problem(self, file: UsageFile, rules: EffectiveRules) -> None:
        problem = file.problem or file.missing
        if problem is None or (file.kind is UsageFileKind.TDMREP and problem in _ABSENT):
            return
        if _bans_everything(rules):
            return  # the file could change no verdict
        then = "It says nothing" if file.missing else "What cannot be read in it says nothing"
        if file.kind is UsageFileKind.RSL:
            then = f"So it grants nothing, and what it covers on {shown(file.origin)} is reserved"
        message = f"{shown(file.url)} cannot be used: {shown(problem).rstrip('.')}. {then}."
        topic = (file.origin, file.kind, problem)
        self._channels.log_once(logging.WARNING, "faulty usage files", topic, message)


def _is_tdmrep(load: Load) -> bool:
    return load.query.name.endswith(tdmrep.PATH)


def _as_found(file: UsageFile, found: Document[RobotsFile]) -> UsageFile:
    """*file* with its body, or with the reason why it has none."""
    copy = found.parsed
    if copy is None:
        assert found.trouble is not None
        return replace(file, missing=found.trouble.reason)
    if not copy.is_file:
        return replace(file, missing=copy.body.decode() or f"HTTP {copy.status}")
    if file.kind is UsageFileKind.TDMREP and root_element(copy.body):
        return replace(file, missing=_WEB_PAGE)
    if file.kind is UsageFileKind.RSL and not rsl.is_rsl(copy.body):
        return file  # a web page of terms, say: with no body it says nothing
    if copy.cut_at:
        return replace(file, missing=f"it is larger than {copy.cut_at} bytes")
    if file.origin.startswith("https:") and not copy.source.startswith("https:"):
        return replace(file, missing="it is not served over HTTPS")
    return replace(file, body=copy.body)


def _bans_everything(rules: EffectiveRules) -> bool:
    lines = rules.parsed.group.rules if rules.parsed else []
    return all(line.kind == "disallow" for line in lines) and "/" in (line.value for line in lines)


def _weight(file: UsageFile) -> int:
    return min(len(file.body) + _OVERHEAD_BYTES, _MAX_PARSED_BYTES)


def _total_weight(gathered: _Gathered) -> int:
    return min(_OVERHEAD_BYTES + sum(map(_weight, gathered[0])), _MAX_PARSED_BYTES)
