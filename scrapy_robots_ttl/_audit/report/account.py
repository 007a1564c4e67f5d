"""From the lines of the logs to one site after another. Only one site is in memory at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._cli import output
from ..entries import FileLine
from ..reader import Damage, LogLine
from ..recorded import RecordedFiles
from .batches import Batches, Event
from .selection import Selection
from .site import Site

_MAX_DAMAGE_NAMED = 100
_MAX_OTHER_SITES_NAMED = 5


class DamageAt(NamedTuple):
    log: str
    line: int
    kind: str
    detail: str


class Account:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.damaged_lines = 0
        #: The first of those lines.
        self.damage: list[DamageAt] = []
        self.has_requests = False
        #: The first few sites that the selection has left out.
        self.other_sites: set[str] = set()
        self._files = RecordedFiles()
        self._batches = Batches()

    def read(self, lines: Iterable[LogLine]) -> None:
        for line in lines:
            entry = line.entry
            if isinstance(entry, Event):
                if self.selection.has_url(entry.origin, entry.url):
                    self._batches.add(entry)
                    self.has_requests = True
                elif len(self.other_sites) < _MAX_OTHER_SITES_NAMED:
                    self.other_sites.add(entry.origin)
            elif isinstance(entry, Damage):
                self._leave_out(line, entry)
            elif isinstance(entry, FileLine) and not self._files.add(entry):
                self._leave_out(line, Damage("changed_file", "the body does not match its sha256"))
        if unnamed := self.damaged_lines - len(self.damage):
            output.note(f"skipped {unnamed} more lines; scrapy robots verify lists them all")

    def sites(self) -> Iterator[Site]:
        """In the order of their origins."""
        for origin, batches in self._batches.by_site():
            site = Site(origin, self._files, self.selection)
            site.read(batches)
            yield site

    def close(self) -> None:
        self._files.close()
        self._batches.close()

    def _leave_out(self, line: LogLine, damage: Damage) -> None:
        self.damaged_lines += 1
        if len(self.damage) < _MAX_DAMAGE_NAMED:
            self.damage.append(DamageAt(line.log, line.number, damage.kind, damage.detail))
            output.note(f"skipped {line.log}, line {line.number}: {damage.detail}")
