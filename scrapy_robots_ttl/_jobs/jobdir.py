"""The small files of a job directory, and whether this crawl can resume it."""

import json
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.extensions.spiderstate import SpiderState
from scrapy.settings import BaseSettings
from scrapy.utils.misc import build_from_crawler

from .._runtime import logger
from .._settings.components import QUEUE, is_turned_off, names
from .._settings.values import ConfigError
from .._text import shown
from . import database
from .progress import engine_slot

FORMAT_FILE, FORMAT = "robots-ttl.json", {"version": 1}
#: Where Scrapy's scheduler saves what its queue's close() returned.
ACTIVE_FILE = "active.json"
#: What that file holds during a run: COPYING while the requests move between the queue files and
#: the database, and otherwise IN_DATABASE. Scrapy's own priority queues fail on a number, where
#: they would take a missing file for a job with nothing left to do.
COPYING, IN_DATABASE = 1, 2
#: Roughly, and with its log.
_EMPTY_DATABASE_BYTES = 80_000


def is_resumed(settings: BaseSettings) -> bool:
    return bool(settings["JOBDIR"]) and Path(settings["JOBDIR"], "requests.queue").exists()


def create(jobdir: str) -> None:
    """If Scrapy's SpiderState extension gets there first, a failure is a traceback."""
    try:
        Path(jobdir).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(jobdir, error) from None


def refuse_unresumable(settings: BaseSettings) -> None:
    """Call it before the spider opens: an error after that makes Scrapy empty ``spider.state``.

    It also removes an ``active.json`` that is cut short, on which the scheduler would fail.
    """
    jobdir = settings["JOBDIR"]
    if not jobdir:
        return
    directory = Path(jobdir, "requests.queue")
    is_ours = not is_turned_off(settings) and names(settings["SCHEDULER_PRIORITY_QUEUE"], QUEUE)
    try:
        _try_writing(directory, with_database=is_ours)
    except OSError as error:
        raise unwritable(jobdir, error) from None
    try:
        is_newer = database.is_newer(directory)
    except sqlite3.OperationalError as error:
        raise ConfigError(
            f"JOBDIR {jobdir} cannot be opened: {error}. If another crawl is using it, stop that "
            "crawl or give this one a JOBDIR of its own."
        ) from None
    if is_newer or (is_ours and read_json(directory / FORMAT_FILE) not in (None, FORMAT)):
        raise ConfigError(
            f"JOBDIR {jobdir} has a newer format, and is left untouched. Upgrade scrapy-robots-ttl."
        )
    if not is_ours:
        refuse_if_killed(directory)
        return
    active = read_json(directory / ACTIVE_FILE)
    if active and isinstance(active, list):
        raise ConfigError(
            f"JOBDIR {jobdir} was written by another priority queue, and is left "
            "untouched. Finish that job with "
            "-s SCHEDULER_PRIORITY_QUEUE=scrapy.pqueues.ScrapyPriorityQueue, or use a new JOBDIR."
        )
    if active is None:
        (directory / ACTIVE_FILE).unlink(missing_ok=True)


def _try_writing(directory: Path, *, with_database: bool) -> None:
    """The queue files are about to be copied twice: to the database's log, and on into it."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    files = directory.glob("*/**/*") if with_database else ()
    copied = sum(path.stat().st_size for path in files if path.is_file())
    with tempfile.TemporaryFile(dir=directory if directory.exists() else directory.parent) as probe:
        for _ in range(1 + 2 * copied // _EMPTY_DATABASE_BYTES):
            probe.write(bytes(_EMPTY_DATABASE_BYTES))


def unwritable(jobdir: object, error: Exception) -> ConfigError:
    return ConfigError(
        f"JOBDIR {jobdir} cannot be written: {shown(error)}. Nothing in it is lost. Free some "
        "space or make it writable, and run the crawl again."
    )


def refuse_if_killed(queue_directory: Path) -> None:
    """For a crawl that will not read our database."""
    if (queue_directory / database.FILE_NAME).exists():
        raise ConfigError(
            f"The last run of JOBDIR {queue_directory.parent} did not stop cleanly, so only "
            f"{QUEUE} can resume it, with ROBOTSTXT_OBEY on and the disk queue classes of that "
            "run. Resume it so and stop it with one Ctrl-C; other settings can then take over."
        )


def protect_spider_state(crawler: Crawler, queue_directory: Path) -> None:
    """Scrapy overwrites ``spider.state`` in place at each stop, so a kill can cut it short.
    Keep a copy of the last whole one, and fall back on that."""
    state_file, copy = _state_files(queue_directory)
    if not state_file.exists():
        copy.unlink(missing_ok=True)
    elif load_spider_state(crawler):
        Path(shutil.copyfile(state_file, f"{copy}.new")).replace(copy)
    else:
        instead = "The state from before that run" if copy.exists() else "An empty state"
        logger.warning("%s is cut short. %s is used.", state_file, instead)
        restore_spider_state(queue_directory)


def restore_spider_state(queue_directory: Path) -> None:
    """Put it back as it was when the last run began."""
    state_file, copy = _state_files(queue_directory)
    if copy.exists():
        shutil.copyfile(copy, state_file)
    else:
        state_file.unlink(missing_ok=True)


def _state_files(queue_directory: Path) -> tuple[Path, Path]:
    return queue_directory.parent / "spider.state", queue_directory / "spider.state.copy"


def load_spider_state(crawler: Crawler) -> bool:
    """Have Scrapy read ``spider.state`` now. False if the file is cut short.

    Also call it before raising in the scheduler's opening. Scrapy then closes a spider that it
    never opened, and would overwrite the file with nothing.
    """
    extension = crawler.get_extension(SpiderState)
    if extension is None or crawler.spider is None:
        return True
    try:
        # Scrapy 2.20 deprecates the public method, and has no other.
        getattr(extension, "_load_state", extension.spider_opened)(crawler.spider)
    except (EOFError, UnpicklingError):
        return False
    return True


class SeenFile:
    """``requests.seen``, which the duplicates filter appends to through a buffer.

    After a kill it can name requests that never reached the queue, and that would be filtered for
    ever. The filter has no way to flush its file or to forget a request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._scheduler = engine_slot(crawler).scheduler
        dupefilter = getattr(self._scheduler, "df", None)
        self._file: Any = getattr(dupefilter, "file", None)
        #: Whether the project's filter may store what it has seen where we cannot undo it.
        self.cannot_go_back = self._file is None and type(dupefilter) is not BaseDupeFilter

    def flush(self) -> int:
        """Returns the file's size."""
        if self._file is None:
            return 0
        self._file.flush()
        return os.fstat(self._file.fileno()).st_size

    def cut_to(self, size: int) -> None:
        if self.flush() <= size:
            return
        self._file.truncate(size)
        self._file.close()
        # The filter read the file when it was built. The scheduler has not yet opened it.
        self._scheduler.df = build_from_crawler(type(self._scheduler.df), self._crawler)
        self._file = self._scheduler.df.file


def read_json(path: Path) -> Any:
    """None if the file is missing or cut short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def write_json(path: Path, value: object) -> None:
    """A kill leaves either the old file or the new."""
    new = Path(f"{path}.new")
    new.write_text(json.dumps(value))
    new.replace(path)
