import pytest
import scrapy

from tests.support.crawling import crawl
from tests.support.site import RULES, Reply, in_turn, status


async def test_strict_is_slow_single_cookieless_and_cannot_be_talked_out_of_it(site, setup):
    site.page = Reply(headers={"Set-Cookie": "session=1"}, delay=0.1)
    work = [
        scrapy.Request(site.url + "/1", cookies={"a": "1"}),
        scrapy.Request(
            site.url + "/2", headers={"Cookie": "b=2"}, meta={"dont_merge_cookies": True}
        ),
        scrapy.Request(site.url + "/3", meta={"download_slot": "other"}),
        scrapy.Request(site.url + "/private", meta={"dont_obey_robotstxt": True}),
    ]
    await crawl(work, setup, strict=True, CONCURRENT_REQUESTS=64)
    assert (sorted(site.pages), site.most_in_flight) == (["/1", "/2", "/3"], 1)
    assert min(site.gaps) >= 1
    assert not any("Cookie" in hit.headers for hit in site.hits)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    "setting",
    [
        {"ROBOTSTXT_OBEY": False},
        {"COOKIES_ENABLED": True},
        {"failure_policy": "rfc9309"},
        {"min_delay": 0.5},
        {"crawl_delay": False},
        {"close_on": []},
        {"backoff": "asked"},
        {"hosts": {"*.example": {"backoff": "off"}}},
        {"max_bytes": 2},
        {"seconds": 1e9},
        {"hosts": {"*.example": {"seconds": 1e9}}},
        {"hosts": {"*.example": {"failure_policy": "open"}}},
        {"hosts": {"*.example": {"min_delay": 0}}},
    ],
    ids=str,
)
async def test_a_setting_that_would_loosen_it_is_a_start_up_error(site, setup, setting):
    with pytest.raises(ValueError, match=r"ROBOTS_TTL_STRICT is on, and .* would loosen it"):
        await crawl([site.url], setup, strict=True, **setting)
    assert site.hits == []


@pytest.mark.parametrize("where", ["project", "spider"])
def test_it_cannot_be_switched_off_from_the_command_line(site, project, where):
    project.configure(ROBOTS_TTL_STRICT=where == "project")
    project.spider([site.url], **({"ROBOTS_TTL_STRICT": True} if where == "spider" else {}))
    done = project.run("crawl", "one", "-s", "ROBOTS_TTL_STRICT=False")
    assert "would loosen it" in done.stderr
    assert (done.returncode, site.hits) == (1, [])


@pytest.mark.parametrize(("event", "code"), [("blocked", 4), ("drift", 6), ("unavailable", 8)])
def test_it_exits_for_its_reason_with_the_feed_closed(site, project, event, code):
    later = {"drift": RULES + "Disallow: /page", "unavailable": status(403)}.get(event, RULES)
    site.robots = lambda hit: later if site.pages else RULES
    if event == "blocked":
        site.page = in_turn("fine", status(403, cf_mitigated="challenge"))
    project.spider(
        site.urls("/page/", 20),
        surfaces=[{"name": "page", "template": "/page/{n}"}],
        ROBOTS_TTL_STRICT=True,
        ROBOTS_TTL_SECONDS=0.5,
        ROBOTS_TTL_HOLD=0,
        CONCURRENT_REQUESTS=64,
    )
    done = project.run("crawl", "one", "-O", "items.json")
    assert (done.returncode, len(project.items())) == (code, 1)
    assert len(site.pages) == (2 if event == "blocked" else 1)
    assert f"Spider closed (robots_{event})" in done.stderr
    assert "Traceback" not in done.stderr
