"""The vectors of each signal. "yes" and "unknown" both let a request go, so both are False here."""

import pytest

from scrapy_robots_ttl._markup import root_element
from scrapy_robots_ttl._purposes import page
from scrapy_robots_ttl._purposes.reservations import Reservations
from scrapy_robots_ttl._purposes.tags import Signal, read_tags
from scrapy_robots_ttl._robotstxt.groups import Group
from scrapy_robots_ttl._settings.words import Purpose, UsagePolicy
from scrapy_robots_ttl._surfaces.drift import examine
from scrapy_robots_ttl._surfaces.registry import Registry, Surface

TRAIN, INPUT, SEARCH = "ai-train", "ai-input", "search"
NOW = 1_798_000_000  # in December 2026
TOKEN = "User-agent: __USAGE_AI-training | Disallow: / | Allow: /press/"
BY_KEY = "* | CS: ai-train=no | CS: /blog/ search=yes | CS: /free/ ai-train=yes"
CLOUDFLARE = "* | CS: search=yes,ai-train=no,use=reference"


def spelled(text):
    for short, full in {
        "CU:": "Content-Usage:",
        "CS:": "Content-Signal:",
        "XRT:": "X-Robots-Tag:",
    }.items():
        text = text.replace(short, full)
    return ["User-agent: *" if line == "*" else line for line in text.split(" | ")]


def group(text, purpose, also_obey=()):
    policy = UsagePolicy(frozenset({Purpose(purpose)} if purpose else ()), frozenset(also_obey))
    return Group("\n".join(spelled(text)).encode(), "shelfbot", Reservations(policy))


@pytest.mark.parametrize(
    ("text", "path", "purpose", "is_reserved"),
    [
        ("* | CU: train-ai=n", "/a", TRAIN, True),
        ("* | CU: train-ai=n", "/a", SEARCH, False),
        ("* | CU: train-ai=n | CU: /ok/ train-ai=y", "/ok/x", TRAIN, False),
        ("* | CU: train-ai=n | CU: /ok/ train-ai=y", "/okay", TRAIN, True),
        ("* | CU: /a train-ai=y | CU: /a train-ai=n", "/a", TRAIN, True),
        ("* | CU: /a train-ai=n | CU: /a train-ai=y", "/a", TRAIN, True),
        ("* | CU: train-ai=n, train-ai=y", "/a", TRAIN, False),
        ("* | CU: train-ai=n;x=1, foo=y # note", "/a", TRAIN, True),
        ("* | CU: train-ai=n | CU: /a search=y", "/a", TRAIN, False),
        ("* | CU: train-ai=n | Allow: / | User-agent: shelfbot | Allow: /", "/a", TRAIN, False),
        ("* | CU: ai-use=n", "/a", INPUT, True),
        (TOKEN, "/a", TRAIN, True),
        (TOKEN, "/press/x", TRAIN, False),
        (TOKEN, "/a", SEARCH, False),
        (TOKEN, "/a", INPUT, False),
        ("* | Disallow: / | User-agent: shelfbot | Allow: /", "/a", TRAIN, False),
        (CLOUDFLARE, "/a", SEARCH, False),
        (CLOUDFLARE, "/a", TRAIN, True),
        (CLOUDFLARE, "/a", INPUT, False),
        ("* | Content-Signals: AI-Train = No", "/a", TRAIN, True),
        (BY_KEY, "/blog/x", TRAIN, True),
        (BY_KEY, "/free/x", TRAIN, False),
        ("CS: ai-train=no | User-agent: shelfbot | Allow: /", "/a", TRAIN, True),
        (
            "# ai-train: training or fine-tuning AI models. | # Content-Signal: ai-train=no",
            "/a",
            TRAIN,
            False,
        ),
        ("* | CS: ai-train=yes | CU: train-ai=n", "/a", TRAIN, True),
        ("User-agent: GPTBot | Disallow: /", "/a", TRAIN, False),
        ("* | License: https://example.com/l.xml", "/a", TRAIN, False),
        ("* | CU: /ü train-ai=y | CU: /%C3%BC train-ai=n", "/ü", TRAIN, True),
        ("* | CU: /%c3%bc train-ai=n | CU: /ü train-ai=y", "/%C3%BC", TRAIN, True),
        ("* | CS: /%61 ai-train=yes | CS: /a ai-train=no", "/a", TRAIN, True),
        ("* | CU: train-ai=n | CU: /a/index.html train-ai=y", "/a/", TRAIN, True),
        ("* | CU: train-ai=n | CU: /a/index.html train-ai=y", "/a/index.html", TRAIN, False),
        ("* | CS: ai-train=no | CS: /a/index.html ai-train=yes", "/a/", TRAIN, True),
        ("* | Allow: / | \ufeffCS: ai-train=no", "/a", TRAIN, True),
        ("* | CS: search=yes, use=reference", "/a", TRAIN, True),
        ("* | CS: Use = Immediate", "/a", TRAIN, True),
        ("* | CS: use=immediate", "/a", INPUT, False),
        ("* | CS: use=reference, ai-train=yes", "/a", TRAIN, False),
        ("* | CS: use=full", "/a", TRAIN, False),
        ("* | CS: ai-train=no | CS: /a use=full", "/a", TRAIN, True),
        pytest.param(f"* | CU: {'a=y, ' * 1000}train-ai=n", "/a", TRAIN, True, id="long"),
        # Our own choices.
        ("* | CU: train-ai=y | CU: / train-ai=n", "/a", TRAIN, True),
        ("* | CU: train-ai=n | CU: /a train-ai=", "/a", TRAIN, True),
        ("* | CS: ai-train=no | Allow: / | * | Disallow: /cart", "/a", TRAIN, True),
        ("* | CS: search=yes | User-agent: other | CS: ai-train=no", "/a", TRAIN, False),
        ("User-agent: other | CS: ai-train=no | * | Allow: /", "/a", TRAIN, False),
        ("* | CS: ai-train=no | User-agent: other | CS: /a ai-train=yes", "/a", TRAIN, True),
    ],
)
def test_what_a_robots_txt_reserves(text, path, purpose, is_reserved):
    found = group(text, purpose)
    assert found.allows(path)
    assert found.permits(path) is not is_reserved
    assert (found.reservation_for(path) is not None) is is_reserved
    assert group(text, None).permits(path)
    without_purpose = Group("\n".join(spelled(text)).encode(), "shelfbot")
    assert without_purpose.first_reservation is not None or not is_reserved


