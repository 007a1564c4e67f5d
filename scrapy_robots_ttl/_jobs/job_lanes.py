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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler

from .._pace.lanes import Lanes, origin_in
from .._pace.link import QueueLink
from .._runtime import Cancel
from .._text import shown
from . import jobdir
from .database import FILE_NAME, JobDatabase, Row
from .equality import DUPLICATES_STAT, RequestKeys, is_new_start_request
from .feeds import JobFeeds, undo_unfinished_feeds
from .queue_files import QueueFiles
from .results import FeedError, call_when_finished
from .scrapy_lanes import ScrapyLanes
from .serializer import Serializers, serializers_of

#: A kill undoes at most this much of the crawl, which the next run does again.
_COMMIT_SECONDS = 0.1
_DAMAGE_SHOWN = 5


def open_lanes(
    link: QueueLink, crawler: Crawler, queue_class: Any, key: str, saved: Any, **kwargs: Any
) -> Lanes:
    """The arguments are those that Scrapy gives a priority queue for its job directory."""
    directory = Path(key)
    serializers = serializers_of(crawler, directory, queue_class, kwargs.get("start_queue_cls"))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        jobdir.write_json(directory / jobdir.FORMAT_FILE, jobdir.FORMAT)
        undo_unfinished_feeds(directory)
        jobdir.protect_spider_state(crawler, directory)
        if serializers is not None:
            return JobLanes(link, crawler, directory, saved, serializers)
    except (OSError, sqlite3.OperationalError) as error:
        raise jobdir.unwritable(directory.parent, error) from None
    jobdir.refuse_if_killed(directory)
    link.log(
        logging.WARNING,
        "SCHEDULER_DISK_QUEUE or SCHEDULER_START_DISK_QUEUE names a class with storage of its "
        "own, so a kill can lose this job's requests, and equal kept requests are not merged. "
        "To have both, use a class of scrapy.squeues or a subclass of one.",
    )
    return ScrapyLanes(crawler, queue_class, key, saved, **kwargs)


class _JobFailed(ValueError):
    """A ValueError, so that Scrapy keeps the request in memory while the crawl closes."""


