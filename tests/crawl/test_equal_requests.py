"""Equal kept requests are kept once and fetched once, on both queues."""

import dataclasses
import datetime
from itertools import count

import pytest
import scrapy
from scrapy.crawler import Crawler
from scrapy.http import JsonRequest
from scrapy.settings import default_settings

from scrapy_robots_ttl._jobs import keep
from scrapy_robots_ttl._jobs.equality import RequestKeys
from tests.support.crawling import Recorder, crawl, until
from tests.support.site import RULES, in_turn, status

KEEPING = {"keep": ["unavailable"], "hold": 0}


async def test_start_requests_do_not_multiply_in_an_outage(site, lasting):
    site.robots = status(503)
    for _ in range(3):
        run = await crawl(site.urls("/", 3), **KEEPING, **lasting)
        assert run.stats["finish_reason"] == "robots_kept"
    site.robots = RULES
    run = await crawl(site.urls("/", 3), **KEEPING, **lasting)
    assert sorted(site.pages) == ["/0", "/1", "/2"]
    assert run.stats["robots_ttl/kept_duplicates"] == 3

    await crawl(site.urls("/", 3), **KEEPING, **lasting)
    assert len(site.pages) == 6, "once nothing is kept, a start request is fetched in each run"


class Late(Recorder):
    """Yields its start request only after the kept one has been fetched, and then once more."""

    async def start(self):
        await until(lambda: self.responses)
        for _ in range(2):
            yield self.request(self.work[0])


async def test_a_kept_request_stands_for_one_start_request_and_can_be_retried(
    site, lasting, monkeypatch
):
    monkeypatch.setattr(keep, "_START_SECONDS", 0.1)
    site.robots = status(503)
    await crawl([site.url + "/page"], **KEEPING, **lasting)
    site.robots, site.page = RULES, in_turn(status(500), "fine")
    run = await crawl([site.url + "/page"], spider=Late, **KEEPING, **lasting)
    assert site.pages == ["/page"] * 3
    assert len(run.responses) == 2


async def test_a_stop_does_not_make_a_kept_request_an_ordinary_one(site, lasting):
    site.robots = status(503)
    await crawl([site.url + "/page"], **KEEPING, **lasting)
    await crawl([], keep=["unavailable"], hold=100, CLOSESPIDER_TIMEOUT=0.3, **lasting)
    site.robots = RULES
    await crawl([site.url + "/page"], **KEEPING, **lasting)
    assert site.pages == ["/page"]


class UntilKept(Recorder):
    async def start(self):
        yield self.request(self.work[0])
        await until(lambda: self.stats["robots_ttl/kept"])


