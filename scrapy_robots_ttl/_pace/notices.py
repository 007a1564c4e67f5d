"""What a crawl hears through its store, from other workers, earlier runs and the user."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from .._runtime import Wait
from .._text import clock_time, shown
from ..stores._notices import StoredPause, pauses_in

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

_POLL_SECONDS = 0.2


async def listen(crawl: Crawl) -> None:
    while crawl.store.has_notices:
        await crawl.runtime.wait(Wait(None, _POLL_SECONDS))
        await read(crawl)


async def read(crawl: Crawl) -> None:
    """Act on the notices that are new. ``stores/_notices.py`` lists their kinds."""
    notices = await crawl.store.notices()
    for notice, _ in notices:
        match notice:
            case ["rules", str(origin), str(user_agent)]:
                crawl.rules.expire(origin, user_agent)
    for name, pause in pauses_in(notices).items():
        if pause is None:
            _lift(crawl, name)
        else:
            _adopt(crawl, name, pause)


def _adopt(crawl: Crawl, name: str, pause: StoredPause) -> None:
    crawl.pauses.adopt(name, pause.seconds, pause.seconds_left)
    if seconds := crawl.pacer.host(name).paused_for(crawl.runtime.monotonic()):
        message = f"{shown(name)} has asked another run for a pause. {until_when(crawl, seconds)}"
        crawl.channels.log_once(logging.INFO, "pauses from the store", name, message)


def _lift(crawl: Crawl, name: str) -> None:
    host = crawl.pacer.hosts.get(name)
    if host is None or host.pause is None:
        return
    crawl.pacer.set_pause(host, None)
    crawl.channels.log(logging.INFO, f"The pause of {shown(name)} has been lifted.")
    for origin in crawl.queues.kept():
        if crawl.keeper and crawl.pacer.name_for(origin) == name:
            crawl.keeper.release(origin)


def until_when(crawl: Crawl, seconds: float) -> str:
    """A sentence on a pause that has this long left."""
    words = f"The pause lasts until {clock_time(crawl.runtime.time() + seconds)}"
    if crawl.store.has_notices:
        words += "; `scrapy robots cache clear URL` lifts it"
    return words + "."
