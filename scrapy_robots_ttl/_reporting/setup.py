"""What a crawl is told of its own set-up, and of its close."""

import logging

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from .._channels import Channels
from .._settings.components import MIDDLEWARE, cure_for_crowding
from .._text import shown


class SetupReport:
    def __init__(self, channels: Channels, settings: BaseSettings) -> None:
        self._channels = channels
        self._settings = settings

    def error(self, message: str) -> None:
        self._channels.log(logging.ERROR, message)

    def fetched_unchecked(self, response: Response) -> None:
        if self._channels.is_first("fetched unchecked"):
            self._channels.log(
                logging.WARNING,
                f"{shown(response.url)} was not checked against robots.txt: a downloader "
                "middleware before ours fetched it, itself or through a service. Put ours before "
                f"that one, with {MIDDLEWARE!r}: 100 in DOWNLOADER_MIDDLEWARES.",
            )

    def crowded(self) -> None:
        if self._channels.is_first("crowded"):
            self._channels.log(
                logging.WARNING,
                "Requests that wait for a slow host have filled CONCURRENT_REQUESTS and hold up "
                f"the other hosts. {cure_for_crowding(self._settings)}",
            )

    def finishing(self, requests: int, seconds: float) -> None:
        self._channels.log(
            logging.INFO,
            f"Requests from outside the scheduler, such as media, are finished at their hosts' "
            f"pace: {requests} wait now, which takes about {seconds:.0f} s. Ctrl-C again ends it.",
        )

    def given_up(self, request: Request) -> str:
        """Returns the words, for the request's exception."""
        message = (
            f"{shown(request.url)} was not sent: the crawl stopped while it waited for its "
            "host, and it has no place in the scheduler to go back to."
        )
        self._channels.log(logging.WARNING, message)
        return message

    def origin_closed(self, origin: str, event: str) -> None:
        self._channels.log_limited(
            logging.INFO,
            "sites that are closed",
            f"{shown(origin)} gets no more requests in this run: ROBOTS_TTL_CLOSE_ON has "
            f"'{event}', or strict mode is on. The other sites go on.",
        )

    def still_kept(self, requests: int) -> None:
        self._channels.log(
            logging.WARNING,
            f"Requests kept in the scheduler: {requests}. Run this job again to have them "
            "judged again.",
        )
