"""How a purpose attaches to a crawl, and what it tells of each robots.txt."""

import logging
from functools import partial

from .._channels import Channels
from .._gate.crawl import Crawl
from .._robotstxt.groups import Group
from .._settings.words import Purpose
from .._text import shown
from .labels import VENDOR_TOKENS
from .reservations import Reservations
from .usage_files import UsageFiles


def switch_on(crawl: Crawl) -> None:
    """What a response itself reserves is left to UsageMiddleware."""
    crawl.rules.parser.reservations = Reservations(crawl.config.usage_policy)
    crawl.rules.on_adopted.append(partial(_tell_of_file, crawl))
    if crawl.config.usage_files:
        crawl.rules.usage_files = UsageFiles(crawl)


def _tell_of_file(crawl: Crawl, origin: str, agent: str, group: Group, _: Group | None) -> None:
    channels, policy = crawl.channels, crawl.config.usage_policy
    for line in group.malformed:
        tell_of_malformed(channels, origin, line.text)
    not_obeyed = set(group.notable_agents) - policy.also_obey
    vendors = [token for token in VENDOR_TOKENS if token in not_obeyed]
    if vendors and policy.purposes != {Purpose.SEARCH} and channels.is_first("vendors", *vendors):
        channels.log(
            logging.INFO,
            f"{shown(origin)}/robots.txt has rules for {', '.join(vendors)}. They do not bind "
            "other crawlers; to obey them, list them in ROBOTS_TTL_ALSO_OBEY.",
        )


def tell_of_malformed(channels: Channels, origin: str, text: str) -> None:
    channels.log_once(
        logging.WARNING,
        "malformed statements",
        (origin, text),
        f"{shown(origin)} states '{shown(text)}', which is malformed or has no label that we "
        "know. What cannot be read in it says nothing.",
    )
