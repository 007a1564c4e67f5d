"""A site's /.well-known/tdmrep.json, by the W3C community group's TDM Reservation Protocol."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from .._robotstxt.groups import Rule
from .._robotstxt.patterns import Glob, Paths, pattern_globs
from .._settings.words import Purpose
from .labels import LABELS

PATH = "/.well-known/tdmrep.json"
MAX_BYTES = 512 * 1024
#: The purposes that a reservation says no to. For any other, the file need not be fetched.
PURPOSES = frozenset(LABELS["tdm-reservation"]["1"])


class _Entry(NamedTuple):
    location: str
    is_reserved: bool


class TdmRep:
    """The parsed file. What cannot be read in it says nothing, and is named in ``problem``."""

    def __init__(self, body: bytes) -> None:
        #: The first thing that is wrong with the file, as a clause for a message.
        self.problem: str | None = None
        self._entries: list[_Entry] = []
        for number, fields in enumerate(self._parse(body), 1):
            self._add(number, fields)
        self._paths = Paths(_globs(entry, rank) for rank, entry in enumerate(self._entries))

    @property
    def reserves_anything(self) -> bool:
        return any(entry.is_reserved for entry in self._entries)

    def reservation_for(self, url: str, purposes: frozenset[Purpose]) -> Rule | None:
        """The entry that reserves *url* against one of *purposes*. The first match decides."""
        if PURPOSES.isdisjoint(purposes):
            return None
        index = self._paths.refusing(url)
        if index is None:
            return None
        entry = {"location": self._entries[index].location, "tdm-reservation": 1}
        return Rule(0, f"tdmrep.json: {json.dumps(entry)}", allow=False)

    def _parse(self, body: bytes) -> Sequence[object]:
        if len(body) > MAX_BYTES:
            self._report(f"it is larger than {MAX_BYTES} bytes")
            return []
        try:
            entries = json.loads(body)
        except (ValueError, RecursionError) as error:
            self._report(f"it is not JSON ({error})")
            return []
        if not isinstance(entries, list):
            entries = [entries]
        # Sites write one object with no location for the whole site.
        if len(entries) == 1 and isinstance(entries[0], dict):
            entries[0].setdefault("location", "/")
        return entries

    def _add(self, number: int, fields: object) -> None:
        if not isinstance(fields, dict):
            self._report(f"entry {number} is not a JSON object")
            return
        location = fields.get("location")
        if not isinstance(location, str) or not location.startswith(("/", "*")):
            self._report(f'entry {number} has no "location" that starts with "/"')
            return
        # A quoted "1" is not what the protocol asks for, but its meaning is plain.
        value = str(fields.get("tdm-reservation", fields.get("tdm_reservation")))
        if value not in ("0", "1"):
            self._report(f'entry {number} has no "tdm-reservation" of 0 or 1')
        self._entries.append(_Entry(location, is_reserved=value == "1"))

    def _report(self, problem: str) -> None:
        self.problem = self.problem or problem


def _globs(entry: _Entry, rank: int) -> list[Glob]:
    """Paths prefers the longest match, so an earlier entry is made to count as longer."""
    globs = pattern_globs(entry.location, allow=not entry.is_reserved)
    return [glob._replace(length=-rank) for glob in globs]
