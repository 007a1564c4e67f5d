"""A download handler that follows redirects by itself. tests/neighbours has a real browser."""

import json
import urllib.error
import urllib.request

import pytest
import scrapy
from scrapy.http import HtmlResponse

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable, decision_of
from tests.support.crawling import ADDON, crawl
from tests.support.site import RULES, Reply, paced, redirect, status


class Browser:
    """It blocks, which does no harm here, since the sites have their own threads."""

    lazy = False

    async def download_request(self, request):
        with urlopen(request) as reply:
            url = request.meta.get("ends_at", reply.url)
            return HtmlResponse(
                url, status=reply.status, headers=reply.headers.items(), body=reply.read()
            )

    async def close(self):
        pass


def urlopen(request):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(
            urllib.request.Request(request.url, headers=request.headers.to_unicode_dict())
        )
    except urllib.error.HTTPError as error:
        return error


NO_AI = (
    '<rsl xmlns="https://rslstandard.org/rsl"><content url="/licensed"><license>'
    '<prohibits type="usage">ai-all</prohibits></license></content></rsl>'
)
BROWSER = {"DOWNLOAD_HANDLERS": {"http": Browser}}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


def decisions(log):
    lines = map(json.loads, log.read_text().splitlines())
    return [
        (line["url"], line["fate"], line.get("redirected_from"))
        for line in lines
        if line["type"] == "decision"
    ]


@pytest.mark.parametrize("is_same_site", [True, False], ids=["same site", "another site"])
async def test_the_url_that_came_back_is_judged(sites, setup, log, caplog, is_same_site):
    site = sites()
    target = site if is_same_site else sites()
    site.routes = {"/a": redirect(target.url + "/private"), "/b": redirect(target.url + "/open")}
    spider = await crawl([site.url + "/a", site.url + "/b"], {**setup, **BROWSER}, audit_log=log)

    (response,), (error,) = spider.responses, spider.errors
    assert response.url == decision_of(response).url == target.url + "/open"
    assert isinstance(error, RobotsDisallowed)
    assert error.decision.url == error.response.url == target.url + "/private"
    assert spider.stats["robotstxt/forbidden"] == 1
    assert f"The download handler followed a redirect to it from {site.url}/a." in caplog.text
    assert len(target.robots_hits) == 1
    assert set(decisions(log)) == {
        (site.url + "/a", "sent", None),
        (site.url + "/b", "sent", None),
        (target.url + "/private", "withheld", site.url + "/a"),
        (target.url + "/open", "delivered", site.url + "/b"),
    }


async def test_verify_and_the_report_show_it(sites, project, log):
    site, other = sites(paced(0.01)), sites()
    site.routes = {"/a": redirect(other.url + "/private"), "/b": redirect(other.url + "/open")}
    requests = [scrapy.Request(site.url + path, meta={"playwright": True}) for path in site.routes]
    await crawl(requests, {**ADDON, **BROWSER}, audit_log=log)

    finding, totals = project.run("robots", "verify", log).stdout.splitlines()
    assert finding.endswith(
        f"without consent: {other.url}/private: disallowed (line 2: Disallow: /private); the "
        f"download handler followed a redirect from {site.url}/a, and the response was withheld"
    )
    assert totals.endswith("Findings: 1.")
    report = project.run("robots", "report", log, "--url", other.url).stdout
    assert report.splitlines()[1] == "1 request went out without the consent of robots.txt."
    assert "redirect followed, page discarded  robots.txt disallows it" in report
    assert site.host not in report
    report = project.run("robots", "report", log, "--url", site.url).stdout
    assert "A browser fetched 2 pages; the images, scripts and other URLs" in report


async def test_it_is_withheld_if_the_other_site_s_rules_cannot_be_read(sites):
    site, broken = sites(), sites(status(503))
    site.page = redirect(broken.url + "/page")
    login = {"Authorization": "Basic YTpi"}
    spider = await crawl([scrapy.Request(site.url, headers=login)], {**ADDON, **BROWSER}, hold=0)
    assert spider.responses == []
    assert [type(error) for error in spider.errors] == [RobotsUnavailable]
    assert {hit.headers["Authorization"] for hit in broken.robots_hits} == {None}


async def test_an_exempt_request_stays_exempt(site):
    site.routes["/a"] = redirect("/private")
    exempt = scrapy.Request(site.url + "/a", meta={"dont_obey_robotstxt": True})
    spider = await crawl([exempt], {**ADDON, **BROWSER})
    assert [response.url for response in spider.responses] == [site.url + "/private"]


@pytest.mark.parametrize("end", ["{}/", "{}/#top", "about:blank"])
async def test_another_spelling_is_no_redirect(site, log, end):
    request = scrapy.Request(site.url, meta={"ends_at": end.format(site.url)})
    spider = await crawl([request], {**ADDON, **BROWSER}, audit_log=log)
    assert len(spider.responses) == 1
    assert decisions(log) == [(request.url, "sent", None)]


async def test_the_http_cache_gets_no_withheld_page(site, tmp_path):
    site.routes = {"/a": redirect("/private"), "/b": redirect("/open")}
    settings = {**ADDON, **BROWSER, "HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    for _ in range(2):
        spider = await crawl([site.url + "/a", site.url + "/b"], settings)
        assert [decision_of(response).url for response in spider.responses] == [site.url + "/open"]
    assert site.pages.count("/open") == 1


async def test_a_purpose_holds_for_the_page_that_came_back(site, project, log):
    site.robots = RULES + "Content-Usage: /essays train-ai=n\n"
    site.routes = {
        "/a": redirect("/essays"),
        "/b": redirect("/tagged"),
        "/c": redirect("/licensed"),
        "/licensed": f'<script type="application/rsl+xml">{NO_AI}</script>',
        "/tagged": Reply(headers={"X-Robots-Tag": "noai"}),
    }
    urls, settings = [site.url + path for path in ("/a", "/b", "/c")], {**ADDON, **BROWSER}
    spider = await crawl(urls, settings, purpose="ai-train", audit_log=log)
    assert spider.responses == []
    assert {error.decision.url for error in spider.errors} == {
        site.url + "/essays",
        site.url + "/tagged",
        site.url + "/licensed",
    }
    findings = json.loads(project.run("robots", "verify", log, "--format", "json").stdout)
    assert [finding["url"] for finding in findings["findings"]] == [site.url + "/essays"]
