import gzip
import itertools
import socket
import time

import pytest
from scrapy import exceptions
from twisted.internet.error import DNSLookupError

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable
from scrapy_robots_ttl._rules import addresses
from scrapy_robots_ttl._runtime import Runtime
from scrapy_robots_ttl._settings.config import SETTINGS
from tests.core.test_walls import ANUBIS, WALLS
from tests.support.crawling import ADDON, crawl, logged, sleep, until, with_middleware
from tests.support.site import DROP, RULES, SILENCE, Reply, in_turn, redirect, status

POLICIES = ("rfc9309", "open", "closed")
GZIP = {"Content-Encoding": "gzip"}
ANSWERS = {
    "200": (RULES, "rules"),
    "404": (Reply(RULES, 404), "absent"),
    "410": (status(410), "absent"),
    "401": (status(401), "denied"),
    "403": (Reply("Forbidden", 403), "denied"),
    "418 with rules": (Reply(RULES, 418), "rules with an error"),
    "plain text": ("Try again later", "no file"),
    "a bare 202": (status(202), "no file"),
    "wall at 404": (Reply(WALLS["Imperva's frame"], 404), "failed"),
    "wall at 200": (Reply(gzip.compress(ANUBIS.encode()), headers=GZIP), "failed"),
    "redirect loop": (redirect("/robots.txt"), "denied"),
    "429": (status(429), "failed"),
    "500": (Reply("", 500), "failed"),
    "dropped": (DROP, "failed"),
    "silent": (SILENCE, "failed"),
    "cut short": (Reply("User-agent: *\n", headers={"Content-Length": 500}), "failed"),
    "bad gzip": (Reply("not gzip", headers=GZIP), "failed"),
    "challenge at 202": (status(202, x_amzn_waf_action="challenge"), "failed"),
    "challenge at 403": (status(403, cf_mitigated="challenge"), "failed"),
}
BOTH = ["/open", "/private"]
#: What reaches the site, under each policy: with no copy, and with a last good copy.
ARRIVES = {
    "rules": [(["/open"], ["/open"])] * 3,
    "absent": [(BOTH, BOTH)] * 3,
    "rules with an error": [(["/open"], ["/open"])] * 2 + [([], [])],
    "no file": [(BOTH, ["/open"]), (BOTH, ["/open"]), (BOTH, [])],
    "denied": [(BOTH, ["/open"]), (BOTH, ["/open"]), ([], [])],
    "failed": [([], ["/open"]), (BOTH, ["/open"]), ([], [])],
}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("answer", ANSWERS)
async def test_each_cell_of_the_policy_table(sites, caplog, answer, policy):
    reply, row = ANSWERS[answer]
    new, known = sites(reply), sites(in_turn(RULES, reply))

    async def work(spider):
        await spider.get(known.url + "/private/first")
        await sleep(0.3)
        await spider.get(*(one.url + path for one in (new, known) for path in BOTH))

    run = await crawl(work, failure_policy=policy, seconds=0.3, hold=0, timeout=0.8)
    expected = ARRIVES[row][POLICIES.index(policy)]
    assert (sorted(new.pages), sorted(known.pages)) == expected
    assert sum(isinstance(e, RobotsUnavailable) for e in run.errors) == 2 * expected.count([])
    assert len(run.responses) + len(run.errors) == 5
    is_stale = row in ("no file", "denied", "failed") and policy != "closed"
    assert bool(logged(caplog, "WARNING")) == (is_stale or [] in expected)
    marks = [r.meta["robots_ttl"] for r in run.responses if "robots_ttl" in r.meta]
    mark = {"reason": "fail_open", "rule": None, "source": new.url + "/robots.txt"}
    assert marks == ([mark] * 2 if (row, policy) == ("failed", "open") else [])
    assert run.stats["robots_ttl/unchecked/fail_open"] == len(marks)
    assert run.stats["robots_ttl/cache/stale"] == is_stale


async def test_requests_are_held_through_an_outage_and_each_is_then_fetched_once(site, setup):
    site.robots = in_turn(status(503), DROP, status(429), RULES)
    run = await crawl([*site.urls("/", 20), site.url + "/private"], setup)
    assert sorted(site.pages) == sorted(f"/{n}" for n in range(20))
    assert [hit.path for hit in site.hits[:4]] == ["/robots.txt"] * 4
    waits = [b.time - a.time for a, b in itertools.pairwise(site.robots_hits)]
    assert len(waits) == 3
    # Not the second: the aiohttp handler itself repeats a request on a dropped connection.
    assert waits[0] >= 1
    assert waits[2] >= 2
    assert [type(error) for error in run.errors] == [RobotsDisallowed]
    assert run.stats["robots_ttl/held"] >= 1
    assert run.events["rules_unavailable"] == [{"origin": site.url, "reason": "HTTP 503"}]


@pytest.mark.parametrize("reply", [DROP, status(503)], ids=["dropped", "503"])
async def test_if_it_never_works_each_request_reaches_its_errback_with_the_cause(
    site, setup, reply
):
    site.robots = reply
    run = await crawl(site.urls("/", 30), setup, hold=1.5)
    assert site.pages == []
    assert sorted(failure.request.url for failure in run.failures) == sorted(site.urls("/", 30))
    for error in run.errors:
        assert isinstance(error, RobotsUnavailable)
        assert isinstance(error, exceptions.IgnoreRequest)
        assert error.decision.reason == "unavailable"
        assert error.decision.allowed is False
        assert (error.__cause__ is not None) == (reply is DROP)
        assert (type(error.__cause__).__name__ if reply is DROP else "HTTP 503") in str(error)
    assert run.stats["robots_ttl/unavailable"] == 30
    assert len(run.events["rules_unavailable"]) == 1


