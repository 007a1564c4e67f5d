"""The meta tags of a page that may restrict a crawler, wherever in the page they stand."""

import re
from typing import Any, NamedTuple

import lxml.etree
import lxml.html

from .._markup import ascii_compatible, root_element
from .._robotstxt.labels import LABELS

#: Tags past this point are not read.
MAX_PAGE_BYTES = 4 * 1024 * 1024

#: A quoted value may hold a ">". The bound allows 100 attributes, and limits the regex's memory.
_META_TAG = re.compile(rb"""<meta\b(?:[^>=]+|=\s?"[^"]*"|=\s?'[^']*'|=){0,200}>?""", re.IGNORECASE)
_RESTRICTIONS = ["tdm-reservation", "nofollow", *(x.partition(":")[0] for x in LABELS["robots"])]
#: A letter that is written as an entity could be part of any word.
_ESCAPED_LETTER = r"&#0*(?:6[5-9]|[7-9]\d|1[0-2]\d|x0*[4-7][0-9a-f])(?!\d)"
_MAY_RESTRICT = re.compile("|".join([*_RESTRICTIONS, _ESCAPED_LETTER]).encode())


class Signal(NamedTuple):
    """A header, or a meta tag."""

    name: str
    value: str
    is_tag: bool = False

    def __str__(self) -> str:
        if self.is_tag:
            return f'<meta name="{self.name}" content="{self.value}">'
        return f"{self.name}: {self.value}"


class MetaTags(NamedTuple):
    #: Empty if no tag can restrict anything. Otherwise it may hold harmless tags too.
    tags: list[Signal]
    #: False if the page is longer than MAX_PAGE_BYTES.
    is_whole: bool


def meta_tags(html: bytes) -> MetaTags:
    """The named meta tags of an HTML or XHTML page.

    Parsing a page costs about as much as downloading it. So a quick scan looks for text that
    resembles a restricting tag, and the page is parsed only as far as the last such text, to
    tell a real tag from one in a comment or a script.
    """
    is_whole = len(html) <= MAX_PAGE_BYTES
    html = ascii_compatible(html[:MAX_PAGE_BYTES])
    end = 0
    for found in _META_TAG.finditer(html):
        if _MAY_RESTRICT.search(found[0].lower()):
            end = found.end()
    if not end:
        return MetaTags([], is_whole)
    elements = select(html[:end], "//meta[@name and @content and not(ancestor::textarea)]")
    tags = [Signal(tag.get("name").strip(), tag.get("content"), is_tag=True) for tag in elements]
    return MetaTags(tags, is_whole)


def is_xhtml(body: bytes) -> bool:
    """Whether a body that was served as XML is a web page, by its root element."""
    return root_element(body) == "html"


def select(html: bytes, xpath: str) -> list[Any]:
    """The lxml elements that *xpath* finds in a page of UTF-8."""
    page = lxml.etree.fromstring(html, lxml.html.HTMLParser(encoding="utf-8", huge_tree=True))
    if page is None:
        return []
    return list(page.xpath(xpath))
