import pytest
import scrapy

from scrapy_robots_ttl import Surface, signals
from tests.support.crawling import Recorder, at, crawl, logged, sleep, until
from tests.support.site import RULES, SILENCE, Reply, in_turn, status

TTL = 0.2
BOOKS = [
    Surface("book", "/book/show/{id}"),
    Surface("editions", "/work/editions/{id}", example={"id": 2792775}),
    Surface("quotes", "/work/quotes/{id}"),
    Surface("suggest", "/book/auto_complete?format=json&q={q}"),
    Surface("work", "/work/{id}", allowed=False, alternative="editions"),
    Surface("search", "/search?q={q}", allowed=False, alternative="suggest"),
    Surface("review_list", "/review/list/{user}", allowed=False),
]


def summary(drifts):
    return sorted((drift.surface.name, drift.kind) for drift in drifts)


async def test_drift_starts_once_and_ends_once_in_both_directions(site, setup, goodreads):
    site.robots = goodreads
    urls = [site.url + "/work/editions/1", site.url + "/search?q=x"]

    async def work(spider):
        await spider.get(site.url + "/book/show/1")
        assert spider.events["surface_drifted"] == []
        site.robots = goodreads.replace("Allow: /work/editions\n", "").replace(
            "Disallow: /search\n", ""
        )
        for _ in range(3):
            await sleep(TTL)
            await spider.get(*urls)
        assert site.pages == ["/book/show/1"]
        assert spider.events["surface_restored"] == []
        site.robots = goodreads
        await sleep(TTL)
        await spider.get(*urls)

    run = await crawl(work, setup, seconds=TTL, surfaces=BOOKS)
    both = [("editions", "narrowed"), ("search", "widened")]
    assert summary(run.events["surface_drifted"]) == summary(run.events["surface_restored"]) == both
    narrowed = run.events["surface_drifted"][0]
    assert (narrowed.origin, narrowed.url) == (site.url, site.url + "/work/editions/2792775")
    assert (narrowed.rule.text, narrowed.rule.line) == ("Disallow: /work", 76)
    assert site.pages == ["/book/show/1", "/work/editions/1"]
    assert run.stats["robots_ttl/drift/narrowed"] == run.stats["robots_ttl/drift/widened"] == 1
    assert run.stats["robots_ttl/surface/editions/requests"] == 4
    assert run.stats["robots_ttl/surface/editions/refused"] == 3
    assert all("surface 'suggest'" in str(e) for e in run.errors if "/search" in e.decision.url)
    taken_out, put_back = run.events["rules_changed"]
    lines = [(51, "Allow: /work/editions"), (70, "Disallow: /search")]
    assert [(rule.line, rule.text) for rule in taken_out.removed] == lines
    assert (taken_out.added, put_back.added, put_back.removed) == ((), taken_out.removed, ())


async def test_a_refused_request_on_an_allowed_surface_is_one_partial(site, setup, goodreads):
    site.robots = goodreads

    async def work(spider):
        for _ in range(2):
            await spider.get(*(f"{site.url}/book/show/{n}?reviewFilters=%7B%7D" for n in range(9)))
            await sleep(TTL)
        assert spider.events["surface_restored"] == []
        site.robots = goodreads.replace("Disallow: /*reviewFilters", "")
        await sleep(TTL)
        await spider.get(site.url + "/book/show/1")

    run = await crawl(work, setup, seconds=TTL, surfaces=BOOKS)
    (drift,) = run.events["surface_drifted"]
    assert (drift.surface.name, drift.kind, drift.rule.line) == ("book", "partial", 79)
    assert run.events["surface_restored"] == [drift]
    assert run.stats["robots_ttl/drift/partial"] == 1


