"""Requests that have passed the middleware, and that Scrapy's download slot still keeps."""

import json

import pytest

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable
from tests.support.crawling import crawl, with_middleware
from tests.support.site import RULES, Reply, in_turn, paced, status

#: The shape of a new project's settings, only quicker.
SLOT = {
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "DOWNLOAD_DELAY": 0.1,
    "seconds": 0.5,
}


def pages_by_fetch(site):
    """The pages after each fetch of robots.txt, as their delays after it."""
    groups = []
    for hit in site.hits:
        if hit.path == "/robots.txt":
            fetched_at = hit.time
            groups.append([])
        else:
            groups[-1].append(hit.time - fetched_at)
    return groups


async def test_they_are_judged_by_the_rules_in_force_when_they_leave(site, setup, tmp_path):
    site.robots = in_turn(RULES, "User-agent: *\nDisallow: /\n")
    log = tmp_path / "audit.jsonl"
    run = await crawl(site.urls("/", 15), setup, **SLOT, audit_log=log)
    sent = len(site.pages)
    assert sent == len(pages_by_fetch(site)[0]) < 11
    assert [type(error) for error in run.errors] == [RobotsDisallowed] * (15 - sent)
    assert run.stats["robots_ttl/allowed"] == sent
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    verdicts = [line["allowed"] for line in lines if line["type"] == "decision"]
    assert verdicts == [True] * sent + [False] * (15 - sent)


@pytest.mark.parametrize("seconds", [0.5, 0.05])
async def test_each_goes_once_however_often_the_rules_run_out(site, setup, seconds):
    run = await crawl(site.urls("/", 15), setup, **{**SLOT, "seconds": seconds})
    assert sorted(site.pages) == sorted(f"/{n}" for n in range(15))
    assert len(site.robots_hits) > 1
    assert run.stats["robots_ttl/allowed"] == 15


async def test_a_new_crawl_delay_holds_for_them(site, setup):
    site.robots = in_turn(RULES, paced(0.3))
    run = await crawl(site.urls("/", 12), setup, **SLOT)
    before = len(pages_by_fetch(site)[0])
    assert len(site.pages) == 12
    assert min(site.gaps[max(before - 1, 0) :]) >= 0.3
    assert not any(key.startswith("_robots") for r in run.responses for key in r.meta)


@pytest.mark.parametrize("recovers", [True, False])
async def test_they_are_held_through_an_outage(site, setup, recovers):
    site.robots = in_turn(RULES, status(503), RULES if recovers else status(503))
    run = await crawl(site.urls("/", 12), setup, **SLOT, failure_policy="closed", hold=2.5)
    assert pages_by_fetch(site)[1] == []
    assert [type(error) for error in run.errors] == [RobotsUnavailable] * (12 - len(site.pages))
    assert (len(site.pages) == 12) is recovers


async def test_none_leaves_after_a_close_and_the_job_keeps_them(site, setup, tmp_path):
    site.page = in_turn(Reply(headers={"cf-mitigated": "challenge"}), "fine")
    job = {**SLOT, "JOBDIR": str(tmp_path), "close_on": ["blocked"]}
    run = await crawl(site.urls("/", 8), setup, **job)
    assert (len(site.pages), run.stats["finish_reason"]) == (1, "robots_blocked")
    await crawl([], setup, **job)
    assert sorted(site.pages) == [f"/{n}" for n in range(8)]


class OneSlot:
    def process_request(self, request):
        request.meta["download_slot"] = "proxy"


async def test_a_fetch_that_is_put_behind_them_gets_its_turn(site, setup):
    await crawl(site.urls("/", 12), with_middleware(setup, OneSlot, 600), **SLOT, timeout=0.5)
    assert sorted(site.pages) == sorted(f"/{n}" for n in range(12))
    assert len(site.robots_hits) > 1
