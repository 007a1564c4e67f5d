"""A job directory: its order, who can resume it, and damage. test_kill.py has the kills."""

import json
import pickle
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest
import scrapy
from queuelib.queue import FifoDiskQueue
from scrapy.extensions.spiderstate import SpiderState
from scrapy.squeues import PickleLifoDiskQueue
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.request import request_from_dict

from tests.crawl.test_job_feeds import FILE_SIZE_LIMIT
from tests.support.crawling import ADDON, Recorder, at, crawl, logged, sleep, until
from tests.support.site import Reply, paced

DEFAULT_QUEUE = "scrapy.pqueues.DownloaderAwarePriorityQueue"
OUR_QUEUE = "scrapy_robots_ttl.HostPriorityQueue"
STOCK = {}
DATABASE = "requests.queue/robots-ttl.sqlite3"
TWENTY = sorted(f"/{n}" for n in range(20))


def files_in(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def mixed_requests(site, with_slots=True):
    """Twenty of four priorities: some start requests, and some in download slots of their own."""
    for n, url in enumerate(site.urls("/", 20)):
        meta = {"is_start_request": n < 9}
        if with_slots and n % 2:
            meta = {"download_slot": f"slot {n % 3}"}
        yield scrapy.Request(url, meta=meta, priority=n % 4 - 1)


async def leave_a_job(requests, setup, jobdir, copy_to=None, **settings):
    """Queues the requests and stops. *copy_to* gets what a kill before the stop would leave."""

    async def work(spider):
        spider.crawler.engine.pause()
        for request in requests:
            spider.crawler.engine.crawl(request)
        if copy_to:
            await sleep(0.15)  # until they are committed
            shutil.copytree(jobdir, copy_to)
        deferred_from_coro(spider.crawler.engine.close_spider_async(reason="stopped"))

    await crawl(work, setup, JOBDIR=str(jobdir), **settings)


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


@pytest.fixture
def killed(tmp_path):
    return tmp_path / "killed"


class CompressedQueue(FifoDiskQueue):
    """A project's own serialisation, on one of queuelib's files."""

    @classmethod
    def from_crawler(cls, crawler, path):
        return cls(path)

    def push(self, request):
        fields = {"url": request.url, "priority": request.priority, "meta": request.meta}
        super().push(b"mine" + zlib.compress(json.dumps(fields).encode()))

    def pop(self):
        data = super().pop()
        return data and request_from_dict(json.loads(zlib.decompress(data.removeprefix(b"mine"))))


class WrappedQueue:
    """A project's own storage."""

    @classmethod
    def from_crawler(cls, crawler, path):
        queue, inner = cls(), PickleLifoDiskQueue.from_crawler(crawler, path)
        queue.push, queue.pop, queue.close, queue.inner = inner.push, inner.pop, inner.close, inner
        return queue

    def __len__(self):
        return len(self.inner)


def disk_queues(ordinary, start):
    return {"SCHEDULER_DISK_QUEUE": ordinary, "SCHEDULER_START_DISK_QUEUE": start}


DISK_QUEUES = {
    "the default": {},
    "the reverse": disk_queues(
        "scrapy.squeues.MarshalFifoDiskQueue", "scrapy.squeues.MarshalLifoDiskQueue"
    ),
    "no start queue": {"SCHEDULER_START_DISK_QUEUE": None},
    "own serialisation": disk_queues(CompressedQueue, None),
    "own storage": disk_queues(WrappedQueue, None),
}
if hasattr(scrapy.squeues, "PickleLifoSQLiteQueue"):
    DISK_QUEUES["SQLite"] = disk_queues(
        "scrapy.squeues.PickleLifoSQLiteQueue", "scrapy.squeues.MarshalFifoSQLiteQueue"
    )


@pytest.mark.parametrize("classes", DISK_QUEUES)
async def test_a_resumed_job_goes_in_the_order_that_scrapy_gives_it(site, tmp_path, classes):
    settings = {**DISK_QUEUES[classes], "CONCURRENT_REQUESTS": 1}
    orders = []
    for n, (writer, reader) in enumerate([(STOCK, STOCK), (ADDON, ADDON), (ADDON, STOCK)]):
        await leave_a_job(mixed_requests(site, False), writer, tmp_path / str(n), **settings)
        await crawl([], reader, JOBDIR=str(tmp_path / str(n)), **settings)
        orders.append(site.pages)
        site.hits.clear()
    assert sorted(orders[0]) == TWENTY
    assert orders[1] == orders[0]
    assert orders[2] == orders[0]


async def test_requests_are_stored_by_the_project_s_serialisation(site, job, killed):
    await leave_a_job(mixed_requests(site), ADDON, job, killed, **DISK_QUEUES["own serialisation"])
    with closing(sqlite3.connect(killed / DATABASE)) as database:
        stored = [data[:4] for (data,) in database.execute("SELECT data FROM requests")]
    assert stored == [b"mine"] * 20


async def test_a_class_with_its_own_storage_is_said_not_to_survive_a_kill(site, job, caplog):
    await crawl([site.url], JOBDIR=str(job), **DISK_QUEUES["own storage"])
    (warning,) = logged(caplog, "WARNING")
    assert "a kill can lose this job's requests" in warning


@pytest.mark.parametrize(
    ("writer", "reader"),
    [
        (STOCK, ADDON),
        (STOCK, at(950)),
        (ADDON, at(950) | {"SCHEDULER_PRIORITY_QUEUE": DEFAULT_QUEUE}),
    ],
    ids=["to", "to the middleware alone", "from"],
)
async def test_a_job_moves_whole_between_the_default_queue_and_ours(
    site, job, writer, reader, caplog
):
    site.robots = paced(0.02)
    await leave_a_job(mixed_requests(site), writer, job)
    await crawl([], reader, JOBDIR=str(job))
    assert sorted(site.pages) == TWENTY
    assert min(site.gaps) >= 0.02
    assert not any("JOBDIR" in line for line in logged(caplog, "WARNING"))


@pytest.mark.parametrize("queue", [{}, {"SCHEDULER_PRIORITY_QUEUE": OUR_QUEUE}], ids=str)
async def test_a_job_resumes_with_robots_txt_turned_off(site, job, queue):
    await leave_a_job(mixed_requests(site), ADDON, job)
    await crawl([], JOBDIR=str(job), ROBOTSTXT_OBEY=False, **queue)
    assert sorted(hit.path for hit in site.hits) == TWENTY


async def test_a_host_name_too_long_for_a_folder_is_resumed(site, job):
    url = f"http://{'.'.join(['a' * 60] * 4)}.example/"
    await leave_a_job([scrapy.Request(url, meta={"proxy": site.url})], ADDON, job)
    await crawl([], JOBDIR=str(job))
    assert [hit.target for hit in site.page_hits] == [url]


@pytest.mark.logs_errors
@pytest.mark.parametrize("by", ["another queue", "a newer release", "no middleware"])
async def test_a_job_that_cannot_be_resumed_is_refused_untouched(site, job, by):
    setup, requests = ADDON, mixed_requests(site)
    if by == "no middleware":
        await leave_a_job(requests, ADDON, job)
        setup, advice = {"SCHEDULER_PRIORITY_QUEUE": OUR_QUEUE}, "needs the middleware"
    elif by == "another queue":
        queue, advice = "scrapy.pqueues.ScrapyPriorityQueue", "Finish that job with -s SCHEDULER"
        await leave_a_job(requests, STOCK, job, SCHEDULER_PRIORITY_QUEUE=queue)
    else:
        await leave_a_job(requests, ADDON, job)
        marker, advice = job / "requests.queue" / "robots-ttl.json", "Upgrade"
        assert json.loads(marker.read_text()) == {"version": 1}
        marker.write_text('{"version": 2}')
    (job / "spider.state").write_bytes(pickle.dumps({"n": 1}, protocol=4))
    before = files_in(job)
    with pytest.raises(ValueError, match=advice):
        await crawl([site.url], setup, JOBDIR=str(job))
    assert files_in(job) == before
    assert site.hits == []


@pytest.mark.logs_errors
async def test_a_database_of_a_newer_format_is_refused(site, job, killed):
    await leave_a_job(mixed_requests(site), ADDON, job, killed)
    with closing(sqlite3.connect(killed / DATABASE)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("PRAGMA user_version = 2")
    before = files_in(killed)
    with pytest.raises(ValueError, match="newer format"):
        await crawl([], JOBDIR=str(killed))
    assert files_in(killed) == before


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (STOCK, "incompatible priority queue"),
        ({**ADDON, "ROBOTSTXT_OBEY": False}, "incompatible priority queue|did not stop cleanly"),
        ({**ADDON, "SCHEDULER_PRIORITY_QUEUE": DEFAULT_QUEUE}, "did not stop cleanly"),
        ({**ADDON, **DISK_QUEUES["own storage"]}, "did not stop cleanly"),
    ],
    ids=["stock Scrapy", "turned off", "the default queue", "own storage"],
)
async def test_a_killed_job_fails_aloud_where_its_database_is_not_read(
    site, job, killed, setup, message
):
    job.mkdir()
    (job / "spider.state").write_bytes(pickle.dumps({"n": 1}))
    await leave_a_job(mixed_requests(site), ADDON, job, killed)
    with pytest.raises(ValueError, match=message):
        await crawl([], setup, JOBDIR=str(killed))
    run = await crawl([], JOBDIR=str(killed))
    assert sorted(site.pages) == TWENTY
    assert run.state == {"n": 1}


