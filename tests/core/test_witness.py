"""The witness search, against brute force and against files that are built to defeat it."""

import itertools
import random

import pytest

from scrapy_robots_ttl import Surface
from scrapy_robots_ttl._purposes.reservations import Reservations
from scrapy_robots_ttl._robotstxt.groups import Group
from scrapy_robots_ttl._settings.words import Purpose, UsagePolicy
from scrapy_robots_ttl._surfaces.drift import examine, overlaps_of, turned
from scrapy_robots_ttl._surfaces.registry import Registry
from scrapy_robots_ttl._surfaces.witness import search_of
from scrapy_robots_ttl.testing import assert_surfaces_agree
from tests.support.hostile import HOSTILE

SITE = "http://shop.example"


def words(alphabet, longest):
    return [
        "".join(w) for n in range(1, longest + 1) for w in itertools.product(alphabet, repeat=n)
    ]


#: Each template, with the values that brute force tries. No rule below names "7" or "z".
TEMPLATES = {
    "/a/{x:int}": {"x": words("127", 4)},
    "/{x:slug}": {"x": words("a1z", 4)},
    "/{x:a|a1|b}/{y:int}": {"x": ["a", "a1", "b"], "y": words("127", 3)},
    "/{x:int}a{y:int}": {"x": words("127", 2), "y": words("127", 2)},
    "/a?b={x:int}&a={y:a|b}": {"x": words("127", 3), "y": ["a", "b"]},
    "/a/{x}": {"x": words("a1?/", 3)},
}
RIVALS = [
    "/a/1",
    "/a/1{n:int}",
    "/{n:int}",
    "/a{n:slug}",
    "/a/{n:1|12}",
    "/a?b=1&a={v}",
    "/a?b={n}2&a=a",
]
PARTS = ["a", "a", "/", "1", "1", "2", "*", "*", "b", "?", "=", "%2F"]


def group_of(*lines):
    return Group("\n".join(["User-agent: *", *lines]).encode(), "bot")


def all_built(template):
    surface, values = Surface("s", template), TEMPLATES[template]
    return [
        surface.url(**dict(zip(values, one, strict=True)))
        for one in itertools.product(*values.values())
    ]


def random_rule(dice):
    pattern = dice.choice(["/", "/a", "/a/", "/*", "*"]) + "".join(
        dice.choices(PARTS, k=dice.randrange(3))
    )
    return f"{dice.choice(['Allow', 'Disallow'])}: {pattern}{dice.choice(['', '', '$'])}"


@pytest.mark.parametrize("template", TEMPLATES)
def test_no_witness_is_missed_and_none_is_false(template):
    dice, outcomes = random.Random(template), set()
    built = all_built(template)
    for _ in range(150):
        surface = Surface("s", template, allowed=dice.random() < 0.6)
        rivals = [Surface(f"r{n}", t) for n, t in enumerate(dice.sample(RIVALS, dice.randrange(3)))]
        registry = Registry([surface, *rivals])
        lines = [random_rule(dice) for _ in range(dice.randint(1, 6))]
        before, after = group_of(*lines), group_of(*lines[1:], random_rule(dice))
        own = [SITE + path for path in built if registry.match(SITE, SITE + path) is surface]
        search = search_of(registry, SITE, surface)
        for found, is_witness in (
            (search.first_witness(before), lambda url: before.allows(url) != surface.allowed),  # noqa: B023
            (search.turned(before, after), lambda url: before.allows(url) != after.allows(url)),  # noqa: B023
        ):
            assert found.is_complete, (lines, rivals)
            assert found.targets or not any(map(is_witness, own)), (lines, rivals)
            for url in (SITE + target for target in found.targets):
                assert is_witness(url)
                assert registry.match(SITE, url) is surface
            outcomes.add(bool(found.targets))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("template", "allowed", "rules", "expected"),
    [
        ("/book/{id:int}", True, ["Disallow: /book/9*"], ("partial", "/book/9")),
        ("/book/{id:int}", True, ["Disallow: /book/"], ("narrowed", "/book/1")),
        ("/book/{id:int}", True, ["Disallow: /*.pdf$", "Disallow: /book/x"], None),
        ("/book/{id:int}", True, ["Disallow: /book/9", "Allow: /book/9*"], None),
        ("/book/{id:int}", False, ["Disallow: /book", "Allow: /book/77$"], ("widened", "/book/77")),
        ("/list?page={n:int}", True, ["Disallow: /*?page=2"], ("partial", "/list?page=2")),
        ("/{lang:en|dé}/a", True, ["Disallow: /d%C3%A9/"], ("partial", "/d%C3%A9/a")),
        ("/{name:slug}.txt", False, ["Disallow: /"], ("widened", "/robots.txt")),
        ("/{x:a|b}/", False, ["Disallow: /", "Allow: /b/index.html"], ("widened", "/b/")),
        ("/book/{id}", True, ["Disallow: /book/9*"], None),
    ],
)
def test_a_typed_surface_drifts_on_its_witness(template, allowed, rules, expected):
    surface = Surface("s", template, allowed)
    drift, is_proven = examine(Registry([surface]), surface, SITE, group_of(*rules))
    assert (drift and (drift.kind, drift.url.removeprefix(SITE))) == expected
    assert is_proven


@pytest.mark.parametrize(
    ("template", "example", "expected"),
    [
        ("/book/{id}", None, ["/book/9", "/book/.pdf", "/book/caf%C3%A9"]),
        ("/book/{id}", {"id": 42}, ["/book/9"]),
        ("/book/{id:int}", None, ["/book/9"]),
        ("/book/1", None, []),
    ],
)
def test_a_gap_has_overlaps_and_is_an_int_if_its_example_is(template, example, expected):
    surface = Surface("s", template, example=example)
    group = group_of("Disallow: /book/9*", "Disallow: /*.pdf$", "Disallow: /book/café")
    overlaps = overlaps_of(Registry([surface]), surface, SITE, group)
    assert [url.removeprefix(SITE) for url in overlaps.urls.values()] == expected
    assert overlaps.is_complete
    assert [rule.line for rule in overlaps.rules] == [2, 3, 4][: len(expected)]