async def test_retry_after_is_waited_for_past_the_hold(site):
    site.robots = in_turn(status(429, Retry_After="2"), RULES)
    await crawl([site.url + "/1"], hold=0.5)
    first, second = site.robots_hits
    assert second.time - first.time >= 2
    assert site.pages == ["/1"]


async def test_a_slow_second_try_does_not_stretch_the_hold(site, setup):
    site.robots = in_turn(status(503), SILENCE)
    run = await crawl(site.urls("/", 3), setup, hold=1.5, timeout=30, CLOSESPIDER_TIMEOUT=3)
    assert ["HTTP 503" in str(error) for error in run.errors] == [True] * 3


@pytest.mark.parametrize(("code", "pages"), [(503, ["/1"]), (403, ["/1", "/private"])])
async def test_the_last_good_copy_runs_out(site, code, pages):
    site.robots = in_turn(RULES, status(code))

    async def work(spider):
        await spider.get(site.url + "/1")
        await sleep(0.4)
        await spider.get(site.url + "/private")

    run = await crawl(work, seconds=0.2, max_stale=0.2, hold=0)
    assert site.pages == pages
    assert [type(error) for error in run.errors] == [RobotsUnavailable] * (code == 503)


async def test_known_rules_outlast_a_denial(site):
    site.robots = in_turn(RULES, status(403), status(503))

    async def work(spider):
        for number in range(3):
            await spider.get(f"{site.url}/private/{number}")
            await sleep(0.3)

    await crawl(work, seconds=0.3)
    assert (site.pages, len(site.robots_hits)) == ([], 2)


class NoSuchHost:
    """Fails as the resolver would, which no test may ask."""

    def process_request(self, request):
        raise getattr(exceptions, "CannotResolveHostError", DNSLookupError)("nowhere.invalid")


async def test_a_host_that_does_not_exist_is_not_held_for():
    run = await crawl(
        ["http://nowhere.invalid/"], with_middleware(ADDON, NoSuchHost, 990), hold=600
    )
    assert isinstance(run.errors[0], RobotsUnavailable)
    assert (run.stats["robots_ttl/held"], run.stats["robotstxt/request_count"]) == (0, 1)


@pytest.mark.parametrize(
    ("errno", "is_held"), [(socket.EAI_AGAIN, True), (socket.EAI_NONAME, False), (None, True)]
)
async def test_a_resolver_that_fails_for_a_moment_costs_no_page(site, monkeypatch, errno, is_held):
    def getaddrinfo(host, port, flags):
        if errno is None:  # it is back already
            return [(0, 0, 0, "", (host, 0))]
        raise socket.gaierror(errno, "the resolver's words")

    class FailsAtFirst(NoSuchHost):
        until = None

        def process_request(self, request):
            self.until = self.until or time.monotonic() + 0.5
            if time.monotonic() < self.until:
                super().process_request(request)

    monkeypatch.setattr(addresses, "getaddrinfo", getaddrinfo)
    await crawl(site.urls("/", 3), with_middleware(ADDON, FailsAtFirst, 990))
    assert len(site.pages) == 3 * is_held


async def test_there_is_one_last_try_at_the_end_of_the_hold(site, store_url):
    site.robots = in_turn(status(503), status(503), RULES)
    await crawl(site.urls("/", 30), hold=1.4, store=store_url)
    assert len(site.pages) == 30
    assert 1.4 <= site.robots_hits[2].time - site.robots_hits[0].time < 2.9


@pytest.mark.parametrize(("chosen", "pages"), [({}, 1), ({"timeout": 0.6, "hold": 1.2}, 0)])
async def test_a_time_out_doubles_unless_the_user_chose_it(site, monkeypatch, chosen, pages):
    monkeypatch.setitem(SETTINGS, "TIMEOUT", (0.6, SETTINGS["TIMEOUT"][1]))
    site.robots = Reply(RULES, delay=0.9)
    await crawl([site.url + "/1"], **chosen)
    assert (len(site.pages), len(site.robots_hits)) == (pages, 2)


async def test_the_last_answer_stands_in_also_if_it_meant_no_rules(site, caplog):
    site.robots = in_turn(status(403), status(503))

    async def work(spider):
        await spider.get(site.url + "/first")
        assert logged(caplog, "WARNING") == []
        await sleep(0.3)
        await spider.get(*site.urls("/", 20))

    run = await crawl(work, seconds=0.3, hold=0)
    assert (len(site.pages), run.events["rules_unavailable"]) == (21, [])
    assert "Its last answer stands in" in logged(caplog, "WARNING")[0]


async def test_a_clock_that_is_set_back_does_not_stretch_the_hold(site, monkeypatch):
    site.robots = in_turn(status(503), RULES)

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(site.url + "/1"))
        await until(lambda: spider.events["rules_unavailable"])
        monkeypatch.setattr(Runtime, "time", staticmethod(lambda: time.time() - 3600))

    await crawl(work, CLOSESPIDER_TIMEOUT=10)
    assert site.pages == ["/1"]
