"""A page of a job is done only once its items are safe, whatever the feed and however it ends."""

import csv
import gzip
import io
import json
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import scrapy
from scrapy.dupefilters import BaseDupeFilter
from scrapy.extensions.feedexport import BlockingFeedStorage
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import deferred_from_coro

from tests.support.crawling import ADDON, Recorder, crawl, logged, until, with_middleware
from tests.support.project import finish, wait_for
from tests.support.site import SILENCE, paced

GZIP = {"format": "jsonl", "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]}


class Upload(BlockingFeedStorage):
    """Like S3, it takes the whole feed at its close. It fails where the folder is missing."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(uri.removeprefix("upload://"))

    def _store_in_thread(self, file):
        with file, self.path.open("ab") as stored:
            file.seek(0)
            stored.write(file.read())


UPLOAD = {"FEED_STORAGES": {"upload": f"{__name__}.Upload"}}


def lines(data):
    return [json.loads(line)["url"] for line in data.splitlines()]


def rows(data):
    """Scrapy repeats the heading in each run."""
    urls = [row["url"] for row in csv.DictReader(io.StringIO(data.decode()))]
    return [url for url in urls if url != "url"]


#: The feed, how its file is read, and whether the job must go back to its last clean stop.
FEEDS = {
    "lines": ({"items": {"format": "jsonl"}}, lines, False),
    "csv": ({"items": {"format": "csv"}}, rows, False),
    "json": ({"items": {"format": "json"}}, lambda d: [i["url"] for i in json.loads(d)], True),
    "overwritten": ({"items": {"format": "jsonl", "overwrite": True}}, lines, True),
    "compressed": ({"items": GZIP}, lambda data: lines(gzip.decompress(data)), True),
    "uploaded": ({"upload://items": {"format": "jsonl"}}, lines, True),
}


def kill_after(pages, site, project):
    process = project.start("crawl", "one")
    wait_for(lambda: len(site.pages) >= pages)
    process.kill()
    finish(process)


@pytest.mark.parametrize("kind", FEEDS)
def test_a_kill_loses_no_item(site, project, kind):
    feeds, read, goes_back = FEEDS[kind]
    site.robots = paced(0.02)
    # Items this long pass through the file's buffer, and reach the disk before the kill.
    urls = site.urls(f"/{'x' * 1500}/", 30)
    project.spider(urls, JOBDIR="job", FEEDS=feeds, **(UPLOAD if kind == "uploaded" else {}))
    kill_after(20, site, project)
    site.hits.clear()

    second = project.run("crawl", "one")
    items = read((project.path / "items").read_bytes())
    assert set(items) == set(urls)
    assert ("goes back to its last clean stop" in second.stderr) is goes_back
    assert (len(site.pages) == len(items) == 30) is goes_back
    assert "ERROR" not in second.stderr
    if kind == "json":
        assert (project.path / "job/unfinished-items").read_text().startswith('[\n{"url"')


def test_a_kill_goes_back_no_further_than_the_last_clean_stop(site, project):
    site.robots = paced(0.02)
    urls = site.urls("/", 40)
    project.spider(urls, JOBDIR="job", FEEDS={"items": GZIP})
    project.run("crawl", "one", "-s", "CLOSESPIDER_ITEMCOUNT=10")
    before = len(site.pages)
    kill_after(before + 15, site, project)
    site.hits.clear()

    project.run("crawl", "one")
    assert len(site.pages) == 40 - before
    assert sorted(lines(gzip.decompress((project.path / "items").read_bytes()))) == sorted(urls)


class SeenInFolder(BaseDupeFilter):
    """It remembers at once, and where we cannot make it forget."""

    def request_seen(self, request):
        mark = Path("seen-" + request.url.rpartition("/")[2])
        was_seen = mark.exists()
        mark.touch()
        return was_seen


def test_a_job_whose_filter_cannot_go_back_fetches_its_pages_again(site, project):
    site.robots = paced(0.02)
    urls, dupefilter = site.urls("/", 30), f"{__name__}.SeenInFolder"
    project.spider(urls, JOBDIR="job", FEEDS={"items": GZIP}, DUPEFILTER_CLASS=dupefilter)
    kill_after(20, site, project)
    project.run("crawl", "one")
    assert sorted(lines(gzip.decompress((project.path / "items").read_bytes()))) == sorted(urls)


FILE_SIZE_LIMIT = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({}, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
"""


@pytest.mark.parametrize("item_size", [100, 20_000], ids=["buffered", "written at once"])
def test_a_feed_whose_disk_fills_stops_the_job_and_loses_no_item(site, project, item_size):
    urls, feed = site.urls("/", 12), project.path / "items.jsonl"
    site.robots, room = paced(0.02), 4_000_000
    earlier = json.dumps({"url": "earlier", "pad": "x" * (room - 3 * item_size)})
    feed.write_text(earlier + "\n")
    file = project.spider(urls, JOBDIR="job", FEEDS={feed.name: {"format": "jsonl"}})
    source = file.read_text().replace('"mark":', f'"pad": "x" * {item_size}, "mark":')
    file.write_text(source + FILE_SIZE_LIMIT.format(room))
    first = project.run("crawl", "one")
    assert first.stderr.count("A feed of JOBDIR job cannot be written") == 1
    assert "'finish_reason': 'robots_job_failed'" in first.stderr
    assert not feed.read_text().endswith("\n")

    file.write_text(source)
    assert project.run("crawl", "one").returncode == 0
    assert set(lines(feed.read_bytes())) == {"earlier", *urls}


class Once(Recorder):
    """It gives no item for a page that its state has seen."""

    def parse(self, response):
        if response.url not in self.state:
            self.state[response.url] = True
            yield {"url": response.url}


@pytest.mark.logs_errors
async def test_a_failed_upload_takes_the_job_and_its_state_back(site, tmp_path, caplog):
    feed, urls = tmp_path / "bucket" / "items", site.urls("/", 5)
    job = {"JOBDIR": str(tmp_path / "job"), "FEEDS": {f"upload://{feed}": {"format": "jsonl"}}}
    requests = list(map(scrapy.Request, urls))
    first = await crawl(requests, spider=Once, **job, **UPLOAD)
    assert first.stats["finish_reason"] == "robots_job_failed"
    assert "whole as of its last clean stop" in logged(caplog, "ERROR")[0]

    feed.parent.mkdir()
    for _ in range(2):
        run = await crawl(requests, spider=Once, **job, **UPLOAD)
        assert run.stats["finish_reason"] == "finished"
    assert sorted(lines(feed.read_bytes())) == urls
    assert len(site.pages) == 10


BUSY_THREAD = """
    async def start(self):
        import asyncio
        self.busy = asyncio.get_running_loop().run_in_executor(None, self.work)
        for url in self.start_urls:
            yield scrapy.Request(url)

    def work(self):
        import os, time
        while not os.path.exists("go on"):
            time.sleep(0.01)
        time.sleep(0.4)
"""


@pytest.mark.skipif(scrapy.version_info < (2, 15), reason="Scrapy needs a reactor")
def test_downloads_that_a_second_ctrl_c_cancels_stay_in_the_job(site, project):
    site.page, urls, log = SILENCE, site.urls("/", 8), project.path / "log"
    settings = {"CONCURRENT_REQUESTS_PER_DOMAIN": 4, "TWISTED_REACTOR_ENABLED": False}
    file = project.spider(urls, JOBDIR="job", LOG_FILE="log")
    project.configure(**settings)
    # The loop runs on while it waits for the thread, and so the commit's timer fires.
    file.write_text(file.read_text() + BUSY_THREAD)
    first = project.start("crawl", "one")
    wait_for(lambda: len(site.pages) == 4)
    first.send_signal(signal.SIGINT)
    wait_for(lambda: "Closing spider" in log.read_text())
    first.send_signal(signal.SIGINT)
    (project.path / "go on").touch()
    finish(first)

    site.page = "fine"
    project.run("crawl", "one", "-o", "items.jsonl")
    assert sorted(lines((project.path / "items.jsonl").read_bytes())) == urls


class DownloadCancelledError(Exception):
    """Scrapy 2.20 fails downloads with its class of this name at a second Ctrl-C."""


class FastStop:
    async def process_request(self, request):
        if request.url.endswith("/cancelled"):
            deferred_from_coro(self.crawler.engine.close_spider_async(reason="shutdown"))
            await until(self.crawler.engine.needs_backout)
            raise DownloadCancelledError

    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.crawler = crawler
        return middleware


class WithImage(Recorder):
    async def parse(self, response):
        image = scrapy.Request(response.urljoin("/cancelled"), NO_CALLBACK)
        with suppress(DownloadCancelledError):  # as a media pipeline does
            await self.crawler.engine.download_async(image)


@pytest.mark.parametrize(
    ("path", "spider", "later"),
    [("/cancelled", Recorder, ["/cancelled"]), ("/page", WithImage, ["/page", "/cancelled"])],
    ids=["a page", "its image"],
)
async def test_a_page_whose_download_a_stop_cancels_is_left_to_the_next_run(
    site, tmp_path, path, spider, later
):
    job = {"spider": spider, "JOBDIR": str(tmp_path)}
    await crawl([site.url + path], with_middleware(ADDON, FastStop, 999), **job)
    site.hits.clear()
    await crawl([], **job)
    assert site.pages == later
