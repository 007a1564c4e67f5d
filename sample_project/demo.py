"""Start the bookshop, crawl it twice with the real `scrapy` command, and show what happened."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from shop import Shop

SETTINGS = {"LOG_FORMAT": "%(name)s %(levelname)s: %(message)s", "LOG_LEVEL": "DEBUG"}
KEPT = 75


def main():
    shop = Shop(port=0, change_after=4)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as job:
        print(f"The bookshop is at {shop.url}. After four pages it disallows /reviews/.")
        first = crawl(shop, job)
        shop.change_after = None
        print("\nThe shop opens its reviews again, and the same job runs once more.")
        second = crawl(shop, job)
    return 0 if (first, second) == (KEPT, 0) else 1


def crawl(shop, job):
    print("$ scrapy crawl catalogue -s JOBDIR=job -s ROBOTS_TTL_KEEP=drift\n", flush=True)
    settings = {**SETTINGS, "JOBDIR": job, "ROBOTS_TTL_KEEP": "drift"}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    before = len(shop.served)
    with subprocess.Popen(
        [sys.executable, "-m", "scrapy", "crawl", "catalogue", *options],
        cwd=Path(__file__).parent,
        env={**os.environ, "SHOP_URL": shop.url},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        show(process.stderr)
    print(f"\nExit code {process.returncode}. The shop served: {' '.join(shop.served[before:])}")
    return process.returncode


def show(log):
    """The items and this package's lines. Scrapy's start-up and stats would bury the story."""
    wanted = False
    for line in log:
        name, _, rest = line.partition(" ")
        if name.startswith(("scrapy", "asyncio", "py.warnings")):
            wanted = name == "scrapy_robots_ttl" or rest.startswith(("ERROR", "CRITICAL"))
            line = rest
        elif line.startswith("{'title'"):
            print("  scraped", line, end="", flush=True)
        if wanted:
            print(line, end="", flush=True)


if __name__ == "__main__":
    sys.exit(main())
