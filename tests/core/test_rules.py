from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from protego import Protego

from scrapy_robots_ttl import RobotsTxt, Rule
from scrapy_robots_ttl._origin import host_of, origin_of
from scrapy_robots_ttl._robotstxt.agent import product_token
from scrapy_robots_ttl._robotstxt.change import compare
from scrapy_robots_ttl._robotstxt.groups import Group

CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36"  # noqa: E501


def file(text):
    return text.replace(" | ", "\n").encode()


@pytest.mark.parametrize(
    ("rules", "path", "allowed", "line"),
    [
        # RFC 9309
        ("Disallow: /a", "/b", True, None),
        ("Disallow: /a | Allow: /a/b", "/a/b/c", True, 3),
        ("Allow: /a | Disallow: /a/b", "/a/b/c", False, 3),
        ("Disallow: /a | Allow: /a", "/a", True, 3),
        ("Disallow: /a | Disallow: /a/b | Disallow: /", "/a/b", False, 3),
        ("Disallow: /*?sort=", "/a?sort=up", False, 2),
        ("Disallow: /*.pdf$", "/a.pdf?x", True, None),
        ("Disallow: /caf%c3%a9", "/café", False, 2),
        ("Disallow:", "/a", True, None),
        ("Disallow: /", "/robots.txt", True, None),
        ("Disallow: /%E7%E0%EA%F0/ | Allow: /%EE%F2%EA%F0/", "/%e7%e0%ea%f0/a", False, 2),
        ("Disallow: /%E7%E0%EA%F0/", "/%EE%F2%EA%F0/a", True, None),
        ("Disallow: /%E7", "/%EF%BF%BD", True, None),
        ("Disallow: /search | Allow: /*?p=", "/search?p=1", False, 2),
        ("Allow: /search | Disallow: /*?p=", "/search?p=1", True, 2),
        ("Disallow: /abcd | Allow: /*,;", "/abcd,;", False, 2),
        ("Disallow: /ab$ | Allow: /*$", "/ab$", False, 2),
        ("Disallow: /~joe/ | Allow: /%7Ejoe", "/~joe/a", False, 2),
        ("Disallow: /%C3%BC | Allow: /ü", "/ü", True, 3),
        ("Disallow: /a%2Ab", "/a*b", False, 2),
        ("Disallow: /a%2Ab", "/axb", True, None),
        ("Disallow: /ab*b$", "/ab", True, None),
        # Our own choices
        ("Disallow: /a | Disallow: /a", "/a", False, 2),
        ("Dissalow /a", "/a", False, 2),
        ("Disallow: /a", "/b/../a", False, 2),
        ("Disallow: /a/", "/b/%2E%2e/a/.", False, 2),
        ("Disallow: /a | Disallow: /b\x0bAllow: /a", "/a", False, 2),
        ("Disallow: /*2F", "/a%2Fb", False, 2),
        ("Disallow: / | Allow: /a/index.html", "/a/", True, 3),
    ],
)
def test_the_verdict_and_its_line(rules, path, allowed, line):
    verdict = RobotsTxt(file("User-agent: * | " + rules)).check("http://a.example" + path, "bot")
    assert verdict.allowed is allowed
    assert bool(verdict) is allowed
    assert (verdict.rule and verdict.rule.line) == line


def test_octets_that_are_not_utf_8_match_their_escapes():
    robots = RobotsTxt("User-agent: *\nDisallow: /закр/\nAllow: /откр/".encode("cp1251"))
    assert robots.check("/%E7%E0%EA%F0/a", "bot").rule == Rule(2, "Disallow: /%E7%E0%EA%F0/", False)
    assert robots.check("/%EE%F2%EA%F0/a", "bot").rule.line == 3
    assert robots.check("/%E0%E0%E0%E0/a", "bot").rule is None


@pytest.mark.parametrize(
    "cdn_lines", ["User-agent: x\nAllow: /\n", "User-agent: x\nAllow: / # end"]
)
@pytest.mark.parametrize("start", ["\ufeff", "\ufeff\ufeff"])
def test_a_group_may_begin_with_a_byte_order_mark_in_mid_file(cdn_lines, start):
    robots = RobotsTxt(f"{cdn_lines}{start}User-agent: *\nDisallow: /a".encode())
    assert robots.check("/a", "bot").rule == Rule(4, "Disallow: /a", allow=False)
    assert robots.check("/a", "x").allowed


