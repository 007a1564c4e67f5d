"""The user's way: crawl once, learn the surfaces, paste them, check each night."""

import json

import pytest

from scrapy_robots_ttl._gate.decision import LETS_OUT, UNAVAILABLE, Reason
from tests.commands.test_robots import on_a_terminal
from tests.support.site import RULES, paced, status

DRAFTS = "Disallow: /*draft\n"
POST = {"name": "post", "template": "/post/{name:slug}"}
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
    }
    _, learned = as_json(project, "surfaces", "audit")
    assert learned["counts"] == {"book": 100, "list": 1, "list_page": 9}
    assert learned["refused"] == 1
    project.spider([site.url], surfaces=learned["surfaces"])
    assert as_json(project, "surfaces", "audit", "--spider", "one")[1]["surfaces"] == []
    assert project.run("robots", "drift").returncode == 0
    site.robots = RULES + "Disallow: /book/9*\nDisallow: /*?page=\n"
    done = project.run("robots", "drift")
    assert done.returncode == 6
    assert done.stdout.splitlines()[-1] == "Surfaces compared: 3. Drifted: 2. Changed files: 1."


def test_an_overlap_is_shown_and_fails_only_when_asked(site, project):
    site.robots = RULES + "Disallow: /book/9*\n"
    project.spider([site.url], surfaces=LOOSE)
    code, found = as_json(project, "drift")
    rule = {"line": 3, "text": "Disallow: /book/9*", "allow": False}
    overlaps = [surface["overlaps"] for surface in found["results"][0]["surfaces"]]
    assert code == 0
    assert overlaps == [[], [{"url": site.url + "/book/9", "rule": rule}]]
    done = project.run("robots", "drift", "--fail-on", "overlap")
    assert done.returncode == 6
    assert f"{site.url}/book/9 (line 3: Disallow: /book/9*)" in done.stdout
    assert 'set accept=["Disallow: /book/9*"] on the surface' in done.stdout
    project.spider([site.url], surfaces=[{**LOOSE[1], "accept": ["Disallow: /book/9*"]}])
    assert project.run("robots", "drift", "--fail-on", "overlap").returncode == 0


def test_drift_says_what_happened_then_the_cost_then_what_to_do(site, project):
    site.robots = RULES + DRAFTS
    project.spider([site.url], surfaces=[POST])
    done = project.run("robots", "drift", "--urls", "-", stdin=b"/post/fog")
    assert done.returncode == 6
    assert done.stdout.splitlines() == [
        f"one on {site.url}",
        "surface  declared  drift           decided by",
        "post     allowed   partly refused  line 3: Disallow: /*draft",
        "Drift: surface 'post' is declared allowed, but robots.txt refuses some URLs that it "
        f'could have, such as {site.url}/post/draft, by "Disallow: /*draft" (line 3).',
        "  None of the listed URLs on this surface is refused.",
        '  If the spider never requests such URLs, set accept=["Disallow: /*draft"] on the '
        "surface.",
        "",
        "Surfaces compared: 1. Drifted: 1. URLs checked: 1. Now refused: 0.",
    ]
    costly = project.run("robots", "drift", "--urls", "-", stdin=b"/post/fog\n/post/a-draft").stdout
    assert "Rules refuse 1 of the listed URLs on this surface." in costly
    assert "accept=" not in costly


def test_an_accepted_rule_is_no_drift_until_it_refuses_a_listed_url(site, project):
    site.robots = RULES + DRAFTS
    project.spider([site.url], surfaces=[{**POST, "accept": [DRAFTS]}])
    assert project.run("robots", "--spider", "one").returncode == 0
    assert project.run("robots", "drift", "--urls", "-", stdin=b"/post/fog").returncode == 0
    assert project.run("robots", "drift", "--urls", "-", stdin=b"/post/a-draft").returncode == 6


def test_lost_only_fails_for_a_listed_url_and_not_for_a_surface(site, project):
    site.robots = RULES + DRAFTS
    project.spider([site.url], surfaces=[POST])
    lost_only = ("robots", "drift", "--lost-only", "--urls", "-")
    harmless = project.run(*lost_only, stdin=b"/post/fog")
    assert harmless.returncode == 0
    assert "Drifted: 1." in harmless.stdout
    assert project.run(*lost_only, stdin=b"/post/a-draft").returncode == 6
    site.robots = status(503)
    assert project.run(*lost_only, stdin=b"/post/fog").returncode == 8


