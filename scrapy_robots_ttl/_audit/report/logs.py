"""From the lines of the logs to one site after another. Only one site is in memory at a time."""

from array import array
from collections.abc import Iterable, Iterator

from msgspec.structs import astuple
from scrapy.exceptions import UsageError

from ..._cli import output, targets
from ..._cli.spool import Spool
from ..._origin import origin_of, target_of
from ..entries import Damage, Event, FileLine, PauseLine
from ..pace import LoggedPause
from ..reader import LogLine, entry_of
from ..recorded import CHANGED_FILE, RecordedFiles
from .site import Site
from .words import masked

_MAX_DAMAGE_NAMED = 100
_MAX_OTHER_SITES_NAMED = 5
#: The batches in memory go to disk at whichever of these comes first.
_MAX_BATCHES = 10_000
_MAX_LINES = 200_000


class Logs:
    def __init__(self, prefixes: Iterable[str]) -> None:
        """Each of *prefixes* is a whole origin and the start of a path, as ``--url`` gives it."""
        self._paths_by_origin: dict[str, tuple[str, ...]] = {}
        for prefix in prefixes:
            url = targets.url(prefix.strip(), _refuse_a_path, "--url ")
            origin = origin_of(url)
            self._paths_by_origin[origin] = (*self._paths_by_origin.get(origin, ()), target_of(url))
        selected = self._paths_by_origin.items()
        self.prefixes = [masked(origin + path) for origin, paths in selected for path in paths]
        self.has_part_of_a_site = any("/" not in paths for _, paths in selected)
        self.events = 0
        #: The first few sites that the prefixes have left out.
        self.other_sites: set[str] = set()
        self.damaged_lines = 0
        #: The first of those lines.
        self.damage: list[dict[str, object]] = []
        self._files = RecordedFiles()
        # Most lines differ from an earlier one only in their time and URL. Such lines make one
        # batch, of the first one's text and the times of all, which is accounted for at once.
        self._batches: dict[tuple[object, ...], tuple[str, str, array[int]]] = {}
        self._batches_by_site = Spool()
        #: By pace group, and also from sites that the prefixes leave out: a pause binds them all.
        self._pauses = Spool()

    def read(self, lines: Iterable[LogLine]) -> None:
        for line in lines:
            entry = line.entry
            if isinstance(entry, PauseLine):
                self._pauses.add(entry.pace_group, tuple(LoggedPause.of(entry)), rank=entry.time)
            if isinstance(entry, Event):
                self._add(entry, line.text)
            elif isinstance(entry, Damage):
                self._skip(line, entry)
            elif isinstance(entry, FileLine) and not self._files.add(entry):
                self._skip(line, CHANGED_FILE)
        self._store_batches()
        if unnamed := self.damaged_lines - len(self.damage):
            output.note(f"skipped {unnamed} more lines; scrapy robots verify lists them all")

    def sites(self) -> Iterator[Site]:
        """In the order of their origins."""
        for origin, batches in self._batches_by_site.groups():
            site = Site(origin, self._files, self._paths_by_origin)
            site.read((entry_of(text), array("q", times)) for text, times in batches)
            pauses = (pause for group in site.pace_groups for pause in self._pauses.get(group))
            site.measure(sorted(map(LoggedPause._make, pauses)))
            yield site

    def _add(self, event: Event, text: str) -> None:
        selected = self._paths_by_origin
        if selected and not target_of(event.url).startswith(selected.get(event.origin, ())):
            if len(self.other_sites) < _MAX_OTHER_SITES_NAMED:
                self.other_sites.add(event.origin)
            return
        all_but_time_and_url = astuple(event)[2:]
        batch = self._batches.get(all_but_time_and_url)
        if batch is None:
            batch = self._batches[all_but_time_and_url] = (event.origin, text, array("q"))
        batch[-1].append(event.time)
        self.events += 1
        if len(self._batches) >= _MAX_BATCHES or self.events % _MAX_LINES == 0:
            self._store_batches()

    def _store_batches(self) -> None:
        for origin, text, times in self._batches.values():
            in_order = array("q", sorted(times))
            self._batches_by_site.add(origin, (text, in_order.tobytes()), rank=in_order[0])
        self._batches.clear()

    def _skip(self, line: LogLine, damage: Damage) -> None:
        self.damaged_lines += 1
        if len(self.damage) < _MAX_DAMAGE_NAMED:
            where = {"log": line.log, "line": line.number}
            self.damage.append({**where, "kind": damage.kind, "detail": damage.detail})
            output.note(f"skipped {line.log}, line {line.number}: {damage.detail}")


def _refuse_a_path() -> list[str]:
    raise UsageError("--url takes the start of a whole URL, such as https://example.com/shop")
