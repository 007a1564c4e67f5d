"""What release 76a3cc9 stored opens whole. write_76a3cc9.py says how the files were made.

Where the files hold the time of their writing, it is moved to now, so the date does not matter.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
import redis
import scrapy

from scrapy_robots_ttl import Rule, decision_of
from tests.released.test_version_1 import restore, through
from tests.released.write import FOR_EVER
from tests.released.write_76a3cc9 import FOLDER, QUEUED, UNDER_WAY, in_meta, start_request
from tests.support.crawling import ADDON, crawl, logged
from tests.support.redis_server import on_redis
from tests.support.site import RULES

#: The runs that wrote the queues had fetched this one.
LEFT = [url for url in QUEUED if url != "http://slow.example/0"]
KEPT = [url for url in QUEUED if "down" in url]


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "files")


def assert_each_came_once_as_it_was(urls, site, run):
    assert sorted(hit.target for hit in site.page_hits) == sorted(urls)
    assert sorted(response.meta["mine"] for response in run.responses) == sorted(urls)
    for response in run.responses:
        assert response.meta["ours"] == in_meta()
        assert response.request.priority == start_request(response.url).priority
        assert not any("robots" in key for key in response.meta)
    assert run.stats["finish_reason"] == "finished"


@pytest.fixture(params=["sqlite", "redis"])
def store(request, files):
    now = time.time()
    if request.param == "redis":
        server = request.getfixturevalue("redis_server")
        restore(server, FOLDER / "redis-store.json")
        with redis.Redis.from_url(server.url) as client:
            for key in client.keys("robots_ttl:record:*"):
                client.hset(key, "written_at", now)
        return server.url
    with closing(sqlite3.connect(files / "store.sqlite3")) as db, db:
        (shift,) = db.execute("SELECT ? - max(written_at) FROM records", (now,)).fetchone()
        db.execute("UPDATE records SET written_at = written_at + ?", (shift,))
        for table in ("records", "notices"):
            db.execute(f"UPDATE {table} SET expires_at = expires_at + ?", (shift,))
    return f"sqlite:///{files}/store.sqlite3"


async def test_a_store_gives_its_rules_its_outage_and_its_pause(site, store):
    site.robots = RULES + "Disallow: /\n"
    reasons = {
        "http://open.example/private": "disallowed",
        "http://away.example/": "unavailable",
        "http://limiting.example/": "backoff",
    }
    urls = ["http://open.example/new", *reasons]
    run = await crawl(urls, through(site, ADDON | FOR_EVER), store=store, hold=0)
    assert [hit.target for hit in site.hits] == urls[:1]
    assert {error.decision.url: error.decision.reason for error in run.errors} == reasons


async def test_a_stopped_job_resumes(site, files, caplog):
    run = await crawl([], through(site, ADDON), JOBDIR=str(files / "stopped"))
    assert_each_came_once_as_it_was(LEFT, site, run)
    assert run.state == {"ours": in_meta()}
    assert logged(caplog, "WARNING") == []


async def test_a_killed_job_resumes_with_the_request_that_was_under_way(site, files):
    run = await crawl([], through(site, ADDON), JOBDIR=str(files / "killed"))
    assert_each_came_once_as_it_was([*LEFT, UNDER_WAY], site, run)


async def test_a_kept_start_request_that_is_yielded_again_is_fetched_once(site, files):
    class Again(scrapy.Spider):
        name, script_error = "recorder", None

        async def start(self):
            for url in KEPT:
                yield start_request(url)

        def parse(self, response):
            self.stats = self.crawler.stats.get_stats()

    await crawl([], through(site, ADDON), spider=Again, JOBDIR=str(files / "stopped"))
    assert sorted(hit.target for hit in site.page_hits if "down" in hit.target) == KEPT


async def test_a_redis_queue_gives_what_was_queued_kept_and_taken(site, redis_server, caplog):
    restore(redis_server, FOLDER / "redis-queue.json")
    with redis.Redis.from_url(redis_server.url) as client:
        # Its worker is long dead, and its hosts are due.
        for key in ("workers", "due"):
            key = f"recorder:requests:robots_ttl:v2:{key}"
            client.zadd(key, dict.fromkeys(client.zrangebyscore(key, 0, "(inf"), 0))
    run = await crawl([], through(site, ADDON), **on_redis(redis_server.url))
    assert_each_came_once_as_it_was(LEFT, site, run)
    assert logged(caplog, "ERROR") == []


async def test_the_http_cache_replays_a_page_with_its_decision(site, files):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(files / "httpcache")}
    run = await crawl(["http://open.example/open"], through(site, ADDON), **cache)
    assert site.hits == []
    (response,) = run.responses
    decision = decision_of(response)
    assert (decision.reason, decision.rule) == ("allowed", Rule(3, "Allow: /open", allow=True))
    assert decision.source == "http://open.example/robots.txt"
    assert "X-Robots-Ttl-Decision" not in response.headers


def robots(project, command):
    done = project.run("robots", command, FOLDER / "audit.jsonl", "--format", "json")
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_the_audit_log_verifies(project):
    expected = {"findings": [], "decisions": 11, "files": 5, "not_replayed": 0, "pace_unknown": 0}
    verified = robots(project, "verify")
    assert {key: verified[key] for key in expected} == expected


def test_the_audit_log_is_reported(project):
    sites = {site["origin"]: site for site in robots(project, "report")["sites"]}
    counts = {
        origin: (site["sent"], site["refused"], site["withheld"]) for origin, site in sites.items()
    }
    assert counts == {
        "http://changing.example": (1, 1, 0),
        "http://open.example": (0, 1, 0),
        "http://paced.example": (3, 0, 0),
        "http://reserving.example": (1, 1, 1),
        "http://limiting.example": (1, 1, 0),
    }
    paced = sites["http://paced.example"]
    assert (paced["pace"], paced["too_fast"], paced["statuses"]) == (0.2, 0, {"200": 3})
    assert len(sites["http://limiting.example"]["pauses"]) == 1
    (change,) = sites["http://changing.example"]["changes"]
    assert [rule["text"] for rule in change["added"]] == ["Disallow: /book"]
