"""A pause outlasts the run that was given it, and can be seen and lifted."""

import json
import re
import signal
import time
from datetime import datetime

import pytest

from tests.support.crawling import crawl, http_cache, sleep
from tests.support.project import finish, wait_for
from tests.support.site import RULES, in_turn, paced, status

UNTIL = r"until \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"


@pytest.mark.parametrize("store", ["default", "redis"])
def test_the_commands_agree_with_the_crawl_and_lift_the_pause(sites, project, request, store):
    if store == "redis":
        project.configure(ROBOTS_TTL_STORE=request.getfixturevalue("redis_server").url)
    site, other = sites(paced(0.05)), sites()
    site.page = in_turn(status(429, Retry_After=86400), "fine")
    other.page = status(429, Retry_After=86400)
    project.spider([site.url + "/1", other.url + "/1"])
    assert re.search(f"paused for 86400 s, {UNTIL}", project.run("crawl", "one").stderr)

    log = project.run("crawl", "one").stderr
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/1"]
    assert re.search(f"WARNING: {site.url}/1 is refused .* {UNTIL}; `scrapy robots cache", log)
    check = project.run("robots", "check", site.url + "/1", site.url + "/private", "--format=json")
    assert [d["reason"] for d in json.loads(check.stdout)["decisions"]] == ["backoff", "disallowed"]
    assert check.returncode == 8
    assert re.search(UNTIL, check.stderr)
    assert re.search(
        f"{site.host} is paused .* {UNTIL}", project.run("robots", "cache", "list").stdout
    )

    cleared = project.run("robots", "cache", "clear", site.url).stdout
    assert f"The pause of {site.host} is lifted." in cleared
    listed = json.loads(project.run("robots", "cache", "list", "--format=json").stdout)
    (pause,) = listed["pauses"]
    assert pause["name"] == other.host
    assert 86000 < datetime.fromisoformat(pause["until"]).timestamp() - time.time() < 86400
    assert project.run("robots", "check", site.url + "/1").returncode == 0
    project.run("crawl", "one")
    assert (site.pages, other.pages) == (["/1", "/1"], ["/1"])


def test_so_it_is_with_a_pause_that_robots_txt_asks_for(site, project):
    site.robots = in_turn(status(429, Retry_After=86400), RULES)
    project.spider([site.url + "/1"])
    for _ in range(2):
        assert re.search(f"not tried again {UNTIL}", project.run("crawl", "one").stderr)
    assert project.run("robots", "check", site.url + "/1").returncode == 8
    assert len(site.hits) == 1
    listed = project.run("robots", "cache", "list").stdout
    assert re.search(f"{site.url}/robots.txt is paused .* {UNTIL}", listed)
    assert "is lifted" in project.run("robots", "cache", "clear", site.url).stdout
    project.run("crawl", "one")
    assert site.pages == ["/1"]


@pytest.mark.parametrize("seconds", [200, 86400], ids=["waited for", "kept"])
def test_a_running_crawl_goes_on_when_its_pause_is_lifted(sites, project, seconds):
    site, slow = sites(), sites(paced(0.1))
    site.page = in_turn(status(429, Retry_After=seconds), "fine")
    project.spider([site.url + "/1", *slow.urls("/", 500)], ROBOTS_TTL_KEEP=["unavailable"])
    run = project.start("crawl", "one", "-s", "JOBDIR=job")
    wait_for(lambda: len(slow.pages) > 3 and site.pages)
    assert site.pages == ["/1"]
    project.run("robots", "cache", "clear")
    wait_for(lambda: site.pages == ["/1", "/1"])
    run.send_signal(signal.SIGINT)
    assert f"The pause of {site.host} has been lifted." in finish(run).stderr


async def test_the_end_of_a_long_pause_is_waited_for(site, store_url):
    site.page = in_turn(status(429, Retry_After=2), "fine")
    await crawl([site.url + "/1"], store=store_url, max_delay=1.5)
    await sleep(0.6)
    await crawl([site.url + "/2"], store=store_url, max_delay=1.5)
    assert site.pages == ["/1", "/2"]
    assert site.gaps[0] >= 2


async def test_a_crawl_that_takes_no_pauses_is_not_held_up_by_another_s(site, store_url):
    site.robots, site.page = paced(0.05), in_turn(status(429, Retry_After=86400), "fine")
    await crawl([site.url + "/1"], store=store_url)
    await crawl([site.url + "/2"], store=store_url, backoff="off")
    assert site.pages == ["/1", "/2"]


@pytest.mark.parametrize("seconds", [200, 86400])
async def test_a_stored_pause_does_not_hold_up_a_replay(site, tmp_path, seconds):
    settings = {"store": f"sqlite:///{tmp_path}/store.db", **http_cache(tmp_path)}
    await crawl(site.urls("/", 5), **settings)
    site.page = status(429, Retry_After=seconds)
    await crawl([site.url + "/new"], RETRY_ENABLED=False, **settings)
    replay = await crawl(site.urls("/", 5), **settings)
    await crawl([site.url + "/not-cached"], CLOSESPIDER_TIMEOUT=0.3, **settings)
    assert len(replay.responses) == 5
    assert len(site.pages) == 6
