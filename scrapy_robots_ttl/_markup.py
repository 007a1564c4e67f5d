"""What kind of document a body is, by its start. A sitemap lists links, and is no page."""

import codecs
import re
import zlib

from ._text import decoded

#: Only this much of a body is inflated and looked at.
_START_BYTES = 16 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_URL = re.compile(r"https?://\S+", re.IGNORECASE)
_SITEMAP_ROOTS = ("urlset", "sitemapindex")
_FEED_ROOTS = ("rss", "feed", "rdf")
#: The XML declaration, processing instructions, comments and doctype, then the first tag's name.
_ROOT_ELEMENT = re.compile(
    rb"(?:\xef\xbb\xbf|\s|<\?[^>]*>|<!--(?:(?!-->).)*-->|<!(?!--)[^>]*>)*<(?:[\w.-]+:)?([\w.-]+)",
    re.DOTALL,
)


def root_element(body: bytes) -> str:
    """The name of the first element, in lower case and without a prefix; empty if not markup."""
    found = _ROOT_ELEMENT.match(ascii_compatible(body[:_START_BYTES]))
    if found is None:
        return ""
    return found[1].decode().lower()


def ascii_compatible(markup: bytes) -> bytes:
    """UTF-16 as UTF-8, and anything else unchanged, so that ASCII words can be searched for."""
    if markup.startswith((codecs.BOM_UTF16_BE, b"\0")):
        return markup.decode("utf-16-be", "replace").encode()
    if markup.startswith(codecs.BOM_UTF16_LE) or markup[1:2] == b"\0":
        return markup.decode("utf-16-le", "replace").encode()
    return markup


def is_sitemap(body: bytes, *, or_feed: bool = False) -> bool:
    """Whether *body* is an XML sitemap, a sitemap index or a text sitemap, plain or gzipped.

    RSS and Atom count with *or_feed*, which is for a URL that robots.txt names as a sitemap.
    """
    start = body[:_START_BYTES]
    if body.startswith(_GZIP_MAGIC):
        try:
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _START_BYTES)
        except zlib.error:
            return False
    roots = _SITEMAP_ROOTS + _FEED_ROOTS if or_feed else _SITEMAP_ROOTS
    return root_element(start) in roots or _is_list_of_urls(start)


def _is_list_of_urls(start: bytes) -> bool:
    lines = decoded(start).split("\n")
    if len(start) == _START_BYTES:
        lines.pop()  # it may have been cut
    urls = [line.strip() for line in lines if line.strip()]
    return bool(urls) and all(map(_URL.fullmatch, urls))
