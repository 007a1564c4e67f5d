"""The reference names all that is public, and nothing that is gone."""

import ast
import re
from dataclasses import fields

import pytest

import scrapy_robots_ttl
from scrapy_robots_ttl._cli.exits import Exit
from scrapy_robots_ttl._gate.closing import AUDIT_FAILED, JOB_FAILED, KEPT, SHUT_OUT, UNJUDGED
from scrapy_robots_ttl._gate.decision import Decision, Reason
from scrapy_robots_ttl._gate.report import _STAT_OF
from scrapy_robots_ttl._jobs.equality import DUPLICATES_STAT
from scrapy_robots_ttl._settings.config import PREFIX, SETTINGS
from scrapy_robots_ttl._settings.words import CloseOn
from scrapy_robots_ttl._surfaces.drift import Kind
from tests.support.crawling import SIGNALS
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def column(heading, number=0):
    """The code spans in one column of the tables under a heading of the reference."""
    text = (ROOT / "docs" / "reference.md").read_text()
    section = text.partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = [row.split("|")[number + 1] for row in section.splitlines() if row.startswith("|")]
    return [span for cell in cells for span in re.findall("`(.+?)`", cell)]


def spellings(node):
    """The strings that an argument can be, with <> for the fields of an f-string."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return ["".join(p.value if isinstance(p, ast.Constant) else "<>" for p in parts)]
        case ast.IfExp(body=one, orelse=other):
            return spellings(one) + spellings(other)
    return []


def stats_in_the_source():
    prefixes = {"count": "robots_ttl/", "count_stock": "robotstxt/"}
    found = {f"robots_ttl/{name}" for name in _STAT_OF.values()}
    for path in (ROOT / "scrapy_robots_ttl").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(func=ast.Attribute(attr=method, value=owner), args=[name, *_]) if (
                    method in prefixes and ast.unparse(owner).endswith("channels")
                ):
                    found.update(prefixes[method] + text for text in spellings(name))
    found.remove("robots_ttl/drift/<>")
    return found | {DUPLICATES_STAT} | {f"robots_ttl/drift/{kind}" for kind in Kind}


def test_the_settings_and_their_defaults():
    defaults = map(ast.literal_eval, column("Settings", 1))
    documented = dict(zip(column("Settings"), defaults, strict=True))
    assert documented == {PREFIX + name: default for name, (default, _) in SETTINGS.items()}


def test_the_stats():
    assert {re.sub(r"<\w+>", "<>", name) for name in column("Stats")} == stats_in_the_source()


def test_the_signals():
    assert column("Signals") == SIGNALS


def test_the_exit_codes():
    assert column("Exit codes") == [str(code.value) for code in Exit]


def test_the_finish_reasons():
    assert column("Finish reasons", 1) == [
        *(f"robots_{word}" for word in CloseOn),
        AUDIT_FAILED,
        UNJUDGED,
        JOB_FAILED,
        KEPT,
        SHUT_OUT,
    ]


def test_the_public_names():
    assert sorted(column("Python")) == sorted(scrapy_robots_ttl.__all__)
    assert column("Decision") == [*(field.name for field in fields(Decision)), *Reason]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        headings = re.findall("^#+ (.+)", (page.parent / (path or page.name)).read_text(), re.M)
        slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert anchor in ["", *slugs]
