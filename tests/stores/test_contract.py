"""What every store must do. Times are checked only from below, or against a wide margin."""

import sqlite3
import time
from contextlib import closing

import pytest

from scrapy_robots_ttl.stores import Store
from scrapy_robots_ttl.stores._default import DefaultStore
from scrapy_robots_ttl.stores._memory import MemoryStore
from scrapy_robots_ttl.stores._redis import RedisStore
from scrapy_robots_ttl.stores._sqlite import SqliteStore

LONG = 1000
SHARED = ["sqlite", "default", "redis", "redis?decode_responses=True"]


@pytest.fixture(params=["memory", *SHARED])
def store(request, tmp_path):
    if request.param == "memory":
        made = MemoryStore(1_000_000)
    elif request.param == "sqlite":
        made = SqliteStore(str(tmp_path / "store.db"))
    elif request.param == "default":
        made = DefaultStore(tmp_path / "store.db")
    else:
        made = RedisStore(request.getfixturevalue("redis_server").url + request.param[5:])
    assert isinstance(made, Store)
    yield made
    made.close()


@pytest.mark.parametrize("key", ["http://a.example bot/1", "'; DROP TABLE records; -- *?[ツ]\n%s"])
def test_data_comes_back_with_its_age_until_it_is_deleted(store, key):
    assert store.get(key) is None
    assert store.keys() == []
    store.put(key, bytes(range(256)), 100, LONG)
    store.acquire(key, "me", LONG)
    data, age = store.get(key)
    assert data == bytes(range(256))
    assert store.keys() == [key]
    assert 99.99 <= age < 150
    store.delete(key)
    store.delete(key)
    assert store.get(key) is None
    assert store.keys() == []


def test_older_data_never_replaces_newer(store):
    for data, age, kept in [(b"b", 200, b"b"), (b"a", 300, b"b"), (b"c", 100, b"c")]:
        store.put("key", data, age, LONG)
        assert store.get("key")[0] == kept


def test_data_is_removed_in_the_end(store):
    store.put("key", b"new", 0, 0.05)
    time.sleep(0.07)
    assert store.get("key") is None
    assert store.keys() == []
    store.put("key", b"older", 100, LONG)
    assert store.get("key")[0] == b"older"


shared_only = pytest.mark.parametrize("store", SHARED, indirect=True)


@shared_only
def test_a_lease_has_one_holder_until_it_is_released(store):
    assert store.acquire("a", "me", LONG) == store.acquire("b", "you", LONG) == 0
    store.release("a", "you", 0)
    assert LONG - 50 < store.acquire("a", "you", 1) <= LONG + 0.01
    assert store.acquire("a", "me", 2 * LONG) == 0
    assert store.acquire("a", "you", 1) > LONG + 1
    store.release("a", "me", 0)
    assert store.acquire("a", "you", LONG) == 0


@shared_only
def test_a_lease_expires_and_its_old_holder_cannot_end_the_next(store):
    store.acquire("a", "me", 0.05)
    time.sleep(0.07)
    assert store.acquire("a", "you", LONG) == 0
    store.release("a", "me", 0)
    assert store.acquire("a", "me", 1) > 0


@shared_only
@pytest.mark.parametrize("holder", ["me", "you"])
def test_a_released_lease_stays_shut_to_everyone_for_the_gap(store, holder):
    store.acquire("a", "me", LONG)
    released = time.monotonic()
    store.release("a", "me", 0.1)
    while wait := store.acquire("a", holder, LONG):
        assert wait < 0.2
    assert time.monotonic() - released >= 0.1


def set_clock_back(file, seconds):
    """To SQLite's clock, which a test cannot set, this is the same."""
    times = {
        "records": ["written_at", "expires_at"],
        "leases": ["expires_at"],
        "notices": ["expires_at"],
        "clock": ["last_write"],
    }
    with closing(sqlite3.connect(file)) as db, db:
        for table, columns in times.items():
            for column in columns:
                db.execute(f"UPDATE {table} SET {column} = {column} + ?", (seconds,))


@pytest.mark.parametrize(
    "seconds_left",
    [
        lambda store: store.acquire("held", "you", 1),
        lambda store: store.acquire("gap", "you", 1),
        lambda store: store.notices()[0][1],
        lambda store: 60 - store.get("outage")[1],
    ],
    ids=["lease", "pace", "pause", "outage"],
)
def test_a_clock_that_is_set_back_lengthens_no_wait(tmp_path, seconds_left):
    file = str(tmp_path / "store.db")
    with closing(SqliteStore(file)) as store:
        store.acquire("held", "me", 60)
        store.acquire("gap", "me", 1)
        store.release("gap", "me", 60)
        store.post(b"pause", 60)
        store.put("outage", b"again in 60 s", 0, LONG)
        set_clock_back(file, 3600)
        first = seconds_left(store)
    time.sleep(0.05)
    with closing(SqliteStore(file)) as store:
        assert 30 < seconds_left(store) < first - 0.04 < 60
