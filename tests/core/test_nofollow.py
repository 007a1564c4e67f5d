"""Which links a page closes, and which bodies are sitemaps."""

import gzip

import pytest
from scrapy import Request
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

from scrapy_robots_ttl._markup import is_sitemap
from scrapy_robots_ttl._purposes.nofollow import nofollow_links

SITE = "http://shop.example"
PAGE = SITE + "/books/list"
LINKS = '<a href="/a">A</a> <a href="/b">B</a>'


def closed(html, headers=(), encoding="utf-8"):
    return nofollow_links(html.encode(encoding), PAGE, encoding, headers, "shelfbot")


@pytest.mark.parametrize(
    ("html", "headers", "paths"),
    [
        (LINKS, [], ""),
        (LINKS, ["noindex, NOFOLLOW"], "ab"),
        (LINKS, ["otherbot: nofollow", "none"], "ab"),
        (LINKS, ["otherbot: noindex, nofollow"], ""),
        (LINKS, ["otherbot: noindex, shelfbot: nofollow"], "ab"),
        (LINKS, ["noindex, follow, max-image-preview:none"], ""),
        ('<meta name="robots" content="nofollow">' + LINKS, [], "ab"),
        (LINKS + '<META NAME="ShelfBot" CONTENT="NONE">', [], "ab"),
        ('<meta name="otherbot" content="nofollow">' + LINKS, [], ""),
        ('<!-- <meta name="robots" content="nofollow"> -->' + LINKS, [], ""),
        ('<a href="/a" rel="noopener NoFollow ugc"></a><a href="/b" rel="ugc"></a>', [], "a"),
        ('<a href="/a" rel="ugc,nofollow"></a><a href="/b" rel="nofollowed"></a>', [], "a"),
        ('<a href="/a" rel="nofollow"></a><a href="../a#top"></a>', [], ""),
        ('<a href="/a" rel="nofollow"></a><link rel="next" href="/a">', [], ""),
        ('<a href="/a" rel="nofollow"></a><link rel="prefetch" href="/a">', [], "a"),
        ('<area href="/a"><link rel="next" href="/b"><img src="/c">', ["nofollow"], "ab"),
        ('<a href="http://["></a><a href="mailto:a@b"></a><a href="/b"></a>', ["none"], "b"),
        ("", ["nofollow"], ""),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_links_that_are_not_to_be_followed(html, headers, paths, encoding):
    links = closed(html, headers, encoding)
    assert "".join(path for path in "abc" if f"{SITE}/{path}" in links) == paths
    assert len(links) == len(paths)


def test_a_page_can_be_requested_again_although_it_links_to_itself():
    assert PAGE not in closed('<a href="#top"></a><a href=""></a>', ["nofollow"])


@pytest.mark.parametrize("url", ["/a?x=2", "/a", "/A?x=1", "/a/?x=1", "/a%3Fx=1", ":81/a?x=1"])
def test_another_url_is_not_taken_for_a_link(url):
    assert SITE + url not in closed('<a href="/a?x=1"></a>', ["nofollow"])


@pytest.mark.parametrize(
    "href",
    [
        "next",
        "\n  ../a b?q=c d  ",
        "/a?z=1&amp;b=&amp;c#part",
        "?page=2",
        "/café?q=é",
        "/%7ejoe/%e9?q=%2f+|[1]",
        "//Other.Example:80",
        "https://bücher.example/a;b=1",
    ],
)
@pytest.mark.parametrize("base", ["", '<base href="/shelf/">'])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_link_is_recognised_however_scrapy_makes_a_request_of_it(href, base, encoding):
    html = f'{base}<a rel="nofollow" href="{href}">Link</a>'
    response = HtmlResponse(PAGE, body=html, encoding=encoding)
    anchor = response.css("a")[0]
    requests = [
        response.follow(anchor),
        Request(response.urljoin(anchor.attrib["href"].strip())),
        Request(LinkExtractor().extract_links(response)[0].url),
        Request(LinkExtractor(canonicalize=True).extract_links(response)[0].url),
    ]
    links = closed(html, encoding=encoding)
    assert [request.url for request in requests if request.url not in links] == []


URLSET = '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"></urlset>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (URLSET, True),
        ('\ufeff\n<?xml version="1.0"?><?xml-stylesheet href="a.xsl"?><!-- > -->' + URLSET, True),
        ("<sitemapindex><sitemap><loc>http://a.example/s.xml</loc></sitemap></sitemapindex>", True),
        ('<sm:urlset xmlns:sm="http://www.sitemaps.org/schemas/sitemap/0.9"/>', True),
        ("\ufeffhttp://a.example/1\r\n\r\nhttps://a.example/2", True),
        ("".join(f"https://a.example/{n}\n" for n in range(5000)), True),
        ("", False),
        ("<html><body><urlset></urlset></body></html>", False),
        ("<!-- <urlset> --><rss/>", False),
        ("http://a.example/1 is a fine page", False),
        ("http://a.example/1\nA line of text", False),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_what_counts_as_a_sitemap(text, expected, pack):
    assert is_sitemap(pack(text.encode())) is expected


def test_only_the_start_of_an_archive_is_inflated():
    damaged_at_the_end = gzip.compress(URLSET.encode() + b" " * 100_000)[:-8] + bytes(8)
    assert is_sitemap(damaged_at_the_end)
    assert not is_sitemap(b"\x1f\x8bnot an archive")
