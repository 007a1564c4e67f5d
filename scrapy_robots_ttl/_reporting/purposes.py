"""What sites say of purposes, where that does not lead to a refusal."""

import logging

from .._channels import Channels
from .._robotstxt.groups import Group, as_rule
from .._robotstxt.labels import VENDOR_TOKENS, Purpose, UsagePolicy
from .._text import shown


def tell_of_purposes(channels: Channels, stance: UsagePolicy, origin: str, group: Group) -> None:
    if not stance.purposes:
        _tell_of_unheeded_reservation(channels, origin, group)
        return
    for malformed in group.malformed:
        tell_of_malformed(channels, origin, malformed.text)
    if stance.purposes != {Purpose.SEARCH}:
        _tell_of_vendor_groups(channels, stance, origin, group)


def tell_of_malformed(channels: Channels, origin: str, text: str) -> None:
    channels.log_once(
        logging.WARNING,
        "malformed statements",
        (origin, text),
        f"{shown(origin)} states '{shown(text)}', which is malformed or has no label that we "
        "know. What cannot be read in it says nothing.",
    )


def tell_of_long_page(channels: Channels, url: str, limit: int) -> None:
    if channels.is_first("long page"):
        channels.log(
            logging.WARNING,
            f"{shown(url)} is read for meta tags only up to {limit} bytes. Tags past that point "
            "are not seen, in this page or any other.",
        )


def _tell_of_vendor_groups(
    channels: Channels, stance: UsagePolicy, origin: str, group: Group
) -> None:
    not_obeyed = set(group.notable_agents) - stance.also_obey
    vendors = [token for token in VENDOR_TOKENS if token in not_obeyed]
    if vendors and channels.is_first("vendors", *vendors):
        channels.log(
            logging.INFO,
            f"{shown(origin)}/robots.txt has rules for {', '.join(vendors)}. They do not bind "
            "other crawlers; to obey them, list them in ROBOTS_TTL_ALSO_OBEY.",
        )


def _tell_of_unheeded_reservation(channels: Channels, origin: str, group: Group) -> None:
    line = group.first_reservation
    if line is None or not channels.is_first("reserves", origin):
        return
    channels.count("reservations_seen")
    if channels.is_first("reserves"):
        channels.log(
            logging.INFO,
            f"{shown(origin)}/robots.txt reserves some uses of its content: {as_rule(line)}. "
            "To honour that, set ROBOTS_TTL_PURPOSE. Further such sites are only counted.",
        )
