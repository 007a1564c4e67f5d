"""A large file of wildcard rules: parse it, and check a URL. A check names its rule too."""

import gc
import time

from scrapy.robotstxt import ProtegoRobotParser

from scrapy_robots_ttl import RobotsTxt

from .harness import milliseconds, together

ALLOWED = "http://a.invalid/shop/section/books/item-77/view.html?page=2"
REFUSED = "http://a.invalid/shop/section7/books/item-77/view.pdf"
URLS = [f"{ALLOWED}{n}" for n in range(20)]


def wildcard_file(kib):
    rules = b"".join(b"Disallow: /*/section%d/*/item*.pdf\n" % n for n in range(kib * 40))
    return (b"User-agent: *\n" + rules)[: kib * 1024].rpartition(b"\n")[0]


def cpu(work):
    gc.collect()  # or one side pays for collecting the other's garbage
    start = time.process_time()
    work()
    return time.process_time() - start


def timed(body):
    """CPU seconds for the parse with a first check, and for a later check: stock's, then ours."""
    stock, ours = [], []

    def parse_stock():
        stock.append(ProtegoRobotParser(body, None))
        assert stock[0].allowed(ALLOWED, "bot")

    def parse_ours():
        ours.append(RobotsTxt(body))
        assert ours[0].check(ALLOWED, "bot")

    def later(check):
        return cpu(lambda: [check(url, "bot") for url in URLS]) / len(URLS)

    first = cpu(parse_stock), cpu(parse_ours)
    checks = later(stock[0].allowed), later(ours[0].check)
    assert ours[0].check(REFUSED, "bot").rule.line == 9
    return first, checks


def one_round(core, scale):
    ((first, later),) = together(core, (timed, wildcard_file(max(1, int(512 * scale)))))
    ratios = {"parse": first[1] / first[0], "check": later[1] / later[0]}
    remark = milliseconds(stock=first[0], ours=first[1])
    return ratios, f"{remark}; later {milliseconds(stock=later[0], ours=later[1])}"
