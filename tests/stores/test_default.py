"""What a project remembers when it names no store."""

import os
import sqlite3
import stat
from contextlib import closing

import pytest

from scrapy_robots_ttl.stores._default import DefaultStore
from tests.support.crawling import crawl
from tests.support.project import finish
from tests.support.site import RULES, in_turn, paced, status

FILE = ".scrapy/robots_ttl.sqlite3"


def test_the_next_run_has_the_last_good_copy(site, project):
    project.spider([site.url + "/1", site.url + "/private"], ROBOTS_TTL_SECONDS=0.05)
    log = project.run("crawl", "one").stderr
    site.robots = status(503)
    project.run("crawl", "one")
    assert site.pages == ["/1", "/1"]
    assert f"INFO: The store is {project.path / FILE}," in log
    assert stat.S_IMODE((project.path / FILE).stat().st_mode) == 0o600


def test_spiders_of_one_project_share_a_pace(site, project):
    site.robots = paced(0.2)
    for name in ("one", "two"):
        project.spider(site.urls(f"/{name}", 4), name)
    runs = [project.start("crawl", name) for name in ("one", "two")]
    assert [finish(run).returncode for run in runs] == [0, 0]
    assert len(site.pages) == 8
    assert min(site.gaps) >= 0.2


@pytest.mark.parametrize("value", ["memory", "None"])
def test_a_project_can_ask_for_memory(site, project, value):
    project.spider([site.url + "/1"])
    log = project.run("crawl", "one", "-s", f"ROBOTS_TTL_STORE={value}").stderr
    assert "The store is in memory" in log
    assert site.pages == ["/1"]
    assert not (project.path / ".scrapy").exists()


async def test_a_crawler_that_a_test_builds_inherits_nothing(site, project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "proj.settings")
    await crawl([site.url + "/1"])
    assert site.pages == ["/1"]
    assert not (project.path / ".scrapy").exists()


async def test_with_no_project_a_job_remembers_its_pause(site, tmp_path):
    site.page = in_turn(status(429, Retry_After=3600), "fine")
    for path in ("/1", "/2"):
        await crawl([site.url + path], JOBDIR=str(tmp_path))
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/1"]
    assert (tmp_path / "robots_ttl.sqlite3").exists()


def in_the_way(file):
    """No folder can be made, even by root."""
    for part in file.parent.iterdir():
        part.unlink()
    file.parent.rmdir()
    file.parent.touch()


def newer_format(file):
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 2")


def damaged_records(file):
    """The second page is the root of their table, which opening the file does not read."""
    with file.open("r+b") as opened:
        opened.seek(4096)
        opened.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("harm", "words", "heals"),
    [
        (in_the_way, "goes on with a temporary store", False),
        (newer_format, "goes on with a temporary store", False),
        (lambda file: file.write_text("junk" * 500), "was damaged, and starts empty", True),
        (lambda file: os.truncate(file, 5000), "was damaged, and starts empty", True),
        (damaged_records, "was damaged, and starts empty", True),
    ],
)
def test_it_is_only_a_cache(site, project, harm, words, heals):
    project.spider([site.url + "/1", site.url + "/private"])
    project.run("crawl", "one")
    harm(project.path / FILE)
    run = project.run("crawl", "one")
    assert (run.returncode, site.pages) == (0, ["/1", "/1"])
    assert words in run.stderr
    assert "Traceback" not in run.stderr
    assert project.run("robots", "check", site.url + "/1").returncode == 0
    if heals:
        assert site.url in project.run("robots", "cache", "list").stdout


def test_it_prunes_what_was_checked_longest_ago(tmp_path):
    with closing(DefaultStore(tmp_path / "file", max_bytes=1_000_000)) as store:
        for n in range(2000):
            store.put(f"key {n}", RULES.encode() * 50, 0, 1000)
        assert store.get("key 0") is None
        assert store.get("key 1999") is not None
        assert 300 < len(store.keys()) < 600
    assert (tmp_path / "file").stat().st_size < 2_000_000