@pytest.mark.parametrize(
    "trouble", ["full", "too full for the job", "scrapy.cfg", "scrapy.cfg/job"]
)
def test_a_job_directory_that_cannot_be_written_gets_one_line(site, project, trouble):
    site.page = Reply(delay=0.5)  # so that the first run leaves most of them in the job
    file = project.spider(site.urls("/", 20), meta={"pad": "x" * 20_000}, JOBDIR="job")
    source = file.read_text()
    project.run("crawl", "one", "-s", "CLOSESPIDER_ITEMCOUNT=1", "-s", "CONCURRENT_REQUESTS=1")
    assert len(site.pages) < 10
    site.page, jobdir = "fine", "job"
    if trouble.startswith("scrapy.cfg"):  # a file is in its place, or in that of its parent
        jobdir = trouble
    else:
        file.write_text(source + FILE_SIZE_LIMIT.format(30_000 if trouble == "full" else 150_000))
    failed = project.run("crawl", "one", "-s", f"JOBDIR={jobdir}")
    assert f"JOBDIR {jobdir} cannot be written: " in failed.stderr
    assert "Traceback" not in failed.stderr
    assert failed.returncode == 1

    file.write_text(source)
    project.run("crawl", "one")
    assert sorted(site.pages) == TWENTY


@pytest.mark.logs_errors
async def test_a_second_crawl_cannot_use_the_job_directory(site, job):
    async def work(spider):
        with pytest.raises(ValueError, match="another crawl is using it"):
            await crawl([], JOBDIR=str(job))
        await spider.get(site.url + "/first")

    await crawl(work, JOBDIR=str(job))
    assert site.pages == ["/first"]


