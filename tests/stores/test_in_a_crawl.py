import json
import sqlite3
import sys
import threading
from contextlib import closing

import pytest
import redis

from scrapy_robots_ttl.stores._memory import MemoryStore
from scrapy_robots_ttl.stores._redis import RedisStore
from scrapy_robots_ttl.stores._sqlite import SqliteStore
from tests.support.crawling import crawl, logged, sleep, until
from tests.support.redis_server import free_port
from tests.support.site import RULES, in_turn, paced, status


def opened(url):
    is_file = url.startswith("sqlite")
    return closing(SqliteStore(url.removeprefix("sqlite:///")) if is_file else RedisStore(url))


async def test_a_stored_copy_is_judged_by_its_reader(site, store_url):
    await crawl([site.url + "/1"], store=store_url, seconds=0.1)
    await sleep(0.2)
    surfaces = [{"name": "p", "template": "/private"}]
    run = await crawl([site.url + "/private"], store=store_url, seconds=1000, surfaces=surfaces)
    assert site.pages == ["/1"]
    assert len(site.robots_hits) == 1
    assert [drift.kind for drift in run.events["surface_drifted"]] == ["narrowed"]


@pytest.mark.parametrize(("policy", "pages"), [("open", ["/1", "/2"]), ("closed", ["/1"])])
async def test_the_last_good_copy_works_across_runs(site, store_url, policy, pages):
    site.robots = in_turn(RULES, status(503))
    settings = {"store": store_url, "seconds": 0.1, "failure_policy": policy, "hold": 0}
    await crawl([site.url + "/1"], **settings)
    await sleep(0.1)
    await crawl([site.url + "/2", site.url + "/private"], **settings)
    assert site.pages == pages


@pytest.mark.parametrize(
    ("robots", "first", "second"),
    [
        (RULES, {}, {"USER_AGENT": "acmebot/2.0"}),
        (RULES, {"max_bytes": 15}, {}),
        (status(403), {}, {"failure_policy": "closed", "hold": 0}),
    ],
    ids=["another User-Agent", "cut shorter than ours", "a denial, under closed"],
)
async def test_a_record_that_will_not_do_is_fetched_again(site, store_url, robots, first, second):
    site.robots = robots
    for _ in range(2):
        await crawl([site.url + "/1"], store=store_url, **first)
    await crawl([site.url + "/private"], store=store_url, **second)
    assert site.pages == ["/1", "/1"]
    assert len(site.robots_hits) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"\x80\x04junk",
        lambda data: data[:-10],
        lambda data: data.replace(b'"version": 1', b'"version": 2'),
    ],
)
async def test_a_corrupt_record_is_a_miss_and_is_replaced(site, store_url, damage):
    await crawl([site.url + "/1"], store=store_url)
    with opened(store_url) as store:
        key = f"{site.url} acmebot/1.0"
        store.put(key, damage(store.get(key)[0]), 0, 1000)
    for _ in range(2):
        await crawl([site.url + "/private"], store=store_url)
    assert site.pages == ["/1"]
    assert len(site.robots_hits) == 2


class Counted(MemoryStore):
    calls = []

    def __init__(self):
        super().__init__(1_000_000)

    def get(self, key):
        Counted.calls.append(threading.current_thread())
        return super().get(key)

    def acquire(self, *arguments):
        Counted.calls.append(threading.current_thread())
        return super().acquire(*arguments)


