"""Sites that go down, hide behind a web page or answer too slowly, while we hold their rules."""

import time

import pytest
import scrapy
from scrapy.spiders import SitemapSpider

from tests.support.crawling import (
    Follower,
    Recorder,
    audited,
    crawl,
    http_cache,
    links,
    logged,
    sleep,
    until,
)
from tests.support.site import DROP, RULES, Reply, in_turn, paced, redirect, status

WALL = "<!doctype html><html><head><title>One moment</title></head><body>Wait</body></html>"
QUIET_RETRIES = {"RETRY_GIVE_UP_LOG_LEVEL": "INFO"}


def before_and_after(site, seconds):
    async def work(spider):
        await spider.get(site.url + "/private/1")
        await sleep(seconds)
        await spider.get(site.url + "/private/2", site.url + "/open")

    return work


@pytest.mark.parametrize("wall", [WALL, Reply(WALL, 202), redirect("/login")], ids=range(3))
async def test_a_web_page_never_replaces_a_copy_that_has_rules(site, caplog, wall):
    site.robots, site.routes["/login"] = in_turn(RULES, wall), WALL
    run = await crawl(before_and_after(site, 0.2), seconds=0.2)
    assert [page for page in site.pages if page != "/login"] == ["/open"]
    assert run.events["rules_changed"] == []
    assert "a web page" in logged(caplog, "WARNING")[0]


async def test_nor_does_it_across_runs(site, store_url):
    site.robots = in_turn(RULES, WALL)
    for _ in range(3):
        await crawl([site.url + "/private"], store=store_url, seconds=0.05)
        await sleep(0.05)
    assert site.pages == []


@pytest.mark.parametrize(
    ("answers", "settings", "pages"),
    [
        ((WALL,), {}, ["/open", "/private/1", "/private/2"]),
        ((RULES, ""), {}, ["/open", "/private/2"]),
        ((RULES, Reply(WALL, 404)), {}, ["/open", "/private/2"]),
        ((RULES, WALL), {"max_stale": 0.01}, ["/open", "/private/2"]),
    ],
    ids=["first contact", "an empty file", "a real 404", "the copy is too old"],
)
async def test_what_does_open_a_site(site, answers, settings, pages):
    site.robots = in_turn(*answers)
    await crawl(before_and_after(site, 0.25), seconds=0.2, **settings)
    assert sorted(site.pages) == pages


def goes_down_after(site, pages, failure):
    """From that many pages on, every request fails until the returned function is called."""
    is_over = []

    def answer(fine):
        return lambda hit: failure if len(site.pages) > pages and not is_over else fine

    site.robots, site.page = answer(RULES), answer("fine")
    return lambda: is_over.append(True)


@pytest.mark.logs_errors
@pytest.mark.parametrize("failure", [status(502), DROP], ids=["5xx", "connection error"])
async def test_pages_of_a_site_that_goes_down_are_kept(sites, setup, lasting, failure):
    site, other = sites(), sites()
    come_back = goes_down_after(site, 3, failure)
    job = {"keep": "unavailable", **lasting, **QUIET_RETRIES}
    first = await crawl([*site.urls("/", 12), *other.urls("/", 2)], setup, **job)
    assert first.errors == []
    assert (first.stats["finish_reason"], first.stats["robots_ttl/kept"]) == ("robots_kept", 9)
    assert first.stats["robots_ttl/lost"] == 0

    come_back()
    second = await crawl([], setup, **job)
    fetched = [response.url for response in (*first.responses, *second.responses)]
    assert sorted(fetched) == sorted([*site.urls("/", 12), *other.urls("/", 2)])
    assert not any("retry_times" in response.meta for response in second.responses)


@pytest.mark.logs_errors
@pytest.mark.parametrize("beside", ["nothing", "a stale copy", "the HTTP cache"])
async def test_they_go_on_in_the_same_run_when_it_is_back(site, tmp_path, beside):
    come_back = goes_down_after(site, 1, status(503))
    settings = {"a stale copy": {"seconds": 0.05}, "the HTTP cache": http_cache(tmp_path)}

    async def work(spider):
        await spider.get(site.url + "/first")
        for url in site.urls("/", 3):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: spider.stats["robots_ttl/kept"] == 3)
        come_back()
        await until(lambda: len(spider.responses) == 4)

    job = {"keep": "unavailable", "JOBDIR": str(tmp_path / "job"), **settings.get(beside, {})}
    run = await crawl(work, **job, **QUIET_RETRIES)
    assert (run.stats["finish_reason"], run.errors) == ("finished", [])


