"""How far the engine has got with ``start()`` and with each request. Scrapy has no API for it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http.request import NO_CALLBACK
from twisted.python.failure import Failure


def engine_slot(crawler: Crawler) -> Any:
    """It holds the scheduler, which is public only from Scrapy 2.19, and the requests under way."""
    return crawler.engine._slot


def is_starting(crawler: Crawler) -> bool:
    """Whether the spider's ``start()`` may yield more. No signal marks its end."""
    return crawler.engine._start is not None


def call_when_finished(crawler: Crawler, finished: Callable[[Request], None]) -> None:
    """Call *finished* once a request's retry or redirect has been scheduled, or all the output
    of its callback or errback has been handled. No signal marks that moment.

    It is not called for a download that fails while the crawl closes: a second Ctrl-C cancels
    downloads, with an error that depends on the handler, the reactor and Scrapy's version.
    Nor is it for the pages under way when a media download is cancelled, as it may be theirs.
    """
    slot, downloader = engine_slot(crawler), crawler.engine.downloader
    fetch, remove_request = downloader.fetch, slot.remove_request
    interrupted: WeakSet[Request] = WeakSet()

    def note_failure(failure: Failure, request: Request) -> Failure:
        if slot.closing is None or isinstance(failure.value, IgnoreRequest):
            return failure
        interrupted.add(request)
        # Our fetches of robots.txt have no callback either, and any close may cancel them.
        is_media = request.callback is NO_CALLBACK and "dont_obey_robotstxt" not in request.meta
        if is_media and type(failure.value).__name__.endswith("CancelledError"):
            interrupted.update(slot.inprogress)
        return failure

    def watched_fetch(request: Request, *spider: Any) -> Any:
        return fetch(request, *spider).addErrback(note_failure, request)

    def remove_finished_request(request: Request) -> None:
        try:
            if request not in interrupted:
                finished(request)
        finally:
            remove_request(request)

    downloader.fetch = watched_fetch  # type: ignore[method-assign,assignment]
    slot.remove_request = remove_finished_request
