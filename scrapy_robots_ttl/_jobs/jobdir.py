"""The small files of a job directory, and whether this crawl can resume it."""

import json
import shutil
from pathlib import Path

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings

from .._runtime import logger
from .._settings.components import QUEUE, is_turned_off, names
from .._settings.values import ConfigError
from . import job_database
from .scrapy_hooks import load_spider_state, queue_state_file

FORMAT = 1
_FORMAT_FILE = "robots-ttl.json"
#: What ``active.json`` holds during a run: first and last while the requests are copied between
#: the queue files and the database, and in between. Scrapy's own priority queues fail on a number,
#: where they would take a missing file for a job with nothing left to do.
COPYING, IN_DATABASE = 1, 2


def is_resumed(settings: BaseSettings) -> bool:
    return bool(settings["JOBDIR"]) and queue_state_file(settings["JOBDIR"]).parent.exists()


def refuse_unresumable(settings: BaseSettings) -> None:
    """Call it before the spider opens: an error after that makes Scrapy empty ``spider.state``.

    It also removes an ``active.json`` that is cut short, on which the scheduler would fail.
    """
    jobdir = settings["JOBDIR"]
    if not jobdir:
        return
    state_file = queue_state_file(jobdir)
    database = state_file.with_name(job_database.FILE_NAME)
    if database.exists():
        job_database.refuse_unusable(database)
    if is_turned_off(settings) or not names(settings["SCHEDULER_PRIORITY_QUEUE"], QUEUE):
        refuse_if_killed(state_file.parent)
        return
    if _read(state_file.with_name(_FORMAT_FILE)) not in (None, {"version": FORMAT}):
        raise ConfigError(
            f"JOBDIR {jobdir} has a newer format, and is left untouched. Upgrade scrapy-robots-ttl."
        )
    state = _read(state_file)
    if state and isinstance(state, list):
        raise ConfigError(
            f"JOBDIR {jobdir} was written by another priority queue, and is left "
            "untouched. Finish that job with "
            "-s SCHEDULER_PRIORITY_QUEUE=scrapy.pqueues.ScrapyPriorityQueue, or use a new JOBDIR."
        )
    if state is None:
        state_file.unlink(missing_ok=True)


def refuse_if_killed(queue_directory: Path) -> None:
    """For a crawl that will not read our database."""
    if (queue_directory / job_database.FILE_NAME).exists():
        raise ConfigError(
            f"The last run of JOBDIR {queue_directory.parent} did not stop cleanly, so only "
            f"{QUEUE} can resume it, with ROBOTSTXT_OBEY on and the disk queue classes of that "
            "run. Resume it so and stop it with one Ctrl-C; other settings can then take over."
        )


def mark_format(queue_directory: Path) -> None:
    _write(queue_directory / _FORMAT_FILE, {"version": FORMAT})


def mark_stage(queue_directory: Path, stage: int) -> None:
    _write(queue_directory / queue_state_file("").name, stage)


def protect_spider_state(crawler: Crawler, queue_directory: Path) -> None:
    """Scrapy overwrites ``spider.state`` in place at each stop, so a kill can cut it short.
    Keep a copy of the last whole one, and fall back on that."""
    state_file = queue_directory.parent / "spider.state"
    copy = queue_directory / "spider.state.copy"
    if not state_file.exists():
        copy.unlink(missing_ok=True)
    elif load_spider_state(crawler):
        Path(shutil.copyfile(state_file, f"{copy}.new")).replace(copy)
    elif copy.exists():
        logger.warning("%s is cut short. The state from before that run is used.", state_file)
        shutil.copyfile(copy, state_file)
    else:
        logger.warning("%s is cut short, so the spider starts with an empty state.", state_file)
        state_file.unlink()


def _read(path: Path) -> object:
    """None if the file is missing or cut short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _write(path: Path, value: object) -> None:
    """A kill leaves either the old file or the new."""
    new = Path(f"{path}.new")
    new.write_text(json.dumps(value))
    new.replace(path)
