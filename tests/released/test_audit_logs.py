"""Audit logs of versions 1 and 2 verify and report. audit-logs/write.py says how they were made."""

import gzip
import json
from pathlib import Path

import pytest

from scrapy_robots_ttl._cli import lists

FOLDER = Path(__file__).with_name("audit-logs")
LOGS = [FOLDER / "version-1.jsonl", FOLDER / "version-2.jsonl"]


def run(project, *args):
    return json.loads(project.run("robots", *args, "--format", "json").stdout)


def test_they_verify_with_the_pace_unknown(project):
    assert run(project, "verify", *LOGS) == {
        "version": 1,
        "findings": [],
        "decisions": 23,
        "files": 5,
        "not_replayed": 0,
        "pace_unknown": 14,
    }


def test_a_verdict_that_has_been_corrected_is_put_down_to_the_earlier_release(project):
    (finding,) = run(project, "verify", FOLDER / "corrected.jsonl")["findings"]
    assert finding["kind"] == "disagrees"
    assert "disallows it (line 2: Disallow: /search); an earlier release wrote" in finding["detail"]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [("Disallow: /wiki/A:B", []), ("Disallow: /made-up", ["disagrees"])],
)
def test_an_old_line_may_name_another_rule_if_the_file_has_it(project, text, kinds):
    named = '"line": 2, "text": "Disallow: /wiki/A%3AB"'
    assert named in LOGS[0].read_text()
    edited = LOGS[0].read_text().replace(named, f'"line": 3, "text": "{text}"')
    (project.path / "log").write_text(edited)
    assert [finding["kind"] for finding in run(project, "verify", "log")["findings"]] == kinds


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_the_report_has_what_they_hold_and_shows_the_rest_as_unknown(project, log):
    (project.path / "log.gz").write_bytes(gzip.compress(log.read_bytes()))
    sites = {site["origin"]: site for site in run(project, "report", "log.gz")["sites"]}
    expected = {
        "sent": 4,
        "pace": 0.2,
        "statuses": {"unknown": 4},
        "user_agents": [],
        "cached": None,
        "too_fast": None,
        "old_decisions": 4,
    }
    assert {key: sites["http://slow.example"][key] for key in expected} == expected
    (change,) = sites["http://changing.example"]["changes"]
    assert [rule["text"] for rule in change["added"]] == ["Disallow: /drafts"]
    page = project.run("robots", "report", log, "--url", "http://slow.example", "--format", "html")
    assert "Whether every request kept the pace is unknown." in page.stdout
    assert "<dt>User-Agent</dt><dd>unknown</dd>" in page.stdout


def test_a_withheld_response_is_no_second_request(project):
    (site,) = run(project, "report", LOGS[1], "--url", "http://reserving.example/tagged")["sites"]
    assert site["sent"] == 1
    assert site["withheld"] == 1
    assert site["refused"] == 0


def test_they_are_read_as_lists_of_urls():
    listed = lists.read(str(LOGS[1]), list, lists.Skipped())
    assert sorted(one for one in listed if "reserving" in one.url) == [
        ("http://reserving.example/essays/1", "recorder", False),
        ("http://reserving.example/tagged", "recorder", True),
    ]