def test_a_change_names_the_surfaces_that_it_turned():
    surfaces = Registry(
        [Surface("book", "/book/{id:int}"), Surface("list", "/list"), Surface("a", "/a")]
    )
    before, after = group_of("Disallow: /list"), group_of("Disallow: /book/9*")
    assert turned(surfaces, SITE, before, after) == {
        "book": SITE + "/book/9",
        "list": SITE + "/list",
    }


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_that_blows_the_search_up_is_not_proven_and_never_fine(name, tmp_path):
    surface = Surface("s", "/book/{id:int}")
    drift, is_proven = examine(Registry([surface]), surface, SITE, Group(HOSTILE[name], "bot"))
    assert drift is None
    assert not is_proven
    (tmp_path / "robots.txt").write_bytes(HOSTILE[name])
    with pytest.raises(AssertionError, match="too intricate to check every URL that surface 's'"):
        assert_surfaces_agree([surface], tmp_path / "robots.txt", "bot")


def test_a_name_in_two_gaps_gets_no_false_witness():
    surface = Surface("s", "/{n:int}/{n:int}")
    group = group_of("Disallow: /2/3$")
    drift, is_proven = examine(Registry([surface]), surface, SITE, group)
    assert drift is None
    assert not is_proven


@pytest.mark.parametrize("template", TEMPLATES)
def test_accept_hides_its_own_rules_and_no_others(template):
    dice, outcomes = random.Random(template), set()
    urls = [SITE + path for path in all_built(template)]
    for _ in range(40):
        lines = [random_rule(dice) for _ in range(dice.randint(2, 6))]
        group, allowed = group_of(*lines), dice.random() < 0.7
        against = [line for line in lines if line.startswith("Allow") != allowed]
        accept = dice.sample(against, dice.randint(0, len(against)))
        surface = Surface("s", template, allowed, accept=accept)
        found = search_of(Registry([surface]), SITE, surface).first_witness(group)
        assert found.is_complete, (lines, accept)
        outcomes.add(bool(found.targets))
        for target in found.targets:
            rule = group.deciding_rule(SITE + target)
            assert group.allows(SITE + target) != allowed
            assert rule is None or rule.text not in accept
        if found.targets:
            continue
        # Where two rules tie, either may be named, so ask whether an accepted one matches.
        accepted = group_of(*(line.replace("Allow", "Disallow") for line in accept))
        for url in urls:
            assert group.allows(url) == allowed or not accepted.allows(url), (lines, accept, url)
    assert outcomes == {True, False}


DRAFT = "Disallow: /*draft"
NO_TRAINING = "Content-Signal: /post/9 search=yes, ai-train=no"


@pytest.mark.parametrize(
    ("rules", "accept", "reported"),
    [
        ([DRAFT], [], DRAFT),
        ([DRAFT], [DRAFT], None),
        ([DRAFT], ["  disallow :/*draft   # seen in May\r\n"], None),
        (["DISALLOW:\t/*draft # unpublished"], [DRAFT], None),
        (["Disallow: /*%64raft"], [DRAFT], None),
        ([DRAFT], ["Disallow: /*Draft"], DRAFT),
        ([], [DRAFT], None),
        ([DRAFT, "Disallow: /post/9"], [DRAFT], "Disallow: /post/9"),
        ([DRAFT, "Disallow: /*draft-old"], [DRAFT], "Disallow: /*draft-old"),
        ([DRAFT, "Disallow: /*dr"], [DRAFT], "Disallow: /*dr"),
        ([NO_TRAINING], [], NO_TRAINING),
        ([NO_TRAINING], ["content-signal:/post/9  AI-Train=no,search=yes"], None),
        ([NO_TRAINING], ["Content-Signal: search=yes, ai-train=no"], NO_TRAINING),
        ([NO_TRAINING, "Disallow: /post/9"], ["Disallow: /post/9"], NO_TRAINING),
        ([NO_TRAINING, "Disallow: /post/9"], [NO_TRAINING], "Disallow: /post/9"),
        (["User-agent: CCBot", DRAFT], [DRAFT], None),
    ],
)
def test_which_rule_is_reported_beside_the_accepted(rules, accept, reported):
    surface = Surface("post", "/post/{name:slug}", accept=accept)
    body = "\n".join(["User-agent: *", "Disallow: /private", *rules]).encode()
    policy = UsagePolicy(frozenset({Purpose("ai-train")}), frozenset({"ccbot"}))
    drift, is_proven = examine(
        Registry([surface]), surface, SITE, Group(body, "bot", Reservations(policy))
    )
    assert (drift and drift.rule.text) == reported
    assert is_proven


def test_accept_never_covers_the_example():
    surface = Surface("post", "/post/{name:slug}", example={"name": "draft"}, accept=[DRAFT])
    drift, _ = examine(Registry([surface]), surface, SITE, group_of(DRAFT))
    assert drift.kind == "narrowed"
    assert "The rule is in accept, which never covers the example" in str(drift)


def test_a_disallowed_surface_can_accept_an_exception():
    surface = Surface("s", "/book/{id:int}", allowed=False, accept=["Allow: /book/77$"])
    group = group_of("Disallow: /book", "Allow: /book/77$")
    drift, is_proven = examine(Registry([surface]), surface, SITE, group)
    assert drift is None
    assert is_proven
