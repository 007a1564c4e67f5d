"""The fetch of robots.txt, under all that defeats the stock middleware's."""

import base64
import gzip
import itertools
import random
import time
import tracemalloc
import zlib

import pytest
import scrapy
from scrapy.exceptions import IgnoreRequest

from scrapy_robots_ttl import RobotsUnavailable
from tests.support.crawling import ADDON, Recorder, at, crawl, logged, with_middleware
from tests.support.encodings import COMPRESS
from tests.support.site import RULES, SILENCE, Reply, in_turn, redirect, status


def both(site):
    return [site.url + "/open", site.url + "/private"]


async def test_it_follows_a_redirect_outside_allowed_domains(sites, setup):
    site, elsewhere = sites(), sites()
    site.robots = redirect(elsewhere.url + "/robots.txt")
    run = await crawl(
        map(scrapy.Request, both(site)), setup, attributes={"allowed_domains": [site.host]}
    )
    assert site.pages == ["/open"]
    assert run.errors[0].decision.source == elsewhere.url + "/robots.txt"


async def test_an_offsite_dont_filter_request_is_checked(site, setup):
    await crawl(both(site), setup, attributes={"allowed_domains": ["elsewhere.example"]})
    assert site.pages == ["/open"]


@pytest.mark.parametrize(
    "how", [{"REDIRECT_ENABLED": False}, {"attributes": {"handle_httpstatus_list": [301]}}]
)
async def test_it_follows_redirects_that_the_crawl_does_not(site, setup, how):
    site.robots, site.routes["/real.txt"] = redirect("real.txt"), RULES
    await crawl(both(site), setup, **how)
    assert site.pages == ["/real.txt", "/open"]


@pytest.mark.parametrize(("hops", "is_read"), [(5, True), (6, False)])
async def test_it_follows_five_redirects(site, hops, is_read):
    site.robots = redirect("/1")
    site.routes = {f"/{n}": redirect(f"/{n + 1}") for n in range(1, hops)} | {f"/{hops}": RULES}
    await crawl(both(site), failure_policy="closed", hold=0)
    assert site.pages == ["/1", "/2", "/3", "/4", "/5"] + ["/open"] * is_read


@pytest.mark.parametrize("location", ["file://{file}", "data:,", "http://[bad", "http://:x/", ""])
async def test_it_follows_no_redirect_to_anything_but_http(site, tmp_path, location):
    (tmp_path / "robots.txt").write_text("User-agent: *\nAllow: /\n")
    site.robots = redirect(location.format(file=tmp_path / "robots.txt"))
    run = await crawl(both(site), failure_policy="closed", hold=0)
    assert site.pages == []
    assert "HTTP 301" in str(run.errors[0])


async def test_a_meta_refresh_in_the_file_is_not_followed(site, setup):
    site.robots = f'<meta http-equiv="refresh" content="0; url=/away">\n{RULES}'
    await crawl(both(site), setup)
    assert site.pages == ["/open"]


@pytest.mark.parametrize("code", [429, 503])
async def test_scrapy_does_not_retry_it(site, setup, code):
    site.robots = status(code, Retry_After="60")
    await crawl(both(site), setup, hold=1.2, max_delay=30)
    assert [hit.path for hit in site.hits] == ["/robots.txt"]


@pytest.mark.parametrize("limit", [{"timeout": 0.3}, {"DOWNLOAD_TIMEOUT": 0.3}])
async def test_a_silent_server_gets_one_try_of_the_shorter_timeout(site, setup, limit):
    site.robots = SILENCE
    run = await crawl(both(site), setup, hold=0, CLOSESPIDER_TIMEOUT=10, **limit)
    assert [hit.path for hit in site.hits] == ["/robots.txt"]
    assert [type(error) for error in run.errors] == [RobotsUnavailable] * 2


async def test_a_body_that_trickles_for_ever_times_out(site):
    def trickle():
        while True:
            time.sleep(0.05)
            yield b"#\n"

    site.robots = Reply(trickle)
    assert isinstance((await crawl([site.url], timeout=0.4, hold=0)).errors[0], RobotsUnavailable)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("User-agent: *\n", headers={"Content-Length": 500}),
        Reply(gzip.compress(RULES.encode())[:-12], headers={"Content-Encoding": "gzip"}),
        Reply(RULES, headers={"Content-Encoding": "br"}),
    ],
    ids=["cut short", "gzip cut short", "brotli"],
)
async def test_half_a_file_does_not_pass_for_the_whole(site, setup, reply):
    site.robots = reply
    await crawl(both(site), setup, hold=0, DOWNLOAD_FAIL_ON_DATALOSS=False)
    assert site.pages == []


