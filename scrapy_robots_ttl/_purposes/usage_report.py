"""What a crawl is told of its sites' tdmrep.json and RSL documents."""

import logging

from .._channels import Channels
from .._rules.policy import Outage
from .._rules.record import RobotsFile
from .._rules.report import during_outage
from .._settings.words import HostSettings, UsageFileKind
from .._text import shown
from .files import DISALLOWED, UsageFile

#: Most sites have no tdmrep.json, and that is not worth a word.
_ABSENT = ("HTTP 404", "HTTP 410")


class UsageFileReport:
    """It stands where robots.txt has a RulesReport, and is given the file's URL as the origin."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels

    def read(self, file: UsageFile) -> None:
        problem = file.problem or file.missing
        if problem is None or (file.kind is UsageFileKind.TDMREP and problem in _ABSENT):
            return
        then = "What cannot be read in it says nothing"
        if file.kind is UsageFileKind.RSL:
            then = f"So it grants nothing, and requests to {shown(file.origin)} are refused"
        message = f"{shown(file.url)} cannot be used: {shown(problem)}. {then}."
        topic = (file.origin, file.url, problem)
        level = logging.WARNING
        if file.kind is UsageFileKind.TDMREP and problem == DISALLOWED:
            level = (
                logging.INFO
            )  # every site that bans all crawlers does this, and it costs no page
        self._channels.log_once(level, "faulty usage files", topic, message)

    def outage(
        self, origin: str, outage: Outage, before: Outage | None, settings: HostSettings
    ) -> None:
        reason = shown(outage.last.reason).rstrip(".")
        message = f"{shown(origin)} cannot be read: {reason}. {during_outage(outage, settings)}."
        if before is None:
            self._channels.log_limited(logging.WARNING, "outages of usage files", message)
        else:
            self._channels.log(logging.DEBUG, message)

    def outage_ended(self, origin: str) -> None:
        message = f"{shown(origin)} answers again."
        self._channels.log_limited(logging.INFO, "ends of outages", message)

    def fault(self, origin: str, reason: str, error: Exception) -> None:
        message = f"{shown(origin)} could not be loaded: {reason}. Please report this."
        self._channels.log(logging.ERROR, message, error)

    # The stats of the cache and of fetches are robots.txt's alone, and read() tells the rest.

    def count(self, name: str) -> None:
        pass

    def count_stock(self, name: str) -> None:
        pass

    def truncated(self, copy: RobotsFile) -> None:
        pass

    def denied(self, origin: str, reason: str) -> None:
        pass
