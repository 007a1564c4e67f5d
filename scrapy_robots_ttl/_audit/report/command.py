"""``scrapy robots report``: from the logs to one site after another, with one in memory."""

from array import array
from collections.abc import Iterator

from msgspec.structs import astuple
from scrapy.exceptions import UsageError

from ..._cli import output, targets
from ..._cli.exits import Exit
from ..._cli.inquiry import Call
from ..._cli.spool import Spool
from ..._origin import origin_of, target_of
from ..entries import Problem, UrlLine
from ..reader import Logs, entry_of, is_empty
from . import formats
from .site import Lines, Site
from .words import masked

_MAX_DAMAGE_NAMED = 100
_MAX_OTHER_SITES_NAMED = 5
#: The batches in memory go to disk at whichever of these comes first.
_MAX_BATCHES = 10_000
_MAX_LINES = 200_000


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("report takes the paths of audit logs; ROBOTS_TTL_AUDIT_LOG writes one")
    report = Report(call.args, call.opts.url or [])
    formats.WRITERS[call.opts.format or "table"](report)
    if report.other_sites and not report.lines_counted:
        # Told only to the user, since the report must name no other site.
        output.note(
            "--url matches no request; is its scheme, host or port another than was crawled? "
            f"The logs have, among others: {', '.join(sorted(report.other_sites))}"
        )
        return Exit.FAILED
    return Exit.FAILED if report.damaged_lines else Exit.FINE


class Report:
    def __init__(self, paths: list[str], prefixes: list[str]) -> None:
        """Each of *prefixes* is a whole origin and the start of a path, as ``--url`` gives it."""
        urls = [targets.url(prefix.strip(), _refuse_a_path, "--url ") for prefix in prefixes]
        self._origins = set(map(origin_of, urls))
        self._prefixes = tuple(origin_of(url) + target_of(url) for url in urls)
        self.prefixes = list(map(masked, self._prefixes))
        self.has_part_of_a_site = any(f"{one}/" not in self._prefixes for one in self._origins)
        self.lines_counted = self.damaged_lines = 0
        #: The first few damaged lines, and the first few sites that the prefixes have left out.
        self.damage: list[dict[str, object]] = []
        self.other_sites: set[str] = set()
        # Most lines differ from an earlier one only in their time and URL. Such lines make one
        # batch, of the first one's text and the times of all, which is accounted for at once.
        self._batches: dict[tuple[object, ...], tuple[str, str, array[int]]] = {}
        self._batches_by_site = Spool()
        for path in filter(is_empty, paths):
            output.note(f"{path} is empty")  # as logrotate leaves the current one
        self._logs = Logs(paths)
        self._read()

    def sites(self) -> Iterator[Site]:
        """In the order of their origins."""
        for origin, batches in self._batches_by_site.groups():
            lines = Lines((entry_of(text), array("q", times)) for text, times in batches)
            yield Site(origin, lines, self._logs, self._origins)

    def _read(self) -> None:
        for log, number, text, entry in self._logs.read("Reading the log"):
            if isinstance(entry, UrlLine):
                self._add(entry, text)
            elif isinstance(entry, Problem):
                self._skip(log, number, entry)
        self._store_batches()
        if unnamed := self.damaged_lines - len(self.damage):
            output.note(f"skipped {unnamed} more lines; scrapy robots verify lists them all")

    def _add(self, line: UrlLine, text: str) -> None:
        if self._prefixes and not (line.origin + target_of(line.url)).startswith(self._prefixes):
            if len(self.other_sites) < _MAX_OTHER_SITES_NAMED:
                self.other_sites.add(line.origin)
            return
        all_but_time_and_url = astuple(line)[2:]
        *_, times = self._batches.setdefault(all_but_time_and_url, (line.origin, text, array("q")))
        times.append(line.time)
        self.lines_counted += 1
        if len(self._batches) >= _MAX_BATCHES or self.lines_counted % _MAX_LINES == 0:
            self._store_batches()

    def _store_batches(self) -> None:
        for origin, text, times in self._batches.values():
            in_order = array("q", sorted(times))
            self._batches_by_site.add(origin, (text, in_order.tobytes()), rank=in_order[0])
        self._batches.clear()

    def _skip(self, log: str, line: int, why: Problem) -> None:
        self.damaged_lines += 1
        if len(self.damage) < _MAX_DAMAGE_NAMED:
            self.damage.append({"log": log, "line": line, "kind": why.kind, "detail": why.detail})
            output.note(f"skipped {log}, line {line}: {why.detail}")


def _refuse_a_path() -> list[str]:
    raise UsageError("--url takes the start of a whole URL, such as https://example.com/shop")
