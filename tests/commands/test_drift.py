"""The user's way: crawl once, learn the surfaces, paste them, check each night."""

import json

import pytest

from tests.commands.test_robots import on_a_terminal
from tests.support.site import RULES, paced

LOOSE = [
    {"name": "list", "template": "/list"},
    {"name": "book", "template": "/book/{id}", "example": {"id": 42}},
]


def shop(site):
    return [site.url + "/list", *site.urls("/list?page=", 9), *site.urls("/book/", 100)]


def as_json(project, *args, **kwargs):
    done = project.run("robots", *args, "--format", "json", **kwargs)
    return done.returncode, json.loads(done.stdout)


def test_surfaces_that_are_learned_from_a_crawl_catch_what_an_example_misses(site, project):
    project.spider([*shop(site), site.url + "/private"], ROBOTS_TTL_AUDIT_LOG="audit")
    project.run("crawl", "one")
    pasted = {}
    exec(project.run("robots", "surfaces", "audit").stdout, pasted)
    assert {(s.template.removeprefix(site.url), s.allowed) for s in pasted["robots_surfaces"]} == {
        ("/book/{id:int}", True),
        ("/list", True),
        ("/list?page={page:int}", True),
        ("/private", False),
    }
    _, learned = as_json(project, "surfaces", "audit")
    assert learned["counts"] == {"book": 100, "list": 1, "list_page": 9, "private": 1}
    project.spider([site.url], surfaces=learned["surfaces"])
    assert as_json(project, "surfaces", "audit", "--spider", "one")[1]["surfaces"] == []
    assert project.run("robots", "drift").returncode == 0
    site.robots = RULES + "Disallow: /book/9*\nDisallow: /*?page=\n"
    done = project.run("robots", "drift")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        6,
        "Surfaces compared: 4. Drifted: 2.",
    )


