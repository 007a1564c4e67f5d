"""Copying a job's requests from Scrapy's queue files into the database, and back."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from .._pace.lanes import NO_ORIGIN, is_origin, lane_of, origin_in
from .._text import shown
from .equality import RequestKeys
from .job_database import JobDatabase, Row
from .lane_files import LaneFiles, QueueFile
from .serializer import Serializers

#: Scrapy names a lane's folder after the lane, and file systems allow 255 bytes.
_MAX_LANE_NAME = 200
_DAMAGE_SHOWN = 5


@dataclass
class Findings:
    """What was amiss in the queue files."""

    #: How many requests were found in lanes that ``active.json`` does not list.
    unlisted: int = 0
    #: A few words on each lane that has lost requests.
    damage: list[str] = field(default_factory=list)

    def damage_in_short(self) -> str:
        text = "; ".join(self.damage[:_DAMAGE_SHOWN])
        if len(self.damage) > _DAMAGE_SHOWN:
            text += f"; and some of {len(self.damage) - _DAMAGE_SHOWN} more queues"
        return text


@dataclass
class JobFiles:
    files: LaneFiles
    database: JobDatabase
    serializers: Serializers
    keys: RequestKeys

    def read_all(self, listed: dict[str, list[float]]) -> Findings:
        """Add every request in the files to the database. *listed* is from ``active.json``."""
        findings = Findings()
        names = {self.files.folder_of(name): name for name in listed}
        for folder in self.files.folders():
            name = names.pop(folder, None)
            for queue in self.files.queues_in(folder):
                is_lifo = self.serializers.of(queue.is_start).is_lifo
                added = self.database.add(self._rows(queue, name, findings), is_lifo=is_lifo)
                if name is None:
                    findings.unlisted += added
        missing = [name for name in names.values() if listed[name]]
        if not findings.unlisted:  # or a killed run has emptied them, and never said so
            findings.damage += [
                f"any that were left of {shown(name)} (no files)" for name in missing
            ]
        return findings

    def _rows(self, queue: QueueFile, name: str | None, findings: Findings) -> Iterator[Row]:
        folder = queue.path.parent
        is_kept = "_kept_" in folder.name
        found = 0
        for data in queue.read():
            found += 1
            if name is not None and is_origin(name) and not is_kept:
                yield Row(name, queue.rank, queue.is_start, None, data)
            else:
                yield self._row_by_content(queue, data, is_kept)
        what = f"{shown(name or 'a lane')} ({shown(Path(folder.name, queue.path.name))})"
        if found < queue.expected:
            findings.damage.append(f"{queue.expected - found} of {what}")
        elif queue.is_cut:
            findings.damage.append(f"an unknown number of {what}")

    def _row_by_content(self, queue: QueueFile, data: bytes, is_kept: bool) -> Row:
        try:
            request = self.serializers.of(queue.is_start).loads(data)
        except Exception:  # it fails again, aloud, when it is popped
            return Row(NO_ORIGIN, queue.rank, queue.is_start, None, data)
        key = None
        if is_kept:
            key = self.keys.key_of(request)
        return Row(lane_of(request), queue.rank, queue.is_start, key, data)

    def write_all(
        self, lanes: Iterable[str], origins_with_kept: set[str]
    ) -> dict[str, list[float]]:
        """Write the requests that wait in the database. Returns what ``active.json`` must list."""
        listed: dict[str, list[float]] = {}
        for lane in lanes:
            self._write(_short(lane), self.database.rows_of(lane, with_key=False), listed)
            if origin_in(lane) in origins_with_kept:
                # The word in the name tells the next run to compare them with new requests.
                name = f"{_short(lane)} kept before"
                self._write(name, self.database.rows_of(lane, with_key=True), listed)
        return listed

    def _write(self, name: str, rows: Iterator[Row], listed: dict[str, list[float]]) -> None:
        for (rank, is_start), group in groupby(rows, lambda row: (row.rank, row.is_start)):
            file_format = self.serializers.of(is_start).file_format
            self.files.write(name, rank, is_start, file_format, (row.data for row in group))
            if rank not in listed.setdefault(name, []):
                listed[name].append(rank)


def _short(lane: str) -> str:
    if len(lane) <= _MAX_LANE_NAME:
        return lane
    return hashlib.sha256(lane.encode()).hexdigest()