@pytest.mark.parametrize("first", ["", status(503)], ids=["old file", "503"])
async def test_the_http_cache_does_not_replay_it(site, setup, tmp_path, first):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path), "hold": 0}
    site.robots = in_turn(first, RULES)
    await crawl([site.url + "/first"], setup, **cache)
    site.hits.clear()
    await crawl(both(site), setup, **cache)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/open"]


async def test_at_950_cached_pages_replay_with_no_network(site, tmp_path):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    await crawl(site.urls("/", 5), **cache)
    site.hits.clear()
    assert len((await crawl(site.urls("/", 5), **cache)).responses) == 5
    assert site.hits == []


class SetsAgent:
    def process_request(self, request):
        request.headers["User-Agent"] = "otherbot/2"


class SetsAgentOnPages:
    def process_request(self, request):
        if not request.url.endswith("/robots.txt"):
            request.headers["User-Agent"] = "otherbot/2"


@pytest.mark.filterwarnings("ignore:.*user_agent.*deprecated")
@pytest.mark.parametrize("by", ["headers", "spider", "request", 543, 990])
async def test_the_group_is_that_of_the_user_agent_that_the_site_sees(site, setup, by):
    site.robots = "User-agent: *\nDisallow: /open\nUser-agent: otherbot\nDisallow: /private\n"
    work, how = both(site), {}
    if by == "headers":
        how = {"DEFAULT_REQUEST_HEADERS": {"user-agent": "otherbot/2"}}
    elif by == "spider":
        how = {"attributes": {"user_agent": "otherbot/2"}}
    elif by == "request":
        work = [scrapy.Request(url, headers={"User-Agent": "otherbot/2"}) for url in work]
    else:
        setup = with_middleware(setup, SetsAgent, by)
    run = await crawl(work, setup, **how)
    assert [(hit.path, hit.headers["User-Agent"]) for hit in site.hits] == [
        ("/robots.txt", "otherbot/2"),
        ("/open", "otherbot/2"),
    ]
    assert run.errors[0].decision.agent == "otherbot"


async def test_a_later_middleware_cannot_slip_a_page_past_its_group(site, setup):
    site.robots = "User-agent: otherbot\nDisallow: /private\n"
    run = await crawl(both(site), with_middleware(setup, SetsAgentOnPages, 990))
    assert site.pages == ["/open"]
    assert run.stats["robots_ttl/allowed"] == run.stats["robotstxt/forbidden"] == 1


async def test_robotstxt_user_agent_chooses_the_group(site):
    site.robots = "User-agent: special\nDisallow: /private\n"
    await crawl(both(site), ROBOTSTXT_USER_AGENT="Special")
    assert site.pages == ["/open"]
    assert site.robots_hits[0].headers["User-Agent"] == "acmebot/1.0"


async def test_it_goes_through_the_page_s_proxy_with_its_password(sites, setup, caplog):
    site, proxy = sites(), sites()
    meta = {"proxy": proxy.url.replace("//", "//me:hunter2@")}
    await crawl([scrapy.Request(url, meta=meta) for url in both(site)], setup)
    assert site.hits == []
    assert [hit.target for hit in proxy.hits] == [site.url + "/robots.txt", site.url + "/open"]
    login = "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert [hit.headers["Proxy-Authorization"] for hit in proxy.hits] == [login] * 2
    assert "hunter2" not in caplog.text


async def test_it_carries_no_credentials_to_another_site(sites, setup):
    site, elsewhere = sites(), sites()
    site.robots = redirect(elsewhere.url + "/robots.txt")
    headers = {"Authorization": "Bearer secret", "Cookie": "session=secret", "X-Api-Key": "secret"}
    await crawl(both(site), setup, DEFAULT_REQUEST_HEADERS=headers)
    assert site.robots_hits[0].headers["Authorization"] == "Bearer secret"
    assert "secret" not in str(elsewhere.robots_hits[0].headers)


class Meddles:
    """Copies each request once, as rewriting middlewares do, and objects to what comes back."""

    def process_request(self, request):
        if "copied" not in request.meta:
            return request.replace(meta={**request.meta, "copied": True})
        return None

    def process_response(self, request, response):
        if request.url.endswith("/robots.txt"):
            raise IgnoreRequest("not HTML")
        return response


