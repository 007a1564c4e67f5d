"""``verify`` on the pace. These logs are made up, for exact times; test_audit.py has real ones."""

import gzip
import json

import pytest

from scrapy_robots_ttl._audit.reader import Logs
from scrapy_robots_ttl._audit.verify import Replay
from tests.support.audit_logs import Run
from tests.support.site import RULES, paced

A, B = "https://a.example/", "https://b.example/"
SLOW = {"robots": paced(1), "pace": 1}
OWN = {"pace": 1, "pace_asked_by": "ROBOTS_TTL_MIN_DELAY"}
GROUP = {"pace": 1, "pace_group": "example", "pace_asked_by": "https://c.example"}
IGNORED = {"robots": paced(1), "pace": 0}


def findings(*logs):
    return list(Replay(Logs(list(map(str, logs)))).findings())


@pytest.mark.parametrize(
    ("first", "second", "gap", "in_one_run", "between_runs"),
    [
        pytest.param(SLOW, SLOW, 1, False, False, id="at the pace"),
        pytest.param(SLOW, SLOW, 0.999, False, False, id="cut to the millisecond"),
        pytest.param(SLOW, SLOW, 0.96, True, False, id="two clocks may differ"),
        pytest.param(SLOW, SLOW, 0.94, True, True, id="too soon"),
        pytest.param({}, {}, 0, False, False, id="no pace"),
        pytest.param({}, SLOW, 0.1, False, False, id="a new delay"),
        pytest.param(SLOW, {}, 0.1, False, False, id="a lifted delay"),
        pytest.param({"robots": paced(5), "pace": 5}, SLOW, 0.5, True, True, id="under both"),
        pytest.param(SLOW, {**SLOW, "fate": "cached"}, 0.1, False, False, id="from the cache"),
        pytest.param(SLOW, {**SLOW, "url": A + "private"}, 0.1, False, False, id="refused"),
        pytest.param(SLOW, {**SLOW, "url": B}, 0.1, False, False, id="another host"),
        pytest.param(SLOW, {**SLOW, "url": "http://a.example:81/"}, 0.1, True, True, id="a port"),
        pytest.param(GROUP, {**GROUP, "url": B}, 0.1, True, True, id="one pace group"),
        pytest.param(OWN, OWN, 0.1, True, False, id="the user's own minimum"),
        pytest.param(IGNORED, IGNORED, 0.1, True, True, id="the delay was ignored"),
    ],
)
def test_which_pairs_are_too_fast(tmp_path, first, second, gap, in_one_run, between_runs):
    for other_run, expected in ((None, in_one_run), (Run("run-2"), between_runs)):
        run, log = Run(), tmp_path / "audit.jsonl"
        text = run.request(A, 10, **first)
        log.write_text(text + (other_run or run).request(**{"url": A, **second}, at=10 + gap))
        assert [finding.kind for finding in findings(log)] == ["too_fast"] * expected


@pytest.mark.parametrize(
    ("asked_by", "url", "at", "in_its_run", "in_another_run"),
    [
        pytest.param("Retry-After", A, 9, False, False, id="before it"),
        pytest.param("Retry-After", A, 10, False, False, id="in the same millisecond"),
        pytest.param("Retry-After", A, 10.3, True, False, id="before the news has spread"),
        pytest.param("Retry-After", A, 11, True, True, id="during it"),
        pytest.param("RateLimit", A, 39.9, True, True, id="near its end"),
        pytest.param("Retry-After", A, 39.999, False, False, id="at its end"),
        pytest.param("Retry-After", B, 11, False, False, id="another host"),
        pytest.param("Retry-After", A + "private", 11, False, False, id="refused"),
        pytest.param("HTTP 429", A, 11, True, False, id="of a length that the crawl chose"),
    ],
)
def test_which_requests_break_a_pause(tmp_path, asked_by, url, at, in_its_run, in_another_run):
    for other_run, expected in ((None, in_its_run), (Run("run-2"), in_another_run)):
        run, log = Run(), tmp_path / "audit.jsonl"
        # A later and shorter pause does not end it.
        pauses = run.pause(A, 10, 30, asked_by) + run.pause(A, 10.1, 0.1)
        log.write_text((other_run or run).request(url, at) + pauses)
        assert [finding.kind for finding in findings(log)] == ["in_pause"] * expected


def test_workers_that_each_keep_the_pace_can_break_it_together(project):
    for name, offset in (("one", 0), ("two", 0.25)):
        run = Run(name)
        lines = [run.request(f"{A}{name}/{n}", 2 * n + offset, **SLOW) for n in range(2)]
        (project.path / name).write_text(run.start() + "".join(lines))
    assert findings(project.path / "one") == []
    done = project.run("robots", "verify", "two", "one", "--format", "json")
    first, second = json.loads(done.stdout)["findings"]
    assert first == {
        "log": "two",
        "line": 3,
        "kind": "too_fast",
        "url": A + "two/0",
        "detail": "0.25 s after the request at line 3 of one, where the pace of a.example is 1 s; "
        "these are two runs, which share a pace only through a ROBOTS_TTL_STORE",
    }
    assert second["url"] == A + "two/1"
    assert done.returncode == 1


def test_lines_out_of_order_are_put_in_order(tmp_path):
    one, two, log = Run("one"), Run("two"), tmp_path / "audit.jsonl"
    times = [(one, 0), (two, 2), (one, 1), (two, 4), (one, 3)]
    log.write_text("".join(run.request(A, at, **SLOW) for run, at in times))
    assert findings(log) == []


@pytest.mark.parametrize(
    "given",
    [
        ["whole", "whole"],
        ["whole", "whole.gz"],
        ["older", "whole"],
        ["newer", "whole", "older"],
        ["doubled"],
        ["newer", "older"],
    ],
    ids=" ".join,
)
def test_copies_and_rotated_parts_of_a_log_count_once(tmp_path, given):
    run = Run()
    older = run.start() + run.request(A + "1", 1, **SLOW) + run.request(A + "2", 2, **SLOW)
    newer = run.request(A + "3", 3, **SLOW) + run.request(A + "4", 3.5, **SLOW)
    whole = older + newer
    for name, text in {
        "older": older,
        "newer": newer,
        "whole": whole,
        "doubled": whole * 2,
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "whole.gz").write_bytes(gzip.compress(whole.encode()))
    found = findings(*(tmp_path / name for name in given))
    assert [(finding.kind, finding.url) for finding in found] == [("too_fast", A + "4")]


def test_an_edited_copy_is_not_taken_for_the_original(tmp_path):
    run = Run()
    text = run.start() + run.request(A + "open", 1, RULES)
    (tmp_path / "one").write_text(text)
    (tmp_path / "two").write_text(text.replace("/open", "/private"))
    assert [found.kind for found in findings(tmp_path / "one", tmp_path / "two")] == ["disagrees"]
