import pytest
import scrapy
from scrapy.core.scheduler import Scheduler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Response

from scrapy_robots_ttl import HostPriorityQueue, RobotsTTLExtension, RobotsTTLMiddleware
from tests.support.crawling import (
    ADDON,
    MIDDLEWARE,
    STOCK,
    Recorder,
    at,
    crawl,
    http_cache,
    logged,
    with_middleware,
)
from tests.support.site import DROP, status

DEFAULT_QUEUE = "scrapy.pqueues.DownloaderAwarePriorityQueue"
QUEUE = {"SCHEDULER_PRIORITY_QUEUE": "scrapy_robots_ttl.HostPriorityQueue"}
EXTENSION = {"EXTENSIONS": {"scrapy_robots_ttl.RobotsTTLExtension": 500}}


async def test_it_can_be_turned_on_by_one_spider(site, setup):
    class Own(Recorder):
        custom_settings = setup

    await crawl([site.url + "/private", site.url + "/open"], {"ROBOTSTXT_OBEY": True}, spider=Own)
    assert (site.pages, len(site.robots_hits)) == (["/open"], 1)


@pytest.mark.parametrize("own", [{}, {RobotsTxtMiddleware: 100}, {STOCK: 120}])
async def test_the_addon_works_for_a_spider_with_middlewares_of_its_own(site, own):
    class Own(Recorder):
        custom_settings = {"DOWNLOADER_MIDDLEWARES": own, "EXTENSIONS": {}, "ROBOTSTXT_OBEY": True}

    run = await crawl([site.url + "/private"], spider=Own)
    assert (site.pages, len(site.robots_hits)) == ([], 1)
    assert run.crawler.get_extension(RobotsTTLExtension) is not None
    assert run.crawler.settings["SCHEDULER_PRIORITY_QUEUE"] == QUEUE["SCHEDULER_PRIORITY_QUEUE"]


@pytest.mark.parametrize(
    ("named", "installed"),
    [
        ({}, "scrapy_robots_ttl.HostPriorityQueue"),
        ({"SCHEDULER": Scheduler}, "scrapy_robots_ttl.HostPriorityQueue"),
        ({"SCHEDULER": type("Own", (Scheduler,), {})}, DEFAULT_QUEUE),
        ({"SCHEDULER_PRIORITY_QUEUE": DEFAULT_QUEUE}, DEFAULT_QUEUE),
    ],
)
async def test_our_queue_is_installed_unless_the_user_named_another(site, setup, named, installed):
    run = await crawl([site.url + "/private", site.url + "/open"], setup, **named)
    assert (site.pages, run.crawler.settings["SCHEDULER_PRIORITY_QUEUE"]) == (["/open"], installed)
    assert run.crawler.settings.frozen


async def test_the_addon_keeps_the_project_s_position_and_queue(site):
    own = "scrapy.pqueues.ScrapyPriorityQueue"
    run = await crawl(
        [site.url], DOWNLOADER_MIDDLEWARES={RobotsTTLMiddleware: 120}, SCHEDULER_PRIORITY_QUEUE=own
    )
    assert dict(run.crawler.settings["DOWNLOADER_MIDDLEWARES"]) == {
        RobotsTTLMiddleware: 120,
        STOCK: None,
    }
    assert run.crawler.settings["SCHEDULER_PRIORITY_QUEUE"] == own


@pytest.mark.parametrize("how", [ADDON, at(950) | QUEUE | EXTENSION])
async def test_an_explicit_false_turns_it_off_with_a_warning(site, caplog, how):
    await crawl([site.url + "/private"], how, ROBOTSTXT_OBEY="False")
    assert [hit.path for hit in site.hits] == ["/private"]
    assert "ROBOTSTXT_OBEY is False" in caplog.text


