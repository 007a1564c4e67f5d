"""For any response, the decision that it was fetched under."""

import json

import pytest
import scrapy

from scrapy_robots_ttl import Surface, decision_of
from tests.support.crawling import Recorder, audited, crawl, http_cache, with_usage_middleware
from tests.support.site import DROP, RULES, Reply, in_turn, paced, redirect, status

ALLOWS_BOOKS = RULES + "Allow: /book\n"


@pytest.mark.parametrize("has_job", [False, True])
async def test_after_a_redirect_it_is_the_last_decision(sites, setup, tmp_path, has_job):
    first, last = sites(), sites(ALLOWS_BOOKS)
    first.page = redirect(last.url + "/book")
    run = await crawl([first.url], setup, JOBDIR=str(tmp_path) if has_job else None)
    (response,) = run.responses
    decision = decision_of(response)
    assert (decision.url, decision.rule.text) == (last.url + "/book", "Allow: /book")
    assert decision_of(response.replace(body=b"")) == decision
    assert "robots" not in str(response.meta)


async def test_as_dict_is_what_check_prints(site, project):
    site.robots = ALLOWS_BOOKS
    (response,) = (await crawl([site.url + "/book"])).responses
    done = project.run("robots", "check", site.url + "/book", "--format", "json")
    (printed,) = json.loads(done.stdout)["decisions"]
    in_item = json.loads(json.dumps(decision_of(response).as_dict()))
    assert in_item == {**printed, "fetched_at": in_item["fetched_at"]}
    assert in_item["why"] == "line 3: Allow: /book"


@pytest.mark.parametrize("purpose", [None, "search"])
async def test_a_cached_page_has_the_decision_that_it_was_fetched_under(
    site, setup, tmp_path, purpose
):
    site.robots = in_turn(ALLOWS_BOOKS, RULES)
    site.page = Reply("a page", headers={"X-Robots-Ttl-Decision": "forged"})
    settings = {"purpose": purpose, "surfaces": [Surface("book", "/book")], **http_cache(tmp_path)}
    runs = [
        await crawl([site.url + "/book"], with_usage_middleware(setup), **settings) for _ in "12"
    ]
    fetched, cached = (run.responses[0] for run in runs)
    assert "cached" in cached.flags
    assert decision_of(cached).as_dict() == decision_of(fetched).as_dict()
    assert decision_of(cached).rule.text == "Allow: /book"
    assert "X-Robots-Ttl-Decision" not in {**fetched.headers.to_unicode_dict(), **cached.headers}
    assert b"X-Robots-Ttl-Decision" not in cached.headers


async def test_a_response_that_no_decision_let_in_has_none(site):
    run = await crawl(["data:,text"])
    assert decision_of(run.responses[0]) is None
    assert decision_of(scrapy.http.Response(site.url)) is None


@pytest.mark.logs_errors
async def test_the_audit_log_has_the_pace_the_status_the_agent_and_the_job(site, tmp_path):
    site.robots, log = paced(0.05), tmp_path / "audit"
    site.routes = {"/gone": status(404), "/broken": DROP}
    urls = [site.url + path for path in ("/gone", "/broken")]
    await crawl(urls, spider=Recorder, attributes={"_job": "j1"}, audit_log=log, RETRY_TIMES=0)
    decisions = audited(log)
    for line in decisions:
        assert (line["version"], line["job"], line["user_agent"]) == (3, "j1", "acmebot/1.0")
        assert (line["pace"], line["pace_group"], line["pace_asked_by"]) == (
            0.05,
            site.host,
            site.url,
        )
    statuses = {line["id"]: line["status"] for line in audited(log, "reply")}
    assert {line["url"]: statuses[line["id"]] for line in decisions} == {
        urls[0]: 404,
        urls[1]: None,
        site.url + "/robots.txt": 200,  # the check of whether the site is down
    }
