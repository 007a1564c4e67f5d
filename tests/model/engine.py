"""An engine and a downloader on a virtual clock, with the shape that our hooks attach to."""

from collections import deque
from types import SimpleNamespace

from scrapy.http import Response
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock

from scrapy_robots_ttl._runtime import Runtime


class VirtualRuntime(Runtime):
    def __init__(self):
        super().__init__()
        self.clock = Clock()
        self.clock.advance(1000)
        self.time = self.monotonic = self.clock.seconds
        self._call_later = self.clock.callLater
        self._as_deferred = Deferred.fromCoroutine
        self._as_awaitable = lambda deferred: deferred


class Middlewares:
    def __init__(self):
        self.middlewares, self.methods = [], {"process_response": deque()}

    async def download_async(self, download, request):
        for middleware in self.middlewares:
            if result := await middleware.process_request(request):
                break
        else:
            result = await download(request)
        for method in self.methods["process_response"]:
            if isinstance(result, Response):
                result = await method(request=request, response=result)
        return result


class Downloader:
    """A request's meta says what happens to it after our middleware."""

    def __init__(self, total_concurrency, on_the_wire):
        self.total_concurrency = total_concurrency
        self.handlers = SimpleNamespace(
            download_request_async=on_the_wire, _get_handler=lambda scheme: None
        )
        self.middleware = Middlewares()
        self.active, self.in_slot, self.slots = set(), [], {}

    def needs_backout(self):
        return len(self.active) >= self.total_concurrency

    def fetch(self, request):
        self.active.add(request)
        download = self.middleware.download_async(self._enqueue_request, request)
        return Deferred.fromCoroutine(self._until_done(download, request))

    async def _until_done(self, download, request):
        try:
            return await download
        finally:
            self.active.remove(request)

    async def _enqueue_request(self, request):
        done = Deferred()

        def start():
            download = self.handlers.download_request_async(request)
            Deferred.fromCoroutine(download).chainDeferred(done)

        self.in_slot.append(start) if request.meta.get("by_slot") else start()
        return await done


class LaterMiddleware:
    async def process_request(self, request):
        request.headers["User-Agent"] = request.meta.get("becomes") or request.headers["User-Agent"]
        return Response(request.url, flags=["cached"]) if request.meta.get("answered") else None


class Engine:
    """Like Scrapy's, it asks the scheduler only when something has told it to."""

    running = True

    def __init__(self, downloader, clock, ended):
        self.downloader, self._clock, self._ended = downloader, clock, ended
        self.queue, self.paused, self.is_closing, self.is_called = None, False, False, False
        self.downloading, self._start = {}, None
        self._slot = SimpleNamespace(
            inprogress=self.downloading,
            scheduler=SimpleNamespace(next_request=lambda: self.queue.pop()),
            nextcall=SimpleNamespace(schedule=self.schedule),
        )

    def pause(self):
        self.paused = True

    async def close_spider_async(self, reason):
        self.is_closing = True

    def schedule(self):
        if not self.is_called:
            self.is_called = True
            self._clock.callLater(0, self._start_scheduled_requests)

    def _start_scheduled_requests(self):
        self.is_called = False
        while not (self.paused or self.is_closing or self.downloader.needs_backout()):
            if (request := self._slot.scheduler.next_request()) is None:
                return
            self.download(request)

    def crawl(self, request):
        self.queue.push(request)
        self.schedule()

    async def download_async(self, request):
        try:
            return await self.downloader.fetch(request)
        finally:
            self.schedule()

    def download(self, request):
        def ended(result):
            del self.downloading[request]
            self.schedule()
            self._ended(result, request)

        self.downloading[request] = self.downloader.fetch(request)
        self.downloading[request].addBoth(ended)
