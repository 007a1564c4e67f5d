import gzip
import json

import pytest
import scrapy

from scrapy_robots_ttl import RobotsDisallowed, Surface
from tests.crawl.test_waiting import with_files
from tests.support.crawling import ADDON, at, crawl, logged, sleep, with_middleware
from tests.support.site import RULES, TDMREP, Reply, in_turn, redirect, status

USAGE = "scrapy_robots_ttl.UsageMiddleware"
TRAIN = {"purpose": "ai-train"}
TAGGED = '<html><head><meta name="robots" content="noai"></head><body>Mine</body></html>'
RESERVING = RULES + "Content-Signal: /reviews ai-train=no\n"
NOAI = {"X-Robots-Tag": "noai"}


@pytest.fixture
def setup(setup):
    return setup if setup is ADDON else with_middleware(setup, USAGE, 570)


def paths(items):
    return sorted("/" + item.url.split("/", 3)[3] for item in items)


async def test_robots_txt_refuses_before_the_fetch_with_its_line(site, setup):
    site.robots = Reply(RESERVING, headers=NOAI)
    run = await crawl([site.url + "/reviews/1", site.url + "/a"], setup, **TRAIN)
    (error,) = run.errors
    assert (site.pages, type(error), error.response) == (["/a"], RobotsDisallowed, None)
    assert (error.decision.reason, error.decision.rule.line) == ("reserved", 3)
    assert run.stats["robots_ttl/reserved"] == 1


async def test_nothing_reserved_reaches_a_callback_however_it_comes(site, setup, tmp_path):
    site.robots = RULES + "Content-Usage: train-ai=y\n"
    site.routes = {
        "/header": Reply(headers={"Content-Usage": "train-ai=n"}),
        "/zipped": Reply(gzip.compress(TAGGED.encode()), headers={"Content-Encoding": "gzip"}),
        "/moved": redirect("/target"),
        "/target": TAGGED,
        "/retried": in_turn(status(503), TAGGED),
        "/gone": Reply(TAGGED, status=503),
        "/recovers": in_turn(Reply(TAGGED, status=503), "fine"),
    }
    cache = {
        "HTTPCACHE_ENABLED": True,
        "HTTPCACHE_DIR": str(tmp_path),
        "HTTPCACHE_IGNORE_HTTP_CODES": [503],
    }
    urls = [site.url + path for path in site.routes if path != "/target"]
    for _ in range(2):
        run = await crawl(
            urls, setup, HTTPERROR_ALLOW_ALL=True, RETRY_GIVE_UP_LOG_LEVEL="INFO", **cache, **TRAIN
        )
        assert paths(run.responses) == ["/recovers"]
        assert paths(e.response for e in run.errors) == [
            "/gone",
            "/header",
            "/retried",
            "/target",
            "/zipped",
        ]
        assert {(e.decision.reason, e.decision.rule.line) for e in run.errors} == {("reserved", 0)}
    assert run.stats["httpcache/hit"] == 6


async def test_a_cached_page_is_withheld_once_robots_txt_reserves_it(site, setup, tmp_path):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    urls = [site.url + "/reviews/1", site.url + "/a"]
    await crawl(urls, setup, **cache)
    site.robots = RESERVING
    run = await crawl(urls, setup, **cache, **TRAIN)
    assert (len(site.pages), paths(run.responses), run.errors[0].decision.rule.line) == (
        2,
        ["/a"],
        3,
    )


@pytest.mark.logs_errors
async def test_a_media_pipeline_stores_nothing_reserved(site, setup, tmp_path):
    site.robots, site.routes = RESERVING, {"/a.txt": Reply("no", headers=NOAI), "/b.txt": "yes"}
    files = with_files(tmp_path, [site.url + path for path in ("/a.txt", "/b.txt", "/reviews.txt")])
    await crawl([site.url + "/item"], setup, **files, **TRAIN)
    assert [path.read_text() for path in tmp_path.rglob("*.txt")] == ["yes"]


