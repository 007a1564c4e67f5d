"""The alarm sounds when pages are lost, and only then."""

import gzip

import pytest
import scrapy
from scrapy.exceptions import IgnoreRequest
from scrapy.spiders import SitemapSpider

from scrapy_robots_ttl import Surface
from tests.support.crawling import Follower, Recorder, crawl, links, logged, sleep, via_proxy
from tests.support.site import DROP, RULES, Reply, in_turn, paced, redirect, status

BANS_US = "User-agent: acmebot\nDisallow: /\n\nUser-agent: *\nDisallow: /private\n"
BANS_ALL = "User-agent: *\nDisallow: /\n"
CHALLENGE = status(403, cf_mitigated="challenge")
NOINDEX = '<meta name="robots" content="noindex,nofollow">'
ANUBIS = '<!doctype html><script id="anubis_challenge" type="application/json">{}</script>'
FILES = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}
NOT_OFFSITE = {
    "DOWNLOADER_MIDDLEWARES": {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None}
}
TO_CAPTCHA = Reply(
    '<meta http-equiv="refresh" content="0;url=/captcha">', 202, {"sg-captcha": "challenge"}
)


def alarms(run):
    prefix = "robots_ttl/lost/"
    by_reason = {k.removeprefix(prefix): n for k, n in run.stats.items() if k.startswith(prefix)}
    assert sum(by_reason.values()) == run.crawler.stats.get_value("robots_ttl/lost")
    return by_reason, run.crawler.stats.get_value("robots_ttl/shut_out")


async def test_a_ban_by_name_gets_one_warning_with_the_host_and_the_agent(site, setup, caplog):
    site.robots = BANS_US
    run = await crawl(site.urls("/", 3), setup)
    assert alarms(run) == ({"ban": 3}, 1)
    assert run.events["site_shut_out"] == [{"origin": site.url, "reason": "ban"}]
    assert logged(caplog, "WARNING") == [
        f'{site.url} has shut this spider out: the group "User-agent: acmebot" bans our agent by '
        'name, with "Disallow: /" (line 2). Requests lost so far: 3. Ask the site for access, or '
        "leave it out."
    ]
    assert run.stats["finish_reason"] == "robots_shut_out"


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("robots", "page", "settings", "reason"),
    [
        (RULES + "Disallow: /a", "", {}, "disallowed"),
        (RULES, NOINDEX, {"purpose": "search"}, "reserved"),
        (RULES, NOINDEX, {"purpose": "search", "usage_action": "drop_items"}, "reserved"),
        (RULES, status(402), {}, "denied"),
        (RULES, status(403), {}, "denied"),
        (RULES, status(429), {"RETRY_ENABLED": False, "backoff": "off"}, "backoff"),
        (RULES, status(503), {}, "unavailable"),
        (RULES, DROP, {}, "unavailable"),
        (RULES, ANUBIS, {}, "challenge"),
        (BANS_ALL + "Allow: /ads.txt\n", "", {}, "ban"),
        (RULES + "Content-Signal: ai-train=no\n", "", {"purpose": "ai-train"}, "ban"),
        (status(503), "", {"hold": 0}, "unavailable"),
        (paced(900), "", {}, "max_delay"),
        (RULES, CHALLENGE, {}, "challenge"),
        (RULES, Reply(NOINDEX, 403, CHALLENGE.headers), {"purpose": "search"}, "challenge"),
        (RULES, TO_CAPTCHA, {}, "challenge"),
        (RULES, status(429, Retry_After=900), {}, "backoff"),
        (
            RULES,
            Reply(NOINDEX, 429, {"Retry-After": 900}),
            {"purpose": "search", "RETRY_ENABLED": False},
            "backoff",
        ),
        (RULES, status(429, Retry_After=900), {"RETRY_ENABLED": False}, "backoff"),
        (RULES + "Disallow: /a", "", {"surfaces": [Surface("a", "/a{n:int}")]}, "drift"),
    ],
    ids=range(20),
)
async def test_each_way_of_getting_nothing(site, caplog, robots, page, settings, reason):
    site.robots, site.page = robots, page
    run = await crawl(site.urls("/a", 3), **settings)
    assert alarms(run) == ({reason: 3}, 1)
    assert run.events["site_shut_out"] == [{"origin": site.url, "reason": reason}]
    assert sum("has shut this spider out" in line for line in logged(caplog, "WARNING")) == 1
    assert f"Requests were lost: 3 on {site.host} (" in caplog.text
    assert run.stats["finish_reason"] == "robots_shut_out"