def test_an_overlap_is_shown_and_fails_only_when_asked(site, project):
    site.robots = RULES + "Disallow: /book/9*\n"
    project.spider([site.url], surfaces=LOOSE)
    code, found = as_json(project, "drift")
    rule = {"line": 3, "text": "Disallow: /book/9*", "allow": False}
    overlaps = [surface["overlaps"] for surface in found["results"][0]["surfaces"]]
    assert (code, overlaps) == (0, [[], [{"url": site.url + "/book/9", "rule": rule}]])
    done = project.run("robots", "drift", "--fail-on", "overlap")
    assert done.returncode == 6
    assert (
        f"Overlap: book: {site.url}/book/9 is disallowed (line 3: Disallow: /book/9*)"
        in done.stdout
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_real_urls_are_counted_by_rule_and_surface(site, project, encoding):
    project.spider([site.url], surfaces=LOOSE)
    listed = "\r\n".join(["# last night", "", *shop(site)[1:], "/list"]).encode(encoding)
    assert project.run("robots", "drift", "--urls", "-", stdin=listed).returncode == 0
    site.robots = RULES + "Disallow: /book/9*\nDisallow: /*?page=\n"
    code, found = as_json(project, "drift", "--urls", "-", stdin=listed)
    refused = [(r["surface"], r["rule"]["line"], r["urls"]) for r in found["results"][0]["refused"]]
    assert (code, found["urls_checked"], refused) == (6, 110, [("book", 3, 11), ("list", 4, 9)])


def test_what_an_audit_log_shows_as_refused_already_is_no_news(site, project):
    project.spider([site.url + "/a", site.url + "/private"], ROBOTS_TTL_AUDIT_LOG="audit")
    project.run("crawl", "one")
    done = project.run("robots", "drift", "--urls", "audit")
    assert (done.returncode, "URLs checked: 1. Now refused: 0." in done.stdout) == (0, True)


def test_each_spider_and_the_next_crawl_hear_a_change_once(site, project, store_url):
    project.configure(ROBOTS_TTL_STORE=store_url)
    for name in ("one", "two", "three"):
        project.spider([site.url], name)
    project.run("crawl", "one")
    site.robots = RULES + "Disallow: /new\n"
    for code, lines in ((6, 1), (0, 0)):
        returned, found = as_json(project, "drift", "--fail-on", "change")
        assert (returned, [len(result["added"]) for result in found["results"]]) == (
            code,
            [lines] * 3,
        )
    heard = ["robots.txt changed" in project.run("crawl", "one").stderr for _ in range(2)]
    assert heard == [True, False]
    assert len(as_json(project, "cache", "list")[1]["entries"]) == 1


def test_sitemap_urls_name_sites(site, project):
    file = project.spider([], surfaces=LOOSE)
    file.write_text(file.read_text() + f"    sitemap_urls = [{site.url + '/map.xml'!r}]\n")
    assert as_json(project, "drift")[1]["results"][0]["origin"] == site.url


def test_check_ends_with_totals_and_goes_on_past_a_line_that_is_no_url(site, project):
    listed = f"{site.url}/a\nmailto:a@b.example\n{site.url}/private\n".encode()
    done = project.run("robots", "check", "-", "--refused", stdin=listed)
    _, row, totals = done.stdout.splitlines()
    assert (row.split()[1], totals) == (
        site.url + "/private",
        "Allowed: 1. Refused: 1. Skipped: 1.",
    )
    assert (done.returncode, "skipped line 2: 'mailto" in done.stderr) == (7, True)


def test_cache_list_shows_the_delay_and_creates_no_file(site, project):
    site.robots = paced(7)
    project.configure(ROBOTS_TTL_STORE="sqlite:///store.db")
    assert "holds no entries" in project.run("robots", "cache", "list").stdout
    assert not (project.path / "store.db").exists()
    project.run("robots", site.url)
    assert "  7 s  " in project.run("robots", "cache", "list").stdout


@pytest.mark.parametrize("command", [["surfaces"], ["drift", "--urls"]], ids=lambda c: c[0])
def test_a_terminal_gets_a_progress_bar(site, project, command):
    (project.path / "urls").write_text("\n".join(shop(site)))
    assert "Reading URLs" in on_a_terminal(project, *command, "urls")


def test_learned_surfaces_are_quiet_on_the_day_they_are_learned(site, project):
    site.robots = RULES + "Disallow: /wiki/Special:\nDisallow: /*preview_id\n"
    urls = [
        site.url + "/wiki/Special:Search",
        *site.urls("/wiki/Topic_a_b", 200),
        *site.urls("/tag/a-b-", 30),
    ]
    listed = "\n".join(urls).encode()
    surfaces = as_json(project, "surfaces", "-", stdin=listed)[1]["surfaces"]
    assert [(s["template"].removeprefix(site.url), s["allowed"]) for s in surfaces] == [
        ("/wiki/{name}", True),
        ("/tag/{name}", True),
    ]
    project.spider([], surfaces=surfaces)
    assert project.run("robots", "drift").returncode == 0


def test_an_audit_log_s_urls_are_judged_as_their_own_spider_s(site, project):
    project.spider([site.url], surfaces=LOOSE)
    login = site.url.replace("//", "//me:hunter2@")
    project.spider(
        [login + "/a"], "ai", ROBOTS_TTL_PURPOSE="ai-train", ROBOTS_TTL_AUDIT_LOG="audit"
    )
    project.run("crawl", "ai")
    site.robots = RULES + "Content-Signal: ai-train=no\n"
    assert project.run("robots", "drift", "--urls", "audit").returncode == 6
    done = project.run("robots", "drift", "--urls", "-", stdin=f"{login}/private".encode())
    assert (done.returncode, "hunter2" in done.stdout) == (6, False)


@pytest.mark.parametrize(
    ("command", "code"), [(["surfaces"], 0), (["drift", "--urls"], 6)], ids=str
)
def test_bare_paths_work_with_a_saved_file(project, command, code):
    (project.path / "saved.txt").write_text(RULES)
    done = project.run("robots", *command, "-", "--file", "saved.txt", stdin=b"/private/1")
    assert (done.returncode, "/private/" in done.stdout, "invalid" in done.stdout) == (
        code,
        True,
        False,
    )
