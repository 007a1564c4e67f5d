"""The lines of a robots.txt that we understand, with their numbers."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

import lxml.etree
import lxml.html

from .._text import decoded

RULE_KINDS = ("allow", "disallow")
DELAY_KINDS = ("crawl_delay", "request_rate")
#: Content-Signal and Content-Usage.
SIGNAL_KINDS = ("signal", "usage")

#: Each kind of line, and the ways in which sites spell its name.
_SPELLINGS = {
    "user_agent": "user[-_ ]?agents?",
    "allow": "allow(?:ed)?",
    "disallow": "dis[- ]?s?al?low(?:ed)?|diasllow|disallaw",
    "crawl_delay": "crawl[-_ ]?delay",
    "request_rate": "request[-_ ]?rate",
    "sitemap": "site[-_ ]?maps?",
    "license": "licen[sc]e",
    "signal": "content-signals?",
    "usage": "content-usage",
    "record": "visit[-_ ]?time|noindex",
}
#: It starts at the line feed before its line, which is found much faster than a "^".
_DIRECTIVE = re.compile(
    r"\n[^\S\n]*(?:"
    + "|".join(f"(?P<{kind}>{spelling})" for kind, spelling in _SPELLINGS.items())
    + r")(?:[^\S\n]*:|[^\S\n]+)[^#\n]*",
    re.IGNORECASE,
)
_NAMES_AN_AGENT = re.compile(r"^[^\S\n]*" + _SPELLINGS["user_agent"], re.IGNORECASE | re.MULTILINE)
_BREAK = re.compile(r"</?br\s{0,9}/?>(?:[^\S\n]{0,9}\n)?", re.IGNORECASE)
_AGENT = re.compile(_SPELLINGS["user_agent"], re.IGNORECASE)
#: The name as a directive, which a tag or an entity may follow. Many pages have a script that
#: reads "navigator.userAgent", and that alone is no reason to parse them.
_AGENT_IN_MARKUP = re.compile(_SPELLINGS["user_agent"] + r"(?=[\s:<&])", re.IGNORECASE)
_BLOCK = re.compile(r"<(?:html|body|pre|p|div)\b", re.IGNORECASE)
#: What a parser would read as markup and is none: "&currency=" as an entity, "a<b" as a tag.
_NO_MARKUP = re.compile(r"&(?!#?\w{1,9};)|<(?=[A-Za-z][^<>]{0,999}(?:<|\Z))")
_FIRST_LINE = re.compile(r"^[^\S\n]*[^\s#].*", re.MULTILINE)
_BINARY = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_GZIP_MAGIC = b"\x1f\x8b"
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
#: What the "surrogateescape" error handler makes of octets that are not UTF-8.
_STRAY_OCTETS = re.compile("[\udc80-\udcff]+")
#: No file begins with a rule, and Google's test cases say that a mark before one voids it.
_MARKS_AT_LINE_START = re.compile("^[ \t]*\ufeff+(?!allow|disallow)", re.IGNORECASE | re.MULTILINE)
_MARK_BEFORE_AGENT = re.compile("\ufeff(?=" + _SPELLINGS["user_agent"] + ")", re.IGNORECASE)

_SPELLINGS_OF_UNITS = {
    0.001: "ms msec msecs millisec millisecs millis millisecond milliseconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_UNITS = {name: seconds for seconds, names in _SPELLINGS_OF_UNITS.items() for name in names.split()}
_NUMBER = r"\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|\.\d+"
#: The word after the number is its unit only if it is in _UNITS. Otherwise it is in seconds.
_SPAN = rf"(?P<span>{_NUMBER})\s*(?P<unit>[^\W\d]*)"
_CRAWL_DELAY = re.compile(rf"\+?{_SPAN}")
_REQUEST_RATE = re.compile(rf"(?P<requests>{_NUMBER})\s*/\s*{_SPAN}")
#: The comma in "1,000 ms". Any other comma is a decimal point.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=[1-9]),(?=\d{3}\s*(?:ms|mil))")
_MAX_DELAY_LENGTH = 100
#: Keeps numbers finite, so that they can be divided and written as JSON.
_LARGEST = 1e100


class Line(NamedTuple):
    number: int
    #: A key of _SPELLINGS.
    kind: str
    value: str
    #: The whole line, less any comment.
    text: str


def read_lines(body: bytes) -> Iterator[Line]:
    text = "\n" + _without_markup(_text_of(body))
    number, position = 1, 0
    for found in _DIRECTIVE.finditer(text):
        start, end = found.span()
        number += text.count("\n", position, start)
        position = start
        kind = str(found.lastgroup)
        value = text[found.end(kind) : end].strip().removeprefix(":").lstrip()
        yield Line(number, kind, value, found[0].strip())


def seconds_of(line: Line) -> float:
    """The gap that a Crawl-delay or Request-rate line asks for; 0 if it makes no sense."""
    value = _THOUSANDS_SEPARATOR.sub("", line.value[:_MAX_DELAY_LENGTH].lower())
    if line.kind == "crawl_delay":
        delay = _CRAWL_DELAY.match(value)
        if delay is None:
            return 0.0
        return _span(delay)
    rate = _REQUEST_RATE.match(value)
    if rate is None or not _number(rate["requests"]):
        return 0.0
    return min(_span(rate) / _number(rate["requests"]), _LARGEST)


def _span(found: re.Match[str]) -> float:
    return _number(found["span"]) * _UNITS.get(found["unit"], 1)


def _number(text: str) -> float:
    return min(float(text.replace(",", ".")), _LARGEST)


def is_text(body: bytes) -> bool:
    """False for an archive or an image. A few stray control characters do not count."""
    if body.startswith(_GZIP_MAGIC):
        return False
    start = decoded(body[:1024])
    if len(_BINARY.findall(start)) <= len(start) / 50:
        return True
    return _NAMES_AN_AGENT.search(decoded(body)) is not None


def _text_of(body: bytes) -> str:
    """Octets that are not UTF-8 become percent escapes, since rules are compared as octets."""
    if body.startswith(_WIDE_MARKS) or _is_utf_8(body):
        return _without_marks(decoded(body))
    # Stripping the mark's octets one by one also removes what a broken mark leaves.
    text = body.lstrip(codecs.BOM_UTF8).decode(errors="surrogateescape")
    escaped = _STRAY_OCTETS.sub(lambda octets: quote(octets[0], errors="surrogateescape"), text)
    return _without_marks(decoded(escaped.encode()))


def _is_utf_8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _without_marks(text: str) -> str:
    """A CDN that puts its own lines first leaves the site's byte-order mark in mid-file."""
    text = text.lstrip("\ufeff\ufffd")
    if "\ufeff" not in text:
        return text
    text = _MARKS_AT_LINE_START.sub("", text)
    return _MARK_BEFORE_AGENT.sub("\n", text)  # the CDN's last line had no line end