def test_a_rule_is_as_the_site_wrote_it_less_the_comment():
    rule = RobotsTxt(b"\r\nuser-agent: *\r\r  DISALLOW :/a  # why").check("/a", "bot").rule
    assert rule == Rule(4, "DISALLOW :/a", allow=False)


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("User-agent: acme | Disallow: /a | User-agent: * | Disallow: /b", "b"),
        ("User-agent: ACMEBOT/1.0 | Disallow: /a | User-agent: * | Disallow: /b", "a"),
        ("User-agent: acmebot2 | Disallow: /a", ""),
        ("User-agent: acmebot | Disallow: /a | User-agent: acmebot | Disallow: /b", "ab"),
        ("User-agent: acmebot | Crawl-delay: 1 | Odd: x | User-agent: x | Disallow: /a", "a"),
        ("User-agent: acmebot | Disallow: | User-agent: * | Disallow: /a", ""),
        ("Disallow: /a | User agent: * | Disallow: /b", "b"),
    ],
)
def test_the_group_is_chosen_by_whole_token(text, refused):
    robots = RobotsTxt(file(text))
    assert "".join(p for p in "ab" if not robots.check(f"/{p}", "AcmeBot/1.0")) == refused


@pytest.mark.parametrize(
    ("user_agent", "token"),
    [
        ("acme/1 (+https://scrapy.org)", "acme"),
        ("MJ12bot", "mj12bot"),
        ("Mozilla/5.0 (compatible; acmebot/2.1)", "acmebot"),
        ("Mozilla/5.0 (KHTML, like Gecko; compatible; Acme/1; +https://a.example/bot)", "acme"),
        ("Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; acmebot/1.0)", "acmebot"),
        (CHROME + " acmebot/1.0", "acmebot"),
        (CHROME + " acme/1.0 (+https://a.example/bot)", "acme"),
        (CHROME, "*"),
        (CHROME + " Edg/120.0", "*"),
        ("Mozilla/5.0 (Android 14; CUBOT X30; rv:121.0) Gecko/121.0 Firefox/121.0", "*"),
        ("Mozilla/5.0 (Windows NT 10.0; Trident/7.0; rv:11.0) like Gecko", "*"),
        ("", "*"),
    ],
)
def test_the_product_token(user_agent, token):
    assert product_token(user_agent) == token


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [
        ("Crawl-delay: 10", 10),
        ("crawl delay 0,5", 0.5),
        ("Crawl-delay: 5 seconds", 5),
        ("Crawl-delay: 200ms", 0.2),
        ("Crawl-delay: 500 milliseconds", 0.5),
        ("Crawl-delay: 2 Minutes", 120),
        ("Crawl-delay: 1 hr", 3600),
        ("Crawl-delay: 1,000 ms", 1),
        ("Crawl-delay: 10 max", 10),
        ("Crawl-delay: 10 Disallow: /private", 10),
        ("Crawl-delay: 10 Host: example.com", 10),
        ("Request-rate: 1/5 maximum", 5),
        ("Request-rate: 1/500 msec", 0.5),
        ("Crawl-delay: 1 | Request-rate: 2/1m 0800-1300 | Crawl-delay: 2", 30),
        ("Crawl-delay: -1 | Crawl-delay: nan | Request-rate: 0/5", 0),
        ("Crawl-delay: 1e999", 1e100),
        ("Request-rate: 1e-320/1e99", 1e100),
        ("Crawl-delay: 1 | User-agent: other | Crawl-delay: 2", 1),
        ("Disallow: | User-agent: other | Crawl-delay: 2", 0),
    ],
)
def test_the_delay(lines, seconds):
    assert Group(file("User-agent: * | " + lines), "bot").delay == seconds


