import gc
import time
from itertools import pairwise

import pytest
import scrapy
from scrapy.spiders import SitemapSpider

from scrapy_robots_ttl import RobotsDisallowed
from scrapy_robots_ttl._robotstxt.groups import Group
from tests.support.crawling import Recorder, crawl, crawl_together, logged, sleep
from tests.support.site import RULES, Reply, in_turn, status


@pytest.mark.parametrize("delay", [0, 0.5])
async def test_no_disallowed_url_arrives_at_first_contact_or_across_a_refresh(site, setup, delay):
    site.robots = Reply(RULES, delay=delay)

    async def work(spider):
        await spider.get(*site.urls("/private/", 50))
        assert len(site.robots_hits) == 1
        await sleep(2)
        await spider.get(*site.urls("/private/", 50), site.url + "/open")

    run = await crawl(work, setup, seconds=2, CONCURRENT_REQUESTS=64)
    assert site.pages == ["/open"]
    assert len(site.robots_hits) == 2
    assert [type(error) for error in run.errors] == [RobotsDisallowed] * 100
    assert run.stats["robotstxt/forbidden"] == 100
    assert (run.stats["robots_ttl/cache/miss"], run.stats["robots_ttl/cache/expired"]) == (1, 1)


async def test_a_changed_file_takes_effect_in_both_directions(site, setup):
    async def work(spider):
        await spider.get(site.url + "/private/1", site.url + "/a/1")
        site.robots = "User-agent: *\nDisallow: /a\n"
        await sleep(0.3)
        await spider.get(site.url + "/private/2", site.url + "/a/2")

    await crawl(work, setup, seconds=0.3)
    assert site.pages == ["/a/1", "/private/2"]


@pytest.mark.parametrize(
    ("validator", "condition"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]
)
async def test_the_refetch_is_conditional_and_a_304_keeps_the_rules(site, validator, condition):
    value = "Tue, 01 Dec 2026 10:00:00 GMT"
    site.robots = in_turn(Reply(RULES, headers={validator: value}), status(304))

    async def work(spider):
        await spider.get(site.url + "/1")
        await sleep(0.5)
        await spider.get(site.url + "/private")

    run = await crawl(work, seconds=0.5)
    assert [hit.headers[condition] for hit in site.robots_hits] == [None, value]
    assert site.pages == ["/1"]
    assert run.stats["robots_ttl/cache/revalidated"] == 1


@pytest.mark.parametrize(("is_named", "conditions"), [(False, [None, '"1"']), (True, [None])])
async def test_on_the_default_store_each_run_asks_again(site, tmp_path, is_named, conditions):
    site.robots = in_turn(Reply(RULES, headers={"ETag": '"1"'}), status(304))
    store = {"store": f"sqlite:///{tmp_path}/db"} if is_named else {"JOBDIR": str(tmp_path)}
    for _ in range(2):
        await crawl([site.url + "/1", site.url + "/private"], **store)
    assert [hit.headers["If-None-Match"] for hit in site.robots_hits] == conditions
    assert site.pages == ["/1", "/1"]


async def test_a_host_can_have_its_own_ttl_and_policy(sites):
    usual, brief, lax = sites(), sites(), sites(status(503))

    async def work(spider):
        for _ in range(2):
            await spider.get(usual.url, brief.url, lax.url)
            await sleep(0.7)

    await crawl(work, hosts={brief.host: {"seconds": 0.6}, lax.host: {"failure_policy": "open"}})
    assert (len(usual.robots_hits), len(brief.robots_hits), len(lax.pages)) == (1, 2, 2)


async def test_each_port_has_its_own_rules_and_spellings_of_one_origin_share_theirs(sites):
    one, other = sites(), sites("", host="127.0.0.1")
    port = one.server_port
    urls = [f"http://127.0.0.1:{port}/private", f"HTTP://user:pw@127.0.0.1:0{port}/private"]
    await crawl([*urls, other.url + "/private"])
    assert (one.pages, len(one.robots_hits), other.pages) == ([], 1, ["/private"])


async def test_a_copy_fetched_as_one_agent_is_not_used_for_another(site, setup):
    site.robots = lambda hit: "" if "acmebot" in hit.headers["User-Agent"] else RULES
    other = scrapy.Request(site.url + "/private/2", headers={"User-Agent": "otherbot/1"})

    async def work(spider):
        await spider.get(site.url + "/private/1")
        await spider.get(other)

    await crawl(work, setup)
    assert site.pages == ["/private/1"]


