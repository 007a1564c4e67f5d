"""RobotsMonitorSuite under the real Spidermon, and the exit code that agrees with it."""

import re

import pytest

from tests.support.site import RULES, in_turn, status

SUITE = "scrapy_robots_ttl.monitors.RobotsMonitorSuite"
SPIDERMON = {
    "SPIDERMON_ENABLED": True,
    "EXTENSIONS": {"spidermon.contrib.scrapy.extensions.Spidermon": 500},
    "SPIDERMON_SPIDER_CLOSE_MONITORS": [SUITE],
}


def failures(done):
    """The names of the checks that failed. Each of the four must have run."""
    results = re.findall(r"robots\.txt/(.+?)\.\.\. (\w+)", done.stderr)
    assert len(results) == 4, done.stderr
    return {name for name, result in results if result != "OK"}


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [
        ({}, {"No request was lost", "No site shut the spider out"}),
        ({"ROBOTS_TTL_MONITOR_MAX_LOST": 3}, {"No site shut the spider out"}),
        (
            {"ROBOTS_TTL_MONITOR_MAX_LOST": 2, "ROBOTS_TTL_MONITOR_MAX_SHUT_OUT": 1},
            {"No request was lost"},
        ),
    ],
)
def test_it_fails_past_its_thresholds(site, project, thresholds, expected):
    site.robots = status(503)
    project.configure(**SPIDERMON, **thresholds, ROBOTS_TTL_HOLD=0)
    project.spider(site.urls("/", 3))
    assert failures(project.run("crawl", "one")) == expected


def test_a_failure_names_the_sites_and_their_causes(sites, project):
    denies, bans = sites(), sites("User-agent: *\nDisallow: /\n")
    denies.page = status(403)
    project.configure(**SPIDERMON)
    project.spider([*denies.urls("/", 3), bans.url])
    lost, shut_out = re.findall("^AssertionError: (.+)", project.run("crawl", "one").stderr, re.M)
    assert f"3 on {denies.host} (it answered HTTP 403), 1 on {bans.host} (robots.txt bans" in lost
    assert f"{denies.url}: it answered HTTP 403." in shut_out
    assert f"{bans.url}: robots.txt bans all crawlers" in shut_out


@pytest.mark.parametrize(
    ("robots", "page", "tolerated", "code"),
    [
        (RULES, status(403), 0, 9),
        (RULES, status(403), 2, 0),
        (RULES, in_turn("fine", status(403, cf_mitigated="challenge")), 0, 9),
        (RULES, in_turn("fine", status(404)), 0, 0),
        ("User-agent: *\nDisallow: /\n", "", 0, 7),
        (status(503), "", 0, 8),
    ],
    ids=range(6),
)
def test_the_exit_code_after_losses(site, project, robots, page, tolerated, code):
    site.robots, site.page = robots, page
    project.spider(site.urls("/", 2), ROBOTS_TTL_MONITOR_MAX_LOST=tolerated, ROBOTS_TTL_HOLD=0)
    assert project.run("crawl", "one").returncode == code


def test_it_fails_on_drift_that_has_cost_nothing_yet(site, project):
    project.configure(**SPIDERMON)
    project.spider([site.url], surfaces=[{"name": "a", "template": "/private/{n:int}"}])
    assert failures(project.run("crawl", "one")) == {"The rules agree with the surfaces"}


def test_it_fails_if_the_middleware_is_not_there_to_count(site, project):
    project.configure(**SPIDERMON, ADDONS={})
    project.spider([site.url])
    assert failures(project.run("crawl", "one")) == {"The middleware is enabled"}