async def test_what_does_not_concern_us_gives_no_event(site):
    first = (
        "User-agent: *\nDisallow: /private\nAllow: /a\nContent-Signal: search=yes, ai-train=no\n"
    )
    versions = [
        first,
        "user-agent: *\nContent-Signal: ai-train=no,search=yes\nallow: /a\ndisallow: /private",
        "# Welcome\n" + first.replace("/a", "/a # books"),
        "User-agent: otherbot\nDisallow: /\nCrawl-delay: 9\n\n" + first + "Sitemap: /map.xml\n",
        status(403),
        status(503),
        first,
    ]
    site.robots = in_turn(*versions)
    surfaces = [Surface("a", site.url + "/a"), Surface("p", "/private", allowed=False)]

    async def work(spider):
        await until(lambda: len(site.robots_hits) > len(versions))

    run = await crawl(work, seconds=0.05, surfaces=surfaces)
    assert {name for name, events in run.events.items() if events} == set()


async def test_the_extension_checks_again_with_no_traffic_and_lets_the_spider_close(site, caplog):
    async def work(spider):
        await until(lambda: site.robots_hits)
        site.robots = RULES + "Disallow: /a\n"
        await until(lambda: spider.events["surface_drifted"])

    run = await crawl(work, seconds=TTL, surfaces=[Surface("a", site.url + "/a")])
    assert (site.pages, run.stats["finish_reason"]) == ([], "finished")
    assert logged(caplog, "INFO")[-1].splitlines() == [
        "Surfaces:",
        "  surface  declared    requests  refused  drift",
        "  a        allowed            0        0  refused",
        "  Never used: a",
    ]


async def test_checks_that_keep_timing_out_do_not_keep_the_spider_alive(sites):
    many = [sites(in_turn(RULES, SILENCE)) for _ in range(3)]

    async def work(spider):
        await until(lambda: len(many[0].robots_hits) == 2)

    surfaces = [Surface(site.host, site.url + "/a") for site in many]
    run = await crawl(work, seconds=TTL, timeout=1.5, surfaces=surfaces)
    assert run.stats["finish_reason"] == "finished"


async def test_drift_at_the_start_closes_the_crawl_before_any_page_of_any_site(sites):
    drifted, other = sites(Reply(RULES, delay=0.5)), sites()
    surfaces = [Surface("p", drifted.url + "/private")]
    run = await crawl(other.urls("/", 30), surfaces=surfaces, close_on=["drift"])
    assert (drifted.pages, other.hits) == ([], [])
    assert run.stats["finish_reason"] == "robots_drift"


async def test_the_check_at_the_start_runs_for_a_spider_with_no_requests(site, tmp_path):
    surfaces = [Surface("p", site.url + "/private")]
    run = await crawl([], surfaces=surfaces, close_on="drift", store=f"sqlite:///{tmp_path}/s")
    assert run.stats["finish_reason"] == "robots_drift"


async def test_with_the_middleware_alone_drift_closes_before_any_page_of_its_site(site):
    surfaces = [Surface("p", "/private")]
    run = await crawl(site.urls("/", 30), at(950), surfaces=surfaces, close_on=["drift"])
    assert (site.pages, run.stats["finish_reason"]) == ([], "robots_drift")


@pytest.mark.logs_errors
async def test_a_handler_that_raises_neither_stops_nor_unblocks_anything(site, caplog):
    heard = []

    class Clumsy(Recorder):
        def start(self):
            for signal in (signals.surface_drifted, signals.request_refused):
                self.crawler.signals.connect(self.breaks, signal)
                self.crawler.signals.connect(self.breaks_later, signal)
            return super().start()

        def breaks(self):
            raise RuntimeError("at once")

        async def breaks_later(self):
            await sleep(0.3)
            heard.append(1)
            raise RuntimeError("later")

    urls = [site.url + "/private", site.url + "/open"]
    run = await crawl(urls, spider=Clumsy, surfaces=[Surface("p", "/private")])
    assert (site.pages, run.stats["finish_reason"], heard) == (["/open"], "finished", [1, 1])
    assert caplog.text.count("RuntimeError: at once") == 2
    assert caplog.text.count("RuntimeError: later") == 2