async def test_a_meddling_middleware_cannot_defeat_it(site, setup):
    await crawl(both(site), with_middleware(setup, Meddles, 600))
    assert site.pages == ["/open"]


async def test_a_page_cannot_pass_for_our_fetch(site):
    class Snoop(Recorder):
        async def start(self):
            self.crawler.signals.connect(self.copy_meta, scrapy.signals.response_received)
            yield self.request(site.url + "/open")

        def copy_meta(self, request):
            if request.url.endswith("/robots.txt"):
                meta = {**request.meta, "dont_obey_robotstxt": False}
                self.crawler.engine.crawl(scrapy.Request(site.url + "/private", meta=meta))

    await crawl([], spider=Snoop)
    assert site.pages == ["/open"]


@pytest.mark.parametrize(
    "reply",
    [
        RULES.encode("utf-8-sig"),
        RULES.encode("utf-16"),
        RULES.replace("\n", "\r"),
        "# caf\xe9\n".encode("latin-1") + RULES.encode(),
        "USER-AGENT: *\ndisALLOW: /private\n",
        Reply(gzip.compress(RULES.encode()), headers={"Content-Encoding": "gzip"}),
        Reply(RULES, headers={"Content-Encoding": "UTF-8"}),
    ],
    ids=["BOM", "UTF-16", "CR", "Latin-1", "case", "gzip", "bogus encoding"],
)
async def test_odd_files_give_the_clean_file_s_result(site, reply):
    site.robots = reply
    await crawl(both(site), DOWNLOAD_MAXSIZE=20)
    assert site.pages == ["/open"]


PRE = '<html><head></head><body><pre style="white-space: pre-wrap;">{}</pre></body></html>'


@pytest.mark.parametrize(
    "body",
    ["<html><body>Not found</body></html>", f"<html><body><h1>How to</h1><pre>{RULES}</pre>"],
    ids=["404 page", "a page that quotes rules"],
)
async def test_an_ordinary_page_holds_no_rules(site, body):
    site.robots = body
    await crawl(both(site))
    assert sorted(site.pages) == ["/open", "/private"]


@pytest.mark.parametrize("body", [PRE.format(RULES), RULES.replace("\n", "<br />\n")])
async def test_the_rules_that_a_page_shows_are_obeyed(site, body):
    site.robots = body
    run = await crawl(both(site))
    assert (site.pages, run.errors[0].decision.rule.line) == (["/open"], 2)


@pytest.mark.parametrize(
    "body",
    [gzip.compress(RULES.encode(), mtime=0), random.Random(1).randbytes(300_000)],
    ids=["gzip", "junk"],
)
async def test_a_body_that_is_not_text_goes_to_the_failure_policy(site, body):
    site.robots = body
    run = await crawl(both(site), hold=0)
    assert (site.pages, ["it is not text" in str(e) for e in run.errors]) == ([], [True, True])


@pytest.mark.parametrize("encoding", COMPRESS)
async def test_an_encoding_that_was_not_asked_for_is_read(site, encoding):
    name = encoding.removeprefix("raw ")
    site.robots = Reply(COMPRESS[encoding](RULES.encode()), headers={"Content-Encoding": name})
    await crawl(both(site), hold=0)
    assert site.pages == ["/open"]


def endless():
    return itertools.chain([RULES.encode()], itertools.repeat(b"# padding\n" * 5000))


def bomb():
    packer = zlib.compressobj(9, wbits=31)
    chunks = [RULES.encode(), *[b"\n" * 1_000_000] * 100]
    return b"".join(map(packer.compress, chunks)) + packer.flush()


@pytest.mark.parametrize("position", [100, 950])
@pytest.mark.parametrize("kind", ["endless", "bomb"])
async def test_an_endless_body_and_a_gzip_bomb_are_cut_in_bounded_memory(
    site, caplog, kind, position
):
    gzipped = {"Content-Encoding": "gzip"}
    site.robots = Reply(endless) if kind == "endless" else Reply(bomb(), headers=gzipped)
    tracemalloc.start()
    try:
        run = await crawl(both(site), at(position))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40_000_000
    assert site.pages == ["/open"]
    assert run.stats["robots_ttl/truncated"] == 1
    assert "ROBOTS_TTL_MAX_BYTES" in logged(caplog, "WARNING")[0]


async def test_a_file_is_cut_at_a_line_end(site):
    site.robots = RULES + "Disallow: /open-secret\n"
    await crawl(both(site), ADDON, max_bytes=len(RULES + "Disallow: /op"))
    assert site.pages == ["/open"]
