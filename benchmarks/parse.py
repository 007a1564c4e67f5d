"""A large file of wildcard rules: parse it, check a URL, name the rule."""

import statistics
import time

from scrapy.robotstxt import ProtegoRobotParser

from scrapy_robots_ttl import RobotsTxt

from .harness import at_most, report

ALLOWED = "http://a.invalid/shop/section/books/item-77/view.html?page=2"
REFUSED = "http://a.invalid/shop/section7/books/item-77/view.pdf"


def wildcard_file(kib):
    rules = b"".join(b"Disallow: /*/section%d/*/item*.pdf\n" % n for n in range(kib * 40))
    return (b"User-agent: *\n" + rules)[: kib * 1024].rpartition(b"\n")[0]


def cpu(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def one_round(body):
    stock, ours = [], RobotsTxt(body)

    def parse_stock():
        stock.append(ProtegoRobotParser(body, None))
        assert stock[0].allowed(ALLOWED, "bot")

    times = [cpu(parse_stock), cpu(lambda: ours.check(ALLOWED, "bot"))]
    times += [
        cpu(lambda: stock[0].allowed(ALLOWED, "bot")),
        cpu(lambda: ours.check(ALLOWED, "bot")),
    ]
    verdict = ours.check(REFUSED, "bot")
    times.append(cpu(lambda: verdict.rule))
    assert verdict.rule.line == 9
    return times


def run():
    bodies = {kib: wildcard_file(kib) for kib in (128, 512)}
    rounds = [{kib: one_round(body) for kib, body in bodies.items()} for _ in range(9)]
    small, large = (
        [statistics.median(column) for column in zip(*(r[kib] for r in rounds), strict=True)]
        for kib in bodies
    )
    for what, stock, ours in (("parse and first check", *large[:2]), ("check", *large[2:4])):
        figures = f"{ours * 1e3:.1f} / {stock * 1e3:.1f} ms = {ours / stock:.2f}"
        report(f"512 KiB: {what}, ours / stock", figures, at_most(ours / stock, 1))
    growth = large[4] / small[4]
    figures = f"{large[4] * 1e3:.1f} / {small[4] * 1e3:.1f} ms = {growth:.2f}"
    report("naming the rule, 512 / 128 KiB", figures, at_most(growth, 4))
