"""What sites say of purposes, where that does not lead to a refusal."""

import logging

from .._channels import Channels
from .._text import shown


def tell_of_long_page(channels: Channels, url: str, limit: int) -> None:
    if channels.is_first("long page"):
        channels.log(
            logging.WARNING,
            f"{shown(url)} is read for meta tags only up to {limit} bytes. Tags past that point "
            "are not seen, in this page or any other.",
        )
