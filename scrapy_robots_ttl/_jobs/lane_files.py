"""The queue files of a job directory, in the undocumented layout of Scrapy's default queue.

``requests.queue/<lane>/<priority>`` is one of queuelib's queues, with an ``s`` after the priority
for start requests. We write them through queuelib, but read them ourselves: queuelib changes a
file as it reads it, and trusts counts that a killed run has not brought up to date.
"""

import json
import mmap
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue

_LANE_FOLDER = re.compile(r".*-[0-9a-f]{32}")
_QUEUE_NAME = re.compile(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?|-?inf)(s?)")
_SQLITE_HEADER = b"SQLite format 3\0"
#: queuelib writes each count and length in this many bytes, big-endian.
_SIZE = 4


class QueueFile:
    """The requests of one lane and priority."""

    def __init__(self, path: Path, rank: float, is_start: bool) -> None:
        self.path = path
        #: The priority, negated.
        self.rank = rank
        self.is_start = is_start
        #: What reading it has shown: how many requests it should hold, and whether it is cut.
        self.expected = 0
        self.is_cut = False

    def read(self) -> Iterator[bytes]:
        """Each whole request, oldest first. The file stays as it is."""
        if self.path.is_dir():
            return self._read_fifo()
        with self.path.open("rb") as file:
            header = file.read(len(_SQLITE_HEADER))
        if header == _SQLITE_HEADER:
            return self._read_sqlite()
        if len(header) < _SIZE:
            self.is_cut = True
            return iter(())
        return self._read_lifo()

    def _read_fifo(self) -> Iterator[bytes]:
        """A folder of numbered chunks, and ``info.json``, which says where the oldest starts."""
        try:
            info = json.loads((self.path / "info.json").read_bytes())
            self.expected = int(info["size"])
            first_chunk, _, first_offset = map(int, info["tail"])
        except (OSError, ValueError, LookupError, TypeError):
            first_chunk = first_offset = 0  # some may be fetched twice, but none is lost
        for chunk in sorted(self.path.glob("q[0-9]*")):
            number = int(chunk.name[1:])
            if number == first_chunk:
                yield from self._read_chunk(chunk, first_offset)
            elif number > first_chunk:
                yield from self._read_chunk(chunk, 0)

    def _read_chunk(self, chunk: Path, offset: int) -> Iterator[bytes]:
        """Each request follows its length."""
        left = chunk.stat().st_size - offset
        with chunk.open("rb") as file:
            file.seek(offset)
            while left > 0:
                length = int.from_bytes(file.read(_SIZE), "big")
                left -= _SIZE + length
                if left < 0 or not length:
                    self.is_cut = True
                    return
                yield file.read(length)

    def _read_lifo(self) -> Iterator[bytes]:
        """A count, then each request followed by its length."""
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            self.expected = _number_at(data, 0)
            ends = _ends_from_the_back(data)
            if ends is None:
                self.is_cut = True
                ends = _ends_from_the_front(data)
            start = _SIZE
            for end in ends:
                yield data[start:end]
                start = end + _SIZE

    def _read_sqlite(self) -> Iterator[bytes]:
        try:
            with closing(sqlite3.connect(self.path)) as database:
                for (data,) in database.execute("SELECT item FROM queue ORDER BY id"):
                    yield data
        except sqlite3.DatabaseError:
            self.is_cut = True


def _number_at(data: mmap.mmap, offset: int) -> int:
    return int.from_bytes(data[offset : offset + _SIZE], "big")


def _ends_from_the_back(data: mmap.mmap) -> list[int] | None:
    """Where each request of a LIFO file ends, or None if the lengths do not add up."""
    ends = []
    start = len(data)
    while start > 2 * _SIZE:
        end = start - _SIZE
        ends.append(end)
        start = end - _number_at(data, end)
    if start != _SIZE:
        return None
    return ends[::-1]


def _ends_from_the_front(data: mmap.mmap) -> list[int]:
    """For a file that is cut short: a request ends where the next bytes spell its length."""
    ends = []
    start = _SIZE
    for end in range(start, len(data) - _SIZE + 1):
        if end > start and _number_at(data, end) == end - start:
            ends.append(end)
            start = end + _SIZE
    return ends


class LaneFiles:
    def __init__(self, crawler: Crawler, directory: str) -> None:
        self._directory = Path(directory)
        no_queue_class: Any = None  # it is only asked for the names of folders
        self._stock = DownloaderAwarePriorityQueue(crawler, no_queue_class, directory)

    def folder_of(self, lane: str) -> Path:
        return Path(self._stock.pqfactory(lane).key)

    def folders(self) -> list[Path]:
        """Those of all lanes, whether ``active.json`` lists them or not."""
        entries = sorted(self._directory.iterdir())
        return [path for path in entries if _LANE_FOLDER.fullmatch(path.name) and path.is_dir()]

    def queues_in(self, folder: Path) -> Iterator[QueueFile]:
        for path in sorted(folder.iterdir()):
            name = _QUEUE_NAME.fullmatch(path.name)
            if name is not None:
                yield QueueFile(path, float(name[1]), is_start=bool(name[2]))

    def write(
        self, lane: str, rank: float, is_start: bool, file_format: Any, requests: Iterable[bytes]
    ) -> None:
        folder = self.folder_of(lane)
        folder.mkdir(exist_ok=True)
        name = str(rank)
        if is_start:
            name += "s"
        with closing(file_format(str(folder / name))) as queue:
            for data in requests:
                queue.push(data)

    def remove_all(self) -> None:
        for folder in self.folders():
            shutil.rmtree(folder)
