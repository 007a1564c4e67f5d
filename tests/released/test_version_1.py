"""What release 2cf9737 stored opens whole. write.py says how the files were made."""

import base64
import json
import shutil

import pytest
import redis
import scrapy

from tests.released.write import FOLDER, FOR_EVER, URLS, via
from tests.support.crawling import ADDON, crawl
from tests.support.redis_server import on_redis
from tests.support.site import RULES

#: The run that wrote the files fetched the open host's pages, and one of the slow host's.
LEFT = URLS[5:]


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "files")


def restore(server, file=FOLDER / "redis.json"):
    with redis.Redis.from_url(server.url) as client:
        for name, *arguments in json.loads(file.read_text()):
            client.execute_command(name, *map(base64.b64decode, arguments))


def through(proxy, setup):
    routed = via(proxy)
    routed["DOWNLOADER_MIDDLEWARES"] |= setup.get("DOWNLOADER_MIDDLEWARES", {})
    return setup | routed


async def test_the_job_directory_resumes_with_each_request_once_and_as_it_was(site, setup, files):
    if scrapy.version_info < (2, 19):  # its duplicates filter cannot read that of 2.19
        (files / "job" / "requests.seen").unlink()
    run = await crawl([], through(site, setup), JOBDIR=str(files / "job"))
    assert sorted(hit.target for hit in site.page_hits) == sorted(LEFT)
    for response in run.responses:
        assert response.meta["mine"] == response.url
        assert not response.request.dont_filter
        assert not any("robots" in key for key in response.meta)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_a_store_s_records_are_used_with_no_fetch(request, site, files, kind):
    url = f"sqlite:///{files}/store.sqlite3"
    if kind == "redis":
        server = request.getfixturevalue("redis_server")
        restore(server)
        url = server.url
    site.robots = RULES + "Disallow: /\n"
    urls = ["http://open.example/new", "http://open.example/private"]
    settings = ADDON | FOR_EVER
    run = await crawl(urls, through(site, settings), store=url)
    assert [hit.target for hit in site.hits] == urls[:1]
    assert run.errors[0].decision.rule.text == "Disallow: /private"


def test_the_audit_log_verifies(project):
    done = project.run("robots", "verify", FOLDER / "audit.jsonl")
    assert done.returncode == 0
    assert done.stdout == "Decisions: 6. Files: 2. Findings: 0.\n"


async def test_the_requests_that_it_left_in_redis_are_fetched_once(site, redis_server):
    restore(redis_server)
    run = await crawl([], through(site, ADDON), **on_redis(redis_server.url))
    assert sorted(hit.target for hit in site.page_hits) == sorted(LEFT)
    assert not any(r.request.dont_filter or "robots" in str(r.meta) for r in run.responses)
