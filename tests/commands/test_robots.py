import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from argparse import ArgumentParser
from contextlib import suppress

import pytest
from scrapy.commands import ScrapyCommand
from scrapy.settings import Settings

from scrapy_robots_ttl.commands.robots import Command
from tests.support.project import finish, start_scrapy
from tests.support.site import RULES, Reply, paced, status

SURFACES = [
    {"name": "open", "template": "/open/{id}"},
    {"name": "private", "template": "/private/{id}", "allowed": False},
]


def on_a_terminal(project, *args):
    """What an 80-column terminal receives."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env = {"TERM": "xterm", "COLUMNS": "80"}
    process = project.start("robots", *args, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    received = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            received += chunk
    os.close(ours)
    finish(process)
    return received.decode()


def test_the_listing_has_the_rules_of_our_group_outside_a_project_too(site, goodreads, tmp_path):
    site.robots = goodreads + "\nLicense: https://books.example/licence\n"
    done = finish(start_scrapy("robots", site.url + "/any", "--format", "json", cwd=tmp_path))
    (found,) = json.loads(done.stdout)["sites"]
    assert done.returncode == 0
    assert done.stderr == ""
    assert site.pages == []
    assert [rule["line"] for rule in found["rules"]] == list(range(51, 80))
    assert found["agent"] == "scrapy"
    assert len(found["sitemaps"]) == goodreads.count("Sitemap:")
    assert [record["text"] for record in found["records"]] == [
        "License: https://books.example/licence"
    ]


def test_the_listing_of_a_spider_shows_its_surfaces(site, project):
    site.robots = paced(2) + "Sitemap: /map.xml\n"
    project.spider([site.url], surfaces=SURFACES, USER_AGENT="ownbot/1")
    done = project.run("robots", "--spider", "one")
    assert done.stdout == (
        f"{site.url}/robots.txt, for agent 'ownbot'\n\n"
        "line  rule\n"
        "2     Disallow: /private\n\n"
        "Pace: 2 s (line 3: Crawl-delay: 2)\n"
        f"Sitemap: {site.url}/map.xml\n\n"
        "surface  declared    drift  decided by\n"
        "open     allowed     -      no rule\n"
        "private  disallowed  -      line 2: Disallow: /private\n"
    )
    assert done.returncode == 0
    assert site.robots_hits[0].headers["User-Agent"] == "ownbot/1"


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["/work/editions/2792775"], 0, "line 51: Allow: /work/editions"),
        (["/book/show/2767052?reviewFilters=%7B%7D"], 7, "line 79: Disallow: /*reviewFilters"),
        (["/search?q=x"], 7, "line 70: Disallow: /search"),
        (["/search?q=x", "--no-robots"], 0, "overridden"),
        (["/search?q=x", "--agent", "AmazonAdBot"], 0, "line 19: Allow: /search"),
    ],
)
def test_check_names_the_line(site, project, goodreads, args, code, words):
    site.robots = goodreads
    project.spider([site.url])
    done = project.run("robots", "check", *args)
    assert done.returncode == code
    assert site.pages == []
    assert words in done.stdout
    assert done.stderr.count("--no-robots") == args.count("--no-robots")


@pytest.mark.parametrize("args", [["check"], ["check", "--no-robots"], [], ["drift"]])
def test_unreadable_rules_are_exit_8_after_one_try(sites, project, args):
    broken, fine = sites(status(503)), sites("User-agent: *\nDisallow: /\n")
    project.spider([], surfaces=SURFACES)
    done = project.run("robots", *args, fine.url, broken.url)
    assert done.returncode == 8
    assert len(broken.hits) == 1
    assert "HTTP 503" in done.stdout


def test_a_long_list_fetches_each_origin_once_and_several_at_a_time(sites, project):
    many = [sites(Reply(RULES, delay=1)) for _ in range(6)]
    urls = [
        f"{site.url}/{kind}/{n}" for n in range(50) for site in many for kind in ("a", "private")
    ]
    done = project.run("robots", "check", "-", "--format", "json", stdin="\n".join(urls).encode())
    decisions = json.loads(done.stdout)["decisions"]
    assert [(d["url"], d["allowed"]) for d in decisions] == [(url, "/a/" in url) for url in urls]
    assert [len(site.hits) for site in many] == [1] * 6
    first, second, *_ = sorted(site.hits[0].time for site in many)
    assert second < first + 1  # before the first was answered
    assert done.stderr == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_and_files_work_as_people_save_them(project, encoding):
    (project.path / "saved.txt").write_bytes(RULES.replace("\n", " \r\n\r\n").encode(encoding))
    listed = "  HTTPS://Shop.example/private \r\n\r\n# a note\r\nshop.example/open\r/private/2\r\n"
    done = project.run("robots", "check", "-", "--file", "saved.txt", stdin=listed.encode(encoding))
    assert [line.split()[:2] for line in done.stdout.lower().splitlines()[1:-1]] == [
        ["refused", "https://shop.example/private"],
        ["allowed", "https://shop.example/open"],
        ["refused", "https://shop.example/private/2"],
    ]
    assert "https:// is assumed where the scheme is missing (1 of" in done.stderr


def test_a_saved_file_of_no_known_site_is_shown_with_bare_paths(project):
    (project.path / "saved.txt").write_text(RULES + "Sitemap: /map.xml\n")
    assert "Sitemap: /map.xml\n" in project.run("robots", "--file", "saved.txt").stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "no site is known"),
        (["check"], "check needs a URL"),
        (["check", "/path"], "no site is known"),
        (["-"], "line 3: 'url' is not a URL"),
        (
            ["drift", "--fail-on", "change", "-s", "ROBOTS_TTL_STORE=memory"],
            "needs a ROBOTS_TTL_STORE",
        ),
        (["surfaces", "missing.txt"], "cannot read missing.txt"),
        (["surfaces", "proj/__init__.py"], "has no URL"),
        (["check", "localhost:8000/x"], "start it with http://"),
        (["check", "http://[oops/"], "host or port is not valid"),
        (["chek"], "neither a URL nor one of check, drift"),
        (["check", "/x", "--no-r"], "unknown option --no-r"),
        (["drift", "--no-robots"], "--no-robots does not go with drift"),
        (["drift"], "no surfaces are declared"),
        (["--format", "xml"], "invalid choice"),
        (["--spider", "nobody"], "no spider 'nobody'"),
        (["--file", "missing.txt"], "cannot read missing.txt"),
        (["--file", "scrapy.cfg", "-s", "ROBOTS_TTL_HOLD=x"], "ROBOTS_TTL_HOLD must be"),
        (["http://127.0.0.1:1", "-s", "ROBOTS_TTL_STORE=sqlite:///scrapy.cfg"], "not a database"),
        (["check", "urls.txt"], "is a file's name"),
        (["--file", "scrapy.cfg", "-s", "ROBOTS_TTL=60"], "Did you mean ROBOTS_TTL_SECONDS?"),
        (["verify", "proj/__init__.py"], "is empty"),
        (["verify", "."], "cannot read ."),
        (["cache", "list", "-s", "ROBOTS_TTL_STORE=memory"], "nothing is kept between runs"),
        (["cache", "empty"], "write cache list"),
        (["check", "--urls", "scrapy.cfg", "--field", "link"], "has no field 'link'"),
        (["check", "/x", "--field", "link"], "give the feed with --urls"),
        (["check", "/x", "--format", "html"], "only with report"),
        (["check", "--url", "a.example"], "--url does not go with check"),
        (["report"], "report takes the paths"),
        (["report", "scrapy.cfg", "missing.txt"], "cannot read missing.txt"),
        (["report", "scrapy.cfg", "--url", "/shop"], "the start of a whole URL"),
        (["--spider", "one", "-a", "n=1", "-a", "n=2"], "-a n takes one value"),
    ],
)
def test_a_usage_mistake_is_one_line_and_exit_2(project, args, words):
    done = project.run("robots", *args, stdin=b"http://127.0.0.1:1/\n\nurl\n")
    (line,) = done.stderr.splitlines()
    assert words in line
    assert done.stdout == ""
    assert done.returncode == 2


def test_every_option_with_a_value_keeps_all_that_are_given_or_refuses(capsys):
    command, scrapy_s_own, parser = Command(), ArgumentParser(), ArgumentParser()
    command.settings = Settings()
    ScrapyCommand.add_options(command, scrapy_s_own)
    command.add_options(parser)
    refused = []
    for action in parser._actions[len(scrapy_s_own._actions) :]:
        if action.nargs == 0:
            continue
        option, (first, second, *_) = action.option_strings[0], action.choices or "ab"
        try:
            opts = parser.parse_args([option, first, option, second])
        except SystemExit:
            assert f"{option}: takes one value" in capsys.readouterr().err
            assert getattr(parser.parse_args([option, first, option, first]), action.dest) == first
            refused.append(option)
        else:
            assert getattr(opts, action.dest) == [first, second]
    assert refused == ["--spider", "--agent", "--file", "--format", "--field"]


def test_drift_checks_every_spider_afresh(site, project):
    project.configure(ROBOTS_TTL_STORE="sqlite:///store.db")
    project.spider([site.url], surfaces=SURFACES, ROBOTS_TTL_STRICT=True)
    project.spider([], "two", [{"name": "b", "template": site.url + "/b"}], USER_AGENT="twobot")
    project.spider([site.url], "three")
    assert project.run("robots", "drift").returncode == 0
    site.robots = "User-agent: *\nDisallow: /open\n"
    done = project.run("robots", "drift", "--format", "json")
    one, two = json.loads(done.stdout)["results"]
    assert [surface["drift"] for surface in one["surfaces"]] == ["narrowed", "widened"]
    assert [rule["text"] for rule in one["added"]] == ["Disallow: /open"]
    assert two["spider"] == "two"
    assert two["surfaces"][0]["drift"] is None
    assert done.returncode == 6
    assert site.pages == []
    assert len(site.hits) == 4


def test_it_leaves_the_spider_s_files_alone(site, project):
    outputs = {"JOBDIR": "job", "LOG_FILE": "log", "ROBOTS_TTL_AUDIT_LOG": "audit"}
    project.spider([site.url], FEEDS={"feed.json": {"format": "json"}}, LOG_STDOUT=True, **outputs)
    before = set(project.path.rglob("*"))
    assert "allowed" in project.run("robots", "check", "/", "--spider", "one").stdout
    new = set(project.path.rglob("*")) - before
    assert {file.name for file in new} == {".scrapy", "robots_ttl.sqlite3"}


def test_escapes_and_markup_print_as_plain_text(site, project):
    site.robots = "User-agent: *\nDisallow: /[bold red]x[/]:smile:\x1b]0;owned\x07\x9b2J\n"
    expected = r"Disallow: /[bold red]x[/]:smile:\x1b]0;owned\x07\x9b2J"
    piped, drawn = project.run("robots", site.url).stdout, on_a_terminal(project, site.url)
    assert expected in piped
    assert "\x1b" not in piped
    assert expected in drawn


def test_a_terminal_gets_a_progress_bar_and_a_table_of_80_columns(sites, project):
    urls = [sites().url + "/private/" + "x" * 150 for _ in range(2)]
    drawn = on_a_terminal(project, "check", *urls)
    assert "2/2" in drawn
    rows = [line for line in drawn.split("\r\n") if "xxx" in line and "\x1b" not in line]
    assert rows
    assert max(map(len, rows)) <= 80
    assert drawn.count("x") >= 300


def test_other_commands_stay_scrapy_s_own_and_load_none_of_our_work(tmp_path):
    probe = (
        "import sys\nfrom scrapy.cmdline import execute\n"
        "try: execute(['scrapy', 'runspider', '--help'])\n"
        "except SystemExit: print(sorted(m for m in sys.modules if 'ttl.' in m or m == 'rich'))"
    )
    done = subprocess.run(
        [sys.executable, "-c", probe], cwd=tmp_path, capture_output=True, text=True
    )
    assert "--no-robots" not in done.stdout
    loaded = [f"scrapy_robots_ttl.{name}" for name in ("commands", "commands.robots", "signals")]
    assert done.stdout.splitlines()[-1] == str(loaded)


def test_a_mistake_in_one_spider_names_it(site, project):
    project.spider([site.url], surfaces=SURFACES)
    project.spider([site.url], "two", [{"name": "b", "template": "b"}])
    assert "spider 'two': " in project.run("robots", "drift").stderr


def test_the_listing_says_when_the_pace_refuses_the_site(site, project):
    site.robots = "User-agent: *\nCrawl-delay: 1000\n"
    assert "a crawl refuses every URL" in project.run("robots", site.url).stdout


def test_an_answer_from_the_store_says_so(site, project):
    project.configure(ROBOTS_TTL_STORE="sqlite:///store.db")
    first, second = (project.run("robots", "check", site.url) for _ in range(2))
    assert first.stderr == ""
    assert len(site.hits) == 1
    assert "stored copies were used" in second.stderr
