import copy
import json
import pickle
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
import scrapy
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_robots_ttl import Surface
from scrapy_robots_ttl._origin import origin_of
from scrapy_robots_ttl._surfaces.registry import Registry
from scrapy_robots_ttl.testing import assert_surfaces_agree

SITE = "https://books.example"
TEMPLATES = {
    "book": "/book/{id}",
    "json": "/book/{id}.json",
    "new": "/book/new",
    "slug": "/book/{id}-{slug}",
    "print": "/book/{id}?view=print&page={page}",
    "here": SITE + "/book/{id}",
    "files": "/files/{+path}",
    "file": "/files/{name}",
    "café": "/café/{x}",
    "isbn": "/search?q=isbn:{isbn}",
    "search": "/search?q={q}",
}


def recognised(registry, url):
    surface = registry.match(origin_of(url), url)
    return surface and surface.name


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://other.example/book/7", "book"),
        ("HTTPS://BOOKS.example:443/book/7?utm=1#top", "here"),
        ("/book/7.json", "json"),
        ("/book/new", "new"),
        ("/book/7-caf%C3%A9-a%2Fb", "slug"),
        ("/book/7?x=1&page=2&view=print", "print"),
        ("/book/7?view=screen&page=2", "here"),
        ("/book/7/reviews", None),
        ("/book/", None),
        ("/files/a", "file"),
        ("/files/a/b", "files"),
        ("/caf%c3%a9/1", "café"),
        ("/search?q=isbn%3A12", "isbn"),
        ("/search?q=", "search"),
        ("/search", None),
    ],
)
def test_the_most_specific_template_wins(url, name):
    registry = Registry([Surface(*pair) for pair in TEMPLATES.items()])
    assert recognised(registry, url if "://" in url else SITE + url) == name


@settings(max_examples=600)
@given(
    st.sampled_from(
        ["/a/{x}/{y}", "/{+x}/b/{y}.json", "/{x}-{y}", "/{+x}?k=v&y={y}", "/?y={y}&x={x}"]
    ),
    st.text() | st.text("/.?&#=%@:\\+ 2Fe"),
    st.text() | st.text("/.?&#=%-"),
)
def test_a_built_url_is_recognised_and_no_value_adds_a_host_or_parameter(template, x, y):
    surface = Surface("s", template)
    try:
        built = surface.url(x=x, y=y)
    except ValueError:
        assert not (x and y) or {".", ".."} & {*x.split("/"), y}
        return
    url = scrapy.Request(urljoin(SITE, built)).url
    parts = urlsplit(url)
    assert parts.netloc == "books.example"
    assert parts.fragment == ""
    expected = parse_qsl(urlsplit(template).query)
    assert parse_qsl(parts.query, keep_blank_values=True) == [
        (name, {"{y}": y, "{x}": x}.get(value, value)) for name, value in expected
    ]
    assert recognised(Registry([surface]), url) == "s"


@pytest.mark.parametrize(
    ("template", "url"),
    [("/off/5%{x}", "/off/5%25ad"), ("/?q=%4{x}", "/?q=%254ad"), ("/%20{x}%", "/%20ad%25")],
)
def test_a_lone_percent_sign_in_a_template_makes_no_escape_of_a_value(template, url):
    surface = Surface("s", template)
    assert surface.url(x="ad") == url
    assert recognised(Registry([surface]), SITE + url) == "s"


@given(
    st.lists(st.tuples(st.booleans(), st.text("ab/", min_size=1, max_size=2)), max_size=4),
    st.booleans(),
    st.text("ab/", max_size=12),
)
def test_matching_agrees_with_a_regex(gaps, ends_in_gap, path):
    if gaps and ends_in_gap:
        gaps[-1] = (gaps[-1][0], "")
    template = "/x" + "".join(f"{{{'+' * plus}g{n}}}{text}" for n, (plus, text) in enumerate(gaps))
    regex = "".join((".+" if plus else "[^/]+") + text for plus, text in gaps)
    found = recognised(Registry([Surface("s", template)]), f"{SITE}/x{path}")
    assert bool(found) == bool(re.fullmatch(regex, path))


