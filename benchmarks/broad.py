"""Many hosts, two pages each, all queued at once, with no sockets."""

import time

import scrapy

from scrapy_robots_ttl import RobotsTxt

from .harness import (
    CRAMPED,
    NO_SOCKETS,
    OURS,
    STOCK,
    AllAtOnce,
    alone,
    at_least,
    at_most,
    crawl,
    report,
    robots_files,
    together,
)


def cpu_for_a_page(hosts, settings):
    # Only files that allow the pages, so that both sides fetch the same.
    files = [body for body in robots_files() if RobotsTxt(body).check("/zq0", "scrapy")]
    requests = (scrapy.Request(f"http://h{n}.invalid/zq{p}") for p in (0, 1) for n in range(hosts))
    marks = []

    class Timed(AllAtOnce):
        def start(self):
            marks.append(time.process_time())
            return super().start()

    crawler = crawl(Timed, {**settings, **NO_SOCKETS}, requests=requests, files=files)
    stats = crawler.stats.get_stats()
    pages = stats["response_received_count"] - stats["robotstxt/response_count"]
    assert pages >= 0.99 * 2 * hosts
    return (time.process_time() - marks[0]) / pages, stats


def small_crawls(count):
    return sum(together((cpu_for_a_page, 1000, OURS))[0][0] for _ in range(count)) / count


def run():
    blind = {**STOCK, "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}
    (stock, _), (floor, _), (ours, _), (bare, _), (tight, stats), small = together(
        (cpu_for_a_page, 10_000, STOCK),
        (cpu_for_a_page, 10_000, blind),
        (cpu_for_a_page, 10_000, OURS),
        (cpu_for_a_page, 10_000, alone(950)),
        (cpu_for_a_page, 10_000, CRAMPED),
        (small_crawls, 7),  # several, so that they run beside the long crawls throughout
        one_core=True,
    )
    figures = f"{stock * 1e3:.2f} / {ours * 1e3:.2f} ms = {stock / ours:.2f}"
    report("10,000 hosts: CPU a page, stock / ours", figures, at_least(stock / ours, 1.8))
    report(
        "  the same with the middleware alone", f"{stock / bare:.2f}", at_least(stock / bare, 1.8)
    )
    report("  stock / stock with a queue that ignores hosts", f"{stock / floor:.2f}")
    figures = f"{ours * 1e3:.2f} / {small * 1e3:.2f} ms = {ours / small:.2f}"
    report("ours at 10,000 / at 1,000 hosts", figures, at_most(ours / small, 1.2))
    report("ours with a 1 MiB cache / with the default", f"{tight / ours:.2f}")
    report("  its robots.txt fetches a host", f"{stats['robotstxt/request_count'] / 10_000:.2f}")
    report("  its rules_changed", stats.get("robots_ttl/rules_changed", 0))
