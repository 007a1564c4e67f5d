"""A crawl of one host over real sockets, with 20 surfaces."""

import statistics
import tempfile
import time

import scrapy

from tests.support.site import Site

from .harness import OURS, STOCK, AllAtOnce, at_most, crawl, report, together

PAGES, ROUNDS = 4000, 5
ROBOTS = "User-agent: *\n" + "".join(f"Disallow: /closed{n}/\n" for n in range(30))
SURFACES = [{"name": f"s{n}", "template": f"/kind{n}/{{id}}"} for n in range(20)]


def cpu_for_a_page(url, settings):
    requests = [scrapy.Request(f"{url}/kind{n % 20}/{n}") for n in range(PAGES)]
    marks = []

    class Timed(AllAtOnce):
        def start(self):
            marks.append(time.process_time())
            return super().start()

    stats = crawl(Timed, settings, requests=requests).stats
    assert stats.get_value("response_received_count") == PAGES + 1
    return (time.process_time() - marks[0]) / PAGES


def run():
    site = Site("127.0.0.1", ROBOTS)
    ours = {**OURS, "ROBOTS_TTL_SURFACES": SURFACES}
    with tempfile.TemporaryDirectory() as folder:
        setups = (STOCK, ours, {**ours, "ROBOTS_TTL_AUDIT_LOG": f"{folder}/audit.jsonl"})
        jobs = [(cpu_for_a_page, site.url, settings) for settings in setups]
        rounds = [together(*jobs, one_core=True) for _ in range(ROUNDS)]
    site.close()
    report("stock, CPU a page", f"{statistics.median(r[0] for r in rounds) * 1e3:.2f} ms")
    for column, what in ((1, "add-on and 20 surfaces"), (2, "the same with the audit log")):
        ratios = sorted(r[column] / r[0] for r in rounds)
        ratio = statistics.median(ratios)
        figures = f"{ratio:.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})"
        report(f"{what} / stock", figures, at_most(ratio, 1.05) if column == 1 else "")
