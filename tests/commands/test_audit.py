import json
import os
import tracemalloc

import pytest
import scrapy
from scrapy.robotstxt import RobotParser

from scrapy_robots_ttl._audit.reader import Logs
from scrapy_robots_ttl._audit.verify import Replay
from tests.support.audit_logs import Run
from tests.support.crawling import ADDON, crawl, crawl_together, logged, sleep, with_middleware
from tests.support.site import RULES, Reply, in_turn, paced, status


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def verify(project, log):
    done = project.run("robots", "verify", log, "--format", "json")
    assert done.stderr == ""
    findings = [(one["line"], one["kind"]) for one in json.loads(done.stdout)["findings"]]
    assert done.returncode == (1 if findings else 0)
    return findings


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


async def test_it_has_each_decision_and_each_distinct_file_once(sites, setup, project):
    one, twin, odd = sites(), sites(), sites(b"# caf\xe9\n" + RULES.encode())
    urls = [site.url + path for site in (one, twin, odd) for path in ("/open", "/private")]
    await crawl(urls, setup, audit_log=project.path / "logs" / "%(name)s-%(time)s.jsonl")
    (log,) = (project.path / "logs").glob("recorder-20??-*.jsonl")
    found = entries(log)
    assert {entry["version"] for entry in found} == {3}
    assert sum(entry["type"] == "robots" for entry in found) == 2
    decisions = [(e["url"], e["allowed"]) for e in found if e["type"] == "decision"]
    assert sorted(decisions) == sorted((url, "open" in url) for url in urls)
    assert verify(project, log) == []


async def test_verify_lists_what_went_out_without_consent(sites, project, log):
    site, broken = sites(), sites(status(503))
    exempt = scrapy.Request(site.url + "/private", meta={"dont_obey_robotstxt": True})
    await crawl([exempt, broken.url + "/1", site.url], audit_log=log, failure_policy="open")
    project.spider([site.url + "/private/2"], ROBOTS_TTL_AUDIT_LOG=str(log))
    project.run("crawl", "one", "--no-robots")
    done = project.run("robots", "verify", log)
    assert sorted(line.split(": ", 1)[1] for line in done.stdout.splitlines()[:-1]) == [
        f"without consent: {site.url}/private/2: overridden (line 2: Disallow: /private)",
        f"without consent: {site.url}/private: meta",
        f"without consent: {broken.url}/1: fail_open",
    ]
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == "Decisions: 4. Files: 1. Findings: 3."


@pytest.mark.parametrize(
    ("damage", "findings"),
    [
        (lambda text: text[:-20], [(4, "torn_line")]),
        (lambda text: text.replace("Disallow: /private", "Disallow: /x"), [(2, "changed_file")]),
        (lambda text: text.replace("/open", "/private"), [(3, "disagrees")]),
        (lambda text: text.replace('"robots"', '"start"'), [(3, "missing_file")]),
        (lambda text: text + '[]\n{"version": 99}\n', [(5, "damaged_line"), (6, "newer_format")]),
        (lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), []),
    ],
)
async def test_verify_names_damage(site, project, log, damage, findings):
    await crawl([site.url + "/open"], audit_log=log)
    log.write_text(damage(log.read_text()))
    assert verify(project, log) == findings


async def test_it_is_appended_to_even_after_a_torn_line(site, project, log):
    await crawl([site.url + "/1"], audit_log=log)
    torn = log.read_bytes()[:-20]
    log.write_bytes(torn)
    await crawl([site.url + "/2"], audit_log=log)
    assert log.read_bytes().startswith(torn)
    assert verify(project, log) == [(4, "damaged_line")]


async def test_only_its_owner_can_read_it(site, log):
    await crawl([site.url], audit_log=log)
    assert log.stat().st_mode & 0o777 == 0o600


async def test_a_run_that_knows_nothing_of_an_earlier_run_s_pause_is_found(site, project, log):
    site.routes["/busy"] = status(429, Retry_After=86400)
    await crawl([site.url + "/busy"], audit_log=log, store="memory")
    assert verify(project, log) == []
    await sleep(0.6)
    await crawl(site.urls("/", 3), audit_log=log, store="memory")
    assert len(site.pages) == 4
    assert [kind for _, kind in verify(project, log)] == ["in_pause"] * 3
    report = project.run("robots", "report", log).stdout
    assert "3 requests came during a pause that was asked for." in report


