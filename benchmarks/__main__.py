import os
import platform
import sys

import scrapy

from . import broad, check, drift, fleet, jobdir, loopback, memory, pace, parse

BENCHMARKS = {
    "parse": parse.run,
    "check": check.run,
    "search": drift.search,
    "lists": drift.lists,
    "loopback": loopback.run,
    "purpose": loopback.purpose,
    "broad": broad.run,
    "neighbours": pace.neighbours,
    "backoff": pace.backoff,
    "gaps": pace.gaps,
    "fleet": fleet.run,
    "files": jobdir.files,
    "kept": jobdir.kept,
    "memory": memory.run,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark {unknown.pop()!r}; there are: {', '.join(BENCHMARKS)}")
print(
    f"Python {platform.python_version()}, Scrapy {scrapy.__version__}, "
    f"{os.cpu_count()} cores of {platform.machine()}"
)
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}", flush=True)
    BENCHMARKS[name]()
