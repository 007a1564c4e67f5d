"""What requests to one origin go by at one moment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from .._robotstxt.groups import Group
from .outcome import Failed
from .policy import RulesState
from .record import RobotsFile

if TYPE_CHECKING:
    from .._purposes.files import UsageFile

P = TypeVar("P")


@dataclass(frozen=True, slots=True)
class Document(Generic[P]):
    """What a cache has of a robots.txt or a usage file, parsed as *P*."""

    origin: str
    #: Our product token.
    agent: str
    state: RulesState
    #: Set in the states IN_DATE and STALE.
    parsed: P | None = None
    #: Why there is no file in date. None in the states IN_DATE and NOT_CONSULTED.
    trouble: Failed | None = None
    #: Until this time the site need not be asked again.
    good_until: float = 0.0


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """A copy of a robots.txt, and what it says to our agent."""

    copy: RobotsFile
    group: Group


@dataclass(frozen=True, slots=True)
class EffectiveRules(Document[ParsedFile]):
    #: The origin's tdmrep.json and RSL documents, under ROBOTS_TTL_USAGE_FILES.
    usage_files: tuple[UsageFile, ...] = ()
    #: What fails, if robots.txt does not: a usage file's URL, or "the site" if that is down.
    #: *state* and *trouble* then tell of that.
    unreadable: str | None = None

    @property
    def error(self) -> BaseException | None:
        """The download error behind the trouble, if there was one."""
        return self.trouble.error if self.trouble else None

    @property
    def source(self) -> str:
        """The URL of the robots.txt, after any redirects."""
        if self.parsed is None:
            return f"{self.origin}/robots.txt"
        return self.parsed.copy.source