@pytest.mark.parametrize(
    "statement",
    ["Train-AI=n", "train-ai=N", 'train-ai="n"', "train-ai=no", "train-ai=n,", "bots=n"],
)
def test_a_malformed_statement_says_nothing_and_is_reported(statement):
    found = group(f"* | CU: {statement} | CS: use=full | CU: /b train-ai=n, foo=y", TRAIN)
    assert found.permits("/a")
    assert [line.number for line in found.malformed] == [2]


def test_a_content_signal_with_no_known_key_is_reported():
    assert len(group("* | CS: ai_train=no | CS: train-ai=no", TRAIN).malformed) == 2


def test_a_yes_does_not_lift_a_disallow():
    found = group("* | Disallow: /a | CU: train-ai=y", TRAIN)
    assert not found.permits("/a")
    assert found.deciding_rule("/a").text == "Disallow: /a"


def test_a_vendor_s_token_is_reported_and_obeyed_only_on_request_and_by_its_own_group():
    text = "User-agent: GPTBot | Disallow: /a | * | Disallow: /b | User-agent: shelfbot | Allow: /"
    assert group(text, TRAIN).notable_agents == ("gptbot",)
    obeying = group(text, TRAIN, ["gptbot", "ccbot"])
    assert obeying.reservation_for("/a").line == 2
    assert obeying.permits("/b")
    assert [line.kind for line in group("License: https://example.com/l.xml", TRAIN).records] == [
        "license"
    ]


@pytest.mark.parametrize(
    ("allowed", "text", "expected"),
    [
        (True, "* | CS: /book/9 ai-train=no", ("partial", "/book/9")),
        (True, "* | CS: /book/9 search=no", None),
        (
            False,
            "* | CS: ai-train=no | CS: /book/7 ai-train=yes | Disallow: /book/7$",
            ("widened", "/book/71"),
        ),
        (False, "* | CS: ai-train=no | CS: /book/7 ai-train=yes | Disallow: /book/7", None),
    ],
)
def test_the_witness_search_takes_reservations_in(allowed, text, expected):
    surface = Surface("book", "/book/{id:int}", allowed)
    drift, is_proven = examine(Registry([surface]), surface, "", group(text, TRAIN))
    assert (drift and (drift.kind, drift.url)) == expected
    assert is_proven