async def test_the_report_tells_a_403_on_robots_txt_from_a_404(sites, project, log):
    denying, without = sites(status(403)), sites(status(404))
    await crawl([denying.url, without.url], audit_log=log)
    report = project.run("robots", "report", log).stdout
    assert report.count("would not hand over its robots.txt (HTTP 403)") == 1
    assert report.count("sent     robots.txt denied: HTTP 403") == 1
    assert report.count("the site has no robots.txt") == 1


def test_verify_keeps_no_decision_in_memory(log):
    run = Run()
    log.write_text("".join(run.request(f"https://a.example/{n}", n, pace=1) for n in range(2000)))
    tracemalloc.start()
    try:
        replay = Replay(Logs([str(log)]))
        assert list(replay.findings()) == []
        assert tracemalloc.get_traced_memory()[1] < 250_000
    finally:
        tracemalloc.stop()
    assert replay.totals["decisions"] == 2000


@pytest.mark.logs_errors
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
async def test_a_log_that_fills_up_stops_the_crawl_with_nothing_unrecorded(site, log, caplog):
    async def work(spider):
        await spider.get(site.url + "/1")
        (ours,) = (n for n in os.listdir("/dev/fd") if os.path.realpath(f"/dev/fd/{n}") == str(log))
        with open("/dev/full", "wb") as full:
            os.dup2(full.fileno(), int(ours))
        spider.crawler.engine.crawl(spider.request(site.url + "/2"))

    run = await crawl(work, audit_log=log)
    assert site.pages == ["/1"]
    assert run.stats["finish_reason"] == "robots_audit_failed"
    assert "No space left" in logged(caplog, "ERROR")[0]


async def test_verify_takes_several_logs_and_names_the_one_at_fault(site, project, log):
    torn = log.with_name("torn.jsonl")
    await crawl([site.url + "/open"], audit_log=log)
    torn.write_text(log.read_text()[:-20])
    finding, totals = project.run("robots", "verify", log, torn).stdout.splitlines()
    assert finding.startswith(f"{torn}, line 4: torn line")
    assert totals == "Decisions: 1. Files: 1. Findings: 1."


@pytest.mark.parametrize(("max_bytes", "cut"), [(20, True), (2000, False)])
async def test_it_says_whether_a_file_was_cut(site, log, max_bytes, cut):
    await crawl([site.url], audit_log=log, max_bytes=max_bytes)
    assert entries(log)[1]["cut"] is cut


def report(project, *logs):
    done = project.run("robots", "report", *logs, "--format", "json")
    assert done.stderr == ""
    return json.loads(done.stdout)["sites"]


@pytest.mark.logs_errors
async def test_the_report_is_what_the_server_received(site, setup, project, log):
    site.robots = paced(0.05)
    site.routes = {
        "/busy": in_turn(status(429, Retry_After=0.2), "fine"),
        "/gone": status(404),
        "/broken": Reply("Cut short", headers={"Content-Length": 100}),
        "/tagged": Reply("A page", headers={"X-Robots-Tag": "noai"}),
    }

    async def work(spider):
        await spider.get(*(site.url + path for path in ("/1", "/private", *site.routes)))
        await spider.get(site.url + "/1")

    cache = {"HTTPCACHE_DIR": str(project.path / "cache"), "HTTPCACHE_IGNORE_HTTP_CODES": [429]}
    settings = {"HTTPCACHE_ENABLED": True, "RETRY_TIMES": 1, "purpose": "ai-train", **cache}
    if setup is not ADDON:
        setup = with_middleware(setup, "scrapy_robots_ttl.UsageMiddleware", 570)
    await crawl(work, setup, audit_log=log, **settings)
    (found,) = report(project, log)
    expected = {
        "origin": site.url,
        "refused": 1,
        "cached": 1,
        "withheld": 1,
        "pace": 0.05,
        "pace_asked_by": site.url,
        "too_fast": 0,
        # "/1" and robots.txt are asked for again, to see whether "/broken" means an outage.
        "statuses": {"200": 5, "404": 2, "429": 1, "error": 2},
        "user_agents": [site.page_hits[0].headers["User-Agent"]],
    }
    assert {key: found[key] for key in expected} == expected
    assert found["sent"] == len(site.hits) - 1  # all but the fetch of the rules
    assert found["least_gap"] >= 0.049
    (pause,) = found["pauses"]
    assert pause["pace_group"] == site.host
    assert pause["asked_by"] == "Retry-After"
    assert verify(project, log) == []


