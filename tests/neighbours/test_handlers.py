"""Real crawls through other projects' download handlers. `tox -e neighbours` installs them."""

import base64
import itertools
import json
import re
import shutil
import urllib.request

import pytest

from tests.support.crawling import ADDON
from tests.support.project import ROOT
from tests.support.site import Reply, paced, redirect

DELAY = 0.3
ZYTE = {"ADDONS": {**ADDON["ADDONS"], "scrapy_zyte_api.Addon": 500}, "ZYTE_API_KEY": "stand-in"}
CHROMIUM = {
    "executable_path": shutil.which("chromium"),
    "args": [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ],
}


def handlers(path):
    return {"DOWNLOAD_HANDLERS": {"http": path, "https": path}}


#: By module: its settings, and the meta that turns it on for one request.
PLUGINS = {
    "scrapy_impersonate": (
        handlers("scrapy_impersonate.ImpersonateDownloadHandler"),
        {"impersonate": "chrome"},
    ),
    "scrapy_playwright": (
        {
            **handlers("scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"),
            "PLAYWRIGHT_LAUNCH_OPTIONS": CHROMIUM,
        },
        {"playwright": True},
    ),
    "scrapy_zyte_api": ({**ZYTE, "ZYTE_API_TRANSPARENT_MODE": False}, {"zyte_api_automap": True}),
}
FOR_ALL = """
class ForAll:
    def process_request(self, request):
        request.meta.update({meta!r})
"""


def zyte_api(hit):
    """A stand-in for its /extract: it fetches the URL that it is given, on loopback."""
    url = json.loads(hit.body)["url"]
    request = urllib.request.Request(url, headers={"Via": "zyte"})
    with urllib.request.urlopen(request) as answer:
        fields = {
            "url": url,
            "statusCode": answer.status,
            "httpResponseBody": base64.b64encode(answer.read()).decode(),
            "httpResponseHeaders": [{"name": n, "value": v} for n, v in answer.headers.items()],
        }
    return Reply(json.dumps(fields), headers={"Content-Type": "application/json"})


def came_through_the_plugin(hit):
    return hit.headers["Via"] == "zyte" or "Sec-Fetch-Mode" in hit.headers


@pytest.mark.parametrize("for_all", [False, True], ids=["single requests", "all"])
@pytest.mark.parametrize("plugin", PLUGINS)
def test_rules_pace_and_changes_hold(sites, project, plugin, for_all):
    pytest.importorskip(plugin, reason="run `tox -e neighbours`")
    settings, meta = PLUGINS[plugin]
    site, api = sites(), sites()
    # The stand-in's lock is held while it runs, so it answers one request at a time.
    api.page = zyte_api
    site.robots = lambda hit: Reply(
        paced(DELAY) + "Disallow: /*?a&b\n" + "Disallow: /late\n" * (len(site.pages) >= 2),
        headers={"Content-Type": "text/plain"},
    )
    settings = {**settings, "ZYTE_API_URL": api.url + "/", "ROBOTS_TTL_SECONDS": DELAY}
    if for_all and plugin == "scrapy_zyte_api":
        settings["ZYTE_API_TRANSPARENT_MODE"] = True
    elif for_all:
        (project.path / "proj" / "all.py").write_text(FOR_ALL.format(meta=meta))
        settings["DOWNLOADER_MIDDLEWARES"] = {"proj.all.ForAll": 543}
    project.configure(**settings)
    urls = [site.url + "/private", site.url + "/x?a&b", *site.urls("/", 3), site.url + "/late"]
    project.spider(urls, meta={} if for_all else meta)
    done = project.run("crawl", "one", "-O", "items.json")

    pages = [hit for hit in site.page_hits if hit.path != "/favicon.ico"]
    assert [hit.path for hit in pages] == ["/0", "/1", "/2"], done.stderr
    assert min(b.time - a.time for a, b in itertools.pairwise(pages)) >= DELAY
    assert 'robots.txt changed: added "Disallow: /late"' in done.stderr
    assert all(map(came_through_the_plugin, pages))
    assert set(map(came_through_the_plugin, site.robots_hits)) == {for_all}
    assert len(project.items()) == 3
    assert "ERROR" not in done.stderr


@pytest.fixture
def browser(project):
    """A project that uses scrapy-playwright, and writes an audit log."""
    pytest.importorskip("scrapy_playwright", reason="run `tox -e neighbours`")
    project.configure(**PLUGINS["scrapy_playwright"][0], ROBOTS_TTL_AUDIT_LOG="audit.jsonl")
    return project


def test_a_browser_s_redirect_to_a_disallowed_url_is_withheld_and_reported(sites, browser):
    site, other = sites(), sites()
    site.routes = {
        "/a": redirect("/private"),
        "/b": redirect(other.url + "/private"),
        "/c": redirect(other.url + "/open"),
        "/d": "<script>location.replace('/private/by-script')</script>",
    }
    browser.spider([site.url + path for path in site.routes], meta={"playwright": True})
    done = browser.run("crawl", "one", "-O", "items.json")
    assert [item["url"] for item in browser.items()] == [other.url + "/open"], done.stderr

    verified = json.loads(browser.run("robots", "verify", "audit.jsonl", "--format", "json").stdout)
    assert {(one["kind"], one["url"]) for one in verified["findings"]} == {
        ("without_consent", site.url + "/private"),
        ("without_consent", site.url + "/private/by-script"),
        ("without_consent", other.url + "/private"),
    }
    report = browser.run("robots", "report", "audit.jsonl", "--url", site.url).stdout
    assert "2 requests went out without the consent of robots.txt." in report
    assert "A browser fetched 4 pages;" in report


WITH_RECIPE = """
class One(BrowserSpider):
    name = "one"

    async def start(self):
        yield scrapy.Request({url!r} + "/page", meta={{"playwright": True}})
        exempt = {{"playwright": True, "dont_obey_robotstxt": True}}
        yield scrapy.Request({url!r} + "/private/exempt", meta=exempt)

    def parse(self, response):
        yield {{"url": response.url}}
"""


def test_the_reference_s_recipe_refuses_what_a_browser_would_load(sites, browser):
    site, cdn = sites(), sites()
    site.routes["/page"] = f"""
        <img src="/private/a.png"><img src="/b.png"><img src="data:image/gif;base64,R0lGODlh">
        <iframe src="/private/frame"></iframe><iframe src="/frame"></iframe>
        <script src="{cdn.url}/private/c.js"></script><script src="{cdn.url}/d.js"></script>
        <script>fetch("/private/api")</script>"""
    section = (ROOT / "docs" / "reference.md").read_text().partition("# Browsers\n")[2]
    recipe = re.search(r"```python\n(.+?)```", section, re.DOTALL)[1]
    source = recipe + WITH_RECIPE.format(url=site.url)
    (browser.path / "proj" / "spiders" / "one.py").write_text(source)
    done = browser.run("crawl", "one", "-O", "items.json")

    assert set(site.pages) - {"/favicon.ico"} == {"/page", "/b.png", "/frame", "/private/exempt"}
    assert cdn.pages == ["/d.js"]
    assert len(browser.items()) == 2
    assert "ERROR" not in done.stderr