@pytest.mark.logs_errors
async def test_stored_media_are_judged_by_today_s_files_and_not_downloaded(site, setup, tmp_path):
    names = ["/free.txt", "/reviews.txt", "/mined.txt", "/closed.txt"]
    files = with_files(tmp_path / "store", [site.url + name for name in names])
    await crawl([site.url + "/item"], setup, **files)
    site.robots = RESERVING + "Disallow: /closed\n"
    site.routes[TDMREP] = '[{"location": "/mined", "tdm-reservation": 1}]'
    site.hits.clear()

    feed = tmp_path / "items.json"
    files["FEEDS"] = {feed: {"format": "json"}}
    run = await crawl([site.url + "/item"], setup, **files, **TRAIN)
    ((file,),) = [item["files"] for item in json.loads(feed.read_text())]
    assert (file["url"], file["status"]) == (site.url + "/free.txt", "uptodate")
    assert site.pages == [TDMREP, "/item"]
    assert (run.stats["robots_ttl/reserved"], run.stats["file_status_count/uptodate"]) == (2, 1)


async def test_a_feed_that_a_robots_txt_names_as_a_sitemap_is_not_withheld_by_noindex(sites):
    site, other = sites(), sites()
    site.robots = RULES + f"Sitemap: /moved\nSitemap: /page\nSitemap: {other.url}/atom\n"
    noindex = {"X-Robots-Tag": "noindex", "Content-Type": "application/xml"}
    site.page, other.page = Reply("<rss/>", headers=noindex), Reply("<feed/>", headers=noindex)
    site.routes = {"/moved": redirect("/rss"), "/page": Reply("<html/>", headers=noindex)}

    async def work(spider):
        await spider.get(*(site.url + path for path in ("/moved", "/page", "/unnamed")))
        await spider.get(other.url + "/atom")

    assert paths((await crawl(work, purpose="search")).responses) == ["/atom", "/rss"]


async def test_dont_obey_robotstxt_lets_it_through_marked(site, setup):
    site.robots, site.page = RESERVING, TAGGED
    request = scrapy.Request(site.url + "/reviews/1", meta={"dont_obey_robotstxt": True})
    (response,) = (await crawl([request], setup, **TRAIN)).responses
    mark = {"reason": "meta", "rule": '<meta name="robots" content="noai">', "source": request.url}
    assert response.meta["robots_ttl"] == mark


def test_the_override_lets_it_through_marked_and_verify_says_so(site, project):
    site.robots, site.routes = RESERVING, {"/a": Reply(headers=NOAI)}
    project.spider(
        [site.url + "/reviews/1", site.url + "/a"],
        ROBOTS_TTL_PURPOSE="ai-train",
        ROBOTS_TTL_AUDIT_LOG="audit",
    )
    project.run("crawl", "one", "--no-robots", "-O", "items.json")
    assert sorted((item["mark"]["reason"], item["mark"]["rule"]) for item in project.items()) == [
        ("overridden", "Content-Signal: /reviews ai-train=no"),
        ("overridden", "X-Robots-Tag: noai"),
    ]
    assert project.run("robots", "verify", "audit").stdout.count("without consent") == 2


@pytest.mark.parametrize(
    "added",
    [
        "Content-Usage: /b train-ai=n",
        "User-agent: __usage_ai-training\nDisallow: /b",
        "User-agent: GPTBot\nDisallow: /b",
    ],
)
async def test_a_reservation_in_mid_crawl_is_a_change_and_a_drift(site, added):
    async def work(spider):
        await spider.get(site.url + "/b/1")
        site.robots = RULES + added
        await sleep(0.2)
        await spider.get(site.url + "/b/2")

    run = await crawl(
        work, seconds=0.2, surfaces=[Surface("b", "/b/{n:int}")], also_obey="GPTBot", **TRAIN
    )
    ((change,), (drift,)) = run.events["rules_changed"], run.events["surface_drifted"]
    assert [rule.text for rule in change.added] == [drift.rule.text] == added.splitlines()[-1:]
    assert (site.pages, drift.kind, list(change.surfaces)) == (["/b/1"], "narrowed", ["b"])