@pytest.mark.logs_errors
async def test_503_on_everything_while_the_last_good_copy_stands_in(site, store_url):
    await crawl([site.url], store=store_url, seconds=0.05)
    site.robots = site.page = status(503)
    await sleep(0.05)
    run = await crawl(site.urls("/", 3), store=store_url, seconds=0.05)
    assert run.stats["robots_ttl/cache/stale"]
    assert (alarms(run), run.stats["finish_reason"]) == (({"unavailable": 3}, 1), "robots_shut_out")


@pytest.mark.parametrize(("page", "warnings"), [("fine", 0), (status(403), 1)], ids=["200", "403"])
async def test_a_403_on_robots_txt_is_a_warning_only_if_no_page_comes(site, caplog, page, warnings):
    site.robots, site.page = status(403), page
    await crawl([site.url])
    assert ["robots.txt" in line for line in logged(caplog, "WARNING")] == [True] * warnings


class Ignores:
    def process_request(self, request):
        if request.url.endswith("/a"):
            raise IgnoreRequest


@pytest.mark.parametrize(
    ("page", "settings"),
    [
        (status(404), {}),
        (status(403), {"HTTPERROR_ALLOWED_CODES": [403]}),
        (status(429), {"attributes": {"handle_httpstatus_list": [429]}, "RETRY_ENABLED": False}),
        ("fine", {"DOWNLOADER_MIDDLEWARES": {Ignores: 50}}),
        ("fine", {"surfaces": [Surface("a", "/a", allowed=False)]}),
    ],
    ids=["404", "403 handled", "429 handled", "IgnoreRequest", "declared disallowed"],
)
async def test_the_spider_s_own_business(site, page, settings):
    site.page = page
    run = await crawl([site.url + "/a"], **settings)
    assert (alarms(run), run.stats["finish_reason"]) == (({}, 0), "finished")


async def test_an_origin_that_only_redirects_is_quiet(sites):
    apex, www = sites(), sites()
    apex.page = redirect(www.url)
    run = await crawl([apex.url, apex.url + "/private"])
    assert (alarms(run), run.stats["finish_reason"]) == (({}, 0), "finished")


async def test_a_page_of_a_stranger_does_not_make_up_for_the_own_site(sites):
    site, stranger = sites(), sites()
    site.page = status(403)
    link = scrapy.Request(stranger.url, meta={"depth": 1})

    async def work(spider):
        await spider.get(site.url, link)

    run = await crawl(work, attributes={"allowed_domains": [site.host]}, **NOT_OFFSITE)
    assert (stranger.pages, run.stats["finish_reason"]) == (["/"], "robots_shut_out")


async def test_a_limit_keeps_its_finish_reason_and_the_losses_are_counted(site):
    site.page = status(403)
    run = await crawl(site.urls("/", 50), CLOSESPIDER_PAGECOUNT=3, CONCURRENT_REQUESTS=2)
    assert run.stats["finish_reason"] == "closespider_pagecount"
    assert alarms(run) == ({"denied": len(site.pages)}, 1)


async def test_a_resumed_job_with_only_links_into_a_closed_section_is_quiet(site, tmp_path):
    site.page = links("/private/1", "/private/2")
    job = {"spider": Follower, "JOBDIR": str(tmp_path)}
    job["attributes"] = {"start_urls": [site.url]}
    await crawl([site.url], CLOSESPIDER_PAGECOUNT=2, **job)
    run = await crawl([], **job)
    assert run.stats["robotstxt/forbidden"] == 2
    assert (alarms(run), run.stats["finish_reason"]) == (({}, 0), "finished")


async def test_a_ban_that_leaves_only_the_home_page(site):
    site.robots, site.page = BANS_ALL + "Allow: /$\n", links("/a", "/b")
    run = await crawl([site.url], spider=Follower)
    assert (alarms(run), run.stats["finish_reason"]) == (({"ban": 2}, 0), "finished")


