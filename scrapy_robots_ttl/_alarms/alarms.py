"""The alarms: requests that were lost, and sites that gave no page at all."""

import logging
from collections import Counter

from .. import signals
from .._channels import Channels
from .._origin import host_of
from .._runtime import Runtime
from .._settings.words import Keep
from .._text import shown
from .loss import Loss
from .sites import SiteLoss, SiteTable

_SITES_SHOWN = 5
#: These do not pass by themselves, so a long crawl tells of them before its end.
_LASTING = (Loss.BAN, Loss.MAX_DELAY)
_TELL_LASTING_AFTER_SECONDS = 60.0

# Facts of a site
_GAVE_PAGE = "gave a page"
_SHUT_OUT_SO_FAR = "has given no page so far"
_ANNOUNCED = "was announced as shut out"

_NEXT_STEP = {
    Loss.UNAVAILABLE: "See whether the site is up, with `scrapy robots {origin}`.",
    Loss.BACKOFF: "Crawl it more slowly, or raise ROBOTS_TTL_MAX_DELAY to wait that long.",
    Loss.MAX_DELAY: "Raise ROBOTS_TTL_MAX_DELAY to crawl it that slowly, or leave the site out.",
    Loss.CHALLENGE: "Ask the site for access.",
    Loss.DRIFT: "See `scrapy robots drift`, and change the spider or its surfaces.",
    Loss.NEW_RULE: "See its rules with `scrapy robots {origin}`, and change the spider.",
    Loss.GIVEN_UP: "See whether the site is up, with `scrapy robots {origin}`.",
    Loss.BAN: "Ask the site for access, or leave it out.",
    Loss.CLOSED: "See its rules with `scrapy robots {origin}`, and change the spider.",
}


class Alarms:
    def __init__(
        self, channels: Channels, runtime: Runtime, sites: SiteTable, keep: frozenset[Keep]
    ) -> None:
        self._channels = channels
        self._runtime = runtime
        self._sites = sites
        self._keep = keep
        self._lost: Counter[Loss] = Counter()
        #: The words of ROBOTS_TTL_KEEP that cover what was lost.
        self._cures: set[Keep] = set()

    def start(self) -> None:
        """The stats are there from the start, so that a dashboard sees 0 and not a gap."""
        self._channels.count("lost", 0)
        self._channels.count("shut_out", 0)

    def request_lost(self, origin: str, loss: Loss, cause: str, cure: Keep | None) -> None:
        self._channels.count("lost")
        self._channels.count(f"lost/{loss}")
        self._lost[loss] += 1
        if cure is not None:
            self._cures.add(cure)
        self._sites.add_loss(SiteLoss(origin, loss, cause, 1))

        if self._sites.has(_GAVE_PAGE, origin) or self._sites.has(_ANNOUNCED, origin):
            return
        # The stat is right at every moment, since monitors read it before we hear of the close.
        if self._sites.add(_SHUT_OUT_SO_FAR, origin):
            self._channels.count("shut_out")
            if loss in _LASTING:
                self._runtime.later(_TELL_LASTING_AFTER_SECONDS, lambda: self._announce(origin))

    def give_up(self, origin: str, cause: str) -> None:
        """Count a request that a job or a fleet drops, outside the gate, as lost."""
        self.request_lost(origin, Loss.GIVEN_UP, cause, None)

    def page_came(self, origin: str) -> None:
        is_first = self._sites.add(_GAVE_PAGE, origin)
        if is_first and self._lost and self._sites.remove(_SHUT_OUT_SO_FAR, origin):
            self._channels.count("shut_out", -1)

    def site_closed(self, origin: str, loss: Loss, cause: str) -> None:
        """ROBOTS_TTL_CLOSE_ON shuts a site out even if it has given pages."""
        if self._sites.has(_ANNOUNCED, origin):
            return
        if self._sites.add(_SHUT_OUT_SO_FAR, origin):
            self._channels.count("shut_out")
        self._sites.add_loss(SiteLoss(origin, loss, cause, 0))
        self._announce(origin)

    def announce_shut_out(self) -> None:
        """For a crawl with nothing more to ask: no site can still make up for its losses."""
        for origin in self._sites.origins_with(_SHUT_OUT_SO_FAR):
            self._announce(origin)

    def _announce(self, origin: str) -> None:
        if not self._sites.remove(_SHUT_OUT_SO_FAR, origin):
            return
        self._sites.add(_ANNOUNCED, origin)
        losses = self._sites.losses_of(origin)
        main = losses[0]
        self._channels.log_limited(
            logging.WARNING,
            "sites that shut the spider out",
            f"{shown(origin)} has shut this spider out: {main.cause}. "
            f"Requests lost so far: {sum(loss.requests for loss in losses)}. "
            + _NEXT_STEP[main.loss].format(origin=shown(origin)),
        )
        self._channels.send(signals.site_shut_out, origin=origin, reason=main.loss.value)

    def log_summary(self) -> None:
        if not self._lost:
            return
        worst = self._sites.worst_losses(_SITES_SHOWN)
        where = [f"{one.requests} on {shown(host_of(one.origin))} ({one.cause})" for one in worst]
        if others := self._lost.total() - sum(one.requests for one in worst):
            where.append(f"{others} on other hosts")
        # A ban has had its own warning, which said all that there is to say.
        was_told = set(self._lost) == {Loss.BAN} and all(
            self._sites.has(_ANNOUNCED, one.origin) for one in worst
        )
        level = logging.INFO if was_told else logging.WARNING
        self._channels.log(level, f"Requests were lost: {', '.join(where)}. {self._advice()}")

    def _advice(self) -> str:
        if not self._cures:
            return "Ask the site for access."
        if self._cures <= self._keep:
            return (
                "They went to their errbacks. ROBOTS_TTL_KEEP cannot keep requests that the "
                "scheduler cannot store, such as media or those whose callback is no method of "
                "the spider."
            )
        return (
            "They went to their errbacks. To keep such requests for a later run, set JOBDIR and "
            f"ROBOTS_TTL_KEEP = {sorted(self._cures | self._keep)}."
        )
