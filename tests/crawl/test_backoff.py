"""Pages that answer 429 or 503, and the count of who waits."""

import time
from email.utils import formatdate

import pytest
import scrapy
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ttl import RobotsUnavailable, waiting
from tests.support.crawling import at, crawl, logged, until
from tests.support.project import wait_for
from tests.support.site import SILENCE, RateLimit, Reply, in_turn, paced, status

ONE_AT_A_TIME = {"CONCURRENT_REQUESTS": 1}


async def test_every_page_of_a_rate_limited_site_arrives_with_scrapy_s_retries(sites, setup):
    site, other = sites(), sites()
    site.page = RateLimit(5, seconds=0.2)
    run = await crawl([*site.urls("/", 60), *other.urls("/", 60)], setup)
    assert (len(run.responses), run.errors) == (120, [])
    assert other.page_hits[-1].time < site.page_hits[-1].time
    assert run.stats["robots_ttl/backoff"] == len(run.events["host_paused"]) >= 2


async def test_nothing_leaves_during_a_pause_and_then_one_goes_alone(site, setup, caplog):
    """The others are in Scrapy's download slot by the time that the first is answered."""
    site.page = in_turn(Reply(status=503, headers={"Retry-After": 1}), Reply(delay=0.4))
    run = await crawl(site.urls("/", 5), setup, DOWNLOAD_DELAY=0.15)
    assert site.gaps[0] >= 1
    assert site.gaps[1] >= 0.4
    assert site.most_in_flight > 1
    (event,) = run.events["host_paused"]
    assert (event["host"], event["seconds"], event["response"].status) == (site.host, 1, 503)
    assert len(run.responses) == 5
    assert f"{site.host} answered HTTP 503, so its requests are paused for 1 s" in caplog.text


SKEWED = time.time() - 5000


@pytest.mark.parametrize(
    ("headers", "settings", "seconds"),
    [
        ({"Retry-After": "0.3"}, {}, [0.3]),
        ({"Retry-After": formatdate(SKEWED + 1), "Date": formatdate(SKEWED)}, {}, [1]),
        *(
            ({"Retry-After": odd}, {"backoff": "asked"}, [])
            for odd in ("-5", "0", "soon", "nan", "", formatdate(5))
        ),
        ({}, {"backoff": "asked"}, []),
        ({}, {"max_delay": 0.3}, [0.3]),
        ({}, {"hosts": {"*": {"backoff": "always"}}, "max_delay": 0.3}, [0.3]),
        ({"Retry-After": "9"}, {"backoff": "off"}, []),
        ({"Retry-After": "9"}, {"crawl_delay": False}, []),
        ({"Retry-After": "0.3"}, {"crawl_delay": False, "backoff": "asked"}, [0.3]),
    ],
    ids=range(14),
)
async def test_what_pauses_a_host(site, headers, settings, seconds):
    site.page = in_turn(Reply(status=429, headers=headers), "fine")
    run = await crawl([site.url], **settings)
    assert [event["seconds"] for event in run.events["host_paused"]] == seconds
    assert len(run.responses) == 1
    assert site.gaps[0] >= sum(seconds)


@pytest.mark.parametrize("huge", ["301", "9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT"], ids=len)
async def test_a_pause_that_is_too_long_refuses_the_host_s_requests(sites, project, caplog, huge):
    site, other, log = sites(), sites(), project.path / "audit"
    site.page = status(429, Retry_After=huge)
    run = await crawl([*site.urls("/", 3), other.url], audit_log=log, **ONE_AT_A_TIME)
    assert (len(site.pages), len(other.pages)) == (1, 1)
    assert [(type(e), e.decision.reason) for e in run.errors] == [
        (RobotsUnavailable, "backoff")
    ] * 3
    assert f"3 on {site.host} (it asked for too long a pause)" in caplog.text
    if huge == "301":
        assert project.run("robots", "verify", log).returncode == 0