@pytest.mark.parametrize(
    ("more", "words"), [([], "add --urls"), (["--urls", "-", "--fail-on", "overlap"], "contradict")]
)
def test_lost_only_is_refused_where_it_could_not_work(project, more, words):
    done = project.run("robots", "drift", "--lost-only", *more)
    assert done.returncode == 2
    assert words in done.stderr


CLOSED = [{"name": "a", "template": "/a", "allowed": False}]
#: For each reason that a command can give for refusing /a: the file, and the spider.
REFUSALS = {
    "disallowed": (RULES + "Disallow: /a\n", {}),
    "reserved": (RULES + "Content-Signal: ai-train=no\n", {"ROBOTS_TTL_PURPOSE": "ai-train"}),
    "max_delay": (paced(900), {}),
    "undeclared": (RULES, {"surfaces": LOOSE, "ROBOTS_TTL_DECLARED_ONLY": True}),
    "declared_disallowed": (RULES, {"surfaces": CLOSED}),
}


def test_the_table_of_refusals_has_every_reason_that_rules_can_give():
    only_in_a_crawl = {Reason.ORIGIN_CLOSED, Reason.SKIPPED_CHECK}
    assert set(REFUSALS) == set(Reason) - LETS_OUT - UNAVAILABLE - only_in_a_crawl


@pytest.mark.parametrize("reason", REFUSALS)
def test_drift_refuses_what_check_refuses(site, project, reason):
    site.robots, spider = REFUSALS[reason]
    project.spider([site.url], **spider)
    (decision,) = as_json(project, "check", "/a", "--spider", "one")[1]["decisions"]
    code, found = as_json(project, "drift", "--lost-only", "--urls", "-", stdin=b"/a")
    (refused,) = found["results"][0]["refused"]
    assert code == 6
    assert refused["reason"] == decision["reason"] == reason
    assert refused["rule"] == decision["rule"]


def test_a_url_that_is_refused_as_declared_is_counted_and_is_no_loss(site, project):
    site.robots = RULES + "Disallow: /a\n"
    project.spider([site.url], surfaces=CLOSED)
    done = project.run("robots", "drift", "--urls", "-", stdin=b"/a")
    assert done.returncode == 0
    assert "Now refused: 0. Refused as declared: 1." in done.stdout


def test_drift_says_when_the_pace_refuses_the_site(site, project):
    site.robots = paced(900)
    project.spider([site.url], surfaces=LOOSE)
    assert "a crawl refuses every URL" in project.run("robots", "drift").stdout


