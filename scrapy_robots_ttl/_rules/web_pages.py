"""Telling a robots.txt from a web page that was served in its place."""

import re

from .._robotstxt.lines import (
    DELAY_KINDS,
    RULE_KINDS,
    SIGNAL_KINDS,
    Line,
    read_lines,
    rules_on_page,
)
from .._text import decoded
from .record import RobotsFile

#: Any tag at the very start, or a common HTML tag that is not inside a robots.txt comment.
_HTML_TAG = re.compile(
    r"\A\s*<[a-z?!]|"
    r"^[^#\n]*<(?:!doctype\s+html|html|head|body|title|meta|script|iframe|form|div|h1|pre|p)[\s/>]",
    re.IGNORECASE | re.MULTILINE,
)
#: What a file without rules consists of.
_LINE_OF_A_FILE = re.compile(
    r"#|(?:user-?agent|(?:dis)?allow|site-?map|licen[sc]e|host|clean-param)\s*:", re.IGNORECASE
)


def has_rules(copy: RobotsFile) -> bool:
    """Whether the file tells any crawler what it may fetch, how fast, or for what use."""
    in_group = has_license = False
    for line in read_lines(copy.body):
        if line.kind == "user_agent":
            in_group = True
        elif line.kind == "license":
            has_license = has_license or "://" in line.value
        elif line.kind in SIGNAL_KINDS or (in_group and _is_group_rule(line)):
            return True
    # The scripts on a web page have "License: https://..." lines too.
    return has_license and not _HTML_TAG.search(decoded(copy.body))


def is_robots_file(copy: RobotsFile) -> bool:
    """False for what a site may serve in its place: a login page, a bare 202, "Try again".

    The Content-Type does not count, since many sites serve a real file as text/html.
    """
    if has_rules(copy):
        return True
    text = decoded(copy.body)
    if _HTML_TAG.search(text):  # a browser wraps a file in <pre>
        text = rules_on_page(text) or ""
        if not text.strip():
            return False
    lines = filter(None, map(str.strip, text.splitlines()))
    return copy.status == 200 and all(map(_LINE_OF_A_FILE.match, lines))


def _is_group_rule(line: Line) -> bool:
    """False for prose that starts like a directive, such as "Allow cookies to continue"."""
    if line.kind in DELAY_KINDS:
        return True
    if line.kind not in RULE_KINDS:
        return False
    return line.value.startswith(("/", "*")) or line.text.endswith(":")
