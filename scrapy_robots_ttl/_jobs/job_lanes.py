"""The lanes of a job directory, which survive a kill at any moment.

Between runs a job is in Scrapy's own queue files, so that Scrapy's default queue can resume it.
Those files do not survive a kill while they are in use. So a run copies them into a database
before it removes them, and at a clean stop writes them again before it removes the database.
While the database exists, it is the job, and any queue files are left over from such a copy.

A popped request stays in the database until whatever follows from it is there too. Each commit
also notes the length of ``requests.seen``, and so is a state that a later run can start from.
Nothing is committed as done before its items are safe in the feeds.
"""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue

from .._pace.lanes import NO_ORIGIN, Lanes, origin_in
from .._pace.link import QueueLink
from .._runtime import Cancel
from .._text import shown
from . import jobdir
from .database import JobDatabase, Row
from .equality import DUPLICATES_STAT, RequestKeys, is_new_start_request
from .feeds import FeedError, Feeds, undo_unfinished_feeds
from .progress import call_when_finished
from .queue_files import QueueFiles
from .scrapy_lanes import ScrapyLanes
from .serializer import Serializers, serializers_of

#: A kill undoes at most this much of the crawl, which the next run does again.
_COMMIT_SECONDS = 0.1


def open_lanes(
    link: QueueLink, crawler: Crawler, queue_class: Any, key: str, saved: Any, **kwargs: Any
) -> Lanes:
    """The arguments are those that Scrapy gives a priority queue for its job directory."""
    directory = Path(key)
    stock = DownloaderAwarePriorityQueue(crawler, queue_class, key, **kwargs)
    serializers = serializers_of(stock, kwargs.get("start_queue_cls"))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        jobdir.write_json(directory / jobdir.FORMAT_FILE, jobdir.FORMAT)
        undo_unfinished_feeds(directory)
        jobdir.protect_spider_state(crawler, directory)
        if serializers is not None:
            return JobLanes(link, stock, saved, serializers)
    except (OSError, sqlite3.OperationalError) as error:
        raise jobdir.unwritable(directory.parent, error) from None
    jobdir.refuse_if_killed(directory)
    link.log(
        logging.WARNING,
        "SCHEDULER_DISK_QUEUE or SCHEDULER_START_DISK_QUEUE names a class with storage of its "
        "own, so a kill can lose this job's requests, and equal kept requests are not merged. "
        "To have both, use a class of scrapy.squeues or a subclass of one.",
    )
    return ScrapyLanes(link, stock, saved)


class _JobFailed(ValueError):
    """A ValueError, so that Scrapy keeps the request in memory while the crawl closes."""


