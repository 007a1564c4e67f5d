"""kill -9 and a job directory. KILL_SEEDS=50 makes the search longer."""

import json
import os
import random
import signal
from collections import Counter

import pytest

from tests.support.project import finish, wait_for
from tests.support.site import RULES, SILENCE, redirect, status

SEEDS = range(int(os.environ.get("KILL_SEEDS", 1)))
HOSTS, PAGES = 6, 120
#: Page n links to pages 3n+1 to 3n+3, on other hosts, and to a disallowed one.
SPIDER = """
import os, resource, signal, sys
import scrapy

def kill_after(calls, function):
    '''Dies at that call or return, counted from the start of the job directory's function.'''
    left = None

    def count(frame, event, argument):
        nonlocal left
        code = frame.f_code
        if left is None and code.co_name == function and code.co_filename.endswith("job_lanes.py"):
            left = calls
        if left is not None and event == "c_return":
            left -= 1
            if left <= 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)

class Tree(scrapy.Spider):
    name = "tree"

    def __init__(self, seed="", kill_in="", calls=0, max_file_size=0):
        super().__init__()
        self.seed = seed
        if kill_in:
            kill_after(int(calls), kill_in)
        if max_file_size:
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(max_file_size), hard))

    def link(self, number, folder="page"):
        url = f"http://h{{number % {hosts}}}.example/{{folder}}/{{number}}"
        meta = {{"proxy": {proxy!r}, "number": number}}
        return scrapy.Request(url, meta=meta, priority=number % 3)

    async def start(self):
        if self.seed:
            yield self.link(0)

    def parse(self, response):
        number = response.meta["number"]
        self.state["last"] = number
        yield self.link(number, "private")
        for child in range(3 * number + 1, min(3 * number + 4, {pages})):
            yield self.link(child)
"""


class Tree:
    """Some of its pages redirect, and some fail at first. It knows which it has served."""

    def __init__(self, site, project):
        self.site, self.project = site, project
        self.served, self.attempts = set(), Counter()
        site.page = self.answer
        source = SPIDER.format(hosts=HOSTS, pages=PAGES, proxy=site.url)
        (project.path / "proj" / "spiders" / "tree.py").write_text(source)
        project.configure(JOBDIR="job", CONCURRENT_REQUESTS=4, CONCURRENT_ITEMS=2)

    def answer(self, hit):
        _, folder, text = hit.path.split("/")
        number = int(text)
        self.attempts[number] += 1
        if number % 5 == 1 and folder == "page":
            return redirect(f"/moved/{number}")
        if number % 5 == 2 and self.attempts[number] == 1:
            return status(503)
        self.served.add(number)
        return "fine"

    def start(self, stop_after=0, **arguments):
        options = [part for item in arguments.items() for part in ("-a", "{}={}".format(*item))]
        stop = f"CLOSESPIDER_PAGECOUNT={stop_after}"
        return self.project.start("crawl", "tree", "-s", stop, *options)

    def assert_whole(self):
        assert set(range(PAGES)) - self.served == set()
        assert [page for page in self.site.pages if "private" in page] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_is_killed_again_and_again_fetches_every_page(site, project, seed):
    dice, tree = random.Random(seed), Tree(site, project)
    logs = [finish(tree.start(seed="yes", stop_after=12)).stderr]
    #: Where to die, and within how many calls: while opening, crawling and closing.
    moments = [("_resume", 1500), ("_resume", 1500), ("pop", 60_000), ("_finished", 60_000)]
    moments += [("_commit", 20), ("close", 700)]
    dice.shuffle(moments)
    kills = 0
    for function, most_calls in moments:
        calls = dice.randrange(most_calls)
        done = finish(tree.start(kill_in=function, calls=calls, stop_after=12))
        kills += done.returncode == -signal.SIGKILL
        logs.append(done.stderr)
    last = finish(tree.start())
    assert kills >= 3
    assert "'finish_reason': 'finished'" in last.stderr
    tree.assert_whole()
    assert [
        line for log in [*logs, last.stderr] for line in log.splitlines() if "ERROR" in line
    ] == []


def test_a_full_disk_stops_the_crawl_and_loses_nothing(site, project):
    tree = Tree(site, project)
    first = finish(tree.start(seed="yes", max_file_size=100_000))
    assert first.stderr.count("JOBDIR job cannot be written") == 1
    assert "'finish_reason': 'robots_job_failed'" in first.stderr
    assert first.returncode == 1
    assert "Traceback" not in first.stderr
    finish(tree.start(seed="yes"))
    tree.assert_whole()


def test_kept_requests_survive_a_kill_of_the_run_that_keeps_them_again(sites, project):
    down, silent = sites(status(503)), sites(SILENCE)
    keeping = {"JOBDIR": "job", "ROBOTS_TTL_KEEP": ["unavailable"], "ROBOTS_TTL_HOLD": 0}
    project.spider(down.urls("/", 100), **keeping)
    assert project.run("crawl", "one").returncode == 75

    audit = project.path / "audit"
    project.spider([silent.url + "/"], **keeping, ROBOTS_TTL_AUDIT_LOG=str(audit))
    second = project.start("crawl", "one")
    wait_for(lambda: audit.exists() and audit.read_text().count(down.url) >= 100)
    second.kill()
    finish(second)
    assert json.loads((project.path / "job/requests.queue/active.json").read_text()) == 2

    down.robots = silent.robots = RULES
    assert project.run("crawl", "one").returncode == 0
    assert sorted(down.pages) == sorted(f"/{n}" for n in range(100))
