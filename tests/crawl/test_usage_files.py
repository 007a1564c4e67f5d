"""ROBOTS_TTL_USAGE_FILES: tdmrep.json and RSL documents."""

import json

import pytest

from scrapy_robots_ttl import Surface
from tests.support.crawling import (
    audited,
    crawl,
    http_cache,
    logged,
    sleep,
    until,
    with_usage_middleware,
)
from tests.support.site import RULES, SILENCE, TDMREP, Reply, in_turn, paced, redirect, status

RESERVES_B = json.dumps(
    [{"location": "/b/free", "tdm-reservation": 0}, {"location": "/b", "tdm-reservation": 1}]
)
TRAIN = {"purpose": "ai-train"}
PATHS = ["/a", "/b", "/b/free"]


def rsl(terms, url="/b"):
    content = f'<content url="{url}"><license>{terms}</license></content>'
    return f'<rsl xmlns="https://rslstandard.org/rsl">{content}</rsl>'


PROHIBITS_B = rsl('<prohibits type="usage">ai-all</prohibits>')


def urls(site):
    return [site.url + path for path in PATHS]


def pages(site):
    return sorted(page for page in site.pages if page in PATHS)


async def test_tdmrep_is_fetched_once_before_the_first_page_at_the_site_s_pace(site, setup):
    site.robots, site.routes[TDMREP] = paced(0.1), RESERVES_B
    run = await crawl(urls(site), with_usage_middleware(setup), **TRAIN)
    assert site.pages[0] == TDMREP
    assert sorted(site.pages[1:]) == ["/a", "/b/free"]
    assert min(site.gaps) >= 0.1
    (error,) = run.errors
    assert (error.decision.reason, error.decision.source) == ("reserved", site.url + TDMREP)
    assert run.stats["robotstxt/request_count"] == 1


@pytest.mark.parametrize(
    "settings",
    [{**TRAIN, "usage_files": []}, {"purpose": "search"}, {}],
    ids=["turned off", "search", "no purpose"],
)
async def test_it_is_not_fetched_where_it_cannot_matter(site, settings, caplog):
    site.routes[TDMREP] = RESERVES_B
    await crawl(urls(site), **settings)
    assert (sorted(site.pages), logged(caplog, "WARNING")) == (PATHS, [])


@pytest.mark.parametrize(
    ("answer", "policy", "fetched", "warning"),
    [
        (status(404), "closed", PATHS, None),
        ("[{not json", "closed", PATHS, "it is not JSON"),
        (RESERVES_B + " " * 600_000, "closed", PATHS, "it is larger than"),
        (RESERVES_B + " " * 3_000_000, "closed", PATHS, "it is larger than"),
        (redirect("/moved.json"), "closed", ["/a", "/b/free"], None),
        (status(403), "closed", PATHS, None),
        (status(400), "closed", PATHS, "HTTP 400. It says nothing"),
        ("<!doctype html><p>Our shop", "closed", PATHS, None),
        (status(500), "rfc9309", PATHS, "HTTP 500. It says nothing"),
        (SILENCE, "rfc9309", PATHS, "It says nothing"),
        (status(503), "rfc9309", PATHS, "HTTP 503. It says nothing"),
        (status(429), "rfc9309", PATHS, "HTTP 429. It says nothing"),
        (status(500), "open", PATHS, "It says nothing"),
        (status(500), "closed", [], "tdmrep.json cannot be read: HTTP 500"),
        (SILENCE, "closed", [], "tdmrep.json cannot be read"),
    ],
    ids=range(15),
)
async def test_each_answer_for_tdmrep(site, caplog, answer, policy, fetched, warning):
    site.routes = {TDMREP: answer, "/moved.json": RESERVES_B}
    settings = {"failure_policy": policy, "hold": 0, "timeout": 0.5 if answer is SILENCE else 9}
    run = await crawl([*urls(site), site.url + "/private"], **TRAIN, **settings)
    assert pages(site) == fetched
    assert "/private" not in site.pages
    warnings = logged(caplog, "WARNING")
    assert warning in warnings[0] if warning else warnings == []
    assert run.stats["robots_ttl/unchecked/fail_open"] == 0
    assert site.pages.count(TDMREP) == 1 or not fetched
    assert run.stats["robots_ttl/lost"] == (0 if fetched else 4)