async def test_a_request_given_up_on_429(site):
    site.routes["/1"] = status(429, Retry_After="0.02")
    assert alarms(await crawl(site.urls("/", 3), max_delay=1)) == ({"backoff": 1}, 0)


class Collector(Follower):
    """Each page gives an item with the files that it names."""

    def parse(self, response):
        yield from super().parse(response)
        yield {
            "file_urls": [response.urljoin(url) for url in response.css("img::attr(src)").getall()]
        }


def images(*urls):
    return "".join(f'<img src="{url}">' for url in urls)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("host", "robots", "replies", "lost"),
    [
        ("cdn", BANS_ALL, ["", ""], {"ban": 2}),
        ("cdn", RULES + "Disallow: /i", ["", ""], {"disallowed": 2}),
        ("cdn", status(503), ["", ""], {"unavailable": 2}),
        ("cdn", RULES, [status(403), status(403)], {"denied": 2}),
        ("own", RULES, [status(403), status(403)], {"denied": 2}),
        ("cdn", RULES, [status(403), "a file"], {}),
        ("own", RULES, [status(500), "a file"], {}),
        ("cdn", RULES, [status(404), status(404)], {}),
        ("own", RULES + "Disallow: /i", ["", ""], {}),
    ],
    ids=range(9),
)
async def test_the_files_of_an_own_page(sites, tmp_path, host, robots, replies, lost):
    site = sites()
    files = sites() if host == "cdn" else site
    files.robots, files.routes = robots, dict(zip(["/i0", "/i1"], replies, strict=True))
    site.page = images(*files.urls("/i", 2))
    run = await crawl([site.url], spider=Collector, hold=0, FILES_STORE=tmp_path, **FILES)
    assert alarms(run) == (lost, 0)


@pytest.mark.logs_errors
@pytest.mark.parametrize(("old_file", "lost"), [("a file", {}), (status(403), {"denied": 1})])
async def test_a_later_run_that_asks_only_for_a_failing_file(sites, tmp_path, old_file, lost):
    site, cdn = sites(), sites()
    site.page = images(*cdn.urls("/i", 2))
    cdn.routes = {"/i0": in_turn("a file", old_file), "/i1": status(403)}
    job = {"spider": Collector, "store": f"sqlite:///{tmp_path}/store", "FILES_STORE": tmp_path}
    runs = [await crawl([site.url], **job, **FILES) for _ in range(2)]
    assert runs[1].stats["file_status_count/uptodate"] == 1
    assert [alarms(run) for run in runs] == [({}, 0), (lost, 0)]


@pytest.mark.logs_errors
async def test_the_files_of_a_stranger_s_page_are_quiet(sites, tmp_path):
    site, stranger, ours, theirs = sites(), sites(), sites(BANS_ALL), sites(BANS_ALL)
    site.page = links(*stranger.urls("/", 3)) + images(ours.url + "/i")
    stranger.page = lambda hit: images(theirs.url + hit.path)
    run = await crawl([site.url], spider=Collector, FILES_STORE=tmp_path, **FILES)
    assert (run.stats["robotstxt/forbidden"], alarms(run)) == (4, ({"ban": 1}, 0))


@pytest.mark.parametrize("robots", [RULES, BANS_ALL + "Allow: /$\nAllow: /public/\n"])
async def test_ordinary_refusals_are_no_loss(sites, setup, caplog, robots):
    site, stranger = sites(robots), sites(BANS_ALL)
    site.page = links("/private", stranger.url)
    run = await crawl([site.url + "/private/start", site.url], setup, spider=Follower)
    assert run.stats["robotstxt/forbidden"] == 3
    assert alarms(run) == ({}, 0)
    assert logged(caplog, "WARNING") == []


async def test_a_captcha_is_no_page(site):
    site.page, site.routes["/captcha"] = TO_CAPTCHA, "Prove it"
    assert alarms(await crawl([site.url])) == ({"challenge": 1}, 1)
    assert site.pages == ["/", "/captcha"]


