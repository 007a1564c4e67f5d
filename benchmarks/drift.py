"""The witness search on real and hostile files, and the commands on a million URLs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from scrapy.robotstxt import ProtegoRobotParser

from scrapy_robots_ttl import Surface
from scrapy_robots_ttl._robotstxt.groups import Group
from scrapy_robots_ttl._surfaces.drift import examine
from scrapy_robots_ttl._surfaces.registry import Registry
from tests.support.hostile import HOSTILE
from tests.support.learning import learned_under, real_runs, second_run
from tests.support.site import RULES, Site
from tests.support.urls import shop_urls

from .harness import REAL_FILES, at_most, report, robots_files, together

SITE, URLS = "http://shop.invalid", 1_000_000
TEMPLATES = [
    *(f"/{word}/{{id:int}}" for word in ("book", "product", "item", "user", "node", "p")),
    *(f"/{word}/{{name:slug}}" for word in ("tag", "category", "author", "blog", "wiki")),
    *(f"/{word}?page={{n:int}}" for word in ("list", "search", "forum")),
    "/news/{year:int}/{month:int}/{name:slug}.html",
    "/{lang:en|de|fr}/shop/{id:int}",
    "/api/v{n:int}/items/{id:int}.json",
    "/images/{id:int}-{name:slug}.jpg",
    "/index.php?title={name:slug}&action={a:view|edit}",
    "/{name:slug}",
]


def timed(registry, group):
    start = time.process_time()
    found = [examine(registry, surface, SITE, group) for surface in registry]
    return time.process_time() - start, sum(not is_proven for _, is_proven in found)


def stock_parse(body):
    start = time.process_time()
    ProtegoRobotParser(body, None)
    return time.process_time() - start


def search():
    registry = Registry([Surface(f"s{n}", template) for n, template in enumerate(TEMPLATES)])
    first, again, unproven = [], [], 0
    for body in robots_files():
        group = Group(body, "bot")
        seconds, count = timed(registry, group)
        first.append(seconds * 1e3)
        unproven += count
        again.append(timed(registry, group)[0] * 1e3)
    median, stock = (
        statistics.median(first),
        statistics.median(map(stock_parse, robots_files())) * 1e3,
    )
    report(
        f"20 typed surfaces, {len(first):,} files: median", f"{median:.2f} ms", at_most(median, 2)
    )
    report("  / stock's parse of a file", f"{median / stock:.1f}")
    report("  slowest", f"{max(first):.0f} ms", at_most(max(first), 1000))
    report(
        "  median for an unchanged file; surfaces not proven",
        f"{statistics.median(again):.3f} ms; {unproven}",
    )
    books = Registry([Surface(f"s{n}", f"/book/{{id:int}}{'0' * n}") for n in range(20)])
    for name, body in HOSTILE.items():
        seconds, count = timed(books, Group(body, "bot"))
        report(
            f"hostile file, {name}: time, not proven",
            f"{seconds:.2f} s, {count}",
            at_most(seconds, 1),
        )


def learning():
    if not REAL_FILES.exists():
        report("skipped", "the real files are not in ../shared/data")
        return
    alarms, surfaces, seconds = Counter(), [], []
    for group, urls in real_runs(REAL_FILES):
        start = time.process_time()
        found = learned_under(group, urls)
        seconds.append(time.process_time() - start)
        surfaces += [one.surface for one in found]
        run = second_run(found, group, urls)
        alarms.update(what for what, cases in vars(run).items() if cases)
    report(f"{len(seconds):,} files: surfaces learned", f"{len(surfaces):,}")
    lengths = [len(surface.accept) for surface in surfaces if surface.accept]
    report(
        "  with accept; its median and greatest length",
        f"{len(lengths):,}; {statistics.median(lengths):.0f}, {max(lengths)}",
    )
    report("  declared disallowed", f"{sum(not surface.allowed for surface in surfaces):,}")
    report("  time: median, slowest", f"{statistics.median(seconds):.2f} s, {max(seconds):.1f} s")
    for what, words in (
        ("drifted", "a surface drifts"),
        ("unproven", "a surface cannot be checked"),
        ("refused_on_a_surface", "a refused request counts as drift"),
        ("lost", "an allowed URL is refused"),
        ("overlapped", "--fail-on overlap fails"),
    ):
        report(f"second run, files where {words}", alarms[what], at_most(alarms[what], 0))


def measured(command, folder, code):
    start = time.monotonic()
    arguments = [sys.executable, "-m", "scrapy", "robots", *command, "urls"]
    process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code
    return time.monotonic() - start, usage.ru_maxrss / 1024


def lists():
    robots = RULES + "Disallow: /book/\nDisallow: /*?page=\nDisallow: /news/20*.html$\n"
    with tempfile.TemporaryDirectory() as folder, closing(Site("127.0.0.1", robots)) as site:
        with Path(folder, "urls").open("w") as file:
            file.writelines(url + "\n" for url in shop_urls(site.url, URLS, seed=1))
        for command, code in ((["surfaces"], 0), (["drift", "--urls"], 6)):
            # From a new process: a child's peak memory starts at its parent's size.
            ((seconds, mib),) = together((measured, command, folder, code))
            report(
                f"{' '.join(command)}, {URLS:,} URLs: time",
                f"{seconds:.0f} s",
                at_most(seconds, 60),
            )
            report("  peak memory", f"{mib:.0f} MiB", at_most(mib, 200))