def cut(pattern, size):
    """Cuts each such file to *size* bytes, or if that is negative, by so many."""

    def damage(lane):
        paths = list(lane.glob(pattern))
        assert paths
        for path in paths:
            path.write_bytes(path.read_bytes()[:size])

    return damage


#: What happens to a lane of five start requests and five others; how many are lost; the message.
DAMAGE = {
    "an empty chunk": (cut("0s/q00000", 0), 5, "Requests lost: 5 of http"),
    "a torn chunk": (cut("0s/q00000", -9), 1, "Requests lost: 1 of http"),
    "an empty stack": (cut("0", 0), 5, "Requests lost: an unknown number of http"),
    "a torn stack": (cut("0", -9), 1, "Requests lost: 1 of http"),
    "no lane": (shutil.rmtree, 10, "Requests lost: an unknown number of http"),
    "an empty info.json": (cut("0s/info.json", 0), 0, None),
    "an empty format file": (cut("../robots-ttl.json", 0), 0, None),
    "a torn active.json": (cut("../active.json", 9), 0, "13 requests that its active.json"),
    "no active.json": (lambda lane: (lane.parent / "active.json").unlink(), 0, "13 requests"),
}


@pytest.mark.logs_errors
@pytest.mark.parametrize("kind", DAMAGE)
async def test_damage_gets_one_message_and_the_rest_goes_on(sites, job, caplog, kind):
    damage, lost, message = DAMAGE[kind]
    site, other = sites(), sites()
    requests = [
        scrapy.Request(url, meta={"is_start_request": n < 5})
        for n, url in enumerate(site.urls("/", 10) + other.urls("/", 3))
    ]
    await leave_a_job(requests, ADDON, job)
    (lane,) = job.glob(f"requests.queue/*{site.host}*")
    damage(lane)
    run = await crawl([], JOBDIR=str(job))
    assert len(set(site.pages)) == len(site.pages) == 10 - lost
    assert run.stats["robots_ttl/lost"] == (1 if "unknown" in str(message) else lost)
    assert len(other.pages) == 3
    said = logged(caplog, "ERROR" if lost else "WARNING")
    assert len(said) == (message is not None)
    assert all(message in line for line in said)


