"""Writes the files in version-1/. Run it with that release first on the path:

    mkdir /tmp/v1 && git archive 2cf9737 scrapy_robots_ttl | tar -x -C /tmp/v1
    PYTHONPATH=/tmp/v1:. python tests/released/write.py

The sites are reached through a loopback proxy, so that no file holds a port number.
"""

import base64
import json
import tempfile
from pathlib import Path

import redis
import scrapy
from scrapy.crawler import AsyncCrawlerProcess

from tests.support.crawling import ADDON, BASE
from tests.support.redis_server import RedisServer, on_redis
from tests.support.site import RULES, SILENCE, Site, paced

FOLDER = Path(__file__).with_name("version-1")
ROBOTS = {"open.example": RULES, "slow.example": paced(200), "silent.example": SILENCE}
URLS = [f"http://{host}/{n}" for host in ROBOTS for n in range(4)]
#: Or the records would expire in the repository.
FOR_EVER = {"ROBOTS_TTL_SECONDS": 1e10}


class ViaProxy:
    def __init__(self, proxy):
        self.proxy = proxy

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings["TEST_PROXY"])

    def process_request(self, request):
        request.meta["proxy"] = self.proxy


def via(proxy):
    return {"TEST_PROXY": proxy.url, "DOWNLOADER_MIDDLEWARES": {ViaProxy: 10}}


class Writer(scrapy.Spider):
    name = "recorder"

    async def start(self):
        for url in [*URLS, "http://open.example/private"]:
            yield scrapy.Request(url, meta={"mine": url})

    def parse(self, response):
        pass


def dump(url, without=b":lease:"):
    """The commands that restore Redis, but for the keys that have *without* in their name."""
    with redis.Redis.from_url(url) as client:

        def scored(key):
            pairs = client.zrange(key, 0, -1, withscores=True)
            return [part for member, score in pairs for part in (b"%r" % score, member)]

        def entries(key):
            ((_, fields),) = client.xrange(key)
            return [b"*", *sum(fields.items(), ())]

        read = {
            b"string": lambda key: ["SET", key, client.get(key)],
            b"hash": lambda key: ["HSET", key, *sum(client.hgetall(key).items(), ())],
            b"set": lambda key: ["SADD", key, *client.smembers(key)],
            b"zset": lambda key: ["ZADD", key, *scored(key)],
            b"stream": lambda key: ["XADD", key, *entries(key)],
        }
        keys = sorted(key for key in client.scan_iter() if without not in key)
        commands = [read[client.type(key)](key) for key in keys]
    return [[name, *(base64.b64encode(part).decode() for part in rest)] for name, *rest in commands]


def main():
    FOLDER.mkdir()
    proxy, server = Site("127.0.0.1"), RedisServer(tempfile.mkdtemp())
    proxy.robots = lambda hit: ROBOTS[hit.headers["Host"]]
    common = {**BASE, **ADDON, **FOR_EVER, **via(proxy), "CLOSESPIDER_TIMEOUT": 2}
    local = {
        "JOBDIR": str(FOLDER / "job"),
        "ROBOTS_TTL_STORE": f"sqlite:///{FOLDER}/store.sqlite3",
        "ROBOTS_TTL_AUDIT_LOG": str(FOLDER / "audit.jsonl"),
    }
    fleet = {**on_redis(server.url, queue=None), "ROBOTS_TTL_STORE": server.url}
    process = AsyncCrawlerProcess(common)
    for settings in (local, fleet):
        process.crawl(type("Writer", (Writer,), {"custom_settings": settings}))
    process.start()
    (FOLDER / "redis.json").write_text(json.dumps(dump(server.url), indent=1) + "\n")
    server.stop()


if __name__ == "__main__":
    main()