async def test_one_that_failed_is_asked_for_again_before_the_ttl_is_over(site, monkeypatch):
    monkeypatch.setattr("scrapy_robots_ttl._purposes.usage_files._RETRY_SECONDS", 0.1)
    monkeypatch.setattr("scrapy_robots_ttl._rules.policy._SHORTEST_MAX_AGE", 0.1)
    site.routes[TDMREP] = in_turn(status(500), RESERVES_B)

    async def work(spider):
        await spider.get(site.url + "/b/1")
        await sleep(0.15)
        await spider.get(site.url + "/b/2")

    await crawl(work, **TRAIN)
    assert site.pages == [TDMREP, "/b/1", TDMREP]


@pytest.mark.parametrize("path", [TDMREP, "/terms.xml"])
@pytest.mark.parametrize(
    ("then", "is_lifted"),
    [(status(403), False), ("<html>Log in", False), (status(500), False), (status(404), True)],
    ids=["403", "a web page", "500", "404"],
)
async def test_a_known_reservation_gives_way_only_to_a_file_or_a_404(site, path, then, is_lifted):
    site.routes[path] = in_turn(RESERVES_B if path == TDMREP else PROHIBITS_B, then)
    if path != TDMREP:
        site.robots = f"License: {path}\n{RULES}"

    async def work(spider):
        await spider.get(site.url + "/b")
        await sleep(0.1)
        await spider.get(site.url + "/a", site.url + "/b")

    await crawl(work, seconds=0.1, **TRAIN)
    assert site.pages.count(path) >= 2
    if not is_lifted:
        assert pages(site) == ["/a"]
    else:  # an RSL document that is gone grants nothing
        assert pages(site) == (["/a", "/b"] if path == TDMREP else [])


async def test_pages_are_kept_while_it_cannot_be_read(site, lasting):
    site.routes[TDMREP] = in_turn(status(500), RESERVES_B)
    job = {**TRAIN, **lasting, "keep": "unavailable", "hold": 0, "failure_policy": "closed"}
    assert (await crawl(urls(site), **job)).stats["robots_ttl/kept"] == 3
    await crawl([], **job)
    assert pages(site) == ["/a", "/b/free"]


async def test_a_store_shares_it_and_its_last_good_copy_stands_in(site, store_url):
    site.routes[TDMREP] = in_turn(RESERVES_B, status(503))
    for seconds, fetches in ((100, 1), (100, 1), (0.05, 2)):
        await sleep(0.05)  # or the last run could still be within its TTL
        run = await crawl([site.url + "/b"], store=store_url, seconds=seconds, **TRAIN)
        assert [error.decision.reason for error in run.errors] == ["reserved"]
        assert site.pages == [TDMREP] * fetches


def test_clearing_a_site_s_cache_clears_it_too(site, project, store_url):
    site.routes[TDMREP], settings = "[]", {"ROBOTS_TTL_PURPOSE": "ai-train"}
    project.configure(ROBOTS_TTL_STORE=store_url, ROBOTS_TTL_AUDIT_LOG="audit", **settings)
    project.spider([site.url + "/a"])
    project.run("crawl", "one")
    project.run("robots", "cache", "clear", site.url)
    project.run("crawl", "one")
    assert site.pages.count(TDMREP) == 2
    assert "Purpose: ai-train" in project.run("robots", "report", "audit").stdout


async def test_a_ttl_shorter_than_the_pace_still_lets_pages_out(site):
    site.robots, site.routes[TDMREP] = paced(0.1), RESERVES_B
    await crawl(urls(site), seconds=0.05, **TRAIN)
    assert pages(site) == ["/a", "/b/free"]


async def test_the_extension_s_first_check_can_fetch_it_while_pages_wait(site):
    site.routes[TDMREP] = "[]"
    settings = {"surfaces": [Surface("a", site.url + "/a")], "close_on": "drift"}
    await crawl([site.url + "/a"], **TRAIN, **settings)
    assert site.pages == [TDMREP, "/a"]


async def test_a_cached_page_is_refused_by_it_too(site, tmp_path):
    site.routes[TDMREP] = RESERVES_B
    await crawl(urls(site), **http_cache(tmp_path))
    run = await crawl(urls(site), **TRAIN, **http_cache(tmp_path))
    assert [error.decision.url for error in run.errors] == [site.url + "/b"]