@pytest.mark.parametrize("delay", [0, 0.4])
async def test_more_hosts_than_the_cache_holds_neither_loop_nor_report_changes(sites, setup, delay):
    many = [sites(Reply(f"{RULES}Disallow: /x{n}\n", delay=delay)) for n in range(6)]
    urls = [url for one in many for url in (*one.urls("/", 3), one.url + "/private")]
    run = await crawl(urls, setup, cache_bytes=1, surfaces=[{"name": "p", "template": "/private"}])
    for one in many:
        assert sorted(one.pages) == ["/0", "/1", "/2"]
        assert len(one.robots_hits) <= 2 * 4
    assert run.stats["robots_ttl/cache/evicted"] > 0
    assert run.events["rules_changed"] == run.events["surface_restored"] == []
    assert len(run.events["surface_drifted"]) == len(many)


@pytest.mark.parametrize("delay", [0, 0.2], ids=["in turn", "all at once"])
async def test_in_a_cache_that_overflows_a_hosts_rules_serve_several_pages(sites, delay):
    files = [f"{RULES}Disallow: /x{n}\n" for n in range(30)]
    many = [sites(in_turn(Reply(file, delay=delay), file)) for file in files]
    urls = [url for one in many for url in one.urls("/", 8)]
    await crawl(lambda spider: spider.get(*urls), cache_bytes=24_000, CONCURRENT_REQUESTS=1)
    assert sum(len(one.pages) for one in many) == len(urls)
    assert sum(len(one.robots_hits) for one in many) <= 2 * len(many)


def long_file(name, rules):
    lines = (f"Disallow: /*/{name}/{n}/*.pdf$\n" for n in range(rules))
    return "User-agent: *\nCrawl-delay: 0.05\n" + "".join(lines)


async def test_twelve_paced_hosts_with_long_files_are_each_parsed_once(sites):
    many = [sites(long_file(n, 8000)) for n in range(12)]
    run = await crawl([url for one in many for url in one.urls("/", 3)])
    assert [len(one.pages) for one in many] == [3] * 12
    assert (run.stats["robots_ttl/cache/miss"], run.stats["robots_ttl/cache/evicted"]) == (12, 0)


async def test_long_files_that_do_not_fit_take_a_small_share_of_the_time(
    sites, caplog, monkeypatch
):
    many, parses, parse = [sites(long_file(n, 2100)) for n in range(3)], [], Group.__init__

    def timed(*arguments):
        began = time.monotonic()
        parse(*arguments)
        parses.append((began, time.monotonic() - began))

    async def work(spider):
        for _ in range(2):
            await spider.get(*(one.url for one in many))
            spider.responses.clear()  # a response keeps its rules alive
            gc.collect()

    monkeypatch.setattr(Group, "__init__", timed)
    await crawl(work, cache_bytes=1_500_000)
    assert [len(one.pages) for one in many] == [2] * 3
    assert len(parses) >= 5
    assert all(then - began >= 9 * took for (began, took), (then, _) in pairwise(parses[2:]))
    assert ["ROBOTS_TTL_CACHE_BYTES" in line for line in logged(caplog, "WARNING")] == [True]


async def test_a_ttl_shorter_than_the_fetch_still_lets_requests_out(site, setup):
    site.robots = Reply(RULES, delay=0.3)
    await crawl([*site.urls("/", 3), site.url + "/private"], setup, seconds=0.05)
    assert sorted(site.pages) == ["/0", "/1", "/2"]


async def test_an_evicted_last_good_copy_still_stands_in(sites, caplog):
    failing, other = sites(in_turn(RULES, status(503, Retry_After="30"))), sites()

    async def work(spider):
        await spider.get(failing.url + "/1")
        await sleep(0.2)
        await spider.get(failing.url + "/2")
        await spider.get(other.url)
        await spider.get(failing.url + "/private")

    run = await crawl(work, seconds=0.2, failure_policy="open", cache_bytes=10_000)
    assert run.stats["robots_ttl/cache/evicted"] >= 1
    assert (failing.pages, len(failing.robots_hits)) == (["/1", "/2"], 2)
    assert len(logged(caplog, "WARNING")) == 1


async def test_two_crawlers_in_one_process_share_nothing(site):
    site.robots = status(503)
    lax, firm = await crawl_together(
        crawl([site.url + "/lax"], failure_policy="open"),
        crawl([site.url + "/firm"], failure_policy="closed", hold=0),
    )
    assert (site.pages, len(site.robots_hits)) == (["/lax"], 2)
    assert (len(lax.errors), len(firm.errors)) == (0, 1)


async def test_a_sitemap_spider_is_answered_from_the_copy_that_we_hold(site, setup):
    site.robots = RULES + "Sitemap: /map.xml\n"
    site.routes["/map.xml"] = f"<urlset><url><loc>{site.url}/1</loc></url></urlset>"

    class Mapped(SitemapSpider, Recorder):
        sitemap_urls = [site.url + "/robots.txt"]

    await crawl([], setup, spider=Mapped)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/map.xml", "/1"]
    await crawl([site.url + "/robots.txt"], setup)
    assert len(site.robots_hits) == 3  # any other spider may want the site's own answer