async def test_a_refusal_by_another_crawler_s_rule_says_whose_it_is(site, caplog):
    site.robots = RESERVING + "User-agent: CCBot\nUser-agent: GPTBot\nDisallow: /b\n"
    run = await crawl([site.url + "/b", site.url + "/reviews"], also_obey="GPTBot", **TRAIN)
    by_other, by_ours = sorted(run.errors, key=lambda error: error.decision.url)
    assert by_other.decision.why == "line 6: Disallow: /b (reserved), a rule for gptbot"
    assert "a rule for gptbot that we obey by ROBOTS_TTL_ALSO_OBEY" in str(by_other)
    assert any("a rule for gptbot" in line for line in logged(caplog, "INFO"))
    assert "a rule for" not in str(by_ours)


async def test_what_is_malformed_or_for_a_vendor_is_reported_once(site, caplog):
    site.robots = RULES + "Content-Usage: train-ai=no\nUser-agent: GPTBot\nDisallow: /\n"
    site.page = Reply(headers={"tdm-reservation": "true"})
    run = await crawl(site.urls("/", 3), seconds=0.05, DOWNLOAD_DELAY=0.05, **TRAIN)
    assert len(run.responses) == 3
    assert [line.split("'")[1] for line in logged(caplog, "WARNING")] == [
        "Content-Usage: train-ai=no",
        "tdm-reservation: true",
    ]
    assert sum("has rules for gptbot" in line for line in logged(caplog, "INFO")) == 1


async def test_with_no_purpose_nothing_is_refused_and_one_line_says_what_was_seen(
    sites, setup, caplog
):
    many = [sites(RESERVING), sites(RESERVING), sites()]
    many[0].page = TAGGED
    run = await crawl([site.url + "/reviews/1" for site in many], setup)
    assert (len(run.responses), run.stats["robots_ttl/reservations_seen"]) == (3, 2)
    (line,) = logged(caplog, "INFO")
    assert "set ROBOTS_TTL_PURPOSE" in line
    assert not any(
        "Usage" in str(one) for one in run.crawler.engine.downloader.middleware.middlewares
    )


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"purpose": "training"}, "any of search, ai-input, ai-train, not 'training'"),
        ({"setup": at(950), **TRAIN}, f"Put '{USAGE}': 570 in"),
        ({"setup": at(950, **{USAGE: 900}), **TRAIN}, f"Put '{USAGE}': 570 in"),
        ({"also_obey": ["*"], **TRAIN}, "a list of product tokens"),
    ],
)
async def test_a_mistake_is_a_start_up_error(site, settings, message):
    with pytest.raises(ValueError, match=message):
        await crawl([site.url], **settings)
    assert site.hits == []


async def test_verify_replays_each_decision_and_finds_one_that_was_changed(site, project):
    site.robots, site.routes, log = RESERVING, {"/a": TAGGED}, project.path / "audit"
    await crawl([site.url + path for path in ("/reviews/1", "/a", "/b")], audit_log=log, **TRAIN)
    assert project.run("robots", "verify", log).stdout == "Decisions: 5. Files: 2. Findings: 0.\n"
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    for entry in (entry for entry in entries if entry["type"] == "decision"):
        assert (entry["version"], entry["purpose"]) == (3, ["ai-train"])
        entry["purpose"] = ["search"]
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    assert project.run("robots", "verify", log).stdout.count("disagrees") == 2


async def test_the_commands_take_a_purpose(site, project):
    site.robots, url = RESERVING, site.url + "/reviews/1"
    await crawl([url], audit_log=project.path / "audit")
    done = project.run("robots", "verify", "audit", "--purpose", "ai-train")
    assert done.returncode == 1
    assert f"reserved: {url}: line 3: Content-Signal" in done.stdout
    codes = [
        project.run("robots", "check", url, "--purpose", one).returncode
        for one in ("ai-train", "search")
    ]
    assert codes == [7, 0]
    assert "Reserved: line 3" in project.run("robots", url, "--purpose", "ai-train").stdout