@pytest.mark.logs_errors
@pytest.mark.parametrize("keep", ["unavailable", "drift"])
async def test_one_broken_page_on_a_healthy_site_fails_as_ever(site, lasting, keep):
    site.routes["/1"] = status(500)
    run = await crawl(site.urls("/", 3), keep=keep, **lasting, **QUIET_RETRIES)
    assert [error.response.status for error in run.errors] == [500]
    assert (site.pages.count("/1"), len(site.pages), len(site.robots_hits)) == (3, 6, 2)
    assert (run.stats["finish_reason"], run.stats["robots_ttl/lost"]) == ("finished", 0)


def backend_dies(site, failure, after=42):
    """A home page and 120 others, behind a static robots.txt."""
    pages = [f"/{n}" for n in range(120)]

    def answer(hit):
        if len(site.pages) > after + 1:
            return failure
        return links(*pages) if hit.path == "/" else "fine"

    site.page = answer


@pytest.mark.logs_errors
@pytest.mark.parametrize("beside", ["nothing", "the HTTP cache", "a purpose"])
@pytest.mark.parametrize("failure", [status(502), DROP, status(403)], ids=["502", "drop", "403"])
async def test_a_backend_that_dies_behind_a_static_robots_txt(site, tmp_path, failure, beside):
    backend_dies(site, failure)
    settings = {"the HTTP cache": http_cache(tmp_path), "a purpose": {"purpose": "search"}}
    job = {"spider": Follower, "RETRY_TIMES": 1, "usage_files": [], **settings.get(beside, {})}
    run = await crawl([site.url], **job)
    assert (len(run.responses), len(run.errors), run.stats["robots_ttl/lost"]) == (43, 78, 78)
    assert run.stats["robots_ttl/shut_out"] == 0
    # One check, which aiohttp sends twice if its connection is dropped.
    assert site.pages.count("/") in ((2, 3) if failure is DROP else (2,))


@pytest.mark.logs_errors
@pytest.mark.parametrize("is_stale", [False, True])
async def test_a_start_url_that_a_cdn_still_serves_hides_no_dead_backend(site, tmp_path, is_stale):
    site.routes["/"] = Reply(links(*site.urls("/", 8)), 200, {"Age": 9} if is_stale else {})
    site.robots, site.page = in_turn(RULES, status(502)), status(502)
    job = {"spider": Follower, "store": f"sqlite:///{tmp_path}/store", "RETRY_ENABLED": False}
    if is_stale:
        job["seconds"] = 0.05
        await crawl([site.url + "/private"], **job)
        await sleep(0.05)
    run = await crawl([site.url], **job)
    assert run.stats["robots_ttl/lost/unavailable"] == 8


@pytest.mark.logs_errors
async def test_a_sitemap_serves_as_the_start_url(site):
    class Mapper(SitemapSpider, Recorder):
        sitemap_urls = [site.url + "/map.xml"]

    entries = "".join(f"<url><loc>{url}</loc></url>" for url in site.urls("/", 6))
    site.routes["/map.xml"] = in_turn(f"<urlset>{entries}</urlset>", status(502))
    site.page = in_turn("fine", "fine", status(502))
    run = await crawl([], spider=Mapper, RETRY_ENABLED=False, CONCURRENT_REQUESTS=1)
    assert run.stats["robots_ttl/lost/unavailable"] == 4


@pytest.mark.logs_errors
async def test_a_start_url_that_has_broken_for_good_holds_back_no_healthy_page(site, tmp_path):
    bad = ["/5", "/15", "/25"]
    site.routes = dict.fromkeys(bad, status(500))
    site.routes["/"] = in_turn(links(*site.urls("/", 30)), status(500))
    job = {"spider": Follower, "JOBDIR": str(tmp_path), "RETRY_ENABLED": False}
    run = await crawl([site.url], CONCURRENT_REQUESTS=1, **job)
    assert (len(run.responses), run.stats["robots_ttl/kept"]) == (1 + 27, 3)


@pytest.mark.logs_errors
async def test_a_dead_backend_gets_only_a_few_of_the_pages_that_are_kept(site, tmp_path):
    backend_dies(site, status(502), after=2)
    job = {"spider": Follower, "JOBDIR": str(tmp_path), "RETRY_ENABLED": False}
    run = await crawl([site.url], CONCURRENT_REQUESTS=1, **job)
    assert run.stats["robots_ttl/kept"] == 118
    assert len(site.pages) < 15


