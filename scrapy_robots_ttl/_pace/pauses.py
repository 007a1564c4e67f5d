"""Slowing down for a host whose replies ask for it."""

from dataclasses import replace

from cachetools import LRUCache
from scrapy.http import Response

from .._headers import as_text
from .._origin import host_of
from .._rules.outcome import retry_after
from .._runtime import Runtime
from .._settings.config import Config
from .._settings.words import BackOff
from ..stores._client import StoreClient
from . import backoff
from .backoff import Pause, PauseAsked
from .pacer import Host, Pacer, Visit
from .quota import QUOTA_HEADERS, quota_in

_PACE_HEADERS = ("Retry-After", *QUOTA_HEADERS)
_MAX_URLS = 10_000
#: Scrapy gives up on a URL at its third failure.
_FAILURES_BEFORE_LAST_TRY = 2


class Pauses:
    def __init__(self, runtime: Runtime, config: Config, pacer: Pacer, store: StoreClient) -> None:
        self._runtime = runtime
        self._config = config
        self._pacer = pacer
        self._store = store
        #: How often each URL has been refused with a pause.
        self._failures: LRUCache[str, int] = LRUCache(_MAX_URLS)
        #: The targets of redirects that came with Retry-After.
        self._delayed_urls: LRUCache[str, Pause] = LRUCache(_MAX_URLS)

    def mode_for(self, origin: str) -> BackOff:
        return self._config.for_host(host_of(origin)).backoff

    # What a reply asks for

    def note_reply(
        self, visit: Visit, url: str, response: Response, sent_at: float
    ) -> PauseAsked | None:
        """The pause that this reply starts, if it starts one."""
        status = response.status
        speaks_of_pace = status == 429 or any(map(response.headers.__contains__, _PACE_HEADERS))
        if not (speaks_of_pace or visit.host.throttle.is_slowed_by_replies):
            return None
        mode, headers = self.mode_for(visit.origin), as_text(response.headers)
        if mode is BackOff.OFF:
            return None
        host, now = visit.host, self._runtime.time()
        last, longest = host.throttle.pause, self._config.max_delay
        quota = quota_in(headers, now)
        asked = backoff.pause_asked(mode, status, retry_after(headers, now), quota, last, longest)
        if asked is not None and asked.was_refused:
            self._failures[url] = self._failures.get(url, 0) + 1

        if last is not None and not last.answers and sent_at < last.until:
            return self._note_late_reply(visit, last, asked)
        host.throttle.note_quota(quota, sent_at, self._runtime.monotonic())
        if asked is not None:
            self._start(visit, backoff.next_pause(last, asked, longest, self._runtime.monotonic()))
        elif last is not None:
            self._pacer.set_pause(host, backoff.after_answer(last))
        return asked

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
            self._start(visit, replace(longer, served=pause.served, least_gap=pause.least_gap))
        # The same length, asked for a moment later, is no news.
        return asked if asked.seconds > pause.seconds else None

    def _start(self, visit: Visit, pause: Pause) -> None:
        pause = replace(pause, asked_by=f"{pause.asked_by} from {visit.origin}")
        self._pacer.set_pause(visit.host, pause)
        self._store.post(["pause", visit.host.name, float(pause.seconds)], pause.seconds)

    def adopt(self, name: str, seconds: float, seconds_left: float) -> None:
        """Keep a pause that another worker was given."""
        if self._config.for_host(name).backoff is BackOff.OFF:
            return
        host, now = self._pacer.host(name), self._runtime.monotonic()
        if seconds_left <= host.throttle.paused_for(now):
            return
        # Where the server states a quota, keeping to that is enough and no gap need be learned.
        asked = PauseAsked(seconds, "a reply to another worker", host.throttle.quota is None)
        began = now + seconds_left - seconds
        pause = backoff.next_pause(host.throttle.pause, asked, self._config.max_delay, began)
        self._pacer.set_pause(host, pause)

    def note_redirect(self, visit: Visit, response: Response, url: str) -> None:
        """Retry-After on a redirect is the wait before following it. The host is not paused."""
        if not 300 <= response.status < 400 or self.mode_for(visit.origin) is BackOff.OFF:
            return
        seconds = retry_after(as_text(response.headers), self._runtime.time())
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
        if host.throttle.refuses(now):
            return host.throttle.paused_for(now)
        if url in self._delayed_urls and self._delayed_urls[url].is_too_long:
            return self.url_delayed_for(url)
        return 0.0

    def rest_before(self, host: Host, url: str) -> float:
        """Before a URL's last try the host rests for a whole pause, so that the try succeeds."""
        pause = host.throttle.pause
        if pause is None or pause.is_too_long:
            return 0.0
        if self._failures.get(url, 0) < _FAILURES_BEFORE_LAST_TRY:
            return 0.0
        return pause.seconds
