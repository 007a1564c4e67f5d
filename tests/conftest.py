import asyncio
import compileall
import functools
import gc
import inspect
import logging
import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings
from scrapy.utils.defer import deferred_from_coro

from tests.support.crawling import BASE, SETUPS
from tests.support.project import ROOT, Project
from tests.support.redis_server import RedisServer, on_redis
from tests.support.site import RULES, Site

# Before Scrapy's cookie middleware is imported: it would download the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser, pluginmanager):
    parser.addoption("--one-setup", action="store_true", help="only the middleware at 100")
    if not pluginmanager.has_plugin("twisted"):
        parser.addoption("--reactor", help="ignored: with -p no:twisted there is no reactor")


def pytest_configure(config):
    if not config.pluginmanager.has_plugin("twisted"):
        BASE["TWISTED_REACTOR_ENABLED"] = False
    elif config.getoption("--reactor") != "asyncio":
        BASE["TWISTED_REACTOR"] = None
    # No test reaches beyond loopback through a proxy.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    # Under PYTHONDONTWRITEBYTECODE, each command and worker would compile all that it imports.
    compileall.compile_dir(ROOT / "scrapy_robots_ttl", quiet=1)
    sys.dont_write_bytecode = False


def pytest_collection_modifyitems(config, items):
    if config.getoption("--one-setup"):
        params = [getattr(item, "callspec", None) and item.callspec.params for item in items]
        items[:] = [
            item
            for item, given in zip(items, params, strict=True)
            if (given or {}).get("setup", "100") == "100"
        ]
    # The longest test starts first, or one worker would still be at it when the others are done.
    items.sort(key=lambda item: item.path.parent.name != "model")
    gc.freeze()  # or each full collection walks all of pytest, and stalls a timed crawl
    for item in items:
        if inspect.iscoroutinefunction(item.obj):
            item.obj = runnable(item.obj)


def runnable(test):
    """A coroutine test as pytest-twisted runs it, or with no reactor, as asyncio does."""
    if BASE.get("TWISTED_REACTOR_ENABLED") is False:
        return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))
    import pytest_twisted

    @pytest_twisted.inlineCallbacks
    def run(**fixtures):
        yield deferred_from_coro(test(**fixtures))

    return run


@pytest.fixture(autouse=True)
def no_errors_logged(request, caplog):
    """Scrapy logs an exception in a signal handler and goes on; a test must not."""
    caplog.set_level(logging.INFO)
    yield
    if not request.node.get_closest_marker("logs_errors"):
        errors = [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
        # Scrapy leaves its aiohttp session open after the start-up errors of other tests.
        assert [error for error in errors if not error.startswith("Unclosed client session")] == []


@pytest.fixture
def sites():
    """Makes sites, each on a loopback address of its own, since the pace is kept by host."""
    made = []

    def make(robots=RULES, host=None):
        try:
            made.append(Site(host or f"127.0.0.{len(made) + 1}", robots))
        except OSError:
            pytest.skip("needs 127.0.0.2 and up; on macOS: sudo ifconfig lo0 alias 127.0.0.2")
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture(params=SETUPS)
def setup(request):
    """Each way of turning the middleware on."""
    return SETUPS[request.param]


@pytest.fixture(params=["job directory", "scrapy-redis"])
def lasting(request, tmp_path):
    """The settings of a scheduler that outlives the run."""
    if request.param == "scrapy-redis":
        return on_redis(request.getfixturevalue("redis_server").url)
    return {"JOBDIR": str(tmp_path / "job")}


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data is not in ../shared/data")
    return folder


@pytest.fixture
def goodreads(data):
    return (data / "goodreads-robots.txt").read_text()


@pytest.fixture
def redis_server(tmp_path):
    if shutil.which("redis-server") is None:
        why = "needs redis-server: apt-get install redis-server, or brew install redis"
        (pytest.fail if os.environ.get("REQUIRE_REDIS") else pytest.skip)(why)
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("redis_server").url
