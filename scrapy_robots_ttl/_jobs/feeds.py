"""Keeping a job's feeds in step with its requests, whenever the run ends.

A local file that grows by a line for each item is safe once it is flushed. Any other feed is safe
only once it is closed: it is compressed, uploaded, overwritten by the next run, or needs an ending
as JSON does. With such a feed a job commits only at a clean stop.
"""

import shutil
from pathlib import Path
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FileFeedStorage, StdoutFeedStorage

from .._runtime import logger
from .._text import shown
from . import jobdir
from .results import FeedError, Feeds

#: While a run writes feeds: whether they need closing, and the safe length of each local file.
_FEEDS_FILE = "robots-ttl-feeds.json"


class JobFeeds(Feeds):
    def __init__(self, crawler: Crawler, directory: Path) -> None:
        super().__init__(crawler)
        self._crawler = crawler
        self._file = directory / _FEEDS_FILE
        #: By Scrapy's slot, for each feed or batch that is not yet stored, its file's safe length.
        self._unstored: dict[Any, int] = {}
        crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)

    @property
    def need_closing(self) -> bool:
        return any(map(_needs_closing, self._slots()))

    def _slots(self) -> list[Any]:
        """Also the full batches, which Scrapy replaces before it closes them."""
        return list({*super()._slots(), *self._unstored})

    async def _export(self, item: Any, spider: Spider) -> None:
        new = [slot for slot in self._slots() if slot not in self._unstored]
        if new:
            try:
                self._note_lengths(new)
            except OSError as error:
                self._error = FeedError(error)
        await super()._export(item, spider)

    def _slot_closed(self, slot: Any) -> None:
        """Only a stat tells whether storing it failed."""
        if self._crawler.stats.get_value(f"feedexport/failed_count/{type(slot.storage).__name__}"):
            self._error = FeedError("Scrapy could not store it")
        else:
            self._unstored.pop(slot, None)

    def commit(self) -> None:
        """Call it before the requests are committed. Raises OSError if an item is not written."""
        self.flush()
        if self._unstored and not self.need_closing:
            self._note_lengths(list(self._unstored))

    def _note_lengths(self, slots: list[Any]) -> None:
        self._unstored.update({slot: _length(_appended_file(slot)) for slot in slots})
        files = [
            {"path": str(path), "length": length, "needs_closing": _needs_closing(slot)}
            for slot, length in self._unstored.items()
            if (path := _appended_file(slot))
        ]
        jobdir.write_json(self._file, {"need_closing": self.need_closing, "files": files})

    def close(self) -> None:
        """Raises OSError unless every item is safe."""
        self.flush()
        if self.need_closing and any(slot.itemcount for slot in self._unstored):
            raise FeedError("it could not be ended")
        self._file.unlink(missing_ok=True)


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
    with path.open("r+b") as file:
        file.seek(length)
        with aside.open("ab") as copy:
            shutil.copyfileobj(file, copy)
        file.truncate(length)
    logger.info(
        "The unfinished end of %s is moved to %s. Its pages are fetched again.",
        shown(path),
        shown(aside),
    )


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
        file.seek(-1, 2)
        return file.read() == b"\n"
