"""Real processes that share a store."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from scrapy_robots_ttl._rules.record import unpack
from tests.stores.test_in_a_crawl import opened
from tests.support.project import finish, wait_for
from tests.support.site import RULES, SILENCE, Reply, in_turn, paced

#: Makes each worker's clock wrong in its own way.
SKEW = """
import os, time
skew, real = float(os.environ.get("SKEW", 0)), time.time
time.time = lambda: real() + skew
"""


def start_workers(project, count, *args):
    return [
        project.start("crawl", "one", *args, "--logfile", f"{n}.log", env={"SKEW": str(n * 7200)})
        for n in range(count)
    ]


def test_four_workers_look_like_one_crawler_whatever_their_clocks_say(site, project, store_url):
    site.robots = Reply(paced(0.2), delay=3)
    (project.path / "proj" / "__init__.py").write_text(SKEW)
    project.spider([*site.urls("/", 5), *site.urls("/private", 5)], ROBOTS_TTL_STORE=store_url)
    assert [finish(worker).returncode for worker in start_workers(project, 4)] == [0] * 4
    assert len(site.robots_hits) == 1
    assert sorted(site.pages) == sorted([f"/{n}" for n in range(5)] * 4)
    assert min(site.gaps) >= 0.2
    assert site.most_in_flight == 1
    assert not any(
        "[scrapy_robots_ttl] WARNING" in log.read_text() for log in project.path.glob("*.log")
    )


def test_a_restart_fetches_nothing_within_the_ttl_and_hears_of_changes_after(
    site, project, store_url
):
    project.spider([site.url + "/1"], ROBOTS_TTL_STORE=store_url)
    project.run("crawl", "one")
    site.robots = "User-agent: *\nCrawl-delay: 1\nDisallow: /new\n"
    project.run("crawl", "one")
    assert len(site.robots_hits) == 1
    assert len(site.pages) == 2
    log = project.run("crawl", "one", "-s", "ROBOTS_TTL_SECONDS=0.1").stderr
    assert (
        'changed: added "Crawl-delay: 1" (line 2), "Disallow: /new" (line 3); '
        'removed "Disallow: /private" (line 2).'
    ) in log
    assert "'robots_ttl/rules_changed': 1" in log


@pytest.mark.parametrize(("lease", "pages", "fetches"), [("fetch", 2, 2), ("pace", 3, 1)])
def test_the_others_go_on_when_a_lease_s_holder_is_killed(
    site, project, store_url, lease, pages, fetches
):
    if lease == "fetch":
        site.robots = in_turn(SILENCE, RULES)
    else:
        site.robots, site.page = paced(0.2), in_turn(SILENCE, "fine")
    urls = [site.url + "/1", site.url + "/private"]
    project.spider(urls, ROBOTS_TTL_STORE=store_url, ROBOTS_TTL_TIMEOUT=100)
    (holder,) = start_workers(project, 1)
    wait_for(lambda: site.hits if lease == "fetch" else site.pages)
    before = len(site.hits)
    others = start_workers(project, 2)
    time.sleep(7)  # longer than a lease lasts unless it is renewed
    assert len(site.hits) == before
    holder.kill()
    assert [finish(worker).returncode for worker in others] == [0, 0]
    assert site.pages == ["/1"] * pages
    assert len(site.robots_hits) == fetches


WRITER = """
import itertools, os, sys, time
from scrapy_robots_ttl._rules.record import RobotsFile, Record, pack
from scrapy_robots_ttl.stores._open import open_store
store = open_store(sys.argv[1], None)
data = pack(Record("bot", 5.0, RobotsFile(os.urandom(500_000), "http://a/robots.txt", 200, 5.0)))
for n in itertools.count():
    store.put(f"key {n % 5}", data, 0, 1000)
    if n == 5:
        print(flush=True)
"""


def test_the_store_opens_whole_after_its_writer_is_killed(store_url):
    for pause in (0, 0.013, 0.05):
        with subprocess.Popen([sys.executable, "-c", WRITER, store_url], stdout=-1) as writer:
            writer.stdout.readline()
            time.sleep(pause)
            writer.kill()
        with opened(store_url) as store:
            records = [unpack(store.get(key)[0], time.time()) for key in store.keys()]  # noqa: SIM118
        assert [len(record.copy.body) for record in records] == [500_000] * 5
    if store_url.startswith("sqlite"):
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_two_workers_on_scrapy_redis_fetch_each_allowed_url_once(
    site, project, redis_server, store_url
):
    site.robots = paced(0.2)
    project.spider(
        [*site.urls("/", 25), *site.urls("/private", 5)],
        SCHEDULER="scrapy_redis.scheduler.Scheduler",
        DUPEFILTER_CLASS="scrapy_redis.dupefilter.RFPDupeFilter",
        SCHEDULER_PERSIST=True,
        REDIS_URL=redis_server.url,
        ROBOTS_TTL_STORE=store_url,
        CONCURRENT_REQUESTS=3,
    )
    assert [finish(worker).returncode for worker in start_workers(project, 2)] == [0, 0]
    assert sorted(site.pages) == sorted(f"/{n}" for n in range(25))
    assert min(site.gaps) >= 0.2
    assert len(site.robots_hits) == 1
    assert all("robots_ttl/paced" in log.read_text() for log in project.path.glob("*.log"))
