"""A site's /.well-known/tdmrep.json, by the W3C community group's TDM Reservation Protocol."""

import json

from .._robotstxt.groups import Rule
from .._robotstxt.patterns import Paths, pattern_globs
from .._settings.words import Purpose
from .labels import LABELS

PATH = "/.well-known/tdmrep.json"
MAX_BYTES = 512 * 1024
#: The purposes that a reservation says no to. For any other, the file need not be fetched.
PURPOSES = frozenset(LABELS["tdm-reservation"]["1"])


class TdmRep:
    """The parsed file. What cannot be read in it says nothing, and is named in ``problem``."""

    def __init__(self, body: bytes) -> None:
        #: The first thing that is wrong with the file, as a clause for a message.
        self.problem: str | None = None
        #: Each location, and whether it is reserved.
        self._entries: list[tuple[str, bool]] = []
        for number, fields in enumerate(self._parse(body), 1):
            problem = self._add(fields)
            if problem and not self.problem:
                self.problem = f"entry {number} {problem}"
        self.reserves_anything = any(is_reserved for _, is_reserved in self._entries)
        # Paths prefers the longest match, so an earlier entry is made to count as longer.
        self._paths = Paths(
            [glob._replace(length=-rank) for glob in pattern_globs(location, not is_reserved)]
            for rank, (location, is_reserved) in enumerate(self._entries)
        )

    def reservation_for(self, url: str, purposes: frozenset[Purpose]) -> Rule | None:
        """The entry that reserves *url* against one of *purposes*. The first match decides."""
        is_relevant = self.reserves_anything and PURPOSES & purposes
        index = self._paths.refusing(url) if is_relevant else None
        if index is None:
            return None
        entry = {"location": self._entries[index][0], "tdm-reservation": 1}
        return Rule(0, f"tdmrep.json: {json.dumps(entry)}", allow=False)

    def _parse(self, body: bytes) -> list[object]:
        if len(body) > MAX_BYTES:
            self.problem = f"it is larger than {MAX_BYTES} bytes"
            return []
        try:
            parsed = json.loads(body)
        except (ValueError, RecursionError) as error:
            self.problem = f"it is not JSON ({error})"
            return []
        entries = parsed if isinstance(parsed, list) else [parsed]
        # Sites write one object with no location for the whole site.
        if len(entries) == 1 and isinstance(entries[0], dict):
            entries[0].setdefault("location", "/")
        return entries

    def _add(self, fields: object) -> str | None:
        """Returns what is wrong with the entry, if anything is."""
        if not isinstance(fields, dict):
            return "is not a JSON object"
        location = fields.get("location")
        if not isinstance(location, str) or not location.startswith(("/", "*")):
            return 'has no "location" that starts with "/"'
        # A quoted "1" is not what the protocol asks for, but its meaning is plain.
        value = str(fields.get("tdm-reservation", fields.get("tdm_reservation")))
        self._entries.append((location, value == "1"))
        return None if value in ("0", "1") else 'has no "tdm-reservation" of 0 or 1'