@pytest.mark.parametrize(
    ("text", "delays"),
    [
        ("UA: a | Crawl-delay: 1 |  | UA: b | Crawl-delay: 600", {"a": 1, "b": 600}),
        ("UA: a | Request-rate: 1/2 | UA: b | Request-rate: 1/9", {"a": 2, "b": 9}),
        ("UA: a | Crawl-delay: 5 | UA: b | Disallow: /x", {"a": 5, "b": 0}),
        ("UA: a |  | UA: b | Crawl-delay: 5", {"a": 5, "b": 5}),
        ("UA: a | UA: b | Disallow: /x |  | Crawl-delay: 5", {"a": 5, "b": 5}),
        ("UA: a | Crawl-delay: 1 | UA: b | Disallow: /x | Crawl-delay: 5", {"a": 1, "b": 5}),
        ("UA: a | Crawl-delay: | UA: b | Crawl-delay: 5", {"a": 0, "b": 5}),
        ("UA: a | Content-Signal: search=yes | UA: b | Crawl-delay: 5", {"a": 0, "b": 5}),
        ("UA: a | Sitemap: http://a.example/s | UA: b | Crawl-delay: 5", {"a": 5, "b": 5}),
        ("UA: a | Crawl-delay: 1 | UA: a | Crawl-delay: 5", {"a": 5, "b": 0}),
        ("Crawl-delay: 5 | UA: a | Disallow: /x", {"a": 0, "b": 0}),
    ],
)
def test_a_delay_belongs_to_the_agents_named_directly_above_it(text, delays):
    body = file(text.replace("UA:", "User-agent:"))
    assert {agent: Group(body, agent).delay for agent in delays} == delays


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        ("License: /all | License: /more | UA: bot | Allow: /", ["/all", "/more"]),
        ("License: /all | UA: bot | Allow: / | License: /own | License: /too", ["/own", "/too"]),
        ("License: /all | UA: bot | # ours | License: /own", ["/own"]),
        ("License: /all | UA: * | License: /star | Allow: /", ["/star"]),
        ("License: /all | UA: * | License: /star | Allow: / | UA: bot | Allow: /", ["/all"]),
        ("UA: bot | License: /own | UA: x | License: /theirs", ["/own"]),
        ("UA: x | Allow: / |  | License: /theirs", []),
        ("License: /all | UA: bot | Allow: / |  | # ours | License: /own", ["/own"]),
        ("UA: * | Allow: / |  | Sitemap: /s | License: HTTPS://a.example", ["HTTPS://a.example"]),
        ("License: /all | License: /all | UA: bot | License: public domain", ["/all"]),
    ],
)
def test_a_group_s_licenses_replace_the_site_s(text, urls):
    assert Group(file(text.replace("UA:", "User-agent:")), "bot").license_urls == urls


@pytest.mark.parametrize(
    ("before", "after", "added", "removed"),
    [
        ("Disallow: /a", "Allow: /a", ["Allow: /a"], ["Disallow: /a"]),
        ("Disallow: /a/b", "Disallow: /a%2Fb", ["Disallow: /a%2Fb"], ["Disallow: /a/b"]),
        ("Disallow: /%E7", "Disallow: /%E8", ["Disallow: /%E8"], ["Disallow: /%E7"]),
        ("Crawl-delay: 1", "Crawl-delay: 2", ["Crawl-delay: 2"], ["Crawl-delay: 1"]),
        ("Allow: /", "Allow: / | Content-Signal: ai-train=no", ["Content-Signal: ai-train=no"], []),
        ("Allow: /", "Allow: / |  | License: /l", ["License: /l"], []),
        ("Allow: /", "Allow: / | User-agent: x | License: /l | Content-Signal: a=no", [], []),
        ("Disallow: /é | Disallow: /é", "disalow:/%C3%a9 | Disallow:", [], []),
        ("Crawl-delay: 2", "Request-rate: 1/2s", [], []),
    ],
)
def test_a_change_is_one_of_meaning(before, after, added, removed):
    change = compare("o", *(Group(file("User-agent: * | " + t), "bot") for t in (before, after)))
    assert (change is None) == (not added)
    if change is not None:
        assert [rule.text for rule in change.added] == added
        assert [rule.text for rule in change.removed] == removed


@pytest.mark.parametrize(
    ("url", "origin", "host"),
    [
        ("HTTP://me:p@ss@Example.COM.:80/a?b@c", "http://example.com", "example.com"),
        ("https://example.com:80?x", "https://example.com:80", "example.com"),
        ("https://bücher.example:443", "https://xn--bcher-kva.example", "xn--bcher-kva.example"),
        ("http://[0:0::1]:8000/", "http://[::1]:8000", "::1"),
    ],
)
def test_origins_are_normalised(url, origin, host):
    assert origin_of(url) == origin
    assert host_of(origin) == host


@pytest.mark.parametrize("url", ["ftp://a/", "http://", "http://a:99999", "http://[", "http://a b"])
def test_some_urls_have_no_origin(url):
    with pytest.raises(ValueError, match=r"http://|not valid"):
        origin_of(url)


@given(
    st.lists(st.tuples(st.booleans(), st.text("ab/*", max_size=4).map("/".__add__)), max_size=8),
    st.text("ab/", max_size=6).map("/".__add__),
)
def test_the_named_rule_is_the_longest_match_and_allow_wins_a_tie(rules, path):
    lines = "".join(f"{'Allow' if allow else 'Disallow'}: {pattern}\n" for allow, pattern in rules)
    matches = [
        (len(pattern), allow, -number)
        for number, (allow, pattern) in enumerate(rules, 2)
        if fnmatchcase(path, pattern + "*")
    ]
    _, allowed, line = max(matches, default=(0, True, 0))
    verdict = RobotsTxt(b"User-agent: *\n" + lines.encode()).check(path, "bot")
    assert verdict.allowed is allowed
    assert (verdict.rule.line if verdict.rule else 0) == -line


