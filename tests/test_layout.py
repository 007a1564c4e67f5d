"""The core imports no feature, and the pure logic imports no Scrapy, I/O or clock."""

import ast
import subprocess
import sys

import pytest

from tests.support.project import ROOT

PACKAGE = ROOT / "scrapy_robots_ttl"
FEATURES = {"_audit", "_cli", "_fleet", "_jobs", "_purposes", "_surfaces"}
#: The one file that switches features on, and public modules that only their users import.
MAY_IMPORT_FEATURES = {"_features.py", "commands", "monitors.py", "testing.py", *FEATURES}
PURE = ["_robotstxt/*.py", "_pace/backoff.py", "_pace/throttle.py", "_pace/quota.py"]

CRAWL = """
import sys
import scrapy
from scrapy.crawler import CrawlerProcess

class Spider(scrapy.Spider):
    name = "default"
    start_urls = [sys.argv[1]]

    def parse(self, response):
        print(*(name.split(".")[1] for name in sys.modules if "scrapy_robots_ttl." in name))

process = CrawlerProcess({"ADDONS": {"scrapy_robots_ttl.Addon": 100}, "TELNETCONSOLE_ENABLED": 0})
process.crawl(Spider)
process.start()
"""


def imported_by(node):
    """Each part of each module's name that it imports when it runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (part for alias in node.names for part in alias.name.split("."))
    elif isinstance(node, ast.ImportFrom):
        yield from node.module.split(".") if node.module else (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported_by(child)


def imports_of(path):
    return set(imported_by(ast.parse(path.read_text())))


def test_the_core_imports_no_feature():
    paths = PACKAGE.rglob("*.py")
    core = [p for p in paths if p.relative_to(PACKAGE).parts[0] not in MAY_IMPORT_FEATURES]
    assert PACKAGE / "_gate" / "gate.py" in core
    assert [path for path in core if imports_of(path) & FEATURES] == []
    assert "_audit" in imports_of(PACKAGE / "_features.py")


def test_a_default_crawl_loads_no_feature(site, tmp_path):
    command = [sys.executable, "-c", CRAWL, site.url]
    loaded = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert "_gate" in loaded
    assert not loaded & FEATURES


@pytest.mark.parametrize("pattern", PURE)
def test_pure_logic_has_no_scrapy_no_io_and_no_clock(pattern):
    used = set().union(*map(imports_of, PACKAGE.glob(pattern)))
    assert used
    assert not used & {"scrapy", "twisted", "asyncio", "logging", "os", "pathlib", "socket", "time"}
