from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request

from scrapy_robots_ttl._robotstxt.groups import Group
from scrapy_robots_ttl._surfaces.fitting import Sample, fitted
from scrapy_robots_ttl._surfaces.learn import Learner
from scrapy_robots_ttl._surfaces.proposals import proposals
from scrapy_robots_ttl._surfaces.registry import Registry
from tests.support.hostile import HOSTILE
from tests.support.learning import SITE, SecondRun, learned_under, real_runs, second_run
from tests.support.urls import shop_urls

POSTS = [f"/post/fog-{letter}" for letter in "abcdefgh"]
BOOKS = [f"/book/{n}" for n in range(1, 9)]


def learned(urls, **options):
    learner = Learner(**options)
    for url in urls:
        learner.add(url)
    return list(proposals(learner.shapes()))


@pytest.mark.parametrize("max_shapes", [20_000, 300])
def test_six_kinds_of_url_give_surfaces_that_match_new_ones(max_shapes):
    found = learned(shop_urls(SITE, 20_000, seed=1), max_shapes=max_shapes)
    assert sorted(one.surface.template.removeprefix(SITE) for one in found) == [
        "/author/{name:slug}",
        "/book/{id:int}",
        "/list?page={page:int}&format=json",
        "/news/{year:int}/{month:int}/{day:int}/{name:slug}.html",
        "/search?q={q}",
        "/search?q={q}&page={page:int}",
        "/{name:about|contact|jobs|privacy|terms}",
    ]
    assert sum(one.urls for one in found) == 20_000
    registry = Registry([one.surface for one in found])
    assert all(registry.match(SITE, url) for url in shop_urls(SITE, 2000, seed=2))


@pytest.mark.parametrize(
    ("paths", "templates"),
    [
        (["/"], ["/"]),
        (["/list", "/list?page=2", "/list?page=3"], ["/list", "/list?page={page:int}"]),
        (
            [f"/{lang}/p{n}.json" for lang in ("en", "de") for n in range(9)],
            ["/{name:de|en}/p{id:int}.json"],
        ),
        (
            [f"/{kind}/{n}" for kind in ("book", "tag", "user") for n in (1, 2)],
            ["/book/{id:int}", "/tag/{id:int}", "/user/{id:int}"],
        ),
        ([f"/wiki/caf%C3%A9_{c}" for c in "abcdefg"], ["/wiki/{name}"]),
        ([f"/u/{a}x.{b}y" for a in "abcdef" for b in "abcdef"], ["/u/{name}"]),
        (["/log/2024-01-31", "/log/2024-02-01"], ["/log/{year:int}-{month:int}-{day:int}"]),
        (["/log/2024/01/31", "/log/2024/02/01"], ["/log/2024/{month:int}/{day:int}"]),
        ([f"/feed/v2/entry/{n}" for n in range(30)], ["/feed/v2/entry/{id:int}"]),
        ([f"/feed/v{n % 2}/entry/{n}" for n in range(30)], ["/feed/v{id:int}/entry/{id2:int}"]),
        ([f"/api/3/{c}-x/page1.html" for c in "abcde"], ["/api/3/{name:slug}/page1.html"]),
        ([f"/list?v=2&page={n}" for n in range(3)], ["/list?v=2&page={page:int}"]),
        (["/book/7", "/book/7"], ["/book/7"]),
        ([f"/u/{n:x}f{n}e" for n in range(10, 99)] + ["/u/1234"], ["/u/{name:slug}"]),
    ],
)
def test_what_becomes_a_gap(paths, templates):
    found = learned(SITE + path for path in paths)
    assert [one.surface.template.removeprefix(SITE) for one in found] == templates


def test_many_origins_give_bare_paths():
    (one,) = learned(f"https://shop{n}.example/book/{n}" for n in range(50))
    assert one.surface.template == "/book/{id:int}"
    assert one.urls == 50


@given(st.lists(st.text("ab1/-.?&=%2F{}*é|:", max_size=30), min_size=1, max_size=30))
def test_any_url_is_counted_at_most_once_and_breaks_nothing(paths):
    found = learned(Request(f"{SITE}/{path}").url for path in paths)
    assert sum(one.urls for one in found) <= len(paths)
    assert len(Registry([one.surface for one in found])) == len(found)


def group_of(*rules):
    return Group("\n".join(["User-agent: *", *rules]).encode(), "bot")


@pytest.mark.parametrize(
    ("rules", "paths", "expected"),
    [
        (["Disallow: /private"], [*BOOKS, "/private/1"], {"/book/{id:int}": []}),
        (["Disallow: /"], BOOKS, {}),
        (
            ["Disallow: /*draft", "Disallow: /*.pdf$", "Disallow: /post/9"],
            POSTS,
            {"/post/{name:slug}": ["Disallow: /*draft", "Disallow: /post/9"]},
        ),
        (
            ["Disallow: /*.pdf$"],
            [f"/wiki/a:{letter}" for letter in "abcde"],
            {"/wiki/{name}": ["Disallow: /*.pdf$"]},
        ),
        (
            ["Disallow: /*draft"],
            [*POSTS, "/post/a-draft"],
            {"/post/{name:slug}": ["Disallow: /*draft"], "/post/a-draft": "disallowed"},
        ),
        (
            ["Disallow: /*sort="],
            [*BOOKS, "/book/1?sort=new", "/book/2?sort=old"],
            {"/book/{id:int}": [], "/book/{id:int}?sort={sort:slug}": "disallowed"},
        ),
    ],
)
def test_what_is_learned_beside_the_rules(rules, paths, expected):
    group, urls = group_of(*rules), [SITE + path for path in paths]
    found = learned_under(group, urls)
    declared = {
        one.surface.template.removeprefix(SITE): (
            list(one.surface.accept) if one.surface.allowed else "disallowed"
        )
        for one in found
    }
    assert declared == expected
    assert second_run(found, group, urls) == SecondRun()


def test_no_exception_is_made_that_would_refuse_an_allowed_url():
    # To a template, "?s" and "?s=" are the same.
    urls = [SITE + path for path in ("/a?s", "/a?s=", "/a?s=", *["/a"] * 99)]
    (only,) = learned_under(group_of("Disallow: /*?s="), urls)
    assert only.surface.allowed
    assert "it also matches 2 of the refused URLs" in only.remarks[0]


def test_a_type_that_cannot_be_checked_is_left_off():
    (one,) = learned_under(Group(HOSTILE["many states"], "bot"), [SITE + path for path in BOOKS])
    assert one.surface.template == SITE + "/book/{id}"
    assert "a gap has no type" in one.remarks[0]


def test_a_bare_path_accepts_the_rules_of_each_site_and_names_one_that_refuses_it():
    urls = [f"https://shop{n}.example/book/{n % 8 + 1}" for n in range(30)]
    groups = {
        "https://shop0.example": group_of("Disallow: /book/9"),
        "https://shop1.example": group_of("Disallow: /*00"),
        "https://other.example": group_of("Disallow: /book/"),
    }
    learner = Learner()
    for url in urls:
        learner.add(url)
    (one,) = fitted(learner, Registry(), Sample(urls.copy, list, groups))
    assert one.surface.accept == ("Disallow: /book/9", "Disallow: /*00")
    assert "such as https://other.example" in one.remarks[0]


def test_learning_under_real_files_and_running_again_raises_nothing(data):
    accepted = 0
    for group, urls in islice(real_runs(data / "real-robots.jsonl.gz"), 30):
        found = learned_under(group, urls)
        assert second_run(found, group, urls) == SecondRun()
        accepted += sum(len(one.surface.accept) for one in found)
    assert accepted
