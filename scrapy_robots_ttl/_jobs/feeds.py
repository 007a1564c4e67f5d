"""Keeping the feeds in step with a job's or a fleet's requests, whenever the run ends.

A local file that grows by a line for each item is safe once it is flushed. Any other feed is safe
only once it is closed: it is compressed, uploaded, overwritten by the next run, or needs an ending
as JSON does. With such a feed a job commits only at a clean stop.

A *slot* is Scrapy's object for one feed, or for one batch of it.
"""

import shutil
from pathlib import Path
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FeedExporter, FileFeedStorage, StdoutFeedStorage
from scrapy.utils.defer import ensure_awaitable

from .._runtime import logger
from .._text import shown
from . import jobdir

#: While a job writes feeds: whether they need closing, and the safe length of each local file.
_FEEDS_FILE = "robots-ttl-feeds.json"


class FeedError(OSError):
    """An item did not reach its feed."""


class Feeds:
    """Scrapy flushes a feed only to close it, and only logs a failed write."""

    def __init__(self, crawler: Crawler, queue_directory: Path | None = None) -> None:
        """*queue_directory* is a job's, where we note how far a killed run's feeds are safe."""
        self._crawler = crawler
        self._exporter: Any = crawler.get_extension(FeedExporter)
        self._notes = queue_directory and queue_directory / _FEEDS_FILE
        self._error: FeedError | None = None
        #: The safe length of the file of each slot that is begun and not yet stored.
        self._unstored: dict[Any, int] = {}
        if self._exporter is not None:
            crawler.signals.disconnect(self._exporter.item_scraped, signals.item_scraped)
            crawler.signals.connect(self._export, signals.item_scraped)
            crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)

    @property
    def need_closing(self) -> bool:
        return any(map(_needs_closing, [*getattr(self._exporter, "slots", ()), *self._unstored]))

    async def _export(self, item: Any, spider: Spider) -> None:
        try:
            if new := [slot for slot in self._exporter.slots if slot not in self._unstored]:
                for slot in new:
                    _end_torn_line(slot)
                self._note_lengths(new)
            await ensure_awaitable(self._exporter.item_scraped(item, spider))
        except OSError as error:
            self._error = FeedError(error)

    def _slot_closed(self, slot: Any) -> None:
        """Only a stat tells whether storing it failed."""
        if self._crawler.stats.get_value(f"feedexport/failed_count/{type(slot.storage).__name__}"):
            self._error = FeedError("Scrapy could not store it")
        else:
            self._unstored.pop(slot, None)

    def flush(self) -> None:
        """Call it before requests count as done. Raises OSError if any item was not written."""
        if self._error is not None:
            raise self._error
        try:
            for slot in self._unstored:
                if slot.file is not None and not slot.file.closed:
                    slot.file.flush()
        except OSError as error:
            raise FeedError(error) from error
        if self._unstored and not self.need_closing:
            self._note_lengths(list(self._unstored))

    def _note_lengths(self, slots: list[Any]) -> None:
        self._unstored.update({slot: _length(_appended_file(slot)) for slot in slots})
        if self._notes:
            files = [
                {"path": str(path), "length": length, "needs_closing": _needs_closing(slot)}
                for slot, length in self._unstored.items()
                if (path := _appended_file(slot))
            ]
            jobdir.write_json(self._notes, {"need_closing": self.need_closing, "files": files})

    def close(self) -> None:
        """Raises OSError unless every item is safe."""
        self.flush()
        if self.need_closing and any(slot.itemcount for slot in self._unstored):
            raise FeedError("it could not be ended")
        if self._notes:
            self._notes.unlink(missing_ok=True)


def undo_unfinished_feeds(directory: Path) -> None:
    """After a run that did not stop cleanly, cut off what would spoil the items that follow."""
    feeds = jobdir.read_json(directory / _FEEDS_FILE)
    if feeds is None:
        return
    for file in feeds["files"]:
        path, length = Path(file["path"]), file["length"]
        if _length(path) > length and (file["needs_closing"] or not _ends_a_line(path)):
            _cut(path, length, directory.parent / f"unfinished-{path.name}")
    if feeds["need_closing"]:
        jobdir.restore_spider_state(directory)
        logger.warning(
            "The last run of JOBDIR %s ended before its feeds were closed, so the job goes back to "
            "its last clean stop. With only -o FILE.jsonl or .csv it would go on where it was.",
            directory.parent,
        )
    (directory / _FEEDS_FILE).unlink()


def _cut(path: Path, length: int, aside: Path) -> None:
    with path.open("r+b") as file, aside.open("ab") as copy:
        file.seek(length)
        shutil.copyfileobj(file, copy)
        copy.flush()
        file.truncate(length)
    logger.info(
        "The unfinished end of %s is moved to %s. Its pages are fetched again.",
        shown(path),
        shown(aside),
    )


def _end_torn_line(slot: Any) -> None:
    """A worker whose disk filled up may have left half a line, which would spoil our first."""
    path = _appended_file(slot)
    if path and _length(path) and not _needs_closing(slot) and not _ends_a_line(path):
        with path.open("ab") as file:
            file.write(b"\n")


def _needs_closing(slot: Any) -> bool:
    only_grows = isinstance(slot.storage, StdoutFeedStorage) or _appends(slot)
    has_lines = issubclass(slot.exporters[slot.format], JsonLinesItemExporter | CsvItemExporter)
    return not (only_grows and has_lines) or bool(slot.feed_options.get("postprocessing"))


def _appends(slot: Any) -> bool:
    return isinstance(slot.storage, FileFeedStorage) and "a" in slot.storage.write_mode


def _appended_file(slot: Any) -> Path | None:
    return Path(slot.storage.path).resolve() if _appends(slot) else None


def _length(path: Path | None) -> int:
    return path.stat().st_size if path is not None and path.is_file() else 0


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(_length(path) - 4, 0))
        return file.read().rstrip(b"\0").endswith(b"\n")  # UTF-16 and UTF-32 pad it with zeros