class JobLanes:
    def __init__(
        self,
        link: QueueLink,
        crawler: Crawler,
        directory: Path,
        saved: Any,
        serializers: Serializers,
    ) -> None:
        assert crawler.spider is not None
        self._link = link
        self._crawler = crawler
        self._directory = directory
        self._name = f"JOBDIR {directory.parent}"
        self._serializers = serializers
        self._keys = RequestKeys(crawler.spider)
        self._seen_file = jobdir.SeenFile(crawler)
        self._feeds = JobFeeds(crawler, directory)
        #: The row of each request that Scrapy is working on.
        self._taken: WeakKeyDictionary[Request, int] = WeakKeyDictionary()
        #: Finished rows that must outlast each commit until the feeds are closed.
        self._awaiting_feeds: list[int] = []
        self._cancel_commit: Cancel | None = None
        self._seen_size = 0
        call_when_finished(crawler, self._finished)

        self._database = JobDatabase(self._directory)
        self._files = QueueFiles(crawler.spider, directory, self._database, serializers)
        try:
            self._resume(saved)
        except BaseException:
            self._database.close()
            raise

    # Opening

    def _resume(self, saved: Any) -> None:
        """*saved* is what ``active.json`` held."""
        database = self._database
        self._mark(jobdir.COPYING)
        listed = saved if isinstance(saved, dict) else {}
        if database.is_new or listed:
            self._files.read(listed)
        self._salvage()
        if not database.is_new:
            database.put_back_taken()
            self._seen_file.cut_to(database.seen_size())
        #: Only these origins' requests need to be compared with kept ones.
        self._origins_with_kept = set(map(origin_in, database.note_kept_requests()))
        #: The length and rank of each lane.
        self._lanes = {name: (length, rank) for name, length, rank in database.lanes()}
        database.commit(self._seen_file.flush(), is_durable=bool(self._lanes))
        self._mark(jobdir.IN_DATABASE)
        self._report(expects_database=saved == jobdir.IN_DATABASE)
        self._files.remove()

    def _mark(self, active: object) -> None:
        jobdir.write_json(self._directory / jobdir.ACTIVE_FILE, active)

    def _salvage(self) -> None:
        for row in self._database.salvage():
            with suppress(Exception):  # the row is damaged too, which one message covers
                serializer = self._serializers[row.is_start]
                serializer.loads(row.data)
                self._database.add([row], is_lifo=serializer.is_lifo)

    def _report(self, expects_database: bool) -> None:
        job, damage = self._name, self._files.damage
        count = sum(map(self.length, self._lanes))
        if self._database.damaged_file is not None:
            damage.append(f"any that could not be read from {self._database.damaged_file}")
        elif expects_database and self._database.is_new:
            damage.append(f"any that were only in {FILE_NAME}, which is missing or empty")
        if len(damage) > _DAMAGE_SHOWN:
            damage[_DAMAGE_SHOWN:] = [f"and some of {len(damage) - _DAMAGE_SHOWN} more queues"]
        if damage:
            self._link.log(
                logging.ERROR,
                f"{job} is damaged. Requests lost: {'; '.join(damage)}. The other "
                f"{count} go on. If a run was killed, it may have fetched the lost ones. To be "
                "sure of them, crawl with a new JOBDIR.",
            )
        elif self._files.unlisted:
            self._link.log(
                logging.WARNING,
                f"{job} holds {self._files.unlisted} requests that its active.json does not list, "
                "as after a kill. They are resumed too, and some may be fetched a second time. If "
                "the killed run was of an earlier release or of Scrapy's own queue, the requests "
                "that it had under way are lost.",
            )
        elif not self._database.is_new and count:
            self._link.log(
                logging.INFO,
                f"The last run of {job} did not stop cleanly. Its {count} requests are resumed, "
                "and those that were under way are fetched again.",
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
        with self._writing():
            self._commit_soon()
            key = self._key_if_kept_before(name, request)
            if key and is_new_start_request(request) and self._database.claim_start_request(key):
                self._crawler.stats.inc_value(DUPLICATES_STAT)
                return
            self._add(name, request, key)
            if self._seen_file.is_elsewhere:  # it cannot be cut back, so we must not lag behind it
                self._feeds.commit()
                self._database.commit(seen_size=0)

    def set_aside(self, name: str, request: Request) -> None:
        key = self._keys.key_of(request)
        with self._writing():
            self._commit_soon()
            self._add(name, request, key)
            if key is not None:
                self._database.note_kept(key)
                self._origins_with_kept.add(origin_in(name))

    def pop(self, name: str) -> Request | None:
        length, _ = self._lanes.pop(name)
        with suppress(_JobFailed), self._writing():
            self._commit_soon()
            (row_id, row), *others = self._database.first_two(name)
            self._database.take(row_id)
            for _, following in others:
                self._lanes[name] = length - 1, following.rank
            try:
                request = self._serializers[row.is_start].loads(row.data)
            except Exception as error:  # such as a callback that the spider no longer has
                self._database.delete(row_id)
                self._link.lose(
                    {origin_in(name): 1},
                    "it could not be read from the queue",
                    f"A request of {shown(origin_in(name))} in {self._name} cannot be read, and is "
                    f"lost: {shown(repr(error))}. Has the spider changed since it was queued?",
                )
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
            self._mark(active)

    def _leave(self) -> object:
        """Move the job to Scrapy's queue files. Returns what ``active.json`` must hold."""
        with suppress(_JobFailed), self._writing():
            self._feeds.close()
            for row_id in self._awaiting_feeds:
                self._database.delete(row_id)
            self._database.put_back_taken()
            self._database.commit(self._seen_size)
        if self._link.has_failed:
            return jobdir.IN_DATABASE
        try:
            listed = self._files.write()
            self._mark(jobdir.COPYING)
        except (OSError, sqlite3.Error) as error:
            self._database.close()
            self._link.log(
                logging.WARNING,
                f"The queue files of {self._name} could not be written: {shown(error)}. "
                "Nothing is lost, but only HostPriorityQueue can resume the job.",
            )
            self._files.remove()
            return jobdir.IN_DATABASE
        self._database.remove()
        return listed

    # Storing

    def _key_if_kept_before(self, origin: str, request: Request) -> str | None:
        if origin not in self._origins_with_kept:
            return None
        key = self._keys.key_of(request)
        if key is None or not self._database.was_kept(key):
            return None
        return key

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
        with suppress(_JobFailed), self._writing():
            if self._seen_file.is_elsewhere and self._feeds.need_closing:
                self._awaiting_feeds.append(row_id)
            else:
                self._database.delete(row_id)
            self._commit_soon()

    def _commit_soon(self) -> None:
        """From a timer, and so never between the filter's seeing a request and its push."""
        if self._cancel_commit is None:
            self._cancel_commit = self._link.runtime.later(_COMMIT_SECONDS, self._commit)

    def _commit(self) -> None:
        self._cancel_commit = None
        with suppress(_JobFailed), self._writing():
            self._feeds.commit()
            self._seen_size = self._seen_file.flush()
            if not self._feeds.need_closing:
                self._database.commit(self._seen_size)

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
