"""Measures what obeying costs, against stock Scrapy in the same run."""

import argparse
import os
import platform
import queue
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import scrapy

from . import broad, loopback, memory, parse, share
from .harness import REAL_FILES

#: By name: what runs one round, and the number of rounds. The longest start first.
BENCHMARKS = {
    "memory": (memory.one_round, 1),
    "broad": (broad.one_round, 2),
    "loopback": (loopback.one_round, 5),
    "purpose": (loopback.purpose_round, 3),
    "parse": (parse.one_round, 5),
    "share": (share.one_round, 3),
}
#: The figure that a round gives, its row, and its target.
ROWS = [
    ("loopback", "CPU for a page on loopback", "at most", 1.04),
    ("rate", "Rate on 10,000 hosts, against ScrapyPriorityQueue", "at least", 0.95),
    ("growth", "A page's cost at 10,000 hosts against 1,000", "at most", 1.10),
    ("slow", "Fast hosts' share beside slow ones", "at least", 0.95),
    ("silent", "Fast hosts' share beside silent ones", "at least", 0.95),
    ("failing", "Fast hosts' share beside failing ones", "at least", 0.95),
    ("memory", "Memory at 100,000 origins", "at most", 0.08),
    ("parse", "512 KiB of rules: parse and first check", "at most", 1.0),
    ("check", "512 KiB of rules: a later check", "at most", 0.25),
    ("loopback store", 'Default store against "memory": CPU on loopback', "at most", 1.0),
    ("broad store", 'Default store against "memory": rate on 10,000 hosts', "at least", 0.97),
    ("purpose", "A purpose against none: CPU for a page of 100 KB", "at most", 1.05),
]


def arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--rounds", type=int, help="of each benchmark")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the work, for a trial")
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {unknown.pop()!r}; there are: {', '.join(BENCHMARKS)}")
    return args


def measure(rounds, scale):
    """Each figure's values, from a round of each name in *rounds*."""
    figures = defaultdict(list)
    free_cores = queue.Queue()
    for core in os.sched_getaffinity(0):
        free_cores.put(core)

    def run(name):
        core, began = free_cores.get(), time.monotonic()
        try:
            ratios, remark = BENCHMARKS[name][0](core, scale)
        finally:
            free_cores.put(core)
        print(f"{name}, {time.monotonic() - began:.0f} s: {remark}", file=sys.stderr, flush=True)
        for figure, ratio in ratios.items():
            figures[figure].append(ratio)

    # The share is measured by the clock, so it needs the machine to itself.
    with ThreadPoolExecutor(free_cores.qsize()) as pool:
        list(pool.map(run, [name for name in rounds if name != "share"]))
    for _ in range(rounds.count("share")):
        run("share")
    return figures


def print_table(figures):
    print("\n| Against stock in the same run | Median | Range | Rounds | Target |")
    print("|---|---|---|---|---|")
    for figure, title, bound, target in ROWS:
        if values := figures.get(figure):
            median = round(statistics.median(values), 2)
            is_met = median <= target if bound == "at most" else median >= target
            verdict = f"{bound} {target:.2f}: {'met' if is_met else 'MISSED'}"
            spread = f"{min(values):.2f} to {max(values):.2f}"
            print(f"| {title} | {median:.2f} | {spread} | {len(values)} | {verdict} |")


def main():
    args = arguments()
    cores = f"{len(os.sched_getaffinity(0))} cores of {platform.machine()}"
    print(f"Python {platform.python_version()}, Scrapy {scrapy.__version__}, {cores}", flush=True)
    if not REAL_FILES.exists():
        print("../shared/data is missing, so broad and memory read generated files.", flush=True)
    if args.scale != 1:
        print(f"A trial at {args.scale} of the sizes that the rows name.", flush=True)
    rounds = [
        name
        for name, (_, count) in BENCHMARKS.items()
        if name in (args.names or BENCHMARKS)
        for _ in range(args.rounds or count)
    ]
    print_table(measure(rounds, args.scale))


if __name__ == "__main__":
    main()