async def test_robots_txt_governs_its_request_and_nothing_else_refuses_that(sites, caplog):
    closed = sites(RULES + "Disallow: /.well-known/\n")
    reserved = sites(RULES + "Content-Signal: /.well ai-train=no\n")
    closed.routes[TDMREP] = reserved.routes[TDMREP] = "[]"
    declared = {"surfaces": [Surface("a", "/a")], "declared_only": True, "close_on": "disallowed"}
    run = await crawl([closed.url + "/a", reserved.url + "/a"], **TRAIN, **declared)
    assert (closed.pages, reserved.pages) == (["/a"], [TDMREP, "/a"])
    assert (run.stats["finish_reason"], run.stats["robots_ttl/undeclared"]) == ("finished", 0)
    warning = f"{closed.url}{TDMREP} cannot be used: robots.txt disallows it. It says nothing."
    assert warning in logged(caplog, "WARNING")


@pytest.mark.parametrize(
    ("document", "fetched"),
    [
        (PROHIBITS_B, ["/a"]),
        (rsl('<permits type="usage">ai-train</permits>'), PATHS),
        (rsl('<payment type="purchase"/>'), ["/a"]),
        (status(404), []),
        ("<rsl", []),
        ('<!DOCTYPE rsl [<!ENTITY e SYSTEM "/entity">]>' + rsl("&e;"), []),
        ("<!doctype html><h1>Our terms</h1>", PATHS),
        ("<html>" + "Our terms. " * 60_000, PATHS),
        (b"%PDF-1.7" + bytes(range(256)) * 4, PATHS),
    ],
    ids=[
        "prohibited",
        "permitted",
        "paid",
        "missing",
        "invalid",
        "an entity",
        "page",
        "long",
        "PDF",
    ],
)
async def test_the_rsl_document_that_robots_txt_names(sites, document, fetched):
    licensor = sites()
    licensor.routes["/terms.xml"] = document
    site = sites(f"License: {licensor.url}/terms.xml\n\n{RULES}")
    run = await crawl(urls(site), **TRAIN)
    assert (sorted(site.pages), licensor.pages) == (fetched, ["/terms.xml"])
    assert run.stats["robots_ttl/shut_out"] == (not fetched)


async def test_a_group_s_license_replaces_the_global_one(site):
    site.robots = f"License: {site.url}/all.xml\n\n{RULES}License: {site.url}/ours.xml\n"
    site.routes["/ours.xml"] = PROHIBITS_B
    await crawl(urls(site), **TRAIN)
    assert site.pages == ["/ours.xml", "/a"]


async def test_check_the_audit_log_and_verify_show_them(site, project):
    site.robots = f"License: {site.url}/terms.xml\n\n{RULES}Content-Signal: /terms ai-train=no\n"
    site.routes = {TDMREP: RESERVES_B, "/terms.xml": rsl('<payment type="purchase"/>', "/paid")}
    project.configure(ROBOTS_TTL_PURPOSE="ai-train")
    done = project.run("robots", "check", site.url + "/b", site.url + "/paid")
    assert done.returncode == 7
    assert 'tdmrep.json: {"location": "/b", "tdm-reservation": 1}' in done.stdout
    assert f"RSL {site.url}/terms.xml" in done.stdout

    log = project.path / "audit"
    await crawl([*urls(site), site.url + "/paid"], audit_log=log, **TRAIN)
    assert RESERVES_B in [line["body"] for line in audited(log, "usage_file")]
    done = project.run("robots", "verify", log, "--purpose", "ai-train")
    assert (done.returncode, done.stdout.splitlines()[:-1]) == (0, [])

    text = log.read_text()
    log.write_text(text.replace(f'"url": "{site.url}/a"', f'"url": "{site.url}/b/1"'))
    assert "disagrees" in project.run("robots", "verify", log).stdout
    log.write_text(text.replace("/b/free", "/b/open", 1))
    assert "changed file" in project.run("robots", "verify", log).stdout


# RSL on a page

LINK = '</style.css>; rel=preload, </terms.xml>; rel="license"; type="application/rsl+xml"'
LINK_TAG = '<base href="/"><link rel="license" type="application/rsl+xml" href="terms.xml">'
INLINE = '<script type="application/rsl+xml">{}</script>'
LINKING = Reply("<p>A page", headers={"Link": LINK})


def delivered(run):
    return sorted("/" + response.url.split("/", 3)[3] for response in run.responses)