PIECES = [*"a/*$?=%é", "2F", "20", "%2f", "%25", "%41", "%C3%A9", "index.html"]
ODD_PATHS = st.lists(st.sampled_from(PIECES), max_size=5).map(lambda pieces: "/" + "".join(pieces))


@settings(max_examples=500)
@given(ODD_PATHS, ODD_PATHS, st.booleans())
def test_a_pattern_matches_what_it_matches_for_protego(pattern, end, allow):
    """One rule at a time, since Protego ranks rules by another length than the RFC's."""
    text = f"User-agent: *\nDisallow: {pattern}"
    if allow:
        text = f"User-agent: *\nDisallow: /\nAllow: {pattern}"
    ours, theirs = RobotsTxt(text.encode()), Protego.parse(text)
    filled = pattern.replace("*", end)
    for path in (end, filled, filled + end, filled.rstrip("$"), filled.removesuffix("index.html")):
        url = "http://a.example" + path
        assert ours.check(url, "bot").allowed == theirs.can_fetch(url, "bot"), url


@pytest.mark.parametrize(
    "page",
    [
        '<html><head></head><body><pre style="x">User-agent: *\nDisallow: /a?b&amp;c</pre></body>',
        "<html><body><pre>Welcome\nUser-agent: *\nDisallow: /a?b&amp;c\n</pre></body></html>",
        "<pre>User-agent: *&lt;br&gt;Disallow: /a?b&amp;c&lt;br&gt;</pre>",
        "<!DOCTYPE html><title>Rules</title><p># Hello</p><p>User-agent: *</p><p>Disallow: /a?b&c",
        "<html><body>User-agent: *<BR>Disallow: /a?b&amp;c<br></body><script>x</script></html>",
        "User-agent: *<br />\r\nDisallow: /a?b&amp;c<br />\r\n",
        "User-agent: *<br>Disallow: /a?b&c<br>",
        "# robots.txt<br />User-agent: *<br />Disallow: /a?b&c<br />",
        "<!-- cached -->\nUser-agent: *\n# for a<b\nDisallow: /a?b&c\n",
        "<pre>User-agent: *\n# for a<b\nDisallow: /a?b&c\n</pre>",
        "<script>f(navigator.userAgent)</script><pre>User-agent: *\nDisallow: /a?b&amp;c</pre>",
        "<b>Warning</b>: headers already sent\nUser-agent: *\nDisallow: /a?b&c\n",
        "# a <br> in a comment\nUser-agent: *\nDisallow: /a?b&c\nDisallow: /<script>\n",
    ],
)
def test_the_rules_are_those_that_a_page_shows(page):
    robots = RobotsTxt(page.encode())
    assert robots.check("/a?b&c", "bot").rule.text == "Disallow: /a?b&c"
    assert robots.check("/a?b", "bot").allowed


@pytest.mark.parametrize("start", ["<!-- cached -->\n", "<html><body><pre>"])
def test_a_parameter_is_not_taken_for_an_entity(start):
    robots = RobotsTxt(f"{start}User-agent: *\nDisallow: /*&currency=\n".encode())
    assert not robots.check("/a?x=1&currency=EUR", "bot").allowed


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("/%E3%81", "/%E3%81%82", True),
        ("/*%E7", "/%E8", False),
        ("/*a*~_~", "/~_~a%20", False),
        ("/*_*a", "/%20a_", False),
        ("/a\x0bb", "/a%0Bb", True),
        ("/a\x1cb", "/ab", False),
        ("/robots", "/robots%2Etxt", True),
        ("//a/b$", "//a/b", True),
    ],
)
def test_protego_compares_the_octets_as_they_are(pattern, path, matches):
    group = Group(f"User-agent: *\nDisallow: {pattern}".encode(), "bot")
    assert group.allows("http://a.example" + path) is not matches


def test_the_strongest_of_many_rules_that_could_match_decides():
    rules = [f"Disallow: /{'*a' * count}" for count in range(1, 100)]
    group = Group("\n".join(["User-agent: *", *rules, "Allow: /*b" + "*" * 99]).encode(), "bot")
    assert group.rule_for("/" + "a" * 40).line == 41
    assert group.allows("/b" + "a" * 40)
    assert not group.allows("/b" + "a" * 60)
