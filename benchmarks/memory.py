"""Memory after many origins, each with a distinct file. It reads /proc, so it needs Linux."""

import asyncio
from contextlib import suppress

import scrapy
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import IgnoreRequest

from scrapy_robots_ttl import RobotsTTLMiddleware

from .harness import (
    NO_SOCKETS,
    OURS,
    STOCK,
    at_most,
    crawl,
    report,
    resident_mib,
    robots_files,
    together,
)

STEP = 50_000


class Visitor(scrapy.Spider):
    """Has the middleware check one URL of each origin; its robots.txt goes through the engine."""

    name = "memory"

    async def start(self):
        middleware = self.crawler.get_downloader_middleware(self.middleware)
        self.growth, before = [], resident_mib()
        for step in range(self.steps):
            numbers = iter(range(step * STEP, (step + 1) * STEP))
            await asyncio.gather(*(self.visit(middleware, numbers) for _ in range(16)))
            self.growth.append(resident_mib() - before)
        return
        yield

    async def visit(self, middleware, numbers):
        for number in numbers:
            request = scrapy.Request(f"http://h{number}.invalid/zq")
            if is_ours := isinstance(middleware, RobotsTTLMiddleware):
                middleware._service.admission.entered(request, False)
            with suppress(IgnoreRequest):
                await middleware.process_request(request)
            if is_ours:
                middleware._service.admission.left(None, request)


def growth(settings, middleware, steps):
    attributes = {"files": robots_files(), "middleware": middleware, "steps": steps}
    crawler = crawl(Visitor, {**settings, **NO_SOCKETS}, **attributes)
    assert crawler.stats.get_value("robotstxt/response_count") == steps * STEP
    return crawler.spider.growth


def run():
    stock, ours = together(
        (growth, STOCK, RobotsTxtMiddleware, 2), (growth, OURS, RobotsTTLMiddleware, 20)
    )
    figures = f"{ours[1]:.0f} / {stock[1]:.0f} MiB = {ours[1] / stock[1]:.3f}"
    report("growth after 100,000 origins, ours / stock", figures, at_most(ours[1] / stock[1], 0.07))
    figures = ", ".join(f"{ours[step]:.0f}" for step in (3, 9, 19)) + " MiB"
    report("ours after 200,000, 500,000 and a million", figures, at_most(ours[19], 250))