@pytest.mark.logs_errors
async def test_the_check_does_not_queue_behind_the_pages_that_fail(site, tmp_path):
    site.routes["/"] = lambda hit: (
        status(502) if 1 < len(site.pages) < 12 else links(*"abcdefghijkl")
    )
    site.page = lambda hit: status(502) if len(site.pages) < 12 else "fine"
    job = {"spider": Follower, "JOBDIR": str(tmp_path), "RETRY_ENABLED": False}
    first = await crawl([site.url + "/"], DOWNLOAD_DELAY=0.2, **job)
    site.page = "fine"
    second = await crawl([], **job)
    assert (len(first.responses + second.responses), first.errors) == (13, [])
    assert min(site.gaps[:5]) >= 0.05


@pytest.mark.logs_errors
@pytest.mark.parametrize("beside", ["nothing", "the HTTP cache"])
async def test_a_job_that_begins_in_an_outage_keeps_its_start_requests(site, tmp_path, beside):
    site.page = status(502)
    job = {"JOBDIR": str(tmp_path / "job"), **QUIET_RETRIES}
    job |= http_cache(tmp_path) if beside == "the HTTP cache" else {}
    first = await crawl(site.urls("/", 8), **job)
    assert (first.stats["robots_ttl/kept"], first.errors) == (8, [])
    site.page = "fine"
    assert len((await crawl([], **job)).responses) == 8


@pytest.mark.logs_errors
async def test_a_job_whose_first_start_url_is_broken_sees_no_outage(site, tmp_path):
    site.routes["/0"] = status(500)
    job = {"JOBDIR": str(tmp_path), "RETRY_ENABLED": False, "DOWNLOAD_DELAY": 0.1}
    run = await crawl(site.urls("/", 4), **job)
    assert (len(run.responses), len(run.errors), run.events["rules_unavailable"]) == (3, 1, [])


@pytest.mark.logs_errors
async def test_its_pages_are_kept_also_by_a_run_that_sees_no_start_url(site, tmp_path, lasting):
    backend_dies(site, status(502))
    job = {"spider": Follower, "keep": "unavailable", "store": f"sqlite:///{tmp_path}/store"}
    job |= {"RETRY_ENABLED": False, **lasting}
    runs = [await crawl([site.url], **job), await crawl([], **job)]
    assert [(run.stats["robots_ttl/kept"], run.errors) for run in runs] == [(78, [])] * 2
    assert [run.stats["robots_ttl/shut_out"] for run in runs] == [0, 1]
    site.page = "fine"
    assert len((await crawl([], **job)).responses) == 78


@pytest.mark.logs_errors
@pytest.mark.parametrize("page", [status(500), status(403)], ids=range(2))
async def test_a_resumed_job_with_only_bad_pages_left_is_not_shut_out(site, tmp_path, page):
    site.routes["/"], site.page = links("/1", "/2"), page
    job = {"spider": Follower, "JOBDIR": str(tmp_path), "RETRY_ENABLED": False}
    await crawl([site.url], CLOSESPIDER_PAGECOUNT=2, **job)
    run = await crawl([], **job)
    assert (len(run.errors), run.stats["robots_ttl/lost"]) == (2, 0)
    assert run.stats["finish_reason"] == "finished"


@pytest.mark.logs_errors
@pytest.mark.parametrize("page", [status(500), status(403), status(404)], ids=range(3))
async def test_bad_pages_in_a_row_on_a_healthy_site_are_no_loss_and_cost_few_checks(site, page):
    site.routes["/"], site.page = links(*site.urls("/", 200)), page
    run = await crawl([site.url], spider=Follower, RETRY_ENABLED=False)
    assert (len(run.errors), run.stats["robots_ttl/lost"], len(run.responses)) == (200, 0, 1)
    assert site.pages.count("/") <= 10


@pytest.mark.logs_errors
async def test_the_check_is_a_paced_and_audited_get_that_no_callback_sees(site, tmp_path):
    site.robots, site.routes["/"] = paced(0.1), Reply(links("/bad"), 200, {"Set-Cookie": "a=b"})
    site.routes["/bad"] = status(500)
    login = scrapy.Request(site.url + "/login", method="POST", priority=1)
    run = await crawl(
        [login, site.url + "/"], spider=Follower, audit_log=tmp_path / "log", RETRY_ENABLED=False
    )
    assert (site.pages, len(run.responses)) == (["/login", "/", "/bad", "/"], 2)
    assert min(site.gaps) >= 0.1
    assert site.page_hits[-1].headers["Cookie"] is None
    assert [line["url"] for line in audited(tmp_path / "log")] == [
        site.url + path for path in [*site.pages, "/robots.txt"]
    ]


