"""Real worker processes that die. A request is done only when its results are safe."""

import json
import os
import signal

import pytest

from tests.support.crawling import Recorder, crawl, links, logged
from tests.support.project import finish, wait_for
from tests.support.site import RULES, SILENCE, Reply, in_turn, paced

PREFIX = "one:requests:robots_ttl:v2:"
SPIDER = """
import os, signal, scrapy, scrapy_redis.scheduler

def die():
    os.kill(os.getpid(), signal.SIGKILL)

class Spider(scrapy.Spider):
    name = "one"
    seed = die_before_push_of = ""

    async def start(self):
        scheduler = self.crawler.engine._slot.scheduler
        push = scheduler.queue.push
        if self.die_before_push_of:
            scheduler.queue.push = lambda r: die() if r.url == self.die_before_push_of else push(r)
        for url in self.seed.split():
            yield scrapy.Request(url)

    def parse(self, response):
        if "fatal" in response.url:
            die()
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


class Workers:
    def __init__(self, project, client):
        self.project, self.client = project, client

    def start(self, *urls, **arguments):
        # Any earlier worker is dead, and this one need not wait for its lease to end.
        for name in self.client.zrangebyscore(PREFIX + "workers", 0, "(inf"):
            self.client.zadd(PREFIX + "workers", {name: 0})
        options = [f"-a{name}={value}" for name, value in arguments.items()]
        return self.project.start("crawl", "one", f"-aseed={' '.join(urls)}", *options)

    def run(self, *urls, **arguments):
        return finish(self.start(*urls, **arguments))

    @property
    def items(self):
        lines = (self.project.path / "items.jsonl").read_text().splitlines()
        return [json.loads(line)["url"] for line in lines]


@pytest.fixture
def workers(project, fleet, client):
    feeds = {"items.jsonl": {"format": "jsonlines"}}
    project.configure(**{**fleet, "ROBOTS_TTL_STORE": None}, FEEDS=feeds, ROBOTS_TTL_TIMEOUT=100)
    (project.path / "proj" / "spiders" / "one.py").write_text(SPIDER)
    return Workers(project, client)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
def test_a_stopped_worker_loses_no_request_and_no_item(sites, workers, client, how):
    served, flying, unread = sites(), sites(paced(0.05)), sites(in_turn(SILENCE, RULES))
    flying.page = in_turn(Reply(delay=600 if how is signal.SIGKILL else 1), "fine")
    urls = [*flying.urls("/", 3), *unread.urls("/", 3), *served.urls("/", 3)]
    first = workers.start(*urls)
    wait_for(lambda: flying.pages and unread.hits and len(served.pages) == 3)
    wait_for(lambda: sum(map(client.hlen, client.keys(PREFIX + "taken:*"))) <= 2)
    first.send_signal(how)
    finish(first)
    # No help for this one: it must wait until the first counts as dead.
    assert workers.project.run("crawl", "one").returncode == 0
    assert sorted(workers.items) == sorted(urls)
    assert len(served.pages) == len(unread.pages) == 3
    assert len(flying.pages) == 3 + (how is signal.SIGKILL)


def test_a_link_is_not_lost_to_a_kill_between_the_duplicates_filter_and_the_queue(site, workers):
    site.routes["/"] = links("/0", "/1", "/2")
    assert workers.run(site.url + "/", die_before_push_of=site.url + "/1").returncode < 0
    workers.run()
    assert sorted(site.pages) == ["/", "/", "/0", "/1", "/2"]


def test_a_page_that_kills_three_workers_is_given_up_and_its_neighbours_are_not(site, workers):
    """The neighbours are under way whenever it kills a worker, unless they are kept apart."""
    site.routes = {
        "/": links("/first", "/a", "/fatal", "/b"),
        "/first": "It goes alone, while the host is not known to have no pace.",
        "/fatal": Reply(delay=0.15),
    }
    site.page = Reply(delay=1)
    runs = [workers.run(site.url + "/") for _ in range(4)]
    assert [run.returncode for run in runs[:3]] == [-signal.SIGKILL] * 3
    assert "'robots_ttl/lost/given_up': 1," in runs[-1].stderr
    assert site.pages.count("/fatal") == 3
    assert site.pages.count("/a") == site.pages.count("/b") == 3
    assert set(workers.items) == {site.url + path for path in ("/", "/first", "/a", "/b")}
    (error,) = [line for line in runs[-1].stderr.splitlines() if "ERROR:" in line]
    assert f"{site.url}/fatal is given up, and lost: 3 workers have died" in error
    assert not workers.client.exists(PREFIX + "deaths")


def test_half_a_line_that_an_earlier_worker_left_spoils_no_item(site, workers):
    feed = workers.project.path / "items.jsonl"
    feed.write_text('{"url": "ht')
    workers.run(site.url + "/page")
    assert feed.read_text().splitlines() == ['{"url": "ht', json.dumps({"url": site.url + "/page"})]


def test_our_command_fails_when_redis_has_lost_its_data(site, workers, client):
    site.robots = paced(100)
    worker = workers.start(*site.urls("/", 3))
    wait_for(lambda: site.pages)
    client.flushall()
    run = finish(worker)
    assert run.returncode == 1
    assert "has lost data" in run.stderr


def test_what_a_dead_worker_held_for_a_full_redis_is_named(site, workers, client):
    client.config_set("maxmemory", 1)
    first = workers.start(site.url)
    wait_for(lambda: client.exists(PREFIX + "unstored"))
    first.kill()
    finish(first)
    client.config_set("maxmemory", 0)
    log = workers.run().stderr
    assert "died while Redis was full. Requests lost: about 1," in log
    assert "'robots_ttl/lost/given_up': 1," in log


@pytest.mark.logs_errors
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
async def test_pages_whose_items_cannot_be_written_go_back_to_the_queue(site, fleet, caplog):
    class Items(Recorder):
        def parse(self, response):
            super().parse(response)
            yield {"url": response.url}

    feeds = {"/dev/full": {"format": "jsonlines"}}
    first = await crawl(site.urls("/", 3), spider=Items, FEEDS=feeds, **fleet)
    assert first.stats["finish_reason"] == "robots_job_failed"
    assert "A feed cannot be written" in logged(caplog, "ERROR")[0]
    second = await crawl([], spider=Items, **fleet)
    assert {response.url for response in second.responses} == set(site.urls("/", 3))
