"""A Scrapy project on disk, run through the real ``scrapy`` command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.crawling import ADDON, BASE
from tests.support.forked import Forked

ROOT = Path(__file__).parent.parent.parent
SPIDER = """
import scrapy

class Spider(scrapy.Spider):
    name = {name!r}
    start_urls = {urls!r}
    custom_settings = {settings!r}
    robots_surfaces = {surfaces!r}
    meta = {meta!r}

    async def start(self):
        for url in self.start_urls if getattr(self, "seed", "yes") == "yes" else []:
            yield scrapy.Request(url, meta=self.meta)

    def parse(self, response):
        yield {{"url": response.url, "mark": response.meta.get("robots_ttl")}}
"""


class Project:
    def __init__(self, path):
        self.path = path
        self.processes = []
        (path / "proj" / "spiders").mkdir(parents=True)
        (path / "proj" / "__init__.py").touch()
        (path / "proj" / "spiders" / "__init__.py").touch()
        (path / "scrapy.cfg").write_text("[settings]\ndefault = proj.settings\n")
        self.configure()

    def configure(self, **settings):
        own = {"SPIDER_MODULES": ["proj.spiders"], "COMMANDS_MODULE": "scrapy_robots_ttl.commands"}
        values = {**BASE, **ADDON, **own, "LOG_LEVEL": "INFO", **settings}
        text = "".join(f"{name} = {value!r}\n" for name, value in values.items())
        (self.path / "proj" / "settings.py").write_text(text)

    def spider(self, urls, name="one", surfaces=(), meta=None, **settings):
        source = SPIDER.format(
            name=name, urls=list(urls), settings=settings, surfaces=list(surfaces), meta=meta or {}
        )
        file = self.path / "proj" / "spiders" / f"{name}.py"
        file.write_text(source)
        return file

    def start(self, *args, env=None, **streams):
        process = Forked(list(map(str, args)), self.path, environment(env), **streams)
        self.processes.append(process)
        return process

    def run(self, *args, stdin=b"", **kwargs):
        return finish(self.start(*args, **kwargs), stdin)

    def items(self, name="items.json"):
        return json.loads((self.path / name).read_text())

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                process.kill()
                process.communicate()


def environment(own):
    inherited = {k: v for k, v in os.environ.items() if k != "SCRAPY_SETTINGS_MODULE"}
    return {**inherited, "PYTHONDONTWRITEBYTECODE": "1", **(own or {})}


def start_scrapy(*args, cwd, env=None):
    """In an interpreter of its own, as a user would."""
    return subprocess.Popen(
        [sys.executable, "-m", "scrapy", *map(str, args)],
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(process, stdin=b""):
    out, err = process.communicate(stdin, timeout=120)
    return subprocess.CompletedProcess(
        process.args, process.returncode, (out or b"").decode(), (err or b"").decode()
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