@pytest.mark.logs_errors
async def test_a_replay_from_the_http_cache_checks_nothing(site, tmp_path):
    site.routes["/"], site.page = links("/bad"), status(500)
    await crawl([site.url], spider=Follower, **http_cache(tmp_path))
    site.hits.clear()
    run = await crawl([site.url], spider=Follower, **http_cache(tmp_path))
    assert (site.hits, len(run.errors), run.stats["robots_ttl/lost"]) == ([], 1, 0)


@pytest.mark.logs_errors
async def test_so_it_does_on_a_site_whose_robots_txt_always_fails(site, tmp_path):
    site.robots, site.routes["/0"] = status(500), status(500)
    job = {"keep": "unavailable", "failure_policy": "open", "JOBDIR": str(tmp_path)}
    run = await crawl(site.urls("/", 4), min_delay=0.02, **job, **QUIET_RETRIES)
    assert (len(run.responses), len(run.errors)) == (3, 1)
    assert run.stats["finish_reason"] == "finished"


@pytest.mark.logs_errors
async def test_a_site_is_found_up_again_although_its_failed_page_could_not_be_kept(site, tmp_path):
    come_back = goes_down_after(site, 0, status(503))

    async def work(spider):
        await spider.get(scrapy.Request(site.url + "/odd", meta={"f": lambda: 1}))
        come_back()
        await spider.get(site.url + "/later")

    run = await crawl(work, keep="unavailable", JOBDIR=str(tmp_path), **QUIET_RETRIES)
    assert [response.url for response in run.responses] == [site.url + "/later"]


def drip():
    yield RULES.encode()
    for _ in range(300):
        time.sleep(0.1)
        yield b"#\n"


async def test_the_time_out_bounds_the_whole_fetch_whatever_the_handler_makes_of_it(site):
    class NoTimeOut:
        def process_request(self, request):
            request.meta["download_timeout"] = 100

    site.robots = Reply(drip)
    run = await crawl([site.url], DOWNLOADER_MIDDLEWARES={NoTimeOut: 990}, timeout=0.3, hold=0)
    assert site.pages == []
    assert isinstance(run.errors[0].__cause__, TimeoutError)


async def test_retry_after_on_a_redirect_is_the_wait_before_following_it(site, setup):
    site.routes["/old"] = status(302, Location="/new", Retry_After="0.5")
    site.robots = paced(0.02)

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(site.url + "/old"))
        await until(lambda: site.pages)
        await spider.get(site.url + "/other")

    await crawl(work, setup)
    assert site.pages == ["/old", "/other", "/new"]
    assert sum(site.gaps) >= 0.5


@pytest.mark.parametrize(("backoff", "pages"), [("asked", ["/old"]), ("off", ["/old", "/new"])])
async def test_a_redirect_that_asks_for_too_long_a_wait_is_not_followed(site, backoff, pages):
    site.routes["/old"] = status(302, Location="/new", Retry_After="900")
    run = await crawl([site.url + "/old"], backoff=backoff)
    assert site.pages == pages
    assert run.stats["robots_ttl/lost/backoff"] == (backoff == "asked")


@pytest.mark.logs_errors
async def test_an_outage_that_no_check_saw_does_not_cost_a_page_its_tries(site, lasting):
    """It ends after each page's second try, and one page then fails once by chance."""
    site.page = in_turn("fine", *[status(503)] * 6, "fine", status(503), "fine")
    site.routes["/broken"] = status(500)

    async def work(spider):
        await spider.get(site.url)
        await spider.get(*site.urls("/", 3))
        await spider.get(site.url + "/broken")

    run = await crawl(work, CONCURRENT_REQUESTS=1, **lasting)
    assert len(run.responses) == 4
    assert (len(run.errors), site.pages.count("/broken")) == (1, 6)


@pytest.mark.logs_errors
async def test_nor_does_one_that_ends_with_their_last_tries(site, lasting):
    site.routes = {f"/{n}": in_turn(*[status(503)] * 3, "fine") for n in range(3)}
    site.page = Reply(delay=0.3)  # the check, which is still under way when the others fail

    async def work(spider):
        await spider.get(site.url)
        await spider.get(*site.urls("/", 3))

    run = await crawl(work, **lasting)
    assert (len(run.responses), run.errors) == (4, [])
