"""The check of an allowed URL on a warm cache: each middleware's own work on one request."""

import statistics
import time
from contextlib import suppress
from functools import partial

import scrapy
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Response

from scrapy_robots_ttl import RobotsTTLMiddleware, RobotsTxt

from .harness import NO_SOCKETS, OURS, STOCK, at_most, crawl, report, robots_files, together

HOSTS, BATCH, ROUNDS = 200, 1000, 60
AGENT = "benchbot/1.0"


class Checker(scrapy.Spider):
    name = "check"

    def requests(self, round_number):
        return [
            scrapy.Request(
                f"http://h{n % HOSTS}.invalid/zq/{round_number}/{n}", headers={"User-Agent": AGENT}
            )
            for n in range(BATCH)
        ]

    async def start(self):
        ours = self.crawler.get_downloader_middleware(RobotsTTLMiddleware)
        stock = RobotsTxtMiddleware.from_crawler(self.crawler)
        admission, response = ours._service.admission, Response("http://page.invalid")

        async def download(request):
            return response

        to_wire = partial(admission.to_wire, download)

        async def through_ours(request):
            """Every step of ours, from the queue to the wire and back."""
            admission.entered(request, True)
            await ours.process_request(request)
            admission.left(await admission.to_slot(to_wire, request), request)

        for request in self.requests(0)[:HOSTS]:
            await stock.process_request(request)
            await through_ours(request)
        self.times = [
            [self.time(check, self.requests(n)) for check in (through_ours, stock.process_request)]
            + self.steps(ours, to_wire, self.requests(n))
            for n in range(ROUNDS)
        ]
        return
        yield

    def steps(self, ours, to_wire, requests):
        """The same work, a step at a time over all requests."""
        admission = ours._service.admission

        async def enter(request):
            admission.entered(request, True)

        async def leave(request):
            admission.left(await admission.to_slot(to_wire, request), request)

        async def count(request):
            for name in ("first", "second"):
                self.crawler.stats.inc_value(name)

        return [self.time(step, requests) for step in (enter, ours.process_request, leave, count)]

    def time(self, check, requests):
        start = time.process_time()
        for request in requests:
            with suppress(StopIteration):
                check(request).send(None)
                raise RuntimeError("the cache was not warm")
        return (time.process_time() - start) / BATCH


def measure():
    files = [
        body
        for body in robots_files()
        if b"Crawl-delay" not in body and RobotsTxt(body).check("/zq/1/1", AGENT)
    ]
    settings = {**OURS, **STOCK, **NO_SOCKETS, "USER_AGENT": AGENT}
    return crawl(Checker, settings, files=files).spider.times


def run():
    (times,) = together((measure,))
    ours, stock, *steps = map(statistics.median, zip(*times, strict=True))
    ratio = statistics.median(a / b for a, b, *_ in times)
    figures = f"{ours * 1e6:.1f} / {stock * 1e6:.1f} us = {ratio:.2f}"
    report("a check on a warm cache, ours / stock", figures, at_most(ratio, 1.3))
    names = ("entering the downloader", "process_request", "the wire, and leaving", "two stats")
    for name, seconds in zip(names, steps, strict=True):
        report(f"  {name} / stock", f"{seconds * 1e6:.1f} us = {seconds / stock:.2f}")