@pytest.mark.parametrize(
    "page",
    [LINKING, LINK_TAG, INLINE.format(PROHIBITS_B), INLINE.format(f"<![CDATA[{PROHIBITS_B}]]>")],
    ids=["header", "tag", "inline", "CDATA"],
)
async def test_a_licence_that_a_page_attaches_is_obeyed(site, setup, page):
    site.robots, site.page, site.routes["/terms.xml"] = paced(0.02), page, PROHIBITS_B
    run = await crawl(urls(site), with_usage_middleware(setup), CONCURRENT_REQUESTS=1, **TRAIN)
    assert delivered(run) == ["/a"]
    assert [error.decision.reason for error in run.errors] == ["reserved"] * 2
    assert all(error.response and "prohibits ai-train" in str(error) for error in run.errors)
    assert site.pages.count("/terms.xml") == ("<rsl" not in str(page))
    assert min(site.gaps) >= 0.02


async def test_an_empty_url_means_the_page_and_verify_replays_it(site, project):
    site.routes = {"/a": INLINE.format(rsl('<payment type="purchase"/>', url="")), "/b": LINKING}
    site.routes["/terms.xml"], log = PROHIBITS_B, project.path / "audit"
    assert delivered(await crawl(urls(site), audit_log=log, **TRAIN)) == ["/b/free"]
    done = project.run("robots", "verify", log)
    assert (done.returncode, done.stdout.splitlines()[:-1]) == (0, [])
    log.write_text(log.read_text().replace(f'"url": "{site.url}/b"', f'"url": "{site.url}/c"'))
    assert "disagrees" in project.run("robots", "verify", log).stdout


@pytest.mark.parametrize("settings", [{"usage_files": ["tdmrep"]}, {"purpose": "search"}])
async def test_a_page_passes_where_its_licence_does_not_bear(site, settings):
    site.page, site.routes["/terms.xml"] = LINKING, PROHIBITS_B
    assert delivered(await crawl(urls(site), **{**TRAIN, **settings})) == PATHS


async def test_a_cached_page_and_one_under_drop_items_go_by_it_too(site, tmp_path):
    site.page, site.routes["/terms.xml"] = LINKING, PROHIBITS_B
    await crawl(urls(site), **http_cache(tmp_path))
    assert delivered(await crawl(urls(site), **http_cache(tmp_path), **TRAIN)) == ["/a"]
    run = await crawl(urls(site), usage_action="drop_items", **TRAIN)
    assert (delivered(run), run.stats["robots_ttl/reserved"]) == (PATHS, 2)


async def test_a_page_whose_licence_cannot_be_read_is_lost_aloud(site):
    site.page, site.routes["/terms.xml"] = LINKING, status(500)
    run = await crawl(urls(site), hold=0, **TRAIN)
    assert (run.responses, run.stats["robots_ttl/lost"]) == ([], 3)
    assert all("terms.xml cannot be read: HTTP 500" in str(error) for error in run.errors)


async def test_or_it_is_kept(site, lasting):
    site.page, site.routes["/terms.xml"] = LINKING, status(500)
    job = {**TRAIN, **lasting, "keep": "unavailable", "hold": 0}
    first = await crawl(urls(site), **job)
    assert (first.responses, first.stats["robots_ttl/kept"]) == ([], 3)
    site.routes["/terms.xml"] = PROHIBITS_B
    assert delivered(await crawl([], **job)) == ["/a"]


async def test_a_page_that_waits_for_its_licence_at_a_close_stays_in_the_job(site, lasting):
    site.page, site.routes["/terms.xml"] = LINKING, status(500)
    first = await crawl([site.url + "/a"], CLOSESPIDER_TIMEOUT=0.5, **TRAIN, **lasting)
    assert (first.responses, first.errors) == ([], [])
    site.routes["/terms.xml"] = PROHIBITS_B
    assert delivered(await crawl([], **TRAIN, **lasting)) == ["/a"]


async def test_pages_that_wait_for_a_licence_hold_up_no_other_host(sites):
    slow, fast = sites(), sites()
    slow.page, slow.routes["/terms.xml"] = LINKING, status(500)

    async def work(spider):
        for url in slow.urls("/", 30):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: "/terms.xml" in slow.pages)
        await spider.get(*fast.urls("/", 10))
        assert len(slow.pages) < 15  # the others stay in the queue, and not in memory
        slow.routes["/terms.xml"] = PROHIBITS_B

    run = await crawl(work, CONCURRENT_REQUESTS=2, **TRAIN)
    assert len(run.responses) == 40
    assert all(response.url.startswith(fast.url) for response in run.responses[:10])
