"""The links that a page asks crawlers not to follow."""

from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, urljoin

import lxml.etree
from w3lib.html import get_base_url, strip_html5_whitespace
from w3lib.url import safe_url_string

from .._markup import ascii_compatible
from .._origin import origin_of, target_of
from .._robotstxt.patterns import spelled
from .page import directives_of
from .tags import Signal, read_tags

#: A <link> with one of these leads to a page. Others load a style sheet, an icon and the like.
_PAGE_RELATIONS = frozenset(["next", "prev", "previous", "alternate", "canonical", "nofollow"])
#: Scrapy looks for <base> in this many characters, and its requests are what we must recognise.
_BASE_WINDOW = 4096
#: What all spellings of a URL share: the origin, the path in one escaping, and the sorted query.
_Address = tuple[str, str, tuple[tuple[str, str], ...]]


class Links(frozenset[object]):
    """A set of URLs. ``request.url in links`` holds however the request was made from the link."""

    def __contains__(self, url: object) -> bool:
        return bool(self) and super().__contains__(_address(str(url)))


def nofollow_links(
    html: bytes, url: str, encoding: str, x_robots_tags: Sequence[str], agent: str
) -> Links:
    """The links of the page at *url* that *agent* should not follow.

    That is all of them if the page says nofollow, in a tag or in one of its X-Robots-Tag header
    lines. Otherwise it is those that appear only with rel="nofollow". The page's own URL is never
    among them, so that a callback can retry it. A page that says neither is not parsed.
    """
    headers = [Signal("X-Robots-Tag", line) for line in x_robots_tags]
    said = (directives_of(one, agent, now=0) or () for one in [*headers, *read_tags(html).signals])
    is_all_nofollow = any("nofollow" in words or "none" in words for words in said)
    if not is_all_nofollow and b"nofollow" not in ascii_compatible(html).lower():
        return Links()

    text = html.decode(encoding, "replace")
    marked, unmarked = _hrefs(text)
    if is_all_nofollow:
        marked, unmarked = marked | unmarked, set()
    if not marked:
        return Links()
    base_url = get_base_url(text[:_BASE_WINDOW], url, encoding)
    addresses = set(_addresses(marked, base_url, encoding))
    addresses.difference_update(_addresses(unmarked, base_url, encoding), [_address(url)])
    return Links(addresses)


def _hrefs(html: str) -> tuple[set[str], set[str]]:
    """Those with rel="nofollow", and those without."""
    marked, unmarked = set(), set()
    parser = lxml.etree.HTMLParser(encoding="utf-8", huge_tree=True)  # as the spider sees them
    page = lxml.etree.fromstring(html.encode(errors="replace"), parser)
    # Not by an XPath union, which takes quadratic time.
    for element in () if page is None else page.getroottree().iter("a", "area", "link"):
        if "href" not in element.attrib:
            continue
        relations = element.get("rel", "").lower().replace(",", " ").split()
        if element.tag == "link" and _PAGE_RELATIONS.isdisjoint(relations):
            continue
        if "nofollow" in relations:
            marked.add(element.get("href"))
        else:
            unmarked.add(element.get("href"))
    return marked, unmarked


def _addresses(hrefs: set[str], base_url: str, encoding: str) -> Iterator[_Address]:
    for href in hrefs:
        try:
            url = urljoin(base_url, strip_html5_whitespace(href))
            # Scrapy's link helpers escape a query in the page's encoding, and Request in UTF-8.
            urls = (
                [url] if url.isascii() else [safe_url_string(url, encoding), safe_url_string(url)]
            )
        except ValueError:
            continue  # no request can be made from it either
        yield from filter(None, map(_address, urls))


def _address(url: str) -> _Address | None:
    """None unless the URL is http or https."""
    try:
        origin = origin_of(url)
    except ValueError:
        return None
    path, _, query = target_of(url).partition("?")
    # As Latin-1, every escaped octet stays distinct.
    parameters = parse_qsl(query, keep_blank_values=True, encoding="latin-1")
    return origin, spelled(path), tuple(sorted(parameters))