async def test_a_store_class_is_called_off_the_reactor_and_not_on_a_warm_cache(site):
    async def work(spider):
        Counted.calls.clear()
        await spider.get(site.url)
        await sleep(0.2)
        assert Counted.calls
        assert threading.current_thread() not in Counted.calls
        Counted.calls.clear()
        await spider.get(*site.urls("/", 20))
        assert Counted.calls == []

    await crawl(work, store=Counted)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("kind", "words"),
    [("text", "not a database"), ("other", "another program's"), ("newer", "newer format 2")],
)
async def test_a_wrong_sqlite_file_is_a_clear_error_and_is_left_untouched(
    site, tmp_path, kind, words
):
    file = tmp_path / "store.db"
    if kind == "text":
        file.write_text("shopping list\n" * 100)
    else:
        if kind == "newer":
            SqliteStore(str(file)).close()
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA user_version = 2" if kind == "newer" else "CREATE TABLE mine (x)")
    before = file.read_bytes()
    with pytest.raises(ValueError, match=f"ROBOTS_TTL_STORE .* cannot be used: .*{words}"):
        await crawl([site.url], store=f"sqlite:///{file}")
    assert file.read_bytes() == before
    assert list(tmp_path.iterdir()) == [file]
    assert site.hits == []


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("newer", "newer format 2"),
        ("password", "invalid username-password"),
        ("read only", "no permissions"),
        ("nobody there", "Connection refused"),
        ("unescaped", "percent-encoded"),
    ],
)
async def test_a_wrong_redis_is_a_clear_error_and_is_left_untouched(
    site, redis_server, kind, words
):
    with redis.Redis.from_url(redis_server.url) as client:
        client.execute_command("ACL SETUSER reader on >hunter2 ~* +@read +@connection")
        client.set("robots_ttl:format", 2 if kind == "newer" else 1)
        url = {
            "newer": redis_server.url,
            "password": redis_server.url.replace("//", "//me:hunter2@"),
            "read only": redis_server.url.replace("//", "//reader:hunter2@"),
            "nobody there": f"redis://127.0.0.1:{free_port()}/0?password=hunter2",
            "unescaped": redis_server.url.replace("//", "//127.0.0.1:hunter2/x@"),
        }[kind]
        with pytest.raises(ValueError, match=words) as caught:
            await crawl([site.url], store=url)
        assert "hunter2" not in str(caught.value)
        assert client.keys() == [b"robots_ttl:format"]
        assert site.hits == []


@pytest.mark.logs_errors
async def test_without_the_redis_package_the_message_says_what_to_install(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.delitem(sys.modules, "scrapy_robots_ttl.stores._redis")
    with pytest.raises(ValueError, match="pip install redis"):
        await crawl([site.url], store="redis://127.0.0.1:1")


async def test_redis_stopped_and_restarted_loses_no_request_and_lets_none_through(
    site, redis_server, caplog, setup
):
    site.robots = paced(0.1)

    async def round_of(spider, name):
        await spider.get(*site.urls(f"/{name}", 5), *site.urls("/private", 5))

    async def work(spider):
        await round_of(spider, "before")
        redis_server.stop()
        await round_of(spider, "during")
        await sleep(2.1)
        await round_of(spider, "still")
        redis_server.start()
        await sleep(2.1)
        await round_of(spider, "after")
        with opened(redis_server.url) as store:
            await until(store.keys)

    run = await crawl(work, setup, store=redis_server.url, seconds=0.3)
    assert len(set(site.pages)) == len(site.pages) == len(run.errors) == 20
    assert not any("private" in page for page in site.pages)
    assert min(site.gaps) >= 0.1
    assert run.stats["robots_ttl/store/errors"] >= 2
    assert len(logged(caplog, "WARNING")) == 1
    assert any("is back" in line for line in logged(caplog, "INFO"))


def test_cache_list_and_clear(sites, project, store_url):
    one, other = sites(), sites(status(404))
    project.spider([one.url, other.url], ROBOTS_TTL_STORE=store_url)
    project.run("crawl", "one")

    def cache(*args):
        return project.run("robots", "cache", *args, "--spider", "one").stdout

    entries = json.loads(cache("list", "--format", "json"))["entries"]
    assert [(e["origin"], e["status"], e["state"]) for e in entries] == [
        (one.url, 200, "in date"),
        (other.url, 404, "in date"),
    ]
    assert cache("clear", one.url + "/any") == "Entries removed: 1.\n"
    assert cache("list").splitlines()[1].split()[:3] == [other.url, "in", "date"]
    assert cache("clear") == "Entries removed: 1.\n"
    assert cache("list") == f"The store {store_url} holds no entries.\n"
