"""Copying a job's requests from the files of Scrapy's default queue to the database, and back.

``requests.queue/<lane>/<priority>`` is one of queuelib's queues, with an ``s`` after the priority
for start requests. We write them through queuelib, but read them ourselves: queuelib changes a
file as it reads it, and trusts counts that a killed run has not brought up to date.
"""

import hashlib
import json
import mmap
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from scrapy.pqueues import DownloaderAwarePriorityQueue

from .._origin import is_http
from .._pace.lanes import NO_ORIGIN, is_start, kept_lane, lane_of, origin_in
from .database import JobDatabase, Row
from .equality import RequestKeys
from .serializer import Serializers

_LANE_FOLDER = re.compile(r".*-[0-9a-f]{32}")
_QUEUE_NAME = re.compile(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?|-?inf)(s?)")
#: Scrapy names a lane's folder after the lane, and file systems allow 255 bytes.
_MAX_LANE_NAME = 200
#: queuelib writes each count and length in this many bytes, big-endian.
_INT_BYTES = 4
#: What ``active.json`` holds between runs: the priorities of each lane, negated.
Listing = dict[str, list[float]]


class QueueFiles:
    def __init__(
        self,
        stock: DownloaderAwarePriorityQueue,
        database: JobDatabase,
        serializers: Serializers,
        keys: RequestKeys,
    ) -> None:
        """*stock* is Scrapy's default queue, which is only asked for the names of folders."""
        self._stock, self._database = stock, database
        self._serializers, self._keys = serializers, keys
        #: How many requests were found in lanes that ``active.json`` does not list.
        self.unlisted = 0
        #: For each queue that has lost requests, its origin and how many; 0 if that is not known.
        self.damage: list[tuple[str, int]] = []

    def read(self, listed: Listing) -> None:
        """Add every request in the files to the database."""
        lanes = {self._folder_of(lane): lane for lane in listed}
        for folder in self._folders():
            lane = lanes.pop(folder, None)
            for path in sorted(folder.iterdir()):
                if name := _QUEUE_NAME.fullmatch(path.name):
                    rank, starts = float(name[1]), bool(name[2])
                    rows = self._rows(path, lane, rank, starts)
                    added = self._database.add(rows, is_lifo=self._serializers[starts].is_lifo)
                    if lane is None:
                        self.unlisted += added
        # The lanes left have no files. After a kill, that only means that the run emptied them.
        if not self.unlisted:
            self.damage += [(origin_in(lane), 0) for lane in lanes.values() if listed[lane]]

    def _rows(self, path: Path, lane: str | None, rank: float, starts: bool) -> Iterator[Row]:
        is_kept = "_kept_" in path.parent.name
        try:
            for data in _read_queue(path):
                if lane is not None and is_http(lane) and not is_kept:
                    yield Row(lane, rank, starts, None, data)  # ours, so no need to look inside
                    continue
                try:
                    request = self._serializers[starts].loads(data)
                except Exception:  # it fails again, aloud, when it is popped
                    yield Row(NO_ORIGIN, rank, starts, None, data)
                    continue
                name, key = lane_of(request), None
                if is_kept:
                    name = kept_lane(name, is_start(request), batch="earlier")
                    key = self._keys.key_of(request)
                yield Row(name, rank, starts, key, data)
        except _CutShort as cut:
            self.damage.append((origin_in(lane or NO_ORIGIN), max(cut.args[0], 0)))

    def write(self) -> Listing:
        """Write the requests that wait in the database."""
        listed: Listing = {}
        for lane, _, _ in self._database.lanes():
            name = lane
            if len(lane) > _MAX_LANE_NAME:
                name = hashlib.sha256(lane.encode()).hexdigest()
            self._write(name, self._database.rows_of(lane, with_key=False), listed)
            # "kept" in the name tells the next run to compare them with new requests.
            self._write(f"{name} kept before", self._database.rows_of(lane, with_key=True), listed)
        return listed

    def _write(self, lane: str, rows: Iterator[Row], listed: Listing) -> None:
        for (rank, starts), group in groupby(rows, lambda row: (row.rank, row.is_start)):
            folder = self._folder_of(lane)
            folder.mkdir(exist_ok=True)
            path = folder / (f"{rank}s" if starts else str(rank))
            with closing(self._serializers[starts].file_format(str(path))) as queue:
                for row in group:
                    queue.push(row.data)
            if rank not in listed.setdefault(lane, []):
                listed[lane].append(rank)

    def remove(self) -> None:
        for folder in self._folders():
            shutil.rmtree(folder)

    def _folder_of(self, lane: str) -> Path:
        return Path(self._stock.pqfactory(lane).key)

    def _folders(self) -> list[Path]:
        entries = sorted(Path(self._stock.key).iterdir())
        return [path for path in entries if _LANE_FOLDER.fullmatch(path.name) and path.is_dir()]


class _CutShort(Exception):
    """Its argument is how many requests the queue has lost, if that is above 0."""


def _read_queue(path: Path) -> Iterator[bytes]:
    """Each whole request, oldest first, and then _CutShort if there were more."""
    if path.is_dir():
        return _read_fifo(path)
    with path.open("rb") as file:
        header = file.read(16)
    if len(header) < _INT_BYTES:
        raise _CutShort(0)
    if header == b"SQLite format 3\0":
        return _read_sqlite(path)
    return _read_lifo(path)


def _read_fifo(folder: Path) -> Iterator[bytes]:
    """Numbered chunks, in which each request follows its length. ``info.json`` says how many
    there are, and where the oldest starts."""
    try:
        info = json.loads((folder / "info.json").read_bytes())
        expected = int(info["size"])
        first_chunk, _, offset = map(int, info["tail"])
    except (OSError, ValueError, LookupError, TypeError):
        expected = first_chunk = offset = 0  # some may be fetched twice, but none is lost
    is_cut = False
    for chunk in sorted(folder.glob("q[0-9]*")):
        number = int(chunk.name[1:])
        if number < first_chunk:
            continue
        with chunk.open("rb") as file:
            left = chunk.stat().st_size - file.seek(offset if number == first_chunk else 0)
            while left > 0:
                length = int.from_bytes(file.read(_INT_BYTES), "big")
                left -= _INT_BYTES + length
                if left < 0 or not length:
                    is_cut = True
                    break
                expected -= 1
                yield file.read(length)
    if is_cut or expected > 0:
        raise _CutShort(expected)


def _read_lifo(path: Path) -> Iterator[bytes]:
    """A count, then each request followed by its length."""

    def number_at(offset: int) -> int:
        return int.from_bytes(data[offset : offset + _INT_BYTES], "big")

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans, start = [], len(data)
        while start > 2 * _INT_BYTES:
            end = start - _INT_BYTES
            start = end - number_at(end)
            spans.append((start, end))
        spans.reverse()
        is_cut = start != _INT_BYTES
        if is_cut:  # read it from the front: a request ends where the next bytes spell its length
            spans, start = [], _INT_BYTES
            for end in range(start, len(data) - _INT_BYTES + 1):
                if end > start and number_at(end) == end - start:
                    spans.append((start, end))
                    start = end + _INT_BYTES
        for start, end in spans:
            yield data[start:end]
        if is_cut or number_at(0) > len(spans):
            raise _CutShort(number_at(0) - len(spans))


def _read_sqlite(path: Path) -> Iterator[bytes]:
    try:
        with closing(sqlite3.connect(path)) as database:
            for (data,) in database.execute("SELECT item FROM queue ORDER BY id"):
                yield data
    except sqlite3.DatabaseError:
        raise _CutShort(0) from None
