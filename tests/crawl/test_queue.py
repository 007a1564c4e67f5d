import signal

import pytest
import scrapy
from scrapy.utils.defer import deferred_from_coro

from tests.support.crawling import Recorder, at, crawl, logged, until
from tests.support.project import finish, wait_for
from tests.support.site import RULES, SILENCE, Reply, paced, status


@pytest.fixture(params=["memory", "disk"])
def queues(request, tmp_path):
    return {"JOBDIR": str(tmp_path / "job")} if request.param == "disk" else {}


async def test_hosts_that_are_not_due_do_not_hold_up_the_others(sites, queues):
    waiting = [sites(paced(100)), sites(SILENCE), sites(status(503, Retry_After="100"))]
    fast, same_host = sites(), sites(host=waiting[2].host)

    async def work(spider):
        for site in waiting:
            for url in site.urls("/", 40):
                spider.crawler.engine.crawl(spider.request(url))
        await spider.get(*fast.urls("/", 40), *same_host.urls("/", 10))
        await until(lambda: len(spider.responses) == 51)
        deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))

    run = await crawl(work, CONCURRENT_REQUESTS=4, timeout=100, hold=100, **queues)
    assert [len(site.pages) for site in (*waiting, fast, same_host)] == [1, 0, 0, 40, 10]
    assert run.errors == []
    assert run.stats["scheduler/enqueued"] == 170 + 2  # the two that waited for rules went back


async def test_priorities_hold_within_a_host_across_its_origins(sites, queues):
    one, other = sites(paced(0.05)), sites(paced(0.05), host="127.0.0.1")
    other.hits = one.hits
    ranks = [3, 9, 1, 7, 5, 8, 2]

    async def work(spider):
        await spider.get(one.url + "/warm", other.url + "/warm")
        await spider.get(
            *(scrapy.Request(f"{(one, other)[n % 2].url}/{n}", priority=n) for n in ranks)
        )

    await crawl(work, **queues)
    assert one.pages[2:] == [f"/{n}" for n in sorted(ranks, reverse=True)]


async def test_hosts_share_the_downloader(sites):
    big, small = sites(), sites()
    big.page = small.page = Reply(delay=0.03)

    async def work(spider):
        await spider.get(big.url, small.url)
        urgent = [scrapy.Request(url, priority=9) for url in big.urls("/", 40)]
        await spider.get(*urgent, *small.urls("/", 8))

    await crawl(work, CONCURRENT_REQUESTS=4)
    assert small.page_hits[-1].time < big.page_hits[25].time


class Follower(Recorder):
    def parse(self, response):
        for dont_filter in (False, True):
            yield scrapy.Request(
                f"{self.target}/{dont_filter}",
                self.landed,
                errback=self.failed,
                cb_kwargs={"kept": dont_filter},
                meta={"mine": 1, "retry_times": 1},
                priority=7,
                dont_filter=dont_filter,
            )
        yield scrapy.Request(f"{self.target}/private", self.landed, errback=self.failed)

    def landed(self, response, kept):
        assert response.request.dont_filter is kept
        self.responses.append(response)


async def test_waiting_is_invisible(sites, queues):
    first, slow = sites(), sites(Reply(paced(0.3), delay=0.6))
    run = await crawl([first.url], spider=Follower, attributes={"target": slow.url}, **queues)
    assert run.stats["scheduler/enqueued"] == 4
    assert sorted(slow.pages) == ["/False", "/True"]
    for response in run.responses:
        assert response.meta.items() >= {"mine": 1, "depth": 1, "retry_times": 1}.items()
        assert response.request.priority == 7
    (failure,) = run.failures
    assert failure.request.dont_filter is False
    for request in [failure.request, *(response.request for response in run.responses)]:
        assert not any("robots" in key for key in request.meta)


async def test_a_request_that_cannot_be_serialised_waits_in_memory(site, tmp_path):
    site.robots = Reply(paced(0.1), delay=0.4)
    odd = [scrapy.Request(url, meta={"f": lambda: 1}) for url in site.urls("/odd", 2)]
    await crawl([*odd, *site.urls("/", 2)], JOBDIR=str(tmp_path))
    assert sorted(site.pages) == ["/0", "/1", "/odd0", "/odd1"]
    assert min(site.gaps) >= 0.1


async def test_a_stop_is_prompt_and_the_job_resumes_with_each_url_once(sites, setup, tmp_path):
    many = [sites(paced(200)), sites(status(503)), sites(SILENCE), sites()]
    urls = [scrapy.Request(site.url + f"/{n}") for n in range(10) for site in many]

    async def work(spider):
        for request in urls:
            spider.crawler.engine.crawl(spider.request(request))

    job = {"JOBDIR": str(tmp_path), "timeout": 200, "hold": 200}
    first = await crawl(work, setup, CLOSESPIDER_TIMEOUT=1, **job)
    assert first.errors == []
    for site in many:
        site.robots = RULES
    second = await crawl([], setup, **job)
    for site in many:
        assert sorted(site.pages) == [f"/{n}" for n in range(10)]
    assert not any(r.request.dont_filter or "robots" in str(r.meta) for r in second.responses)


@pytest.mark.parametrize("addon", [True, False])
def test_ctrl_c_stops_promptly_and_the_job_resumes_with_each_url_once(sites, project, addon):
    slow, silent = sites(paced(200)), sites(SILENCE)
    if not addon:
        project.configure(ADDONS={}, **at(950))
    project.spider(
        [*silent.urls("/", 3), *slow.urls("/", 30)], JOBDIR="job", ROBOTS_TTL_TIMEOUT=170
    )
    process = project.start("crawl", "one")
    wait_for(lambda: slow.pages and silent.hits)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process).stderr
    slow.robots = silent.robots = RULES
    assert project.run("crawl", "one").returncode == 0
    assert sorted(slow.pages) == sorted(f"/{n}" for n in range(30))
    assert sorted(silent.pages) == ["/0", "/1", "/2"]


@pytest.mark.parametrize("closed_by", ["scrapy", "us"])
async def test_a_waiter_outside_the_scheduler_is_finished_unless_we_close(
    sites, setup, caplog, closed_by
):
    site, other, errors = sites(paced(1)), sites(), []

    class Outside(Recorder):
        async def parse(self, response):
            if closed_by == "us":
                self.crawler.engine.crawl(scrapy.Request(other.url + "/private"))
            try:
                await self.crawler.engine.download_async(scrapy.Request(site.url + "/2"))
                await self.crawler.engine.download_async(scrapy.Request(site.url + "/3"))
            except scrapy.exceptions.IgnoreRequest as error:
                errors.append(str(error))

    close = {"CLOSESPIDER_PAGECOUNT": 2} if closed_by == "scrapy" else {"close_on": ["disallowed"]}
    run = await crawl([site.url + "/1"], setup, spider=Outside, **close)
    assert min(site.gaps, default=1) >= 1
    if closed_by == "scrapy":
        assert site.pages == ["/1", "/2", "/3"]
        assert errors == []
    else:
        assert len(site.pages) < 3
        assert len(errors) == 1
    assert logged(caplog, "WARNING")[:1] == errors
    assert run.stats["robots_ttl/lost/closed"] == len(errors)
    assert all("was not sent: the crawl stopped" in error for error in errors)