def test_drift_names_the_spiders_that_have_no_surfaces(site, project):
    project.spider([site.url], "two")
    project.spider([site.url], "three")
    assert "Not checked: three, two" in project.run("robots", "drift").stderr
    project.spider([site.url], surfaces=LOOSE)
    done = project.run("robots", "drift")
    assert "Not checked, since they declare no surfaces: three, two." in done.stdout
    assert as_json(project, "drift")[1]["no_surfaces"] == ["three", "two"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_real_urls_are_counted_by_rule_and_surface(site, project, encoding):
    project.spider([site.url], surfaces=LOOSE)
    listed = "\r\n".join(["# last night", "", *shop(site)[1:], "/list"]).encode(encoding)
    assert project.run("robots", "drift", "--urls", "-", stdin=listed).returncode == 0
    site.robots = RULES + "Disallow: /book/9*\nDisallow: /*?page=\n"
    code, found = as_json(project, "drift", "--urls", "-", stdin=listed)
    refused = [(r["surface"], r["rule"]["line"], r["urls"]) for r in found["results"][0]["refused"]]
    assert code == 6
    assert found["urls_checked"] == 110
    assert refused == [("book", 3, 11), ("list", 4, 9)]


def test_what_an_audit_log_shows_as_refused_already_is_no_news(site, project):
    project.spider([site.url + "/a", site.url + "/private"], ROBOTS_TTL_AUDIT_LOG="audit")
    project.run("crawl", "one")
    done = project.run("robots", "drift", "--urls", "audit")
    assert done.returncode == 0
    assert "URLs checked: 1. Now refused: 0." in done.stdout


def test_each_spider_and_the_next_crawl_hear_a_change_once(site, project, store_url):
    project.configure(ROBOTS_TTL_STORE=store_url)
    for name in ("one", "two", "three"):
        project.spider([site.url], name)
    project.run("crawl", "one")
    site.robots = RULES + "Disallow: /new\n"
    for code, lines in ((6, 1), (0, 0)):
        returned, found = as_json(project, "drift", "--fail-on", "change")
        assert returned == code
        assert [len(result["added"]) for result in found["results"]] == [lines] * 3
    assert "robots.txt changed" in project.run("crawl", "one").stderr
    assert "robots.txt changed" not in project.run("crawl", "one").stderr
    assert len(as_json(project, "cache", "list")[1]["entries"]) == 1


def test_a_stored_copy_does_not_hide_that_the_fetch_failed(site, project, store_url):
    project.configure(ROBOTS_TTL_STORE=store_url)
    project.spider([site.url], surfaces=LOOSE)
    assert project.run("robots", "drift").returncode == 0
    site.robots = status(503)
    done = project.run("robots", "drift")
    assert done.returncode == 8
    assert "robots.txt cannot be read: HTTP 503" in done.stdout


def test_sitemap_urls_name_sites(site, project):
    file = project.spider([], surfaces=LOOSE)
    file.write_text(file.read_text() + f"    sitemap_urls = [{site.url + '/map.xml'!r}]\n")
    assert as_json(project, "drift")[1]["results"][0]["origin"] == site.url


def test_check_ends_with_totals_and_goes_on_past_a_line_that_is_no_url(site, project):
    listed = f"{site.url}/a\nmailto:a@b.example\n{site.url}/private\n".encode()
    done = project.run("robots", "check", "-", "--refused", stdin=listed)
    _, row, totals = done.stdout.splitlines()
    assert row.split()[1] == site.url + "/private"
    assert totals == "Allowed: 1. Refused: 1. Skipped: 1."
    assert done.returncode == 7
    assert "skipped line 2: 'mailto" in done.stderr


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
    assert {s["template"].removeprefix(site.url): s["accept"] for s in surfaces} == {
        "/wiki/{name:slug}": ["Disallow: /*preview_id"],
        "/tag/{name:slug}": ["Disallow: /*preview_id"],
    }
    project.spider([], surfaces=surfaces)
    assert project.run("robots", "drift", "--fail-on", "overlap").returncode == 0


def test_surfaces_reads_every_file_that_it_is_given(site, project):
    (project.path / "books").write_text("\n".join(site.urls("/book/", 5)))
    (project.path / "tags").write_text("\n".join(site.urls("/tag/", 3)))
    assert as_json(project, "surfaces", "books", "tags")[1]["counts"] == {"book": 5, "tag": 3}


def test_a_list_of_refused_urls_gives_no_surface_and_says_why(site, project):
    project.spider([site.url + "/private"], ROBOTS_TTL_AUDIT_LOG="audit")
    project.run("crawl", "one")
    done = project.run("robots", "surfaces", "audit")
    assert done.returncode == 0
    assert done.stdout == (
        "# URLs read: 1. New surfaces: 0. URLs left out, since the rules did not allow them: 1.\n"
    )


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
    assert done.returncode == 6
    assert "hunter2" not in done.stdout


@pytest.mark.parametrize(
    ("command", "code"), [(["surfaces"], 0), (["drift", "--urls"], 6)], ids=str
)
def test_bare_paths_work_with_a_saved_file(project, command, code):
    (project.path / "saved.txt").write_text(RULES + "Allow: /private/open\n")
    listed = b"/private/1\n/private/open"
    done = project.run("robots", *command, "-", "--file", "saved.txt", stdin=listed)
    assert done.returncode == code
    assert "/private" in done.stdout
    assert "invalid" not in done.stdout


def test_a_project_wide_surface_fails_only_the_spiders_that_visit_its_origin(sites, project):
    drifted, other = sites(), sites()
    surfaces = [{"name": "p", "template": drifted.url + "/private"}]
    project.configure(ROBOTS_TTL_SURFACES=surfaces, ROBOTS_TTL_CLOSE_ON=["drift"])
    project.spider([other.url + "/a"], "elsewhere")
    crawled = project.run("crawl", "elsewhere")
    assert (crawled.returncode, other.pages) == (0, ["/a"])
    assert "robots_ttl/drift" not in crawled.stderr
    alone = project.run("robots", "drift", "--spider", "elsewhere")
    assert alone.returncode == 0
    assert f"only the project's settings name them: {drifted.url}" in alone.stderr
    assert drifted.hits == []
    assert project.run("robots", "drift").returncode == 6  # no spider names it, and any may link

    project.spider([drifted.url + "/a"], "there")
    assert project.run("crawl", "there").returncode == 6
    code, found = as_json(project, "drift")
    assert (code, [result["spider"] for result in found["results"]]) == (6, ["there"])