@pytest.mark.parametrize("start", ["/x1", "/j1"])
async def test_a_rule_for_one_letter_is_no_ban(site, start):
    site.robots = f"User-agent: *\nDisallow: {start[:2]}\n"
    assert alarms(await crawl([site.url + start, site.url])) == ({}, 0)


async def test_a_sitemap_is_no_page_and_opens_no_section(site):
    class Mapper(SitemapSpider, Recorder):
        sitemap_urls = [site.url + "/map.xml.gz"]

    sitemap = f"<urlset><url><loc>{site.url}/a</loc></url></urlset>".encode()
    site.robots = BANS_ALL + "Allow: /map.xml.gz\n"
    site.routes["/map.xml.gz"] = Reply(gzip.compress(sitemap), 200, {"Content-Type": "x/gzip"})
    assert alarms(await crawl([], spider=Mapper)) == ({"ban": 1}, 1)


async def test_a_later_run_knows_the_site_that_a_start_request_led_to(sites, lasting):
    apex, www = sites(), sites(paced(0.05))
    apex.page, www.routes["/"] = redirect(www.url + "/"), links(*www.urls("/", 30))
    await crawl([apex.url], spider=Follower, CLOSESPIDER_PAGECOUNT=5, **lasting)
    www.robots = BANS_US
    run = await crawl([], spider=Follower, **lasting)
    assert run.stats["robotstxt/forbidden"] > 10
    assert alarms(run) == ({"ban": run.stats["robotstxt/forbidden"]}, 1)


@pytest.mark.parametrize(
    ("robots", "page", "settings"),
    [
        (status(503), Reply(NOINDEX, 503), {"purpose": "search"}),
        (status(503), status(503, Retry_After=900), {}),
        ("<html><body>Down for maintenance</body></html>", status(502), {}),
    ],
    ids=["an error page that says noindex", "a long pause", "a maintenance page"],
)
async def test_a_page_of_a_site_that_is_down_is_kept_and_not_lost(
    site, lasting, robots, page, settings
):
    site.robots, site.page = in_turn(RULES, robots), page
    run = await crawl([site.url], keep=["unavailable"], RETRY_ENABLED=False, **lasting, **settings)
    assert run.stats["robots_ttl/kept"] == 1
    assert alarms(run) == ({}, 1)


async def test_the_alarm_names_the_usage_file_that_failed(site, caplog):
    site.routes["/.well-known/tdmrep.json"] = status(500)
    await crawl([site.url], purpose="ai-train", failure_policy="closed", hold=0)
    assert f"spider out: {site.url}/.well-known/tdmrep.json could not be read" in caplog.text


async def test_a_ban_gets_no_second_warning_for_tdmrep(site, caplog):
    site.robots = BANS_US
    await crawl([site.url], purpose="ai-train", usage_files=["tdmrep"])
    assert len(logged(caplog, "WARNING")) == 1


@pytest.mark.parametrize("how", ["allowed_domains", "surface", "start_urls", "redirect"])
async def test_a_linked_site_is_the_spider_s_own_if_the_spider_says_so(sites, how):
    site, other = sites(), sites(BANS_ALL)
    site.page = redirect(other.url) if how == "redirect" else links(other.url)
    attributes = {
        "allowed_domains": {"allowed_domains": [site.host, other.host]},
        "surface": {"robots_surfaces": [Surface("x", other.url + "/x", allowed=False)]},
        "start_urls": {"start_urls": [other.url + "/sent-in-an-earlier-run"]},
    }
    run = await crawl([site.url], spider=Follower, attributes=attributes.get(how))
    assert alarms(run) == ({"ban": 1}, 1)


async def test_a_rule_that_is_new_since_the_last_run_is_a_loss_and_an_old_one_is_not(
    site, store_url
):
    site.page = links("/private/1", "/reviews/1", "/reviews/2")
    job = {"spider": Follower, "store": store_url, "seconds": 0.05}
    assert alarms(await crawl([site.url], **job)) == ({}, 0)
    site.robots = "User-agent: *\nDisallow: /priv\nDisallow: /reviews\n"
    await sleep(0.05)
    assert alarms(await crawl([site.url], **job)) == ({"new_rule": 2}, 0)
    assert alarms(await crawl([site.url], **job)) == ({}, 0)


