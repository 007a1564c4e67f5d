"""What a job directory costs: many origins under a low limit of open files."""

import resource
import tempfile
import time

import scrapy

from .harness import NO_SOCKETS, OURS, AllAtOnce, crawl, report, together

ORIGINS, FILE_LIMIT = 50_000, 256
#: The queue alone is measured, so no rules are fetched.
EXEMPT = {"dont_obey_robotstxt": True}


class Collector(AllAtOnce):
    def parse(self, response):
        self.seen.append(response.url)


def one_run(settings, origins, file_limit=None):
    """The URLs that were fetched, and the CPU time."""
    if file_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, file_limit))
    requests = (scrapy.Request(f"http://h{n}.invalid/", meta=EXEMPT) for n in range(origins))
    start = time.process_time()
    crawler = crawl(Collector, {**settings, **NO_SOCKETS}, requests=requests, files=[], seen=[])
    return crawler.spider.seen, time.process_time() - start


def stop_and_resume(settings, origins, file_limit):
    with tempfile.TemporaryDirectory() as folder:
        job = {**settings, "JOBDIR": folder}
        stopping = {**job, "CLOSESPIDER_PAGECOUNT": origins // 10}
        ((first, before),) = together((one_run, stopping, origins, file_limit))
        ((second, after),) = together((one_run, job, 0, file_limit))
    return origins - len(set(first + second)), len(first + second), (before + after) / origins


def files():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    few = min(2000, hard // 2)
    (lost, fetched, ours), (_, _, stock) = together(
        (stop_and_resume, OURS, ORIGINS, FILE_LIMIT),
        (stop_and_resume, {}, few, hard),
        one_core=True,
    )
    report(f"{ORIGINS:,} origins, {FILE_LIMIT} files: fetched, lost", f"{fetched:,}, {lost}")
    figures = f"{ours * 1e3:.2f} / {stock * 1e3:.2f} ms = {ours / stock:.2f}"
    report(f"CPU a page, ours / stock with {few:,} origins and no limit", figures)
