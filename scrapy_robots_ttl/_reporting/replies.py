"""What a crawl is told of its pages' replies: challenges, pauses and refusals to slow down."""

import logging

from scrapy import Request
from scrapy.http import Response

from .. import signals
from .._channels import Channels
from .._origin import host_of, origin_of
from .._pace.backoff import PauseAsked
from .._settings.config import Config
from .._text import shown


class ReplyReport:
    def __init__(self, channels: Channels, config: Config) -> None:
        self._channels = channels
        self._config = config

    def challenge(self, request: Request, response: Response) -> None:
        self._channels.count("blocked")
        host = host_of(origin_of(request.url))
        self._channels.log_once(
            logging.WARNING,
            "hosts with a bot challenge",
            host,
            f"{shown(host)} answered {shown(request.url)} with a bot challenge (HTTP "
            f"{response.status}). It is not solved; ask the site for access.",
        )
        self._channels.send(signals.challenge_seen, request=request, response=response)

    def paused(self, pace_group: str, origin: str, asked: PauseAsked, response: Response) -> None:
        self._channels.count("backoff")
        host = host_of(origin)
        what = f"answered HTTP {response.status}"
        if not asked.was_refused:
            what = f"says that its quota is used up ({asked.by})"
        whose = "its requests" if pace_group == host else f"all requests to {shown(pace_group)}"
        seconds = round(asked.seconds, 2)
        level, then = logging.INFO, "Later pauses are logged at DEBUG"
        if asked.seconds > self._config.max_delay:
            level, then = logging.WARNING, "That is over ROBOTS_TTL_MAX_DELAY, so they are refused"
        self._channels.log_once(
            level,
            "hosts that ask for a pause",
            (pace_group, level),
            f"{shown(host)} {what}, so {whose} are paused for {seconds:g} s. {then}.",
        )
        self._channels.send(
            signals.host_paused,
            host=pace_group,
            seconds=asked.seconds,
            response=response,
            origin=origin,
            asked_by=asked.by,
        )

    def bare_429_cost_a_page(self, origin: str, url: str) -> None:
        self._channels.log_once(
            logging.WARNING,
            "hosts that answer 429 with no time",
            host_of(origin),
            f"{shown(url)} was answered with HTTP 429 and has no retry left. The reply names no "
            "time to wait, so the host was not paused. To slow down for such replies too, set "
            'ROBOTS_TTL_BACKOFF = "always".',
        )
