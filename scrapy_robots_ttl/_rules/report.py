"""What a crawl is told of its sites' robots.txt files."""

import logging
import time

from .. import signals
from .._channels import Channels
from .._origin import host_of
from .._robotstxt.change import RulesChange
from .._robotstxt.groups import Group, Rule, as_rule
from .._settings.config import Config
from .._text import clock_time, shown
from .context import Query
from .policy import Outage, RulesState
from .record import RobotsFile

_MAX_LINES_SHOWN = 10
_LAST_ANSWER = (RulesState.STALE, RulesState.DENIED)
_DURING_OUTAGE = {
    RulesState.DENIED: "Its last answer stands in, which meant no rules",
    RulesState.STALE: "The last good copy stands in",
    RulesState.OPEN: "Requests go out unchecked, as the failure policy is 'open'",
    RulesState.HOLD: "Requests wait for it, up to {hold:g} s, and then fail or are kept",
    RulesState.UNAVAILABLE: "Requests to the site fail or are kept",
}


class RulesReport:
    def __init__(self, channels: Channels, config: Config) -> None:
        self._channels = channels
        self._config = config

    # What a file says

    def adopted(self, origin: str, group: Group) -> None:
        is_obeyed = self._config.crawl_delay and group.delay <= self._config.max_delay
        if is_obeyed and group.delay_line is not None:
            host, line = host_of(origin), group.delay_line
            self._channels.log_once(
                logging.INFO,
                "hosts that ask for a pace",
                (host, group.delay),
                f"{shown(host)} asks for {group.delay:g} s between requests: "
                f'"{shown(line.text)}" (line {line.number}).',
            )
        _tell_of_unheeded_reservation(self._channels, origin, group)

    def changed(self, change: RulesChange) -> None:
        self._channels.count("rules_changed")
        parts = []
        if change.added:
            parts.append(f"added {_listed(change.added)}")
        if change.removed:
            parts.append(f"removed {_listed(change.removed)}")
        if change.surfaces:
            parts.append(f"it touches the surfaces {', '.join(change.surfaces)}")
        message = f"{shown(change.origin)}/robots.txt changed: {'; '.join(parts)}."
        self._channels.log_limited(logging.INFO, "changes of rules", message)
        self._channels.send(signals.rules_changed, change=change)

    def truncated(self, copy: RobotsFile) -> None:
        self._channels.count("truncated")
        self._channels.log_once(
            logging.WARNING,
            "files that are too long",
            copy.source,
            f"{shown(copy.source)} is longer than ROBOTS_TTL_MAX_BYTES ({copy.cut_at}). Rules "
            "past that point are not read; raise the setting to obey them.",
        )

    def cache_is_too_small(self) -> None:
        if self._channels.is_first("small cache"):
            self._channels.log(
                logging.WARNING,
                "Sites with very long robots.txt files are crawled more slowly, as their rules do "
                "not all fit in memory. To speed them up, raise ROBOTS_TTL_CACHE_BYTES.",
            )

    # A file that cannot be had

    def denied(self, origin: str, reason: str) -> None:
        self._channels.log_once(
            # S3 and its like answer 403 for any file that is missing.
            logging.INFO if reason == "HTTP 403" else logging.WARNING,
            "sites that deny access to robots.txt",
            origin,
            f"{shown(origin)}/robots.txt gave {shown(reason)}, which counts as no rules. To "
            "refuse such sites, set ROBOTS_TTL_FAILURE_POLICY to 'closed'.",
        )

    def outage(self, query: Query, outage: Outage, before: Outage | None) -> None:
        """*before* is the same outage, as it stood after the failure before this one."""
        state, reason = outage.led_to, shown(outage.last.reason)
        then = _DURING_OUTAGE[state].format(hold=round(outage.hold_ends - outage.failed_at, 1))
        url = query.url or f"{query.origin}/robots.txt"
        message = f"{shown(url)} cannot be read: {reason}. {then}."
        if outage.last.retry_after:
            until = clock_time(time.time() + outage.last.retry_after)
            message += f" As the site asks, it is not tried again until {until}."
        if before is not None and (before.led_to not in _LAST_ANSWER or state in _LAST_ANSWER):
            self._channels.log(logging.DEBUG, message)
            return
        kind = "outages of usage files" if query.url else "outages of robots.txt"
        self._channels.log_limited(logging.WARNING, kind, message)
        if state not in _LAST_ANSWER and query.url is None:
            self._channels.send(signals.rules_unavailable, origin=query.origin, reason=reason)

    def outage_ended(self, origin: str, url: str | None = None) -> None:
        message = f"{shown(url or origin + '/robots.txt')} answers again."
        self._channels.log_limited(logging.INFO, "ends of outages", message)

    def fault(self, query: Query, reason: str, error: Exception) -> None:
        self._channels.log(
            logging.ERROR,
            f"The rules of {shown(query.url or query.origin)} could not be loaded, through no "
            f"fault of the site's: {reason}. Its requests are refused for now. Please report "
            "this, with the traceback.",
            error,
        )


def _listed(rules: tuple[Rule, ...]) -> str:
    words = ", ".join(map(str, rules[:_MAX_LINES_SHOWN]))
    if len(rules) > _MAX_LINES_SHOWN:
        return f"{words} and {len(rules) - _MAX_LINES_SHOWN} more"
    return words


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
