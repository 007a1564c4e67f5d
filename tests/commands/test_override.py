import argparse
import re
from contextlib import suppress

import pytest
from scrapy.settings import Settings

from scrapy_robots_ttl._settings.config import SETTINGS
from scrapy_robots_ttl.commands import crawl as crawl_command
from tests.support.crawling import crawl
from tests.support.site import paced, status


@pytest.mark.parametrize("command", ["crawl", "runspider", "robots"])
def test_the_flag_is_in_the_help(project, command):
    assert "--no-robots" in project.run(command, "--help").stdout


@pytest.mark.parametrize("command", ["crawl", "runspider"])
def test_the_flag_warns_once_keeps_the_pace_and_marks_the_responses(site, project, command):
    site.robots = paced(0.2)
    surfaces = [{"name": "shut", "template": "/shut", "allowed": False}]
    urls = [*site.urls("/private/", 2), site.url + "/shut", site.url + "/open"]
    file = project.spider(urls, surfaces=surfaces, ROBOTS_TTL_CLOSE_ON=["drift"])
    spider = "one" if command == "crawl" else file
    done = project.run(command, spider, "--no-robots", "--nolog", "-O", "items.json")
    assert (done.returncode, len(done.stderr.splitlines())) == (0, 1)
    assert done.stderr.startswith("WARNING: --no-robots")
    assert min(site.gaps) >= 0.2
    mark = {
        "reason": "overridden",
        "rule": "Disallow: /private",
        "source": site.url + "/robots.txt",
    }
    assert {item["url"]: item["mark"] for item in project.items()} == dict(
        zip(urls, [mark, mark, mark | {"rule": None}, None], strict=True)
    )


def test_the_failure_policy_holds_under_the_flag(site, project):
    site.robots = status(503)
    project.spider([site.url], ROBOTS_TTL_HOLD=0)
    assert project.run("crawl", "one", "--no-robots").returncode == 8
    assert site.pages == []


def test_no_other_option_or_environment_variable_turns_it_on(site, project):
    project.spider([site.url + "/private"])
    command, parser = crawl_command.Command(), argparse.ArgumentParser(add_help=False)
    command.settings = Settings()
    command.add_options(parser)
    names = [
        "no_robots",
        "no-robots",
        "NO_ROBOTS",
        "ROBOTS_OVERRIDE",
        "SCRAPY_NO_ROBOTS",
        "OVERRIDE",
    ]
    values = {"-L": ["INFO"], "-o": ["o.json"], "-O": ["o.json"]}
    values["-a"] = values["-s"] = [f"{name}=1" for name in names]
    env = dict.fromkeys([*names, "ROBOTS_TTL_OVERRIDE", "SCRAPY_ROBOTS_TTL_OVERRIDE"], "1")
    env |= {"ROBOTSTXT_OBEY": "0", "SCRAPY_ROBOTSTXT_OBEY": "0", "SCRAPY_ARGS": "--no-robots"}
    others = re.findall(
        r"\[(-[\w-]+)( [^]]+)?\]", parser.format_usage().replace("[--no-robots]", "")
    )
    assert len(others) >= 10
    for option, takes_value in others:
        args = [x for v in values.get(option, ["file"]) for x in (option, v)]
        done = project.run("crawl", "one", *(args if takes_value else [option]), env=env)
        assert (option, done.returncode) == (option, 7)
    for short in ("--no-r", "--no-robot", "--no-robots=1", "--NO-ROBOTS"):
        assert project.run("crawl", "one", short).returncode == 2
    assert site.pages == []


@pytest.mark.logs_errors
@pytest.mark.parametrize("name", [*SETTINGS, "OVERRIDE", "NO_ROBOTS"])
async def test_no_setting_turns_it_on(site, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A limit of one byte would leave no rules to break.
    for value in (True, False, "100" if name == "MAX_BYTES" else "1", "0", "open", "--no-robots"):
        with suppress(ValueError):
            await crawl([site.url + "/private"], **{name.lower(): value})
    assert site.pages == []


@pytest.mark.parametrize("settings", [{"ADDONS": {}}, {"ROBOTSTXT_OBEY": False}])
def test_the_flag_without_the_middleware_is_a_usage_error(site, project, settings):
    project.spider([site.url], **settings)
    done = project.run("crawl", "one", "--no-robots", "-L", "ERROR")
    assert (done.returncode, len(done.stderr.splitlines()), site.hits) == (2, 1, [])


def test_a_project_s_own_commands_module_can_have_it(site, project):
    folder = project.path / "proj" / "commands"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "crawl.py").write_text(
        "from scrapy_robots_ttl.commands import crawl\n\nclass Command(crawl.Command):\n    pass\n"
    )
    project.configure(COMMANDS_MODULE="proj.commands")
    project.spider([site.url + "/private"])
    assert project.run("crawl", "one").returncode == 7
    assert project.run("crawl", "one", "--no-robots").returncode == 0
    assert site.pages == ["/private"]


@pytest.mark.parametrize(("close_on", "code"), [([], 0), (["disallowed"], 7)])
def test_a_refusal_beside_fetched_pages_is_exit_0_unless_it_closes(site, project, close_on, code):
    site.robots = paced(0.5)
    project.spider([site.url + "/open", site.url + "/private"], ROBOTS_TTL_CLOSE_ON=close_on)
    assert project.run("crawl", "one").returncode == code
