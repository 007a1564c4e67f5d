"""Writes the files in 76a3cc9/: all that that release stores.

    mkdir /tmp/v3 && git archive 76a3cc9 scrapy_robots_ttl | tar -x -C /tmp/v3
    PYTHONPATH=/tmp/v3:. python tests/released/write_76a3cc9.py

The sites are reached through a loopback proxy, so that no file holds a port number.
"""

import json
import multiprocessing
import os
import pickle
import signal
import tempfile
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.asyncio import call_later

from scrapy_robots_ttl import RobotsTxt, Surface, decision_of, waiting
from tests.released.write import FOR_EVER, dump, via
from tests.support.crawling import ADDON, BASE, Recorder, sleep
from tests.support.redis_server import RedisServer, on_redis
from tests.support.site import RULES, SILENCE, Reply, Site, in_turn, paced, status

FOLDER = Path(__file__).with_name("76a3cc9")
BOOK = Surface(
    "book",
    "http://changing.example/book/{id:int}",
    example={"id": 7},
    accept=["Disallow: /book/0"],
)
ROBOTS = {
    "open.example": RULES + "Allow: /open\n",
    "reserving.example": RULES + "Content-Usage: /essays train-ai=n\n",
    "paced.example": paced(0.2),
    "limiting.example": RULES,
    "away.example": status(503, Retry_After=3600),
    "down.example": status(503),
    "slow.example": paced(200),
    "silent.example": SILENCE,
    "hanging.example": RULES,
}
PAGES = {
    "/tagged": Reply("A page", headers={"X-Robots-Tag": "noai"}),
    "/busy": status(429, Retry_After=3600),
    "/hangs": SILENCE,
}
QUEUED = [f"http://{host}.example/{n}" for host in ("down", "slow", "silent") for n in range(2)]
UNDER_WAY = "http://hanging.example/hangs"


def in_meta():
    objects = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    return [objects[name] for name in ("decision", "drift", "change", "waiting")]


def start_request(url):
    meta = {"mine": url, "ours": in_meta()}
    return scrapy.Request(url, meta=meta, priority=int(url.endswith("1")), dont_filter=True)


async def gather_objects(spider):
    await spider.get("http://changing.example/book/1")
    await sleep(0.6)
    await spider.get("http://changing.example/book/2")
    await spider.get("http://away.example/")
    await spider.get("http://slow.example/0")
    spider.crawler.engine.crawl(scrapy.Request("http://slow.example/1"))
    await sleep(0.1)
    robots = RobotsTxt(b"User-agent: *\nDisallow: /*.pdf$\nCrawl-delay: 1\nContent-Signal: a=no\n")
    objects = {
        "surface": BOOK,
        "decision": decision_of(spider.responses[0]),
        "rule": spider.errors[0].decision.rule,
        "drift": spider.events["surface_drifted"][0],
        "change": spider.events["rules_changed"][0],
        "waiting": waiting(spider.crawler),
        "result": robots.check("/a.pdf", "acmebot"),
        "robots": robots,
        "disallowed": spider.errors[0],
        "unavailable": spider.errors[1],
    }
    (FOLDER / "objects.pickle").write_bytes(pickle.dumps(objects, protocol=4))


async def fill_store(spider):
    await spider.get("http://open.example/", "http://away.example/", "http://limiting.example/busy")
    await sleep(0.5)  # a notice is posted in the background


async def fill_log(spider):
    await spider.get("http://changing.example/book/1", "http://open.example/private")
    await spider.get(*(f"http://paced.example/{n}" for n in range(3)))
    await sleep(0.6)
    await spider.get("http://changing.example/book/2")
    await spider.get("http://reserving.example/essays/1", "http://reserving.example/tagged")
    await spider.get("http://limiting.example/busy")


class Queuer(scrapy.Spider):
    name = "recorder"
    is_killed = False

    async def start(self):
        if self.is_killed:
            call_later(1.5, os.kill, os.getpid(), signal.SIGKILL)
        self.state = {"ours": in_meta()}
        for url in self.urls:
            yield start_request(url)

    def parse(self, response):
        pass


def crawl(settings, spider, arguments):
    os.chdir(FOLDER)
    process = AsyncCrawlerProcess(settings)
    process.crawl(spider, **arguments)
    process.start()


def run(settings, spider=Recorder, **arguments):
    proxy = Site("127.0.0.1", lambda hit: ROBOTS[hit.headers["Host"]])
    proxy.routes = PAGES
    ROBOTS["changing.example"] = in_turn(RULES, RULES + "Disallow: /book\n")
    common = {**BASE, **ADDON, **via(proxy), "ROBOTS_TTL_HOLD": 0, "LOG_LEVEL": "WARNING"}
    settings = {**common, "CLOSESPIDER_TIMEOUT": 3, "DOWNLOAD_TIMEOUT": 5, **settings}
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=crawl, args=(settings, spider, arguments))
    process.start()
    process.join()
    proxy.close()


def write_redis(name, without, settings, spider=Recorder, **arguments):
    server = RedisServer(tempfile.mkdtemp())
    run(settings(server.url), spider, **arguments)
    (FOLDER / name).write_text(json.dumps(dump(server.url, without), indent=1) + "\n")
    server.stop()


def main():
    FOLDER.mkdir()
    changing = {"ROBOTS_TTL_SECONDS": 0.5, "ROBOTS_TTL_SURFACES": [BOOK]}
    run(changing, work=gather_objects)
    logged = {"ROBOTS_TTL_PURPOSE": "ai-train", "ROBOTS_TTL_AUDIT_LOG": "audit.jsonl"}
    run(changing | logged, work=fill_log)
    cached = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(FOLDER / "httpcache")}
    run(cached, work=["http://open.example/open"])

    def stored(url):
        return {**FOR_EVER, "ROBOTS_TTL_STORE": url}

    run(stored("sqlite:///store.sqlite3"), work=fill_store)
    write_redis("redis-store.json", b":lease:", stored, work=fill_store)

    keeping = {"ROBOTS_TTL_KEEP": ["unavailable"]}
    run({**keeping, "JOBDIR": "stopped"}, Queuer, urls=QUEUED)
    run({**keeping, "JOBDIR": "killed"}, Queuer, urls=[*QUEUED, UNDER_WAY], is_killed=True)
    (FOLDER / "killed/requests.queue/robots-ttl.sqlite3-shm").unlink(missing_ok=True)
    # The hosts' pace is left out, since it expires.
    fleet = {"urls": QUEUED, "is_killed": True}
    write_redis("redis-queue.json", b":host:", lambda url: keeping | on_redis(url), Queuer, **fleet)


if __name__ == "__main__":
    main()