@pytest.mark.parametrize("gap", ["{{+g{}}}/", "{{g{}}}-"])
def test_a_long_url_that_would_make_a_regex_backtrack_for_ever_is_answered(gap):
    template = "/" + "".join(map(gap.format, range(12))) + "!{last}"
    assert (
        recognised(Registry([Surface("s", template)]), SITE + "/" + f"a{gap[-1]}" * 20_000) is None
    )


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"template": "book/{id}"}, 'must start with "/"'),
        ({"template": "/book/{id"}, r"a gap is written \{name\}"),
        ({"template": "/book/{a}{b}"}, "two gaps need some text"),
        ({"template": "https://{lang}.example/"}, "its host must be plain text"),
        ({"template": "/a?{name}=1"}, "not a parameter's name"),
        ({"template": "/a/*"}, "no wildcard here"),
        ({"template": "/a#top"}, "fragment"),
        ({"example": {"di": 1}}, "example names 'di'"),
        ({"alternative": "nothing"}, "alternative names 'nothing'"),
        ({"allowed": "false"}, "allowed must be true or false"),
        ({"alowed": False}, "unknown key 'alowed'"),
        ({"accept": "Disallow: /x"}, "accept must be a list of rules"),
        ({"accept": {"Disallow": "/x"}}, "accept must be a list of rules"),
        ({"accept": ["/*draft"]}, "accept holds '/\\*draft', which is not one Allow"),
        ({"accept": [4]}, "accept holds 4, which is not one Allow"),
        ({"accept": ["Disallow:"]}, "not one Allow"),
        ({"accept": ["Crawl-delay: 900"]}, "not one Allow"),
        ({"accept": ["Disallow: /a\nDisallow: /b"]}, "not one Allow"),
        ({"accept": ["Allow: /a"]}, "agrees with allowed=True"),
        ({"accept": ["Disallow: /a"], "allowed": False}, "agrees with allowed=False"),
        ({"name": "first"}, "declared twice"),
        ({"name": "a/b"}, "part of stat keys"),
    ],
)
def test_a_bad_declaration_says_which_and_why(declared, words):
    second = {"name": "second", "template": "/book/{id}", **declared}
    with pytest.raises(ValueError, match=f"surface '{second['name']}'.*{words}"):
        Registry([Surface("first", "/"), second])


@pytest.mark.parametrize(
    ("values", "words"),
    [({}, "needs a value"), ({"id": 1, "x": 1}, "names 'x'"), ({"id": None}, "another page")],
)
def test_url_refuses_values_that_do_not_fit(values, words):
    with pytest.raises(ValueError, match=words):
        Surface("book", "/book/{id}").url(**values)


def test_a_surface_can_be_copied_hashed_and_sent_to_another_process():
    surface = Surface("book", "/book/{id}", example={"id": 1}, accept=["Disallow: /book/9"])
    restored = pickle.loads(pickle.dumps(surface))
    assert len({surface, copy.deepcopy(surface), restored}) == 1
    assert restored.url(id=2) == "/book/2"
    assert b"Template" not in pickle.dumps(surface)


def test_the_state_of_an_earlier_release_gives_a_working_surface():
    state = {"name": "book", "template": "/book/{id}", "allowed": False, "example": {"id": 1}}
    surface = Surface.__new__(Surface)
    surface.__setstate__({**state, "alternative": None, "_template": object(), "_other": 1})
    assert surface == Surface("book", "/book/{id}", False, {"id": 1}, None)
    assert surface.url(id=2) == "/book/2"
    assert not hasattr(surface, "_other")


def test_the_accept_that_a_failure_offers_ends_it(tmp_path):
    saved = tmp_path / "robots.txt"
    saved.write_text(
        'User-agent: *\nDisallow: /*old\nDisallow: /*draft\nDisallow: /post/9 # "no"\n'
    )
    declared = {"name": "post", "template": "/post/{name:slug}", "accept": ["disallow: /*old"]}
    with pytest.raises(AssertionError) as caught:
        assert_surfaces_agree([declared], saved, "bot")
    offered = json.loads(re.search(r"accept=(\[.*\])", str(caught.value))[1])
    assert offered == ["disallow: /*old", "Disallow: /*draft", "Disallow: /post/9"]
    assert_surfaces_agree([{**declared, "accept": offered}], saved, "bot")


