"""A site whose robots.txt is behind the same login as its pages."""

import pytest
import scrapy
from w3lib.http import basic_auth_header

from scrapy_robots_ttl import check
from tests.support.crawling import (
    crawl,
    logged,
    sleep,
    until,
    with_middleware,
    with_usage_middleware,
)
from tests.support.site import RULES, redirect, status

LOGIN = basic_auth_header("me", "hunter2").decode()
HEADER = {"headers": {"Authorization": LOGIN}}
META = {"meta": {"http_user": "me", "http_pass": "hunter2"}}


@pytest.fixture
def locked(site):
    site.robots = lambda hit: RULES if hit.headers["Authorization"] == LOGIN else status(401)
    return site


def both(site, how):
    return [scrapy.Request(site.url + path, **how) for path in ("/open", "/private")]


class LogsIn:
    def process_request(self, request):
        if not request.url.endswith("/robots.txt"):
            request.headers["Authorization"] = LOGIN


@pytest.mark.parametrize("how", [HEADER, META], ids=["header", "meta"])
async def test_the_page_s_login_is_sent_and_is_kept_nowhere(locked, setup, how, tmp_path, caplog):
    if how is META and scrapy.version_info < (2, 15):
        pytest.skip("this Scrapy takes no login from meta")
    caplog.set_level("DEBUG")
    files = {"store": f"sqlite:///{tmp_path}/store", "audit_log": tmp_path / "audit"}
    await crawl(both(locked, how), setup, **files)
    assert (locked.pages, len(locked.robots_hits)) == (["/open"], 1)
    kept = caplog.text.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"hunter2" not in kept
    assert LOGIN.split()[1].encode() not in kept
    assert '"type": "decision"' in (tmp_path / "audit").read_text()


async def test_a_login_that_a_later_middleware_adds_counts_too(locked, setup):
    await crawl(both(locked, {}), with_middleware(setup, LogsIn, 990))
    assert locked.pages == ["/open"]


@pytest.mark.parametrize("policy", ["rfc9309", "closed"])
async def test_what_a_stranger_was_told_is_not_used(locked, store_url, policy):
    await crawl([locked.url + "/public"], store=store_url)

    async def work(spider):
        await check(spider.crawler, locked.url)
        await spider.get(*both(locked, HEADER))
        await spider.get(locked.url + "/private/too")

    await crawl(work, store=store_url, failure_policy=policy, hold=0)
    assert locked.pages == ["/public", "/open"]


@pytest.mark.parametrize("how", [HEADER, META], ids=["header", "meta"])
async def test_the_login_goes_to_no_other_origin(sites, setup, how):
    site, other_port, declared = sites(), sites(host="127.0.0.1"), sites()
    site.robots = redirect(other_port.url + "/robots.txt")
    surfaces = [{"name": "a", "template": declared.url + "/a"}]
    await crawl(both(site, how), setup, surfaces=surfaces)
    assert site.pages == ["/open"]
    assert {hit.headers["Authorization"] for hit in other_port.hits + declared.hits} == {None}


@pytest.mark.parametrize("is_known", [False, True])
async def test_a_token_that_robots_txt_rejects_does_not_open_the_site(site, is_known):
    site.robots = lambda hit: status(401) if hit.headers["Authorization"] else RULES

    async def work(spider):
        if is_known:
            await spider.get(site.url + "/private/first")
        await spider.get(*both(site, HEADER))
        await spider.get(site.url + "/private/last")

    await crawl(work)
    assert site.pages == ["/open"]


class WaitsForItsLogin:
    """It holds every request until the login is done, and that needs robots.txt."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.crawler, self.state = crawler, "logged out"
        return self

    async def process_request(self, request):
        if request.url.endswith("/login"):
            return
        if self.state == "logged out":
            self.state = "under way"
            try:
                await self.crawler.engine.download_async(
                    request.replace(url=request.url + "/login")
                )
            finally:
                self.state = "done"
        await until(lambda: self.state == "done")


async def test_a_middleware_that_keeps_a_usage_file_s_request_does_not_hang(site, setup):
    class KeepsUsageFiles:
        async def process_request(self, request):
            if request.url.endswith("tdmrep.json"):
                await sleep(100)

    setup = with_usage_middleware(with_middleware(setup, KeepsUsageFiles, 50))
    settings = {"purpose": "ai-train", "failure_policy": "closed", "timeout": 1, "hold": 0}
    run = await crawl([site.url + "/1"], setup, **settings)
    assert "dont_obey_robotstxt" in str(run.errors[0])


async def test_a_middleware_that_awaits_a_login_at_the_site_does_not_hang(site, setup, caplog):
    setup = with_middleware(setup, WaitsForItsLogin, 50)
    run = await crawl([site.url + "/1"], setup, timeout=0.3, hold=0, CLOSESPIDER_TIMEOUT=10)
    assert (run.stats["finish_reason"] != "closespider_timeout", site.hits) == (True, [])
    assert "dont_obey_robotstxt" in str(run.errors[0])
    assert "dont_obey_robotstxt" in logged(caplog, "WARNING")[0]
