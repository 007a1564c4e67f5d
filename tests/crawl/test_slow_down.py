"""A site that says "come back later" costs no page, and cannot hold a crawl for ever."""

import pytest
import scrapy
from scrapy.spidermiddlewares.httperror import HttpError

from scrapy_robots_ttl._pace import backoff
from tests.support.crawling import (
    crawl,
    http_cache,
    via_proxy,
    with_middleware,
    with_usage_middleware,
)
from tests.support.site import RateLimit, Reply, in_turn, status

LATER = status(429, Retry_After="0.05")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_SECONDS", 0.05)


def bare(limit):
    return lambda hit: "fine" if limit(hit) == "fine" else status(429)


async def test_every_page_arrives_from_a_site_whose_429_names_no_time(site, setup):
    site.page = bare(RateLimit(6, seconds=0.4))
    run = await crawl(site.urls("/", 30), setup)
    assert (len(run.responses), run.errors, run.stats["retry/count"]) == (30, [], 0)
    assert run.stats["downloader/response_status_count/429"] > 0


async def test_a_queue_that_outlives_the_run_takes_the_request_back_too(site, lasting):
    site.page = in_turn(*[LATER] * 5, "fine")
    run = await crawl([scrapy.Request(site.url)], **lasting)
    assert (len(site.pages), len(run.responses)) == (6, 1)


@pytest.mark.parametrize(
    "reply",
    [
        status(429),
        status(503, Retry_After="0.05"),
        status(403, Retry_After="0.05"),
        status(403, X_RateLimit_Remaining=0, X_RateLimit_Reset="0.05"),
    ],
    ids=["bare", "503", "403", "quota"],
)
async def test_a_wait_uses_up_no_retry_and_leaves_no_trace(site, reply):
    site.page = in_turn(status(500), *[reply] * 3, status(500), "fine")
    run = await crawl([scrapy.Request(site.url)])
    (response,) = run.responses
    assert (len(site.pages), response.meta["retry_times"]) == (6, 2)
    assert not {"dont_retry", "dont_cache"} & set(response.meta)


async def test_a_download_from_outside_the_scheduler_is_sent_again_too(site):
    site.page = in_turn(*[LATER] * 4, "fine")

    async def work(spider):
        like_media = scrapy.Request(site.url, meta={"handle_httpstatus_all": True})
        assert (await spider.crawler.engine.download_async(like_media)).status == 200

    await crawl(work)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("meta", "settings", "tries"),
    [
        ({}, {"RETRY_ENABLED": False}, 1),
        ({"dont_retry": True}, {}, 1),
        ({"handle_httpstatus_list": [429]}, {}, 3),  # Scrapy's own retries
        ({}, {"HTTPERROR_ALLOWED_CODES": [429]}, 3),
    ],
)
async def test_what_the_user_chose_about_retries_holds(site, meta, settings, tries):
    site.page = LATER
    run = await crawl([scrapy.Request(site.url, meta=meta)], **settings)
    assert len(site.pages) == tries
    assert len(run.responses) + len(run.errors) == 1


@pytest.mark.parametrize(("settings", "pauses"), [({}, 0), ({"backoff": "always"}, 1)])
async def test_a_bare_429_may_be_a_chosen_proxy_s_alone(site, setup, settings, pauses):
    site.page = in_turn(status(429), "fine")
    run = await crawl(["http://shop.example/"], via_proxy(setup, site), **settings)
    assert (len(run.responses), len(run.events["host_paused"])) == (1, pauses)


async def test_the_environment_s_proxy_is_everybody_s(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    site.page = in_turn(status(429), "fine")
    run = await crawl(["http://shop.example/"])
    assert (len(run.responses), len(run.events["host_paused"])) == (1, 1)


@pytest.mark.parametrize("reply", [status(429), LATER], ids=["bare", "names a time"])
@pytest.mark.parametrize("place", [0, 12])
async def test_a_url_that_always_says_429_is_given_up_alone(site, reply, place):
    site.routes["/never"] = reply
    urls = site.urls("/", 30)
    urls.insert(place, site.url + "/never")
    run = await crawl(urls, CONCURRENT_REQUESTS=2)
    assert (len(run.responses), site.pages.count("/never")) == (30, 4)
    assert [(type(error), error.response.status) for error in run.errors] == [(HttpError, 429)]


async def test_requests_to_one_url_are_told_apart_by_their_bodies(site):
    site.page = lambda hit: LATER if hit.body == "never" else "fine"
    bodies = ["never", *map(str, range(6))]
    work = [scrapy.Request(site.url, method="POST", body=body) for body in bodies]
    run = await crawl(work, CONCURRENT_REQUESTS=1)
    assert (len(run.responses), len(run.errors)) == (6, 1)


@pytest.mark.parametrize("reply", [status(429), LATER], ids=["bare", "names a time"])
async def test_a_host_that_only_says_429_is_waited_for_no_longer_than_the_maximum(site, reply):
    site.page = reply
    run = await crawl(site.urls("/", 20), max_delay=0.5, CONCURRENT_REQUESTS=1)
    assert [error.decision.reason for error in run.errors] == ["backoff"] * 20
    assert site.page_hits[-1].time - site.page_hits[0].time >= 0.5
    assert len(site.pages) < 20


@pytest.mark.parametrize("meta", [{}, {"handle_httpstatus_list": [429]}])
async def test_the_http_cache_stores_the_page_and_not_the_429(site, setup, tmp_path, meta):
    site.page = in_turn(LATER, "fine")
    for _ in range(2):
        run = await crawl([scrapy.Request(site.url, meta=meta)], setup, **http_cache(tmp_path))
        assert [response.status for response in run.responses] == [200]
    assert len(site.pages) == 2


async def test_a_429_that_says_noindex_is_not_withheld_but_sent_again(site, setup):
    site.page = in_turn(Reply(status=429, headers={"X-Robots-Tag": "noindex"}), "fine")
    run = await crawl([site.url], with_usage_middleware(setup), purpose="search")
    assert (len(run.responses), run.errors) == (1, [])


class NewToken:
    def process_response(self, request, response):
        if response.status == 429:
            return request.replace(headers={"Token": "new"}, dont_filter=True)
        return response


async def test_a_middleware_s_own_answer_to_a_429_stands(site, setup):
    site.page = lambda hit: "fine" if hit.headers["Token"] else LATER
    run = await crawl([site.url], with_middleware(setup, NewToken, 540))
    assert len(site.pages) == 2
    assert "dont_retry" not in run.responses[0].meta
