"""Set-ups that would lose the check, and start-up errors, as the real command shows them."""

import json
import resource

import pytest

from tests.support.crawling import ADDON, BASE, MIDDLEWARE, at
from tests.support.project import finish
from tests.support.site import RULES, status

NO_COMMANDS = {"COMMANDS_MODULE": ""}
#: The project's settings, the spider's own, and the line that the message must give.
DROPPED = {
    "middleware": ({"ADDONS": {}, **at(950)}, "DOWNLOADER_MIDDLEWARES", f"{MIDDLEWARE!r}: 100"),
    "add-on": (ADDON, "ADDONS", "'scrapy_robots_ttl.Addon': 100"),
    "add-on, stock command": (NO_COMMANDS, "ADDONS", "'scrapy_robots_ttl.Addon': 100"),
}


@pytest.mark.parametrize("how", DROPPED)
@pytest.mark.parametrize("strict", [True, False])
def test_a_spider_that_drops_the_middleware_is_stopped_or_warned(site, project, how, strict):
    settings, replaced, line = DROPPED[how]
    site.robots = status(503)
    project.configure(**settings, ROBOTS_TTL_STRICT=strict)
    project.spider([site.url + "/1"], **{replaced: {}})
    done = project.run("crawl", "one")
    (message,) = [line for line in done.stderr.splitlines() if "has no effect" in line]
    assert f"The spider's own {replaced} replaces the project's: add {line}" in message
    assert ("WARNING" in message) is not strict
    assert site.pages == ([] if strict else ["/1"])
    if settings is not NO_COMMANDS:  # Scrapy 2.14's own exits 0 after any start-up error
        assert done.returncode == strict


@pytest.mark.parametrize("command", [("crawl", "one"), ("robots", "--spider", "one")])
def test_strict_mode_without_the_middleware_is_an_error(site, project, command):
    project.spider([site.url], ROBOTS_TTL_STRICT=True)
    assert "has no effect" not in project.run(*command).stderr
    project.configure(ADDONS={})
    done = project.run(*command)
    assert "ROBOTS_TTL_STRICT is set, but has no effect" in done.stderr
    assert done.returncode == (1 if "crawl" in command else 2)


def test_drift_lists_the_spiders_that_are_not_covered(site, project):
    project.spider([site.url], surfaces=[{"name": "a", "template": "/a"}])
    project.spider([site.url], "loose", ADDONS={})
    done = project.run("robots", "drift")
    assert done.returncode == 0
    assert "without the middleware: loose." in done.stdout
    project.spider([site.url], "firm", ADDONS={}, ROBOTS_TTL_STRICT=True)
    done = project.run("robots", "drift", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["not_covered"]) == (2, ["firm", "loose"])


@pytest.mark.parametrize(
    "command",
    [["crawl", "one"], ["crawl", "one", "-s", "FORCE_CRAWLER_PROCESS=1"], ["fetch"], ["shell"]],
    ids=" ".join,
)
def test_a_start_up_error_is_one_line(site, project, command):
    project.configure(**NO_COMMANDS, ROBOTS_TTL_SECOND=5)
    project.spider([site.url])
    done = project.run(*command, *[site.url] * (len(command) == 1))
    assert done.stderr.count("Did you mean ROBOTS_TTL_SECONDS?") == 1
    assert "Traceback" not in done.stderr
    assert site.hits == []


RESOLVER = """
import socket
from scrapy_robots_ttl._rules import addresses
from twisted.internet import defer, error
from scrapy.resolver import CachingThreadedResolver

class Resolver(CachingThreadedResolver):
    asked = []

    def getHostByName(self, name, timeout=()):
        self.asked.append(name)
        print(name)
        if name == "flaky.test" and self.asked.count(name) > 2:
            return defer.succeed("127.0.0.1")
        return defer.fail(error.DNSLookupError("timeout error"))

def no_such_name(host, port, flags):
    raise socket.gaierror(socket.EAI_NONAME, "no such name")

addresses.getaddrinfo = no_such_name  # or the system's resolver would be asked why
"""


@pytest.mark.skipif(BASE.get("TWISTED_REACTOR_ENABLED") is False, reason="it is Twisted's resolver")
def test_a_name_gets_scrapy_s_quick_tries_and_a_dead_one_no_hold(site, project):
    (project.path / "proj" / "dns.py").write_text(RESOLVER)
    setting = "DNS_RESOLVER"  # the one name that each supported Scrapy takes
    urls = [
        f"http://{name}.test:{site.server_port}/{n}" for name in ("flaky", "dead") for n in (1, 2)
    ]
    project.spider(urls, ROBOTS_TTL_HOLD=600)
    done = project.run("crawl", "one", "-s", f"{setting}=proj.dns.Resolver")
    assert (sorted(site.pages), done.stdout.split().count("dead.test")) == (["/1", "/2"], 3)
    assert "'robots_ttl/unavailable': 2" in done.stderr
    assert "robots_ttl/held" not in done.stderr


BROAD_SPIDER = """
import resource, scrapy

resource.setrlimit(resource.RLIMIT_NOFILE, (128, {hard}))

class Spider(scrapy.Spider):
    name = "broad"

    async def start(self):
        for n in range(300 * int(self.seed)):
            meta = {{"proxy": {proxy!r}, "is_start_request": n % 2}}
            request = scrapy.Request(f"http://h{{n}}.example/", meta=meta, priority=n % 3)
            self.crawler.engine.crawl(request)
        return
        yield

    def parse(self, response):
        pass
"""


@pytest.mark.parametrize(
    "queue", ["scrapy.squeues.PickleLifoDiskQueue", "tests.crawl.test_jobdir.WrappedQueue"]
)
def test_more_origins_than_open_files_survive_a_stop_and_a_resume(site, project, queue):
    site.robots = RULES
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    source = BROAD_SPIDER.format(hard=hard, proxy=site.url)
    (project.path / "proj" / "spiders" / "broad.py").write_text(source)
    project.configure(
        JOBDIR="job",
        SCHEDULER_DISK_QUEUE=queue,
        ROBOTS_TTL_CONCURRENT_FETCHES=8,
        CONCURRENT_REQUESTS=8,
        DEFAULT_REQUEST_HEADERS={"Connection": "close"},  # or aiohttp keeps a socket for each host
    )
    first = finish(
        project.start("crawl", "broad", "-a", "seed=1", "-s", "CLOSESPIDER_PAGECOUNT=60")
    )
    assert 0 < len(site.pages) < 100
    second = project.run("crawl", "broad", "-a", "seed=0")
    assert "ERROR" not in first.stderr + second.stderr
    assert sorted(hit.target for hit in site.page_hits) == sorted(
        f"http://h{n}.example/" for n in range(300)
    )
