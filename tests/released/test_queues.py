"""The queues of release 03d1f1d resume whole. write_queues.py says how the files were made."""

import shutil

import pytest
import redis

from scrapy_robots_ttl._fleet.script import QueueScript
from tests.released.test_version_1 import restore, through
from tests.released.write_queues import FOLDER, URLS, Writer
from tests.support.crawling import ADDON, Recorder, crawl, logged
from tests.support.redis_server import on_redis

PREFIX = "recorder:requests:robots_ttl:"
EVERY_URL = sorted(url for urls in URLS.values() for url in urls)
#: The worker that wrote to Redis had fetched this one.
LEFT_IN_REDIS = [url for url in EVERY_URL if url != "http://slow.example/0"]


class Again(Writer, Recorder):
    """Yields the start requests of the job once more."""


def fetched(site):
    return sorted(hit.target for hit in site.page_hits)


async def test_a_stopped_job_fetches_each_once_although_it_had_kept_them_twice(site, tmp_path):
    job = shutil.copytree(FOLDER / "stopped", tmp_path / "job")
    attributes = {"hosts": ["down.example"], "is_killed": False}
    run = await crawl(
        [], through(site, ADDON), spider=Again, attributes=attributes, JOBDIR=str(job)
    )
    assert fetched(site) == EVERY_URL
    assert run.stats["finish_reason"] == "finished"


async def test_a_killed_job_gives_the_kept_requests_that_it_does_not_list(site, tmp_path, caplog):
    job = shutil.copytree(FOLDER / "killed", tmp_path / "job")
    await crawl([], through(site, ADDON), JOBDIR=str(job))
    # That release lost the request which it had under way.
    assert fetched(site) == URLS["down.example"] + URLS["silent.example"][1:]
    (warning,) = logged(caplog, "WARNING")
    assert "holds 7 requests that its active.json does not list" in warning


@pytest.fixture
def client(redis_server):
    restore(redis_server, FOLDER / "redis.json")
    with redis.Redis.from_url(redis_server.url) as client:
        (worker,) = client.zrange(PREFIX + "workers", 0, -1)
        client.zadd(PREFIX + "workers", {worker: 0})  # it is long dead, whatever our clock says
        yield client


@pytest.mark.parametrize("was_interrupted", [False, True])
async def test_a_redis_queue_is_moved_to_format_3(
    site, redis_server, client, caplog, was_interrupted
):
    if was_interrupted:
        QueueScript(client, "recorder:requests", "killed").run("begin_rebuild")
    settings = {**on_redis(redis_server.url), "CONCURRENT_REQUESTS": 1}
    run = await crawl([], through(site, ADDON), **settings)
    assert fetched(site) == LEFT_IN_REDIS
    assert all(response.meta["mine"] == response.url for response in run.responses)
    priorities = [r.request.priority for r in run.responses if "down" in r.url]
    assert priorities == [1, 1, 0, 0]
    assert client.get(PREFIX + "format") == b"3"
    kinds = {key.decode().removeprefix(PREFIX).partition(":")[0] for key in client.scan_iter()}
    assert kinds == {"format", "host", "v2"}
    assert logged(caplog, "WARNING") == []