@pytest.mark.parametrize("declared_only", [False, True])
async def test_urls_on_no_surface_are_counted_or_refused(site, declared_only):
    in_settings = [{"name": "a", "template": "/old"}, {"name": "b", "template": "/b"}]
    run = await crawl(
        [site.url + path for path in ("/a", "/b", "/old")],
        surfaces=in_settings,
        attributes={"robots_surfaces": [Surface("a", "/a")]},
        declared_only=declared_only,
    )
    assert sorted(site.pages) == ["/a", "/b"] + ["/old"] * (not declared_only)
    assert run.stats["robots_ttl/undeclared"] == run.stats["robots_ttl/surface/a/requests"] == 1


async def test_a_surface_declared_disallowed_is_refused_under_fail_open_too(site):
    site.robots = status(503)
    surfaces = [Surface("a", "/a", allowed=False)]
    run = await crawl([site.url + "/a"], surfaces=surfaces, failure_policy="open")
    assert (site.pages, run.errors[0].decision.reason) == ([], "declared_disallowed")


async def test_declared_only_lets_robots_txt_itself_through(site):
    surfaces = [Surface("a", "/a")]
    run = await crawl([site.url + "/robots.txt"], surfaces=surfaces, declared_only=True)
    assert ([response.text for response in run.responses], run.errors) == ([RULES], [])


async def test_the_first_check_is_made_as_the_agent_of_the_pages(sites):
    site, unvisited = (sites("User-agent: acmebot\nDisallow: /a\n") for _ in range(2))
    surfaces = [Surface("a", site.url + "/a"), Surface("b", unvisited.url + "/a")]
    page = scrapy.Request(site.url + "/a", headers={"User-Agent": "pagebot/1"})
    run = await crawl([page], surfaces=surfaces, close_on=["drift"])
    assert [hit.headers["User-Agent"] for hit in site.hits + unvisited.hits] == ["pagebot/1"] * 3
    assert run.stats["finish_reason"] == "finished"


async def test_a_typed_surface_drifts_before_a_request_is_lost(site, setup):
    async def work(spider):
        for robots in (RULES, RULES + "Disallow: /book/9*\n", RULES):
            site.robots = robots
            await sleep(TTL)
            await spider.get(site.url + "/book/1")

    surfaces = [Surface("book", "/book/{id:int}"), Surface("old", "/book/{id}/reviews")]
    run = await crawl(work, setup, seconds=TTL, surfaces=surfaces)
    (drift,) = run.events["surface_drifted"]
    assert (drift.kind, drift.url, drift.rule.line) == ("partial", site.url + "/book/9", 3)
    assert (run.errors, run.events["surface_restored"]) == ([], [drift])
    turned = {"book": site.url + "/book/9", "old": site.url + "/book/9/reviews"}
    assert [change.surfaces for change in run.events["rules_changed"]] == [turned] * 2


async def test_the_table_names_the_commonest_shapes_on_no_surface(site, caplog):
    urls = [site.url + "/a", *site.urls("/list?page=", 3), *site.urls("/private/", 4)]
    await crawl(urls, surfaces=[Surface("a", "/a")])
    assert logged(caplog, "INFO")[-1].splitlines()[-3:] == [
        "  Requests on no surface: 7. The commonest:",
        f"         4  {site.url}/private/{{id:int}}",
        f"         3  {site.url}/list?page={{page:int}}",
    ]


@pytest.mark.parametrize("named_by", ["a request", "allowed_domains"])
async def test_a_project_wide_surface_is_watched_for_a_spider_that_goes_there(sites, named_by):
    visited, unvisited = sites(), sites("User-agent: *\nDisallow: /\n")

    async def work(spider):
        if named_by == "a request":
            await spider.get(visited.url + "/b")
        await until(lambda: visited.robots_hits)
        visited.robots = RULES + "Disallow: /a\n"
        await until(lambda: spider.events["surface_drifted"])

    run = await crawl(
        work,
        seconds=TTL,
        surfaces=[Surface("a", visited.url + "/a"), Surface("other", unvisited.url + "/a")],
        attributes={"allowed_domains": [visited.host] if named_by == "allowed_domains" else []},
        SPIDER_MODULES=["a_project.spiders"],
    )
    assert summary(run.events["surface_drifted"]) == [("a", "narrowed")]
    assert unvisited.hits == []
