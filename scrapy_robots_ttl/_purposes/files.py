"""A usage file: a site's tdmrep.json, or an RSL document that its robots.txt or a page names."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from .._robotstxt.groups import Rule
from .._settings.words import Purpose, UsageFileKind
from . import rsl
from .tdmrep import TdmRep


@dataclass(frozen=True)
class UsageFile:
    """One file, as it applies to one origin and to the crawl's purposes."""

    kind: UsageFileKind
    url: str
    origin: str
    purposes: frozenset[Purpose]
    body: bytes = b""
    #: Why there is no body to read, such as "HTTP 404".
    missing: str | None = None

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @property
    def problem(self) -> str | None:
        """What is wrong with it, as a clause for a message."""
        return self._document.problem

    def reservation_for(self, url: str) -> Rule | None:
        return self._document.reservation_for(url, self.purposes)

    @cached_property
    def _document(self) -> TdmRep | rsl.RslDocument:
        """A missing tdmrep.json reserves nothing, and a missing RSL document grants nothing."""
        if self.kind is UsageFileKind.TDMREP:
            return TdmRep(b"[]" if self.missing else self.body)
        return rsl.RslDocument(self.body, self.url, self.origin, problem=self.missing)