@pytest.mark.logs_errors
async def test_a_page_kept_after_its_retries_equals_its_start_request(site, lasting, tmp_path):
    site.robots = in_turn(RULES, status(503))
    site.page = status(503, Set_Cookie="session=1")
    job = {**KEEPING, **lasting, "HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "c")}
    job["HTTPCACHE_IGNORE_HTTP_CODES"] = [503]
    first = await crawl([site.url + "/page"], spider=UntilKept, **job)
    assert first.stats["finish_reason"] == "robots_kept"
    site.robots, site.page = RULES, "fine"
    second = await crawl([site.url + "/page"], **job)
    assert len(second.responses) == 1


@pytest.mark.logs_errors
@pytest.mark.parametrize("added", ["a proxy", "a proxy's login", "a login"])
async def test_a_kept_retry_equals_its_start_request_whatever_scrapy_added(
    site, tmp_path, monkeypatch, added
):
    proxy, request = site.url.replace("//", "//me:secret@"), scrapy.Request(site.url + "/page")
    job = {**KEEPING, "JOBDIR": str(tmp_path), "attributes": {}}
    if added == "a proxy":
        monkeypatch.setenv("http_proxy", proxy)
    elif added == "a proxy's login":
        request.meta["proxy"] = proxy
    elif "HTTPAUTH_USER" in vars(default_settings):
        job |= {"HTTPAUTH_USER": "me", "HTTPAUTH_PASS": "secret", "HTTPAUTH_DOMAIN": None}
    else:
        job["attributes"] = {"http_user": "me", "http_pass": "secret", "http_auth_domain": None}
    request.dont_filter = True
    site.robots, site.page = in_turn(RULES, status(503)), status(503)
    first = await crawl([request], spider=UntilKept, **job)
    assert first.stats["finish_reason"] == "robots_kept"
    site.robots, site.page = RULES, "fine"
    second = await crawl([request], **job)
    assert len(second.responses) == 1
    assert any("Authorization" in name for name in site.page_hits[-1].headers)


class Varied(Recorder):
    async def start(self):
        plain = scrapy.Request(self.work[0], dont_filter=True)
        for changes in (
            {},
            {"callback": self.other},
            {"callback": self.other, "cb_kwargs": {"n": 1}},
            {"meta": {"mine": 1}},
        ):
            yield plain.replace(**changes)

    def other(self, response, n=0):
        self.responses.append(response)


async def test_requests_that_differ_are_each_kept(site, lasting):
    site.robots = status(503)
    await crawl([site.url], spider=Varied, **KEEPING, **lasting)
    site.robots = RULES
    run = await crawl([site.url], spider=Varied, **KEEPING, **lasting)
    assert len(run.responses) == 4


@dataclasses.dataclass
class Book:
    title: str
    note: str = dataclasses.field(default="", repr=False)


def meta(value):
    return {"meta": {"mine": value}}


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        ({}, {"priority": 1, "dont_filter": True}, True),
        ({}, {"meta": {"retry_times": 2, "download_slot": "a", "download_timeout": 9}}, True),
        ({}, {"headers": {"User-Agent": "acmebot", "Accept-Language": "en"}}, True),
        (meta({"a": 1, "b": {2, 10}}), meta({"b": {10, 2}, "a": 1}), True),
        (meta(Book("a")), meta(Book("a")), True),
        (meta(datetime.date(2020, 1, 1)), meta(datetime.date(2020, 1, 1)), True),
        (meta(datetime.date(2020, 1, 1)), meta(datetime.date(2020, 1, 2)), False),
        (meta(Book("a", "one")), meta(Book("a", "other")), False),
        ({}, {"meta": {"skip_dupefilter_once": True, "delayed": [1]}}, True),
        ({"meta": {"proxy": "http://a:1@p"}}, {"meta": {"proxy": "http://b:1@p"}}, False),
        ({}, {"meta": {"proxy": "http://p"}}, False),
        ({}, {"headers": {"Authorization": "Bearer mine"}}, False),
        (meta(1), meta("1"), False),
        (meta(int), meta(str), False),
        (meta(["a,b"]), meta(["a", "b"]), False),
        ({}, {"headers": {"Accept-Language": "fr"}}, False),
        ({}, {"cookies": {"session": "1"}}, False),
        ({"method": "POST", "body": "a"}, {"method": "POST", "body": "b"}, False),
    ],
)
def test_which_requests_are_equal(one, other, are_equal):
    keys = RequestKeys(Recorder.from_crawler(Crawler(Recorder, {"USER_AGENT": "acmebot"})))
    first, second = (keys.key_of(scrapy.Request("http://a.example", **x)) for x in (one, other))
    assert None not in (first, second)
    assert (first == second) is are_equal


def test_fields_that_scrapy_gains_do_not_count_but_those_of_a_subclass_do(monkeypatch):
    keys = RequestKeys(Recorder.from_crawler(Crawler(Recorder)))
    before, to_dict, ids = keys.key_of(JsonRequest("data:,")), scrapy.Request.to_dict, count()

    def with_ids(request, **arguments):  # as in Scrapy 2.20
        return to_dict(request, **arguments) | {"id": next(ids), "parent_id": next(ids)}

    monkeypatch.setattr(scrapy.Request, "to_dict", with_ids)
    assert keys.key_of(JsonRequest("data:,")) == before
    assert keys.key_of(JsonRequest("data:,", dumps_kwargs={"indent": 1})) not in (before, None)
