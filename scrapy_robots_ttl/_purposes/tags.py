"""The tags of a page that may restrict a crawler, wherever in the page they stand.

lxml is not used here: its HTML parser stops under 2,048 unclosed tags, and stray end tags make it
take quadratic time.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._markup import ascii_compatible
from .labels import LABELS

_RSL_TYPE = "application/rsl+xml"

#: A quoted value may hold a ">". Without a bound, the regex would take 100 times a page's memory.
_ATTRIBUTES = rb"""(?:[^>=]+|=\s*"[^"]*"|=\s*'[^']*'|=){0,100000}"""
_ATTRIBUTE = re.compile(r"""([^\s/=]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?""")
_COMMENT_OR_TAG = re.compile(
    rb"<!(?=--).*?(?:--!?>|\Z)|<([a-zA-Z][^\s/>]*)(" + _ATTRIBUTES + rb")>?", re.DOTALL
)
#: What these elements hold is text, up to their end tag.
_END_TAGS = {
    name: re.compile(rb"</" + name + rb"|\Z", re.IGNORECASE)
    for name in (b"script", b"style", b"textarea")
}
_META = re.compile(rb"<meta\b" + _ATTRIBUTES)
_WORDS = ["tdm-reservation", "nofollow", *(x.partition(":")[0] for x in LABELS["robots"])]
#: A letter that is written as an entity could be part of any word.
_ESCAPED_LETTER = r"&#0*(?:6[5-9]|[7-9]\d|1[0-2]\d|x0*[4-7][0-9a-f])(?!\d)"
_MAY_RESTRICT = re.compile("|".join([*_WORDS, _ESCAPED_LETTER]).encode())
_LINK = re.compile(r'<([^<>]*)>((?:[^<"]+|"[^"]*")*)')
_LINK_PARAMETER = re.compile(r';\s*([\w-]+)\s*=\s*("[^"]*"|[^;,\s]*)')


class Signal(NamedTuple):
    """A header, or a meta tag."""

    name: str
    value: str
    is_tag: bool = False

    def __str__(self) -> str:
        if self.is_tag:
            return f'<meta name="{self.name}" content="{self.value}">'
        return f"{self.name}: {self.value}"


class PageTags(NamedTuple):
    #: Empty if no meta tag can restrict anything. Otherwise it may hold harmless ones too.
    signals: list[Signal]
    #: RSL documents: the href of each that is linked, and the text of each that is inline.
    license_links: list[str]
    licenses: list[bytes]


def read_tags(page: bytes) -> PageTags:
    """Of an HTML or XHTML page."""
    page = ascii_compatible(page)
    found = PageTags([], [], [])
    for name, attributes, text in _elements(page, _end_of_candidates(page)):
        if name == b"meta" and "name" in attributes and "content" in attributes:
            found.signals.append(Signal(attributes["name"].strip(), attributes["content"], True))
        elif name == b"link" and _attaches_rsl(attributes) and "href" in attributes:
            found.license_links.append(attributes["href"].strip())
        elif name == b"script" and _has_rsl_type(attributes):
            # The page may be in any encoding, and what RSL's terms say is in ASCII.
            text = text.decode(errors="replace").encode().strip()
            found.licenses.append(text.removeprefix(b"<![CDATA[").removesuffix(b"]]>"))
    return found


def _end_of_candidates(page: bytes) -> int:
    """Where the last text ends that resembles a restricting tag; 0 if there is none.

    Reading every tag costs about as much as a download. So tags are read only this far, to tell
    a real one from one in a comment or a script.
    """
    page = page.lower()
    end, last_meta = page.rfind(b"application/rsl") + 1, page.rfind(b"<meta")
    position = 0
    while position <= last_meta and (meta := _META.search(page, position)):
        position = meta.end()
        if b"name" in meta[0] and _MAY_RESTRICT.search(meta[0]):
            end = max(end, position)
    return end


def licenses_in_link_header(value: str) -> list[str]:
    """The URLs, as written, of the RSL documents that it attaches."""
    urls = []
    for url, parameters in _LINK.findall(value):
        pairs = reversed(_LINK_PARAMETER.findall(parameters))
        if _attaches_rsl({name.lower(): text.strip("\"'") for name, text in pairs}):
            urls.append(url.strip())
    return urls


def _attaches_rsl(link: dict[str, str]) -> bool:
    """*link* is the attributes of a <link>, or the parameters of a link in a Link header."""
    return "license" in link.get("rel", "license").lower().split() and _has_rsl_type(link)


def _attributes_of(text: str) -> dict[str, str]:
    """By lower-case name. Of two with one name the first counts, as in a browser."""
    pairs = reversed(_ATTRIBUTE.findall(text))
    return {name.lower(): html.unescape(value.strip("\"'")) for name, value in pairs}


def _has_rsl_type(attributes: dict[str, str]) -> bool:
    return attributes.get("type", "").strip().lower().startswith(_RSL_TYPE)


def _elements(page: bytes, end: int) -> Iterator[tuple[bytes, dict[str, str], bytes]]:
    """The name, attributes and text of each meta, link and script that starts before *end*."""
    position = 0
    while position < end and (tag := _COMMENT_OR_TAG.search(page, position)):
        name, position = (tag[1] or b"").lower(), tag.end()
        end_tag = _END_TAGS.get(name)
        is_closed = tag[0].endswith(b"/>")  # as XHTML has it
        if end_tag and not is_closed and (closing := end_tag.search(page, position)):
            position = closing.start()
        if name in (b"meta", b"link", b"script"):
            attributes = _attributes_of(tag[2].removesuffix(b"/").decode(errors="replace"))
            yield name, attributes, page[tag.end() : position]
