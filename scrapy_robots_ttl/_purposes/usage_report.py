"""What a crawl is told of its sites' tdmrep.json and RSL documents."""

import logging

from .._channels import Channels
from .._settings.words import UsageFileKind
from .._text import shown
from .files import DISALLOWED, UsageFile

#: Most sites have no tdmrep.json, and that is not worth a word.
_ABSENT = ("HTTP 404", "HTTP 410")


class UsageFileReport:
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
