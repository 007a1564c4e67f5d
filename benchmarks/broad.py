"""Many hosts, two pages each, all queued at once, with no sockets."""

import statistics

from .harness import (
    IN_MEMORY,
    NO_SOCKETS,
    OURS,
    STOCK,
    cpu_for_a_page,
    milliseconds,
    robots_files,
    together,
)

HOSTS = 10_000
#: Stock's default queue looks at every host for each pop. This is its faster one.
BEST_STOCK = {**STOCK, "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}


def job(settings, hosts):
    urls = [f"http://h{n}.invalid/zq{page}" for page in (0, 1) for n in range(hosts)]
    return cpu_for_a_page, {**settings, **NO_SOCKETS}, urls, robots_files()


def in_turn(core, small_job):
    """Several small crawls, so that they run beside the large ones for much of their time."""
    return statistics.mean(together(core, small_job)[0] for _ in range(4))


def one_round(core, scale):
    hosts = int(HOSTS * scale)
    large = [job(settings, hosts) for settings in (BEST_STOCK, OURS, IN_MEMORY)]
    stock, ours, in_memory, small = together(core, *large, (in_turn, core, job(OURS, hosts // 10)))
    ratios = {"rate": stock / ours, "growth": ours / small, "broad store": in_memory / ours}
    return ratios, milliseconds(stock=stock, ours=ours, in_memory=in_memory, small=small)