def reading(headers, purpose, html=b"", is_image=False, is_sitemap=False):
    signals = [Signal(*line.split(": ", 1)) for line in spelled(headers) if line]
    signals += read_tags(html).signals
    return page.read(signals, "shelfbot", frozenset({Purpose(purpose)}), NOW, is_image, is_sitemap)


@pytest.mark.parametrize(
    ("headers", "purpose", "is_reserved"),
    [
        ("CU: train-ai=n", TRAIN, True),
        ("CS: ai-train=yes, search=no", SEARCH, True),
        ("tdm-reservation: 1", TRAIN, True),
        ("tdm-reservation: 1", SEARCH, False),
        ("tdm-reservation: true", TRAIN, False),
        ("XRT: otherbot: noindex, nofollow", SEARCH, False),
        ("XRT: otherbot: noindex, nofollow | XRT: NONE", SEARCH, True),
        ("XRT: otherbot: nofollow, ShelfBot: noindex", SEARCH, True),
        ("XRT: noai, max-image-preview:none", TRAIN, True),
        ("XRT: noai, max-image-preview:none", SEARCH, False),
        ("XRT: max-snippet: 20, noai", INPUT, True),
        ("XRT: noimageai", TRAIN, False),
        ("XRT: nofollow; noai", TRAIN, True),
        ('XRT: "noai, noimageai"', TRAIN, True),
        ("XRT: max-snippet:-1 noai", TRAIN, True),
        ("XRT: max-image-size:large, noai", TRAIN, True),
        ("XRT: ai-training: disallow", TRAIN, True),
        ("XRT: unavailable_after: Wed, 03 Dec 2025 13:09:53 GMT", SEARCH, True),
        ("XRT: unavailable_after: 2025-12-03", SEARCH, True),
        ("XRT: unavailable_after: Fri, 03 Dec 2027 13:09:53 GMT", SEARCH, False),
        ("XRT: unavailable_after: Fri, 03 Dec 2027 13:09:53 GMT, noindex", SEARCH, True),
        ("XRT: unavailable_after: soon", SEARCH, False),
        ("XRT: unavailable_after: 25 Jun 2010", SEARCH, True),
        ("XRT: unavailable_after: 25 June 2010, nofollow", SEARCH, True),
        ("XRT: unavailable_after: Friday, June 25, 2010", SEARCH, True),
        ("XRT: unavailable_after: Friday, 25-Jun-10", SEARCH, True),
        ("XRT: unavailable_after: 25 Jun 2030, max-snippet:20", SEARCH, False),
        ("XRT: unavailable_after: June 25, 2030", SEARCH, False),
        ("XRT: otherbot: unavailable_after: 25 Jun 2010", SEARCH, False),
        ("XRT: noml", TRAIN, True),
        ("XRT: noml", INPUT, True),
        ("XRT: noml", SEARCH, False),
        ("XRT: noimageindex", SEARCH, False),
        ("tdm-reservation: 1, 1", TRAIN, True),
        ("tdm-reservation: 0, 0", TRAIN, False),
        ("tdm-reservation: 1, 0", TRAIN, True),
        ("tdm-reservation: 1 | tdm-reservation: 0", TRAIN, True),
    ],
)
def test_what_headers_reserve(headers, purpose, is_reserved):
    assert (reading(headers, purpose).noes != []) is is_reserved


NOAI = '<meta name="robots" content="noai">'