def test_assert_surfaces_agree_lists_each_drift_and_its_rule(tmp_path):
    saved = tmp_path / "robots.txt"
    saved.write_text("User-agent: ownbot\nDisallow: /a\nAllow: /b\n")

    class Own(scrapy.Spider):
        custom_settings = {"USER_AGENT": "ownbot/1"}
        robots_surfaces = [
            Surface("a", "/a"),
            Surface("b", "/b", allowed=False),
            Surface("c", "/c"),
        ]

    with pytest.raises(AssertionError) as caught:
        assert_surfaces_agree(Own, saved)
    assert str(caught.value).splitlines()[1:] == [
        "  surface 'a' is declared allowed, but robots.txt refuses its example /a, by"
        ' "Disallow: /a" (line 2). Stop requesting this surface, and declare it allowed=False.',
        "  surface 'b' is declared disallowed, but robots.txt allows its example /b, by"
        ' "Allow: /b" (line 3). The crawl refuses this surface until you declare allowed=True.',
    ]
    assert_surfaces_agree([{"name": "a", "template": "/a"}], saved, agent="other")
    with pytest.raises(AssertionError, match="none is declared"):
        assert_surfaces_agree([], saved)


@pytest.mark.parametrize("shop", [SITE, ""], ids=["whole URLs", "bare paths"])
def test_a_saved_file_is_compared_with_its_own_site_s_surfaces_alone(tmp_path, shop):
    saved, cdn = tmp_path / "robots.txt", "https://cdn.example"
    saved.write_text("User-agent: *\nDisallow: /img/\n")

    class Shop(scrapy.Spider):
        start_urls = [SITE + "/"]
        robots_surfaces = [Surface("book", shop + "/book/{id}"), Surface("img", cdn + "/img/{id}")]

    assert_surfaces_agree(Shop, saved)
    assert_surfaces_agree(Shop.robots_surfaces, saved, origin=SITE)
    with pytest.raises(AssertionError, match="surface 'img' is declared allowed"):
        assert_surfaces_agree(Shop, saved, origin=cdn + "/robots.txt")
    with pytest.raises(AssertionError, match="origin="):
        assert_surfaces_agree(Shop.robots_surfaces, saved)
    saved.write_text("User-agent: *\nDisallow: /book/\n")
    with pytest.raises(AssertionError, match="surface 'book' is declared allowed"):
        assert_surfaces_agree(Shop, saved)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/b/12", "int"),
        ("/b/a-12_B", "slug"),
        ("/b/de", "list"),
        ("/b/a.b", "any"),
        ("/b/12-3-fog", "mixed"),
        ("/b?page=2", "query"),
        ("/b?page=", None),
        ("/b?page=x", None),
    ],
)
def test_a_type_narrows_a_gap_and_the_narrowest_wins(path, name):
    templates = {
        "any": "/b/{x}",
        "slug": "/b/{x:slug}",
        "int": "/b/{x:int}",
        "list": "/b/{x:en|de}",
        "mixed": "/b/{x:int}-{y:3|4}-{z:slug}",
        "query": "/b?page={x:int}",
    }
    registry = Registry([Surface(*pair) for pair in templates.items()])
    assert recognised(registry, SITE + path) == name


@pytest.mark.parametrize(
    ("template", "value", "words"),
    [
        ("/{x:int}", -1, "must be digits"),
        ("/{x:slug}", "a b", "must be ASCII letters"),
        ("/?q={x:en|de}", "fr", "must be one of en, de"),
        ("/{x:float}", 1, "int, slug or a list"),
        ("/{+x:int}", 1, "takes no type"),
        ("/{x:int}/{x}", 1, "two types"),
    ],
)
def test_a_wrong_type_or_value_is_refused(template, value, words):
    with pytest.raises(ValueError, match=words):
        Surface("s", template).url(x=value)