class JobLanes:
    def __init__(
        self,
        link: QueueLink,
        stock: DownloaderAwarePriorityQueue,
        saved: Any,
        serializers: Serializers,
    ) -> None:
        crawler, directory = stock.crawler, Path(stock.key)
        assert crawler.spider is not None
        self._link, self._crawler, self._serializers = link, crawler, serializers
        self._name = f"JOBDIR {directory.parent}"
        self._write_active = partial(jobdir.write_json, directory / jobdir.ACTIVE_FILE)
        self._keys = RequestKeys(crawler.spider)
        self._seen_file = jobdir.SeenFile(crawler)
        self._feeds = Feeds(crawler, directory)
        #: The row of each request that Scrapy is working on.
        self._taken: WeakKeyDictionary[Request, int] = WeakKeyDictionary()
        #: Finished rows that must outlast each commit until the feeds are closed.
        self._awaiting_feeds: list[int] = []
        self._cancel_commit: Cancel | None = None
        call_when_finished(crawler, self._finished)

        self._database = JobDatabase(directory)
        self._files = QueueFiles(stock, self._database, self._serializers, self._keys)
        try:
            self._resume(saved)
        except BaseException:
            self._database.close()
            raise

    # Opening

    def _resume(self, saved: Any) -> None:
        """*saved* is what ``active.json`` held."""
        database = self._database
        self._write_active(jobdir.COPYING)
        listed = saved if isinstance(saved, dict) else {}
        if database.is_new or listed:
            self._files.read(listed)
        self._salvage()
        if not database.is_new:
            database.put_back_taken()
            self._seen_file.cut_to(database.seen_size)
        #: Only these origins' requests need to be compared with kept ones.
        self._origins_with_kept = set(map(origin_in, database.expect_kept_from_start()))
        #: The length and rank of each lane.
        self._lanes = {name: (length, rank) for name, length, rank in database.lanes()}
        database.seen_size = self._seen_file.flush()
        database.commit(is_durable=bool(self._lanes))  # since the queue files are about to go
        self._write_active(jobdir.IN_DATABASE)
        self._report(expects_database=saved == jobdir.IN_DATABASE)
        self._files.remove()

    def _salvage(self) -> None:
        for row in self._database.salvage():
            with suppress(Exception):  # the row is damaged too, which one message covers
                serializer = self._serializers[row.is_start]
                serializer.loads(row.data)
                self._database.add([row], is_lifo=serializer.is_lifo)

    def _report(self, expects_database: bool) -> None:
        database, damage = self._database, self._files.damage
        count = sum(map(self.length, self._lanes))
        if database.damaged_file or (expects_database and database.is_new):
            damage.append((NO_ORIGIN, 0))
        if damage:
            where = database.damaged_file or database.path.parent
            lost: Counter[str] = Counter()
            parts = []
            for origin, number in damage:
                lost[origin] += number or 1
                whose = f"those in {where}" if origin == NO_ORIGIN else origin
                parts.append(f"{number or 'an unknown number'} of {whose}")
            self._link.lose(
                lost,
                "the job directory was damaged",
                f"{self._name} is damaged. Requests lost: {shown(', '.join(parts))}. The other "
                f"{count} go on. If a run was killed, it may have fetched the lost ones. To be "
                "sure of them, crawl with a new JOBDIR.",
            )
        elif self._files.unlisted:
            self._link.log(
                logging.WARNING,
                f"{self._name} holds {self._files.unlisted} requests that its active.json does not "
                "list, as after a kill. They are resumed too, and some may be fetched twice. If "
                "the killed run was of an earlier release or of Scrapy's own queue, the requests "
                "that it had under way are lost.",
            )
        elif not database.is_new and count:
            self._link.log(
                logging.INFO,
                f"The last run of {self._name} did not stop cleanly. Requests resumed: {count}, "
                "those that were under way included.",
            )

    # For the queue

    def names(self) -> list[str]:
        return list(self._lanes)

    def length(self, name: str) -> int:
        length, _ = self._lanes.get(name, (0, 0))
        return length

    def rank(self, name: str) -> float:
        _, rank = self._lanes[name]
        return rank

    def push(self, name: str, request: Request) -> None:
        with self._changing():
            key = self._key_if_kept_before(name, request)
            if key and is_new_start_request(request) and self._database.claim_start_request(key):
                self._crawler.stats.inc_value(DUPLICATES_STAT)
                return
            self._add(name, request, key)
            if self._seen_file.cannot_go_back:  # after a kill it would filter the request for ever
                self._feeds.flush()
                self._database.commit()

    def set_aside(self, name: str, request: Request) -> None:
        key = self._keys.key_of(request)
        with self._changing():
            self._add(name, request, key)
            if key is not None:
                self._database.note_kept(key)
                self._origins_with_kept.add(origin_in(name))

    def pop(self, name: str) -> Request | None:
        length, _ = self._lanes.pop(name)
        with suppress(_JobFailed), self._changing():
            (row_id, row), *others = self._database.first_two(name)
            self._database.take(row_id)
            for _, following in others:
                self._lanes[name] = length - 1, following.rank
            try:
                request = self._serializers[row.is_start].loads(row.data)
            except Exception as error:  # such as a callback that the spider no longer has
                self._database.delete(row_id)
                self._link.lose_unreadable(origin_in(name), error)
                return None
            self._taken[request] = row_id
            return request
        return None

    def peek(self, name: str) -> Request | None:
        _, row = self._database.first_two(name)[0]
        return self._serializers[row.is_start].loads(row.data)

    def close(self) -> object:
        if self._cancel_commit is not None:
            self._cancel_commit()
        self._commit()  # it notes the length of requests.seen, which Scrapy is about to close
        if not self._feeds.need_closing:
            return self._leave()
        # Scrapy closes the feeds after the scheduler.
        self._crawler.signals.connect(self._feeds_closed, signals.feed_exporter_closed)
        return jobdir.IN_DATABASE

    def _feeds_closed(self) -> None:
        if (active := self._leave()) != jobdir.IN_DATABASE:
            self._write_active(active)

    def _leave(self) -> object:
        """Move the job to Scrapy's queue files. Returns what ``active.json`` must hold."""
        with suppress(_JobFailed), self._writing():
            self._feeds.close()
            for row_id in self._awaiting_feeds:
                self._database.delete(row_id)
            self._database.put_back_taken()
            self._database.commit()
            listed = self._files.write()
            self._write_active(jobdir.COPYING)
            self._database.close()
            self._database.path.unlink()
            return listed
        self._files.remove()  # half a copy would only take room
        return jobdir.IN_DATABASE

    # Storing

    def _key_if_kept_before(self, origin: str, request: Request) -> str | None:
        key = self._keys.key_of(request) if origin in self._origins_with_kept else None
        return key if key and self._database.was_kept(key) else None

    def _add(self, name: str, request: Request, key: str | None) -> None:
        serializer = self._serializers[bool(request.meta.get("is_start_request"))]
        is_start = serializer is not self._serializers[False]
        row = Row(name, -float(request.priority), is_start, key, serializer.dumps(request))
        if not self._database.add([row], is_lifo=serializer.is_lifo):
            self._crawler.stats.inc_value(DUPLICATES_STAT)
            return
        length, rank = self._lanes.get(name, (0, row.rank))
        self._lanes[name] = length + 1, min(rank, row.rank)

    def _finished(self, request: Request) -> None:
        row_id = self._taken.pop(request, None)
        if row_id is None:
            return
        with suppress(_JobFailed), self._changing():
            if self._seen_file.cannot_go_back and self._feeds.need_closing:
                self._awaiting_feeds.append(row_id)
            else:
                self._database.delete(row_id)

    def _changing(self) -> AbstractContextManager[None]:
        """A timer commits it, so never between the filter's seeing a request and its push."""
        if self._cancel_commit is None:
            self._cancel_commit = self._link.runtime.later(_COMMIT_SECONDS, self._commit)
        return self._writing()

    def _commit(self) -> None:
        self._cancel_commit = None
        with suppress(_JobFailed), self._writing():
            self._feeds.flush()
            self._database.seen_size = self._seen_file.flush()
            if not self._feeds.need_closing:
                self._database.commit()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After an error nothing more is committed: SQLite may have undone part of the
        transaction, or a finished page may have lost its items."""
        if self._link.has_failed:
            raise _JobFailed
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._database.close()
            what = f"A feed of {self._name}" if isinstance(error, FeedError) else self._name
            since = "its last clean stop" if self._feeds.need_closing else "a moment ago"
            self._link.fail(
                f"{what} cannot be written: {shown(error)}. The crawl stops. The job is whole as "
                f"of {since}: free some space or mend the cause, and resume it."
            )
            raise _JobFailed(error) from error