@pytest.mark.parametrize(
    ("html", "is_reserved"),
    [
        (f"<html><head>{NOAI}</head>", True),
        ("<META CONTENT='index, NoAI' NAME=ShelfBot>", True),
        ('<meta name="tdm-reservation" content="1">', True),
        (f"<head><script>write('</head><body>')</script><!-- <body> -->{NOAI}</head>", True),
        (f"<head><noscript><img src=a></noscript>{NOAI}</head>", True),
        (f'<meta name="description" content="The <head>, <title> and <body> tags">{NOAI}', True),
        (f"<link title='<p>Put <script> last</p>'>{NOAI}", True),
        (f'<head><script src="a.js"/>{NOAI}</head>', True),
        (f"<head></head>{NOAI}<body>", True),
        ('<meta name="otherbot" content="noai">', False),
        ('<meta name="description" content="noai">', False),
        (f"<head><!-- {NOAI} --></head>", False),
        (f"<head><script>x = '{NOAI}'</script><meta name=a content=none></head>", False),
        (f"<head></head><body><div><p>Text</p>{NOAI}</div></body>", True),
        (f"<html><head></head><body>Text</body></html>{NOAI}", True),
        ('<meta name="robots" content="no&#97;i">', True),
        (f"<body><textarea>{NOAI}</textarea>", False),
        (f"<body><script>push('{NOAI}')</script>", False),
        (f"<body><iframe srcdoc='{NOAI}'></iframe>", False),
        ('<p>Write &lt;meta name="robots" content="noai"&gt;', False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_what_a_page_s_tags_reserve(html, is_reserved, encoding):
    assert (reading("", TRAIN, html.encode(encoding)).noes != []) is is_reserved


def test_a_tag_lifts_the_tdm_header():
    lifted = reading("tdm-reservation: 1", TRAIN, b'<meta name="tdm-reservation" content="0">')
    assert lifted.noes == []


@pytest.mark.parametrize(
    ("label", "purpose", "is_reserved"),
    [("noimageai", TRAIN, True), ("noimageindex", SEARCH, True), ("noimageindex", TRAIN, False)],
)
def test_an_image_has_words_of_its_own(label, purpose, is_reserved):
    found = reading(f"XRT: {label}", purpose, is_image=True)
    assert (found.noes != []) is is_reserved


def test_a_sitemap_is_not_reserved_by_noindex_but_is_by_other_words():
    assert reading("XRT: noindex, follow | XRT: none", SEARCH, is_sitemap=True).noes == []
    assert reading("XRT: noindex, noai", TRAIN, is_sitemap=True).noes != []


@pytest.mark.parametrize(
    "before", [" " * 5_000_000, "<div>" * 3000, "<b>" * 3000 + "</i>" * 3000], ids=range(3)
)
def test_a_tag_is_found_behind_anything(before):
    assert read_tags((before + NOAI).encode()).signals == [Signal("robots", "noai", is_tag=True)]


def test_a_long_header_and_a_long_tag_are_read_to_their_ends():
    words = "index, " * 1000 + "noai"
    assert reading(f"XRT: {words}", TRAIN).noes != []
    tag = f'<meta {"a=b " * 1000} name=robots content="{words}">'
    assert reading("", TRAIN, tag.encode()).noes != []


@pytest.mark.parametrize(
    ("html", "links", "inline"),
    [
        ('<link rel="license" type="application/rsl+xml" href="/l?a&amp;b">', ["/l?a&b"], []),
        ("<LINK HREF=/l TYPE='Application/RSL&#x2B;xml' REL='nofollow License'/>", ["/l"], []),
        ('<link rel="license" href="/rsl">', [], []),
        ('<link rel="preload" type="application/rsl+xml" href="/l">', [], []),
        ('<!-- <link rel="license" type="application/rsl+xml" href="/l"> -->', [], []),
        ('<script type="application/rsl+xml"><rsl>&amp;</rsl></SCRIPT>', [], [b"<rsl>&amp;</rsl>"]),
        ('<script src="/rsl.js"><rsl/></script>', [], []),
    ],
)
def test_the_licences_that_tags_attach(html, links, inline):
    assert read_tags(html.encode())[1:] == (links, inline)


def test_a_page_without_a_restricting_tag_is_not_parsed():
    html = b'<meta name="description" content="Joe&#039;s shop"><p style="display:none">noai'
    assert read_tags(html).signals == []


XHTML = f"""<?xml version="1.0"?><!-- <rss> -->
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "xhtml1-strict.dtd">
<html xmlns="http://www.w3.org/1999/xhtml"><head><title/>{NOAI[:-1]}/></head></html>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_xhtml_page_is_recognised_and_its_tags_are_read(encoding):
    assert root_element(XHTML.encode(encoding)) == "html"
    assert reading("", TRAIN, XHTML.encode(encoding)).noes != []


@pytest.mark.parametrize("body", [b"", b"html", b"<rss><html/></rss>", b"<!-- <html> --><urlset/>"])
def test_other_xml_is_no_xhtml_page(body):
    assert root_element(body) != "html"
