"""Requests that wait: their count against CONCURRENT_REQUESTS, and who waits for what."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from typing import TYPE_CHECKING

from .._pace.waiting import Waiting, WaitReason, summary
from .._runtime import Wait, logger
from .._settings.components import cure_for_crowding
from .closing import CrawlClosing
from .commands import is_interactive
from .passage import Passage, Stage

if TYPE_CHECKING:
    from .crawl import Crawl

#: Past this many, a waiter counts against CONCURRENT_REQUESTS again, which bounds their memory.
_MAX_UNCOUNTED = 5000
_INTERACTIVE_SECONDS = 0.5
_LEVELS_THAT_SHOW_INFO = ("DEBUG", "INFO", logging.DEBUG, logging.INFO)

#: Why a host's requests wait, and the seconds until the next is due, if that is known.
_Why = tuple[WaitReason, float | None]


class Waiters:
    """Those in the downloader. Most of them do not count against CONCURRENT_REQUESTS."""

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._total = 0
        #: Those from the scheduler by their host, and each other, such as a media request, alone.
        self._counts: Counter[object] = Counter()

    async def wait(self, passage: Passage, wait: Wait) -> None:
        """Raises CrawlClosing if the request should go back to the scheduler instead."""
        crawl, from_scheduler = self._crawl, passage.as_scheduled is not None
        if crawl.closer.is_halted or (crawl.closer.is_closing and from_scheduler):
            raise CrawlClosing
        key = passage.host if from_scheduler else passage
        self._counts[key] += 1
        self._total += 1
        is_crowd = 0 < crawl.engine.concurrency() <= self._total - self.uncounted()
        if is_crowd and self._warn_of_crowd not in crawl.on_enter:
            crawl.on_enter.append(self._warn_of_crowd)
        if is_crowd:
            self._warn_of_crowd(passage)
        crawl.engine.wake()  # it no longer counts, so the engine can start another request
        try:
            await crawl.runtime.wait(wait)
        finally:
            self._total -= 1
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]

    def uncounted(self) -> int:
        if not self._total or self._crawl.queues.can_skip_hosts():
            return min(self._total, _MAX_UNCOUNTED)
        # With another queue class, one waiter a host goes uncounted. More would drain a slow
        # host's whole queue into memory.
        return min(len(self._counts), _MAX_UNCOUNTED)

    def _warn_of_crowd(self, _: Passage) -> None:
        """Waiters that fill the downloader do harm only once the crawl has another host."""
        crawl = self._crawl
        if len(crawl.pacer.hosts) > 1 and crawl.channels.is_first("crowded"):
            crawl.channels.log(
                logging.WARNING,
                "Requests that wait for a slow host have filled CONCURRENT_REQUESTS and hold up "
                f"the other hosts. {cure_for_crowding(crawl.crawler.settings)}",
            )

    def tell_of_those_left(self) -> None:
        """For a closing crawl."""
        left = Counter(key.host for key in self._counts if isinstance(key, Passage))
        if left and self._crawl.channels.is_first("finishing"):
            now = self._crawl.runtime.monotonic()
            seconds = max(h.paused_for(now) + n * h.gap for h, n in left.items())
            self._crawl.channels.log(
                logging.INFO,
                "Requests from outside the scheduler, such as media, are finished at their hosts' "
                f"pace: {left.total()} wait now, which takes about {seconds:.0f} s. Ctrl-C again "
                "ends it.",
            )


def who_waits(crawl: Crawl) -> list[Waiting]:
    """In the queues and in the downloader. The hosts with the most requests come first."""
    counts: Counter[str] = Counter()
    reasons: dict[str, _Why] = {}
    for name, queued in crawl.queues.queued():
        counts[name] += queued.requests
        if queued.reason is not None:  # a shared queue knows of other workers' waits
            reasons[name] = (queued.reason, queued.due_in)
    checking = [one for one in crawl.gate.passages.values() if one.stage is Stage.CHECKING]
    counts.update(passage.host.name for passage in checking)
    reasons |= {one.host.name: (WaitReason.RULES, None) for one in checking if one.awaits_rules}
    for passage in checking:
        if passage.awaits_rules and passage.outage is not None:
            next_try = max(passage.outage.retry_at - crawl.runtime.monotonic(), 0)
            reasons[passage.host.name] = (WaitReason.OUTAGE, next_try)

    rows = _kept_rows(crawl)
    for name, requests in counts.items():
        if why := reasons.get(name) or _wait_for_turn(crawl, name):
            host = crawl.pacer.hosts.get(name)
            asker = host.asker_of(why[0]) if host else None
            rows.append(Waiting(name, requests, *why, asker))
    return sorted(rows, key=lambda row: (-row.requests, row.host))


def _wait_for_turn(crawl: Crawl, name: str) -> _Why | None:
    """None for a host whose requests wait only because the downloader is full."""
    host, now = crawl.pacer.hosts.get(name), crawl.runtime.monotonic()
    if host is None or not host.is_known:
        return None if crawl.rules.can_load_more() else (WaitReason.RULES, None)
    if (reason := host.why_limited(now)) is None:
        return None
    due_in = host.gap if host.in_flight else host.opens_at() - now
    return reason, max(due_in, host.paused_for(now))


def _kept_rows(crawl: Crawl) -> list[Waiting]:
    name_for = crawl.pacer.name_for
    counts: Counter[str] = Counter()
    for origin, requests in crawl.queues.kept().items():
        counts[name_for(origin)] += requests
    checks = {name_for(o): seconds for o, seconds in crawl.watcher.seconds_until_checks().items()}
    return [Waiting(name, n, WaitReason.KEPT, checks.get(name)) for name, n in counts.items()]


def start_logging(crawl: Crawl) -> None:
    interval = crawl.crawler.settings.getfloat("LOGSTATS_INTERVAL")

    def log() -> None:
        crawl.runtime.later(interval, log)
        if rows := who_waits(crawl):
            crawl.channels.log(logging.INFO, _line(crawl, rows))

    if is_interactive():
        _tell_of_new_waits(crawl, set())
    elif interval > 0:
        crawl.runtime.later(interval, log)


def _tell_of_new_waits(crawl: Crawl, told: set[tuple[str, WaitReason]]) -> None:
    """Someone sits at ``scrapy fetch`` or ``shell``, perhaps with --nolog, and sees a hang."""
    rows, settings = who_waits(crawl), crawl.crawler.settings
    waits = {(row.host, row.reason) for row in rows}
    is_log_on_screen = (
        settings.getbool("LOG_ENABLED")
        and not settings["LOG_FILE"]
        and settings["LOG_LEVEL"] in _LEVELS_THAT_SHOW_INFO
        and logger.isEnabledFor(logging.INFO)
    )
    if waits - told and is_log_on_screen:
        crawl.channels.log(logging.INFO, _line(crawl, rows))
    elif waits - told:
        print(_line(crawl, rows), file=sys.stderr)
    crawl.runtime.later(_INTERACTIVE_SECONDS, lambda: _tell_of_new_waits(crawl, waits))


def _line(crawl: Crawl, rows: list[Waiting]) -> str:
    hosts = crawl.pacer.hosts
    return summary(rows, {r.host: hosts[r.host].gap for r in rows if r.host in hosts})