@pytest.mark.parametrize("position", [100, 950])
async def test_a_cached_response_pauses_nothing(site, tmp_path, position):
    site.page = status(429, Retry_After="0.1")
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path), "RETRY_ENABLED": False}
    runs = [await crawl([site.url], at(position), **cache) for _ in range(2)]
    assert [run.stats["robots_ttl/backoff"] for run in runs] == [1, 0]


async def test_waiting_and_the_periodic_line_say_who_waits_and_why(sites, setup, caplog):
    slow, paused, down, silent = (
        sites(paced(100)),
        sites(),
        sites(status(503, Retry_After=50)),
        sites(SILENCE),
    )
    paused.page = status(429, Retry_After=200)
    expected = [
        (slow.host, 29, "pace"),
        (down.host, 4, "outage"),
        (silent.host, 3, "rules"),
        (paused.host, 1, "backoff"),
    ]

    async def work(spider):
        assert waiting(spider.crawler) == []
        for site, count in ((slow, 30), (down, 4), (silent, 3), (paused, 1)):
            for url in site.urls("/", count):
                spider.crawler.engine.crawl(scrapy.Request(url))
        await until(
            lambda: [(w.host, w.requests, w.reason) for w in waiting(spider.crawler)] == expected
        )
        due = [row.due_in for row in waiting(spider.crawler)]
        assert due == [
            pytest.approx(100, abs=9),
            pytest.approx(50, abs=9),
            None,
            pytest.approx(200, abs=9),
        ]
        caplog.clear()
        await until(lambda: logged(caplog, "INFO"))
        deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))

    await crawl(work, setup, LOGSTATS_INTERVAL=0.2)
    line = logged(caplog, "INFO")[0]
    assert line.startswith(f"Requests waiting: 37. 29 for {slow.host} (its pace, next in ")
    assert line.endswith(
        f"3 for {silent.host} (robots.txt is on its way), 1 for other hosts. "
        "Those that are paced or paused will take at least 48 min."
    )


@pytest.mark.parametrize(
    ("command", "robots", "words"),
    [
        (["fetch", "--nolog"], status(503), "robots.txt cannot be read, next try in"),
        (["shell", "-c", "1"], SILENCE, "robots.txt is on its way"),
    ],
    ids=["fetch", "shell"],
)
def test_fetch_and_shell_say_what_they_wait_for(site, project, command, robots, words):
    site.robots, said = robots, project.path / "stderr"
    with said.open("w") as stderr:
        process = project.start(*command, site.url, "-s", "ROBOTS_TTL_TIMEOUT=100", stderr=stderr)
    wait_for(lambda: words in said.read_text())
    assert process.poll() is None
    assert len(site.robots_hits) <= 2


async def test_requests_in_a_download_slot_do_not_stretch_a_pause(site):
    site.page = in_turn("fine", status(429, Retry_After="0.3"), "fine")

    left = []

    def count(request):
        left.append(request)

    async def work(spider):
        spider.crawler.signals.connect(count, scrapy.signals.request_left_downloader)
        for url in site.urls("/", 16):
            spider.crawler.engine.crawl(scrapy.Request(url))
        await until(lambda: len(site.pages) == 2)
        await until(lambda: len(left) > 3)
        assert len(left) >= 15  # all at once, and not one for each DOWNLOAD_DELAY
        site.page = status(403, cf_mitigated="challenge")

    await crawl(work, DOWNLOAD_DELAY=0.3, close_on=["blocked"], CONCURRENT_REQUESTS_PER_DOMAIN=1)


async def test_the_host_rests_for_a_whole_pause_before_a_url_s_last_try(site):
    site.routes["/unlucky"] = in_turn(*[status(429, Retry_After="0.4")] * 2, "fine")

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(site.url + "/unlucky", priority=5))
        for priority in (4, 2):  # some go between each two of its tries
            for url in site.urls(f"/{priority}/", 4):
                spider.crawler.engine.crawl(scrapy.Request(url, priority=priority))

    await crawl(work, RETRY_PRIORITY_ADJUST=-2, **ONE_AT_A_TIME)
    assert [n for n, page in enumerate(site.pages) if page == "/unlucky"] == [0, 5, 10]
    assert site.gaps[-1] >= 0.4
