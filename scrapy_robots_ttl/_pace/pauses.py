"""Slowing down for a host whose replies ask for it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cachetools import LRUCache
from scrapy import Request
from scrapy.http import Response

from .._origin import host_of
from .._rules.outcome import retry_after
from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import BackOff
from .._text import headers_as_text
from ..stores._client import StoreClient
from . import backoff
from .backoff import Pause, PauseAsked
from .host import Host, Visit
from .pacer import Pacer
from .quota import QUOTA_HEADERS, quota_in

if TYPE_CHECKING:
    from .._gate.passage import Passage

_MAX_URLS = 10_000
#: A request that is turned away this often, by a host that answers others, is given up.
_MOST_TRIES = 4
#: Rate limits are commonly counted by the minute, so a host may need that long to recover.
_USUAL_WINDOW_SECONDS = 60.0


@dataclass(slots=True)
class _TurnedAway:
    """One request's history."""

    first_sent_at: float
    times: int = 0
    was_told_how_long: bool = False


class Pauses:
    def __init__(self, runtime: Runtime, config: Config, pacer: Pacer, store: StoreClient) -> None:
        self._runtime = runtime
        self._config = config
        self._pacer = pacer
        self._store = store
        self._turned_away: LRUCache[int, _TurnedAway] = LRUCache(_MAX_URLS)
        #: The targets of redirects that came with Retry-After.
        self._delayed_urls: LRUCache[str, Pause] = LRUCache(_MAX_URLS)

    def _mode_for(self, passage: Passage) -> BackOff:
        chosen = self._config.for_host(host_of(passage.origin)).backoff
        if chosen is not None:
            return chosen
        # A bare 429 may be for that proxy alone, and one from a bot wall is about no rate.
        # Scrapy marks a proxy that it took from the environment, which all requests share.
        meta = passage.request.meta
        has_chosen_proxy = meta.get("proxy") and not meta.get("_scheme_proxy")
        return BackOff.ASKED if has_chosen_proxy or passage.is_challenged else BackOff.ALWAYS

    # What a reply asks for

    def note_reply(self, passage: Passage, response: Response) -> PauseAsked | None:
        """The pause that this reply starts, if it starts one."""
        status, host = response.status, passage.host
        speaks_of_pace = status in backoff.TURNS_AWAY or any(
            map(response.headers.__contains__, QUOTA_HEADERS)
        )
        if not (speaks_of_pace or host.is_slowed_by_replies):
            return None
        mode, headers = self._mode_for(passage), headers_as_text(response.headers)
        if mode is BackOff.OFF:
            return None
        date, now = self._runtime.time(), self._runtime.monotonic()
        last, longest = host.pause, self._config.max_delay
        quota = quota_in(headers, date)
        asked = backoff.pause_asked(mode, status, retry_after(headers, date), quota, last, longest)
        self._note_history(passage, asked if status in backoff.TURNS_AWAY else None)

        if last is not None and not last.answers and passage.sent_at < last.until:
            return self._note_late_reply(passage, last, asked)
        host.note_quota(quota, passage.sent_at, now)
        if not passage.was_told_to_wait:
            host.recovery = max(host.recovery, backoff.waited_since_answer(last))
        elif asked is not None and 0 < longest <= backoff.waited_since_answer(last):
            asked = backoff.as_ban(asked, longest)
        if asked is not None:
            pause = backoff.next_pause(last, asked, longest, now)
            self._start(passage, pause if passage.was_told_to_wait else replace(pause, waited=0))
        elif last is not None:
            self._pacer.set_pause(passage.host, backoff.after_answer(last))
        return asked

    def _note_history(self, passage: Passage, turned_away_for: PauseAsked | None) -> None:
        key = _key_of(passage.request)
        if turned_away_for is None:
            passage.host.answered_at = self._runtime.monotonic()
            self._turned_away.pop(key, None)
            return
        passage.was_told_to_wait = True
        history = self._turned_away.setdefault(key, _TurnedAway(passage.sent_at))
        history.times += 1
        history.was_told_how_long = turned_away_for.names_time

    def _note_late_reply(
        self, visit: Visit, pause: Pause, asked: PauseAsked | None
    ) -> PauseAsked | None:
        """Its request was on the wire when the pause began, so it can only lengthen that pause."""
        if asked is None:
            self._pacer.set_pause(visit.host, backoff.after_late_answer(pause))
            return None
        if not asked.names_time:
            return None  # one burst of bare 429s doubles the pause only once
        now = self._runtime.monotonic()
        longer = backoff.next_pause(None, asked, self._config.max_delay, now)
        if longer.until > pause.until:
            learned = replace(longer, served=pause.served, least_gap=pause.least_gap)
            self._start(visit, replace(learned, waited=pause.waited))
        # The same length, asked for a moment later, is no news.
        return asked if asked.seconds > pause.seconds else None

    def _start(self, visit: Visit, pause: Pause) -> None:
        pause = replace(pause, asked_by=f"{pause.asked_by} from {visit.origin}")
        self._pacer.set_pause(visit.host, pause)
        self._store.post(["pause", visit.host.name, float(pause.seconds)], pause.seconds)

    def adopt(self, name: str, seconds: float, seconds_left: float) -> None:
        """Keep a pause that another worker, or an earlier run, was given."""
        if self._config.for_host(name).backoff is BackOff.OFF:
            return
        host, now = self._pacer.host(name), self._runtime.monotonic()
        if seconds_left <= host.paused_for(now):
            return
        if seconds > self._config.max_delay:
            seconds = seconds_left  # near the end of a long pause, requests can wait for it
        # Where the server states a quota, keeping to that is enough and no gap need be learned.
        asked = PauseAsked(seconds, "a reply to another worker", host.quota is None)
        began = now + seconds_left - seconds
        pause = backoff.next_pause(host.pause, asked, self._config.max_delay, began)
        host.may_be_replayed = self._config.has_http_cache
        self._pacer.set_pause(host, pause)

    def note_redirect(self, passage: Passage, response: Response, url: str) -> None:
        """Retry-After on a redirect is the wait before following it. The host is not paused."""
        if not 300 <= response.status < 400 or self._mode_for(passage) is BackOff.OFF:
            return
        seconds = retry_after(headers_as_text(response.headers), self._runtime.time())
        if not seconds:
            return
        asked, now = PauseAsked(seconds, "Retry-After on a redirect"), self._runtime.monotonic()
        self._delayed_urls[url] = backoff.next_pause(None, asked, self._config.max_delay, now)

    # What follows for a request

    def url_delayed_for(self, url: str) -> float:
        pause = self._delayed_urls.get(url)
        if pause is None:
            return 0.0
        return max(pause.until - self._runtime.monotonic(), 0.0)

    def refused_for(self, host: Host, url: str) -> float:
        """What is left of a pause that is longer than the user will wait; 0 if there is none."""
        now = self._runtime.monotonic()
        if host.refuses(now):
            return host.paused_for(now)
        if url in self._delayed_urls and self._delayed_urls[url].is_too_long:
            return self.url_delayed_for(url)
        return 0.0

    def rest_before(self, passage: Passage) -> float:
        """Before a request's last tries its host rests, so that they fail only if they must."""
        host = passage.host
        if host.pause is None or host.pause.is_too_long:
            return 0.0
        history = self._turned_away.get(_key_of(passage.request))
        if history is None or history.times < 2:
            return 0.0
        return min(max(host.pause.seconds, host.recovery), self._config.max_delay)

    def gives_up_on(self, passage: Passage) -> bool:
        """Whether the host turns away this request alone, and no wait is likely to help."""
        host, history = passage.host, self._turned_away.get(_key_of(passage.request))
        if history is None or host.answered_at < history.first_sent_at:
            return False  # if the host answers nobody, that ends as a ban
        has_waited_enough = (
            history.was_told_how_long
            or host.recovery > 0
            or passage.sent_at > history.first_sent_at + _USUAL_WINDOW_SECONDS
        )
        return history.times >= _MOST_TRIES and has_waited_enough


def _key_of(request: Request) -> int:
    """The same for each try of a request. An API may take all its requests at one URL."""
    return hash((request.method, request.url, request.body))
