"""Start the bookshop, crawl it with the real `scrapy` command, and show what happened."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from shop import Shop

SETTINGS = {"LOG_FORMAT": "%(name)s %(levelname)s: %(message)s"}


def main():
    shop = Shop(port=0, change_after=4)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    print(f"The bookshop is at {shop.url}. After four pages it disallows /reviews/.")
    print("$ scrapy crawl catalogue   (the items, and this package's log lines)\n", flush=True)
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    with subprocess.Popen(
        [sys.executable, "-m", "scrapy", "crawl", "catalogue", *settings, "-L", "DEBUG"],
        cwd=Path(__file__).parent,
        env={**os.environ, "SHOP_URL": shop.url},
        stderr=subprocess.PIPE,
        text=True,
    ) as crawl:
        show(crawl.stderr)
    print(f"\nThe shop was asked for {len(shop.served)} pages: {' '.join(shop.served)}")
    return crawl.returncode


def show(log):
    """Leave out Scrapy's start-up lines and stats, which would bury the story."""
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