async def test_rules_that_change_in_mid_crawl_are_reported_and_no_finding(site, project, log):
    site.robots = in_turn(RULES, paced(0.1), paced(0.02))

    async def work(spider):
        for _ in range(3):
            await spider.get(*site.urls("/", 3))
            await sleep(0.5)

    await crawl(work, audit_log=log, seconds=0.45)
    (found,) = report(project, log)
    added = [rule["text"] for change in found["changes"] for rule in change["added"]]
    assert added == ["Crawl-delay: 0.1", "Crawl-delay: 0.02"]
    assert verify(project, log) == []


async def test_workers_that_share_a_store_and_a_log_are_not_too_fast(site, project, log, store_url):
    site.robots = paced(0.03)
    workers = (crawl(site.urls(f"/{n}/", 6), audit_log=log, store=store_url) for n in range(3))
    await crawl_together(*workers)
    assert len(site.pages) == 18
    assert verify(project, log) == []


async def test_workers_that_share_no_store_are_too_fast(site, project):
    site.robots = paced(0.3)
    logs = [project.path / f"worker-{n}.jsonl" for n in range(3)]
    await crawl_together(*(crawl(site.urls("/", 3), audit_log=log) for log in logs))
    assert min(site.gaps) < 0.25
    done = project.run("robots", "verify", *logs)
    assert "share a pace only through a ROBOTS_TTL_STORE" in done.stdout
    assert done.returncode == 1
    (found,) = report(project, *logs)
    assert found["too_fast"] == done.stdout.count("too fast")


async def test_a_crawl_that_ignores_the_delay_is_too_fast(site, project, log):
    site.robots = paced(30)
    await crawl(site.urls("/", 3), audit_log=log, crawl_delay=False)
    done = project.run("robots", "verify", log)
    assert done.stdout.count("as when ROBOTS_TTL_CRAWL_DELAY is False") == 2


class AllowsAll(RobotParser):
    @classmethod
    def from_crawler(cls, crawler, robotstxt_body):
        return cls()

    def allowed(self, url, user_agent):
        return True


async def test_another_parser_s_verdicts_are_not_replayed_but_reservations_are(site, project, log):
    site.robots = RULES + "Content-Usage: /private/essays train-ai=n\n"
    urls = [site.url + "/private", site.url + "/private/essays"]
    await crawl(urls, audit_log=log, purpose="ai-train", ROBOTSTXT_PARSER=AllowsAll)
    done = project.run("robots", "verify", log)
    assert done.stdout.splitlines() == [
        "Decisions: 3. Files: 2. Findings: 0.",
        "Made by another ROBOTSTXT_PARSER, not replayed: 2.",
    ]


@pytest.mark.parametrize("robots", [RULES, status(403)], ids=["rules", "no robots.txt"])
async def test_usage_files_are_replayed_and_reported(site, project, log, robots):
    site.robots = robots
    site.routes = {"/.well-known/tdmrep.json": '[{"location": "/b", "tdm-reservation": 1}]'}
    urls = [site.url + "/a", site.url + "/b"]
    await crawl(urls, audit_log=log, purpose="ai-train", usage_files=["tdmrep"])
    assert verify(project, log) == []
    (found,) = report(project, log)
    assert found["sent"] == len(site.pages)
    assert found["refused"] == 1

    log.write_text(log.read_text().replace('"type": "usage_file"', '"type": "start"'))
    assert [kind for _, kind in verify(project, log)] == ["missing_file"] * 2