def _without_markup(text: str) -> str:
    """The text of a file that a browser has wrapped, or that a site serves as a page."""
    if "<" not in text:
        return text
    agent = _AGENT_IN_MARKUP.search(text)
    if agent is None:
        return text
    if text.lstrip().startswith("<") and _BLOCK.search(text, 0, agent.start()):
        text = rules_on_page(text) or text
    if _ends_lines_with_br(text):
        return _BREAK.sub("\n", text).replace("&amp;", "&")
    return text


def _ends_lines_with_br(text: str) -> bool:
    """False if a <br> only turns up in a comment."""
    if not _BREAK.search(text):
        return False
    if any(_BREAK.search(directive[0]) for directive in _DIRECTIVE.finditer("\n" + text)):
        return True
    return any(_AGENT.match(text, found.end()) for found in _BREAK.finditer(text))


def rules_on_page(html: str) -> str | None:
    """The text that the page shows. None for an ordinary page, even one that quotes some rules."""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    html = _NO_MARKUP.sub(lambda found: f"&#{ord(found[0])};", _BREAK.sub("\n", html))
    page = lxml.etree.fromstring(html.encode(), parser)
    if page is None:
        return None
    body = page.find("body")
    if body is None:
        return None
    lxml.etree.strip_elements(body, "script", "style", with_tail=False)
    for block in body.iter("p", "div", "li"):
        block.tail = "\n" + (block.tail or "").removeprefix("\n")
    text: str = body.text_content().lstrip("\ufeff")
    if body.findtext("pre", "").strip() == text.strip():
        return text
    first_line = _FIRST_LINE.search(text)
    if first_line and _DIRECTIVE.match("\n" + first_line[0]):
        return text
    return None
