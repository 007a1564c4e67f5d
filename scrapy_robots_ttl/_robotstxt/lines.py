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
_NAMES = "|".join(f"(?P<{kind}>{spelling})" for kind, spelling in _SPELLINGS.items())
#: The start of a line, up to its value. Looking ahead for a letter passes quickly over markup.
_DIRECTIVE = re.compile(rf"\s*(?=[a-z])(?:{_NAMES})(?:\s*:|\s)", re.IGNORECASE)
_NAMES_AN_AGENT = re.compile(r"^[^\S\n]*" + _SPELLINGS["user_agent"], re.IGNORECASE | re.MULTILINE)
_BREAK = re.compile(r"</?br\s{0,9}/?>(?:[^\S\n]{0,9}\n)?", re.IGNORECASE)
_AGENT = re.compile(_SPELLINGS["user_agent"], re.IGNORECASE)
#: The name as a directive, which a tag or an entity may follow. Many pages have a script with
#: "navigator.userAgent" or "{userAgent: x}", and that alone is no reason to parse them.
_AGENT_IN_MARKUP = re.compile(r"user(?<![.,{]user)[-_ ]?agents?(?=[\s:<&])")
_BLOCK = re.compile(r"<(?:html|body|pre|p|div)\b")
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
    for number, written in enumerate(_without_markup(_text_of(body)).split("\n"), 1):
        if found := _DIRECTIVE.match(written):
            text = written.partition("#")[0]
            yield Line(number, str(found.lastgroup), text[found.end() :].strip(), text.strip())


def seconds_of(line: Line) -> float:
    """The gap that a Crawl-delay or Request-rate line asks for; 0 if it makes no sense."""
    value = _THOUSANDS_SEPARATOR.sub("", line.value[:_MAX_DELAY_LENGTH].lower())
    if line.kind == "crawl_delay":
        delay = _CRAWL_DELAY.match(value)
        return _span(delay) if delay else 0.0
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
    if not body.startswith(_WIDE_MARKS):
        try:
            body.decode()
        except UnicodeDecodeError:
            # Stripping the mark's octets one by one also removes what a broken mark leaves.
            text = body.lstrip(codecs.BOM_UTF8).decode(errors="surrogateescape")
            body = _STRAY_OCTETS.sub(lambda x: quote(x[0], errors="surrogateescape"), text).encode()
    text = decoded(body).lstrip("\ufeff\ufffd")
    if "\ufeff" not in text:
        return text
    # A CDN that puts its own lines first leaves the site's byte-order mark in mid-file.
    text = _MARKS_AT_LINE_START.sub("", text)
    return _MARK_BEFORE_AGENT.sub("\n", text)  # the CDN's last line had no line end


def _without_markup(text: str) -> str:
    """The text of a file that a browser has wrapped, or that a site serves as a page."""
    lowered = text.lower() if "<" in text else ""  # a search that ignores case is far slower
    agent = _AGENT_IN_MARKUP.search(lowered)
    if agent is None:
        return text
    if text.lstrip().startswith("<") and _BLOCK.search(lowered, 0, agent.start()):
        text = rules_on_page(text) or text
    if _BREAK.search(text) and _ends_lines_with_br(text):
        return _BREAK.sub("\n", text).replace("&amp;", "&")
    return text


def _ends_lines_with_br(text: str) -> bool:
    """False if a <br> only turns up in a comment."""
    directives = (line.partition("#")[0] for line in text.split("\n") if _DIRECTIVE.match(line))
    if any(map(_BREAK.search, directives)):
        return True
    return any(_AGENT.match(text, found.end()) for found in _BREAK.finditer(text))


def rules_on_page(html: str) -> str | None:
    """The text that the page shows. None for an ordinary page, even one that quotes some rules."""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    html = _NO_MARKUP.sub(lambda found: f"&#{ord(found[0])};", _BREAK.sub("\n", html))
    page = lxml.etree.fromstring(html.encode(), parser)
    body = None if page is None else page.find("body")
    if body is None:
        return None
    lxml.etree.strip_elements(body, "script", "style", with_tail=False)
    for block in body.iter("p", "div", "li"):
        block.tail = "\n" + (block.tail or "").removeprefix("\n")
    text: str = body.text_content().lstrip("\ufeff")
    if body.findtext("pre", "").strip() == text.strip():
        return text
    first_line = _FIRST_LINE.search(text)
    return text if first_line and _DIRECTIVE.match(first_line[0]) else None