async def test_each_spider_hears_of_a_new_rule_whatever_its_version(site, store_url):
    spiders = [type(name, (Follower,), {"name": name}) for name in ("one", "two")]
    site.page = links("/reviews/1")

    async def night(user_agent):
        job = {"store": store_url, "USER_AGENT": user_agent}
        return [alarms(await crawl([site.url], spider=one, **job))[0] for one in spiders]

    assert await night("acmebot/1.0") == [{}, {}]
    site.robots = RULES + "Disallow: /reviews\n"
    assert await night("acmebot/1.1") == [{"new_rule": 1}] * 2
    assert await night("acmebot/1.2") == [{}, {}]


@pytest.mark.logs_errors
async def test_a_challenge_that_a_retry_gets_past_is_no_loss(site):
    site.page = in_turn(Reply(status=503, headers=CHALLENGE.headers), "fine")
    run = await crawl([site.url])
    assert run.stats["robots_ttl/blocked"] == 1
    assert alarms(run) == ({}, 0)


async def test_a_site_that_gives_a_page_after_a_loss_is_not_shut_out(site):
    site.routes["/0"] = CHALLENGE
    run = await crawl(site.urls("/", 2), CONCURRENT_REQUESTS=1)
    assert site.pages == ["/0", "/1"]
    assert alarms(run) == ({"challenge": 1}, 0)
    assert run.events["site_shut_out"] == []


async def test_a_kept_request_is_not_lost_but_its_site_has_given_nothing(site, lasting):
    site.robots = status(503)
    run = await crawl(site.urls("/", 2), keep="unavailable", hold=0, **lasting)
    assert run.stats["robots_ttl/kept"] == 2
    assert (alarms(run), run.stats["finish_reason"]) == (({}, 1), "robots_kept")


async def test_a_broad_crawl_counts_every_site_and_logs_a_bounded_number(site, setup, caplog):
    site.robots = BANS_ALL
    run = await crawl([f"http://h{n}.example/" for n in range(120)], via_proxy(setup, site))
    assert alarms(run) == ({"ban": 120}, 120)
    assert len({event["origin"] for event in run.events["site_shut_out"]}) == 120
    assert len(logged(caplog, "WARNING")) == 50
    assert len(logged(caplog, "INFO")) == 50 + 2 + 1  # refusals, that there are more, the summary
    assert "115 more" in logged(caplog, "INFO")[-1]


BAD_SITES = {
    "drift": (RULES + "Disallow: /book/1", "fine", "drift"),
    "unavailable": (status(503), "fine", "unavailable"),
    "blocked": (RULES, CHALLENGE, "challenge"),
}


@pytest.mark.parametrize("event", BAD_SITES)
async def test_in_strict_mode_one_site_is_shut_out_and_the_rest_go_on(sites, setup, event):
    robots, page, reason = BAD_SITES[event]
    bad, good = sites(robots), sites()
    bad.page = page
    urls = [*bad.urls("/other", 3), *good.urls("/other", 2)]
    settings = {"strict": True, "hold": 0, "surfaces": [Surface("book", "/book/{id:int}")]}
    run = await crawl(urls, setup, close_scope="origin", **settings)
    assert run.stats["finish_reason"] == "finished"
    assert (len(bad.pages), len(good.pages)) == (event == "blocked", 2)
    assert alarms(run) == ({reason: 3}, 1)
    assert run.events["site_shut_out"] == [{"origin": bad.url, "reason": reason}]


async def test_requests_in_the_slot_of_a_closed_site_do_not_leave_and_can_be_kept(site, lasting):
    site.page = in_turn("fine", CHALLENGE, "fine")
    job = {"close_on": "blocked", "close_scope": "origin", "keep": "unavailable", **lasting}
    requests = [scrapy.Request(url) for url in site.urls("/", 6)]
    first = await crawl(requests, CONCURRENT_REQUESTS_PER_DOMAIN=1, DOWNLOAD_DELAY=0.02, **job)
    assert (len(site.pages), first.stats["robots_ttl/kept"]) == (2, 4)
    assert first.stats["robots_ttl/shut_out"] == 1
    await crawl([], **job)
    assert sorted(site.pages) == [f"/{n}" for n in range(6)]
