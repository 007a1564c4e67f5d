"""Telling a robots.txt from a web page that was served in its place, such as a bot wall."""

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
from .outcome import Failed, Outcome
from .record import RobotsFile

#: Any tag at the very start, or a common HTML tag that is not inside a robots.txt comment.
_HTML_TAG = re.compile(
    r"\A\s*<[a-z?!]|"
    r"^[^#\n]*<(?:!doctype\s+html|html|head|body|title|meta|script|iframe|form|div|h1|pre|p)[\s/>]",
    re.IGNORECASE | re.MULTILINE,
)
_COMMENT_OR_LINK = re.compile(r"#|(?:sitemap|licen[sc]e)\s*:\s*https?://", re.IGNORECASE)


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


def is_web_page_without_rules(copy: RobotsFile) -> bool:
    """Whether the body is an HTML page that is not a robots.txt wrapped in HTML.

    The Content-Type does not count, since many sites serve a real file as text/html.
    """
    text = decoded(copy.body)
    if not _HTML_TAG.search(text):
        return False
    return not has_rules(copy) and not _shows_only_comments_and_links(text)


def web_page_failure(outcome: Outcome) -> Failed | None:
    """The failure that such a page amounts to, on a site that had rules. None for other answers."""
    if isinstance(outcome, RobotsFile) and outcome.is_file and is_web_page_without_rules(outcome):
        return Failed(f"a web page (HTTP {outcome.status}) came in place of its rules")
    return None


def _is_group_rule(line: Line) -> bool:
    """False for prose that starts like a directive, such as "Allow cookies to continue"."""
    if line.kind in DELAY_KINDS:
        return True
    if line.kind not in RULE_KINDS:
        return False
    return line.value.startswith(("/", "*")) or line.text.endswith(":")


def _shows_only_comments_and_links(html: str) -> bool:
    """True for a file without rules that a browser has wrapped in <pre>."""
    shown = rules_on_page(html) or ""
    lines = [line.strip() for line in shown.split("\n") if line.strip()]
    return bool(lines) and all(_COMMENT_OR_LINK.match(line) for line in lines)
