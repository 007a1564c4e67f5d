"""Each guide's snippets run, in their order, and print what the guide shows."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.crawling import links
from tests.support.project import ROOT, environment
from tests.support.site import Reply, in_turn, status

USUAL = (
    "User-agent: *\nDisallow: /search\nCrawl-delay: 0.1\nContent-Signal: /reviews/ ai-train=no\n"
)
BAN = "User-agent: acmebot\nDisallow: /\n"
#: For each guide: the site's robots.txt at each fetch, and the exit code of each command.
GUIDES = {
    "switch": ([USUAL], [0, 0]),
    "alerts": ([BAN, USUAL], [7, 0, 0, 0, 0]),
    "outage": ([status(503), USUAL], [0]),
    "ai-training": ([USUAL, USUAL + "Content-Signal: /book/1 ai-train=no\n"], [0, 7]),
    "site-owner": ([USUAL], [0, 0, 0, 0]),
    "fleet": ([USUAL], [0]),
    "broad": ([USUAL], [0]),
}
#: So that a test does not take as long as a real crawl.
QUICKER = {"BEFORE_CLOSE = 10": "BEFORE_CLOSE = 0", "sleep 3600": "true"}
SPIDER = """
import scrapy

class Books(scrapy.Spider):
    name = "books"
    start_urls = ["https://books.example/"]

    def parse(self, response):
        yield from response.follow_all(css="a")
"""


def snippets(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def run(project, line):
    words = shlex.split(line, comments=True)
    if words[0] != "scrapy":
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        options = {"cwd": project.path, "env": environment({"PATH": path}), "text": True}
        return subprocess.run(["sh", "-c", line], capture_output=True, timeout=120, **options)
    before_redirect = words[: words.index(">")] if ">" in words else words
    expanded = [sorted(project.path.glob(w)) if "*" in w else [w] for w in before_redirect[1:]]
    return project.run(*(word for some in expanded for word in some))


def test_every_guide_is_here():
    pages = {page.stem for page in (ROOT / "docs").glob("*.md")}
    assert pages == {*GUIDES, "reference", "design", "performance"}


@pytest.mark.parametrize("guide", GUIDES)
def test_its_snippets_run(request, site, project, guide):
    answers, exit_codes = GUIDES[guide]
    site.robots = in_turn(*answers)
    site.routes = {
        "/": links("/book/1", "/book/2", "/book/3", "/reviews/1", "/search"),
        "/book/3": Reply("a page", headers={"X-Robots-Tag": "noai"}),
        "/.well-known/tdmrep.json": status(404),
    }
    real = {"https://books.example": site.url, "books.example": site.host, **QUICKER}
    if guide == "fleet":
        real["redis://127.0.0.1:6379/0"] = request.getfixturevalue("redis_server").url

    def made_real(text):
        for in_guide, here in real.items():
            text = text.replace(in_guide, here)
        return text

    settings, spider = project.path / "proj/settings.py", project.path / "proj/spiders/books.py"
    # The README's lines for a project without the add-on. Two guides name the add-on themselves.
    enabled = next(t for _, t in snippets((ROOT / "README.md").read_text()) if "_MIDDLEWARES" in t)
    quick = {"LOGSTATS_INTERVAL": 0.15, "ROBOTS_TTL_HOLD": 0}
    project.configure(ADDONS={}, COMMANDS_MODULE="", ROBOTSTXT_OBEY=True, **quick)
    settings.write_text(settings.read_text() + enabled)
    spider.write_text(made_real(SPIDER))

    results = []
    for kind, text in snippets(made_real((ROOT / "docs" / f"{guide}.md").read_text())):
        if text.startswith("# settings.py"):
            settings.write_text(settings.read_text() + text)
        elif kind == "python":
            spider.write_text(text)
        elif kind == "sh":
            results += [run(project, line) for line in text.splitlines()]
        else:
            printed = results[-1].stdout + results[-1].stderr
            for line in text.splitlines():
                assert re.search(".*".join(map(re.escape, line.split(" ... "))), printed), printed

    assert [done.returncode for done in results] == exit_codes, results[-1].stderr
    assert "/book/1" in site.pages
    assert "/search" not in site.pages
    # Settings after a guide's last command must work too.
    assert project.run("robots", "--spider", "books").returncode == 0