@pytest.mark.logs_errors
async def test_a_damaged_lane_in_a_project_s_own_storage_does_not_hang(sites, job, caplog):
    site, other = sites(), sites()
    settings = {"SCHEDULER_DISK_QUEUE": WrappedQueue}
    urls = site.urls("/", 3) + other.urls("/", 3)
    requests = [scrapy.Request(url, meta={"is_start_request": True}) for url in urls]
    await leave_a_job(requests, ADDON, job, **settings)
    cut(f"requests.queue/*{site.host}*/0s/q00000", 0)(job)
    run = await crawl([], JOBDIR=str(job), **settings)
    assert len(other.pages) == run.stats["robots_ttl/lost"] == 3
    (error,) = logged(caplog, "ERROR")
    assert "Requests lost: 3." in error


@pytest.mark.logs_errors
@pytest.mark.parametrize(("share_left", "least_fetched"), [(0, 0), (0.8, 10)])
async def test_a_damaged_database_gives_what_it_can(
    site, job, killed, caplog, share_left, least_fetched
):
    requests = [scrapy.Request(url, meta={"pad": "x" * 1000}) for url in site.urls("/", 60)]
    await leave_a_job(requests, ADDON, job, killed)
    with closing(sqlite3.connect(killed / DATABASE)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    cut(DATABASE, int((killed / DATABASE).stat().st_size * share_left))(killed)
    run = await crawl([site.url + "/new"], JOBDIR=str(killed))
    assert run.stats["robots_ttl/lost"] == 1
    assert "/new" in site.pages
    assert least_fetched < len(site.pages) <= 60
    (error,) = logged(caplog, "ERROR")
    assert f"an unknown number of those in {killed}" in error
    assert ("damaged-robots-ttl.sqlite3" in error) == bool(share_left)
    assert f"The other {len(site.pages) - 1} go on" in error


@pytest.mark.logs_errors
@pytest.mark.parametrize("classes", ["the default", "own storage"])
async def test_a_request_whose_callback_is_gone_is_reported_and_the_rest_go_on(
    site, job, caplog, classes
):
    class Before(Recorder):
        async def start(self):
            self.crawler.engine.pause()
            yield scrapy.Request(site.url + "/old", self.gone)
            yield scrapy.Request(site.url + "/fine")
            deferred_from_coro(self.crawler.engine.close_spider_async(reason="stopped"))

        def gone(self, response):
            pass

    await crawl([], spider=Before, JOBDIR=str(job), **DISK_QUEUES[classes])
    run = await crawl([], JOBDIR=str(job), **DISK_QUEUES[classes])
    assert run.stats["robots_ttl/lost"] == 1
    assert site.pages == ["/fine"]
    (error,) = logged(caplog, "ERROR")
    assert "'gone' not found" in error


@pytest.mark.parametrize(("runs_before", "state"), [(1, {}), (2, {"runs": 1})])
async def test_a_spider_state_that_is_cut_short_falls_back(job, caplog, runs_before, state):
    async def count(spider):
        spider.state["runs"] = spider.state.get("runs", 0) + 1

    for _ in range(runs_before):
        await crawl(count, JOBDIR=str(job))
    cut("spider.state", 8)(job)
    assert (await crawl([], JOBDIR=str(job))).state == state
    (warning,) = logged(caplog, "WARNING")
    assert "spider.state is cut short" in warning


async def test_the_state_is_read_without_the_method_that_scrapy_2_20_deprecates(job, monkeypatch):
    async def count(spider):
        spider.state["runs"] = spider.state.get("runs", 0) + 1

    def from_crawler(crawler):
        extension = SpiderState(str(job))
        crawler.signals.connect(extension._load_state, scrapy.signals.spider_opened)
        return extension

    await crawl(count, JOBDIR=str(job))
    if not hasattr(SpiderState, "_load_state"):
        monkeypatch.setattr(SpiderState, "_load_state", SpiderState.spider_opened, raising=False)
        monkeypatch.setattr(SpiderState, "from_crawler", from_crawler)
    monkeypatch.setattr(SpiderState, "spider_opened", None)
    assert (await crawl(count, JOBDIR=str(job))).state["runs"] == 2


async def test_a_request_stays_on_disk_until_its_callback_has_ended(site, job, killed):
    class Parent(Recorder):
        async def parse(self, response):
            if response.url.endswith("/parent"):
                if not killed.exists():
                    await sleep(0.15)
                    shutil.copytree(job, killed)
                yield scrapy.Request(site.url + "/child")

    await crawl([site.url + "/parent"], spider=Parent, JOBDIR=str(job))
    site.hits.clear()
    await crawl([], spider=Parent, JOBDIR=str(killed))
    assert site.pages == ["/parent", "/child"]


async def test_the_duplicates_filter_is_set_back_to_what_the_queue_has(site, job, killed):
    early, late = (scrapy.Request(site.url + path) for path in ("/early", "/late"))

    async def work(spider):
        await spider.get(early)
        await sleep(0.15)
        shutil.copytree(job, killed)
        await spider.get(late)

    await crawl(work, JOBDIR=str(job))
    shutil.copy(job / "requests.seen", killed)
    site.hits.clear()
    await crawl([early, late], JOBDIR=str(killed))
    assert site.pages == ["/late"]


@pytest.mark.logs_errors
async def test_queue_files_that_cannot_be_written_leave_the_job_in_its_database(site, job, caplog):
    await leave_a_job(mixed_requests(site), ADDON, job)
    (lane,) = job.glob("requests.queue/http*")

    async def block_the_lane(spider):
        spider.crawler.engine.pause()
        await until(lambda: not lane.exists())
        lane.touch()
        deferred_from_coro(spider.crawler.engine.close_spider_async(reason="stopped"))

    await crawl(block_the_lane, JOBDIR=str(job))
    assert "The job is whole" in logged(caplog, "ERROR")[-1]
    await crawl([], JOBDIR=str(job))
    assert sorted(site.pages) == TWENTY