async def test_settings_work_as_text(site):
    site.robots = status(503)
    run = await crawl(
        [site.url + "/a/1", site.url + "/b"],
        seconds="10",
        failure_policy="CLOSED",
        hosts='{"127.0.0.1": {"failure_policy": "open"}}',
        surfaces='[{"name": "a", "template": "/a/{id}"}]',
        declared_only="true",
        close_on="drift, blocked",
        store="",
    )
    assert site.pages == ["/a/1"]
    assert run.errors[0].decision.reason == "undeclared"


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seconds": "soon"}, "ROBOTS_TTL_SECONDS must be a number of seconds"),
        ({"seconds": 0}, "ROBOTS_TTL_SECONDS must be"),
        ({"hold": -1}, "ROBOTS_TTL_HOLD must be"),
        ({"min_delay": "nan"}, "ROBOTS_TTL_MIN_DELAY must be"),
        ({"failure_policy": "shut"}, "one of rfc9309, open, closed"),
        ({"crawl_delay": 5}, "ROBOTS_TTL_CRAWL_DELAY must be True or False"),
        ({"close_on": ["drifts"]}, "any of drift, unavailable, disallowed, blocked"),
        ({"second": 5}, "Did you mean ROBOTS_TTL_SECONDS"),
        ({"hosts": "{"}, "ROBOTS_TTL_HOSTS must be JSON"),
        ({"hosts": {"https://a.example": {}}}, "no scheme or port"),
        ({"hosts": {"a.example": {"ttl": 1}}}, "it takes seconds, failure_policy, min_delay"),
        ({"hosts": {"a.example": {"seconds": "x"}}}, r"\['a.example'\]\['seconds'\] must be"),
        ({"surfaces": [{"name": "a", "template": "a"}]}, "surface 'a': bad template"),
        ({"declared_only": True}, "no surface is declared"),
        ({"store": "postgres://me:hunter2@db"}, "postgres://db cannot be used: it must be sqlite"),
        ({"audit_log": "/dev/null/audit.jsonl"}, "ROBOTS_TTL_AUDIT_LOG .* cannot be written"),
        (
            {"setup": {"DOWNLOADER_MIDDLEWARES": {MIDDLEWARE: 950}, "ROBOTSTXT_OBEY": True}},
            "RobotsTxtMiddleware': None in DOWNLOADER_MIDDLEWARES",
        ),
        ({"setup": EXTENSION}, "RobotsTTLExtension needs the middleware"),
        ({"setup": {"SCHEDULER_PRIORITY_QUEUE": HostPriorityQueue}}, "Queue needs the middleware"),
    ],
)
async def test_a_mistake_stops_the_crawl_before_any_request(site, settings, message):
    with pytest.raises(ValueError, match=message):
        await crawl([site.url], **settings)
    assert site.hits == []


async def test_only_http_is_checked(setup, tmp_path):
    (tmp_path / "page").write_text("x")
    run = await crawl(["data:,x", (tmp_path / "page").as_uri()], setup)
    assert (len(run.responses), run.stats["robotstxt/request_count"]) == (2, 0)


async def test_an_http_url_with_no_host_is_refused_aloud(setup):
    run = await crawl(["http://./page"], setup)
    assert "its host or port is not valid" in str(run.errors[0])


async def test_dont_obey_robotstxt_is_honoured_and_marked(site, setup):
    async def work(spider):
        await spider.get(scrapy.Request(site.url + "/private", meta={"dont_obey_robotstxt": True}))
        assert site.robots_hits == []
        mark = spider.responses[0].meta["robots_ttl"]
        await spider.get(scrapy.Request(site.url + "/open", meta={"robots_ttl": mark}))

    run = await crawl(work, setup)
    assert site.pages == ["/private", "/open"]
    assert run.responses[0].meta["robots_ttl"]["reason"] == "meta"
    assert "robots_ttl" not in run.responses[1].meta
    assert run.stats["robots_ttl/unchecked/meta"] == 1


class Browser:
    """Fetches pages by itself, as Selenium's middleware does."""

    def process_request(self, request):
        return None if request.url.endswith("/robots.txt") else Response(request.url)


class Renderer:
    """Sends each page to a service, and gives the answer the page's URL, as Splash's does."""

    def process_request(self, request):
        if "page" in request.meta or request.url.endswith("/robots.txt"):
            return None
        return request.replace(url=request.meta["service"], meta={"page": request.url})

    def process_response(self, request, response):
        return response.replace(url=request.meta.get("page", response.url))


@pytest.mark.parametrize("other", [Browser, Renderer])
@pytest.mark.parametrize("position", [100, 950])
async def test_pages_that_an_earlier_middleware_fetches_are_warned_of_once(
    sites, caplog, other, position
):
    site, service = sites(), sites()
    meta = {"service": service.url}
    work = [scrapy.Request(url, meta=meta, dont_filter=True) for url in site.urls("/", 3)]
    run = await crawl(work, with_middleware(at(position), other, 725))
    assert len(run.responses) == 3
    cures = [f"{MIDDLEWARE!r}: 100" in line for line in logged(caplog, "WARNING")]
    assert cures == [True] * (position == 950)


class Harmless:
    def process_request(self, request):
        return None


async def test_cache_hits_are_not_warned_of(site, caplog, tmp_path):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    for _ in range(2):
        await crawl([site.url], with_middleware(ADDON, Harmless, 500), **cache)
    assert (len(site.pages), logged(caplog, "WARNING")) == (1, [])


async def test_the_add_on_runs_before_a_middleware_that_fetches_pages_itself(site):
    work = [site.url + "/private", site.url + "/open"]
    run = await crawl(work, with_middleware(ADDON, Browser, 800))
    assert [response.url for response in run.responses] == [site.url + "/open"]


async def test_a_refusal_is_no_request_in_scrapy_s_stats(site):
    run = await crawl([site.url + "/private", site.url + "/open"])
    assert run.stats["downloader/request_count"] == len(site.hits) == 2


async def test_a_replay_works_offline_and_at_full_speed(site, setup, tmp_path):
    """At 100 it goes by the last good copy, which a project's default store has too."""
    lasting = {**http_cache(tmp_path), "store": f"sqlite:///{tmp_path}/store", "seconds": 0.05}
    await crawl(site.urls("/", 40), setup, **lasting)
    site.robots = DROP
    site.hits.clear()
    run = await crawl(site.urls("/", 40), setup, min_delay=10, **lasting)
    assert (len(run.responses), site.pages) == (40, [])
