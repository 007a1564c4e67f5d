import hashlib
import pickle
from datetime import datetime, timezone

import pytest
import scrapy
from scrapy.robotstxt import RobotParser

from scrapy_robots_ttl import RobotsUnavailable, Rule, check, sitemaps
from tests.support.crawling import Recorder, crawl, logged
from tests.support.site import RULES, paced, status


async def test_a_refusal_names_its_rule_in_the_errback_the_signal_and_once_in_the_log(site, caplog):
    site.robots = RULES + "Disallow: /cart  # no shopping\n"
    run = await crawl([*site.urls("/private/", 3), site.url + "/cart", site.url + "/open"])
    error = next(error for error in run.errors if error.decision.url.endswith("/cart"))
    assert str(error) == (
        f'Forbidden by robots.txt: {site.url}/cart is disallowed by "Disallow: /cart" (line 3) '
        f"in {site.url}/robots.txt"
    )
    assert error.decision.rule == Rule(3, "Disallow: /cart", allow=False)
    assert pickle.loads(pickle.dumps(error)).decision == error.decision
    heard = {event["request"].url: event["decision"] for event in run.events["request_refused"]}
    assert heard == {error.decision.url: error.decision for error in run.errors}
    assert len(logged(caplog, "INFO")) == 2
    assert {k: v for k, v in run.stats.items() if k.startswith("robotstxt/")} == {
        "robotstxt/forbidden": 4,
        "robotstxt/request_count": 1,
        "robotstxt/response_count": 1,
        "robotstxt/response_status_count/200": 1,
    }
    assert run.stats["robots_ttl/allowed"] == 1


async def test_check_and_sitemaps_use_the_crawl_s_cache_and_request_no_page(site, setup):
    site.robots = (
        RULES + "Sitemap: /a.xml\nSitemap: https://cdn.example/b.xml\nSitemap: file:///c\n"
    )

    async def work(spider):
        refused = await check(spider.crawler, site.url + "/private/1")
        assert refused.allowed is False
        assert refused.reason == "disallowed"
        assert refused.rule.line == 2
        assert (refused.agent, refused.source) == ("acmebot", site.url + "/robots.txt")
        assert refused.sha256 == hashlib.sha256(site.robots.encode()).hexdigest()
        assert refused.fetched_at <= datetime.now(timezone.utc)
        assert (await check(spider.crawler, site.url + "/1")).allowed
        found = await sitemaps(spider.crawler, site.url + "/any")
        assert found == [site.url + "/a.xml", "https://cdn.example/b.xml"]
        await spider.get(site.url + "/open")
        with pytest.raises(ValueError, match="http:// or https://"):
            await check(spider.crawler, "/open")

    run = await crawl(work, setup)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/open"]
    assert (run.stats["robotstxt/forbidden"], run.stats["robots_ttl/cache/hit"]) == (0, 1)


async def test_check_and_sitemaps_say_when_the_rules_are_unavailable(site):
    site.robots = status(503)

    async def work(spider):
        assert (await check(spider.crawler, site.url)).reason == "unavailable"
        with pytest.raises(RobotsUnavailable, match="HTTP 503"):
            await sitemaps(spider.crawler, site.url)

    await crawl(work, hold=0.2)


class Contrary(RobotParser):
    @classmethod
    def from_crawler(cls, crawler, robotstxt_body):
        if b"crash" in robotstxt_body:
            raise RuntimeError("cannot parse")
        return cls()

    def allowed(self, url, user_agent):
        return "private" in url and user_agent == "acmebot/1.0"


async def test_another_parser_gives_the_verdict_and_the_rule_has_no_name(site):
    run = await crawl([site.url + "/private", site.url + "/open"], ROBOTSTXT_PARSER=Contrary)
    assert site.pages == ["/private"]
    assert run.errors[0].decision.rule is None


async def test_a_parser_that_raises_gives_no_permission(site):
    site.robots = "crash"
    run = await crawl([site.url + "/private"], ROBOTSTXT_PARSER=Contrary, hold=0)
    assert site.pages == []
    assert isinstance(run.errors[0].__cause__, RuntimeError)


@pytest.mark.skipif(not hasattr(scrapy.signals, "robots_parsed"), reason="from Scrapy 2.18")
async def test_robots_parsed_is_sent(site):
    site.robots, heard = paced(0.1), []

    class Listener(Recorder):
        def start(self):
            self.crawler.signals.connect(self.parsed, scrapy.signals.robots_parsed)
            return super().start()

        async def parsed(self, robotparser, request):
            verdict = robotparser.allowed(site.url + "/private", b"any")
            heard.append((request.url, verdict, robotparser.crawl_delay("any")))

    await crawl([site.url + "/1"], spider=Listener)
    assert heard == [(site.url + "/1", False, 0.1)]


async def test_passwords_and_terminal_escapes_stay_out_of_our_words(site, caplog, tmp_path):
    site.robots = "User-agent: *\nDisallow:\x1f/private\nCrawl-delay: 0.1 \x1b[2J\u202e%s\n"
    url = site.url.replace("//", "//me:hunter2@") + "/private"
    run = await crawl([url], audit_log=tmp_path / "audit")
    words = [*logged(caplog, "INFO"), str(run.errors[0]), (tmp_path / "audit").read_text()]
    assert r"\x1b[2J\u202e%s" in words[0]
    assert r"Disallow:\x1f/private" in words[1]
    assert not any(bad in text for text in words for bad in ("hunter2", "\x1b", "\x1f", "\u202e"))


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    "challenge",
    [status(202, x_amzn_waf_action="captcha"), status(503, CF_Mitigated="Challenge")],
    ids=["202", "503"],
)
async def test_a_challenge_on_a_page_is_reported(site, setup, caplog, challenge):
    site.page = challenge
    run = await crawl(site.urls("/", 3), setup, RETRY_TIMES=1)
    assert run.stats["robots_ttl/blocked"] == len(site.pages) >= 3
    assert [e["response"].status for e in run.events["challenge_seen"]] == [challenge.status] * len(
        site.pages
    )
    assert sum("It is not solved" in line for line in logged(caplog, "WARNING")) == 1
    assert run.stats["finish_reason"] == "robots_shut_out"


@pytest.mark.parametrize("event", ["blocked", "disallowed", "unavailable"])
async def test_close_on_lets_no_further_page_out(sites, setup, event):
    trouble, other = sites(status(503) if event == "unavailable" else RULES), sites(paced(0.5))
    trouble.page = status(403, cf_mitigated="challenge")
    url = trouble.url + ("/private" if event == "disallowed" else "/1")
    run = await crawl([url, *other.urls("/", 50)], setup, close_on=[event], hold=0)
    assert run.stats["finish_reason"] == f"robots_{event}"
    assert len(other.pages) <= 3
