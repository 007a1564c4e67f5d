import gzip
import itertools
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.settings import Settings

from scrapy_robots_ttl._robotstxt.lines import is_text
from scrapy_robots_ttl._rules import policy
from scrapy_robots_ttl._rules.body import Body
from scrapy_robots_ttl._rules.outcome import Denied, Failed, outcome_of
from scrapy_robots_ttl._rules.record import Record, RobotsFile, pack, unpack
from scrapy_robots_ttl._settings.config import read_config
from scrapy_robots_ttl._settings.words import FailurePolicy, HostSettings
from tests.support.encodings import COMPRESS

NOW = 1_800_000_000.0
SETTINGS = HostSettings(3600, FailurePolicy.RFC9309, 0, 0, 0)


def outcome(status, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return outcome_of("http://a/robots.txt", status, named, Body("", 100), None, NOW)


@pytest.mark.parametrize(
    ("header", "seconds", "lifetime"),
    [
        ("", 3600, 3600),
        ("public, Max-Age=120", 3600, 120),
        ("max-age=5", 3600, 60),
        ("no-store", 3600, 60),
        ("no-cache", 10, 10),
        ("max-age=86400", 3600, 3600),
        ('no-cache="a, max-age=70, b"', 3600, 3600),
        ("max-age=soon", 3600, 3600),
    ],
)
def test_cache_control_only_shortens_the_ttl(header, seconds, lifetime):
    record = Record("bot", NOW, outcome(200, cache_control=header))
    settings = HostSettings(seconds, FailurePolicy.RFC9309, 0, 0, 0)
    assert not policy.is_in_date(record, settings, NOW - 1)
    assert policy.is_in_date(record, settings, NOW + lifetime - 1)
    assert not policy.is_in_date(record, settings, NOW + lifetime)


MIDNIGHT, TEN_PAST = "1 Jan 2001 00:00:00 GMT", "1 Jan 2001 00:10:00 GMT"


@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize(
    ("headers", "max_age"),
    [
        ({"cache_control": "max-age=600", "age": "500"}, 100),
        ({"cache_control": "max-age=600", "age": "500, 500"}, 100),
        ({"cache_control": "max-age=600", "age": "900"}, 0),
        ({"cache_control": "max-age=600", "age": "-5"}, 600),
        ({"cache_control": "max-age=900", "expires": TEN_PAST, "date": MIDNIGHT}, 900),
        ({"cache_control": "public", "expires": TEN_PAST, "date": MIDNIGHT}, 600),
        ({"expires": TEN_PAST, "date": MIDNIGHT, "age": "100"}, 500),
        ({"expires": formatdate(NOW + 300, usegmt=True)}, 300),
        ({"expires": TEN_PAST}, 0),
        ({"expires": "-1"}, 0),
        ({"age": "500"}, None),
    ],
)
def test_age_and_expires_count_towards_freshness(status, headers, max_age):
    assert outcome(status, **headers).max_age == max_age


@pytest.mark.parametrize(
    ("headers", "max_age"),
    [
        ({}, 70),
        ({"cache-control": "max-age=600", "age": "100"}, 500),
        ({"expires": TEN_PAST, "date": MIDNIGHT}, 600),
    ],
)
def test_a_304_renews_the_freshness_if_it_states_one(headers, max_age):
    copy = RobotsFile(b"", "http://a/robots.txt", 200, NOW - 100, max_age=70)
    renewed = outcome_of(copy.source, 304, headers, Body("", 100), copy, NOW)
    assert renewed.fetched_at == NOW
    assert renewed.max_age == max_age


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, Denied), (401, Denied), (403, Denied), (407, Failed), (408, Failed), (429, Failed)],
)
def test_which_client_errors_are_failures_to_fetch(status, kind):
    assert outcome(status) == kind(f"HTTP {status}")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry_after": "120"}, 120),
        ({"retry_after": "9" * 500}, 86400),
        ({"retry_after": "1 Jan 2001 00:10:00 GMT", "date": "1 Jan 2001 00:00:00 GMT"}, 600),
        ({"retry_after": "1 Jan 2001 00:10:00 GMT"}, 0),
        ({"retry_after": "-5"}, 0),
    ],
)
def test_retry_after(headers, seconds):
    assert outcome(503, **headers).retry_after == seconds


def test_a_304_that_was_not_asked_for_is_a_failure():
    assert outcome(304) == Failed("HTTP 304")


def test_a_validator_that_is_no_plain_text_is_not_sent_back():
    assert outcome(200, etag="a\r\nX-Injected: 1").etag is None


def test_back_off_doubles_from_a_second_to_five_minutes():
    outage, waits = None, []
    for _ in range(11):
        outage = policy.extend_outage(outage, Failed("x"), NOW)
        waits.append(outage.retry_at - NOW)
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


@pytest.mark.parametrize(
    ("failure", "hold", "tries"),
    [
        (Failed("503"), 60, [0, 1, 3, 7, 15, 31, 60]),
        (Failed("503"), 0, [0]),
        (Failed("a time-out", next_timeout=30), 60, [0, 16, 33, 75]),
        (Failed("no such name", hopeless=True), 60, [0]),
        (Failed("429", retry_after=90), 60, [0, 90, 180, 270]),
        (Failed("429", retry_after=300), 60, [0, 300]),
        (Failed("429", retry_after=301), 60, [0]),
        (Failed("429", retry_after=90), 0, [0]),
    ],
)
def test_the_tries_that_held_requests_wait_for(failure, hold, tries):
    outage, times = None, [0]
    while True:
        takes = failure.next_timeout / 2
        outage = policy.extend_outage(outage, failure, times[-1] + takes)
        policy.plan_hold(outage, times[-1], hold, max_delay=300)
        if not outage.hold_ends:
            break
        times.append(outage.retry_at)
    assert times == tries


@given(
    st.lists(st.binary(max_size=30), min_size=1, max_size=4), st.integers(1, 80), st.integers(1, 9)
)
def test_a_gzip_body_reads_as_the_plain_one_however_it_arrives(members, limit, step):
    plain, packed = Body("", limit), Body("gzip", limit)
    plain.feed(b"".join(members))
    wire = b"".join(map(gzip.compress, members))
    for start in range(0, len(wire), step):
        packed.feed(wire[start : start + step])
    assert packed.result() == plain.result()
    assert packed.is_cut == plain.is_cut
    assert len(plain.result()) <= limit


def test_an_endless_stream_that_inflates_to_nothing_is_given_up():
    body = Body("gzip", 1000)
    chunks = itertools.repeat(gzip.compress(b""), 1000)
    assert not all(map(body.feed, chunks))
    with pytest.raises(ValueError, match="yields no text"):
        body.result()


@given(st.binary(), st.text(), st.none() | st.text())
def test_a_record_survives_packing(body, text, denial):
    record = Record(text, NOW, RobotsFile(body, text, 200, NOW - 5, text, None, 60.0, 10), denial)
    assert unpack(pack(record), NOW) == record


def test_a_record_of_format_1_opens():
    data = (
        b'{"version": 1, "user_agent": "bot/1", "denial": null, "copy": {"source": "http://a/r", '
        b'"status": 404, "older_by": 0.0, "etag": null, "last_modified": null, "max_age": null, '
        b'"cut_at": null, "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b8'
        b'55"}}\nx\x9c\x03\x00\x00\x00\x00\x01'
    )
    assert unpack(data, NOW) == Record("bot/1", NOW, RobotsFile(b"", "http://a/r", 404, NOW))


@pytest.mark.parametrize(
    ("host", "seconds", "min_delay"),
    [("a.shop.example", 1, 5), ("b.shop.example", 2, 5), ("shop.example", 3, 5), ("example", 9, 0)],
)
def test_the_most_specific_host_wins_key_by_key(host, seconds, min_delay):
    hosts = {
        "*.example": {"seconds": 3, "min_delay": 5},
        "A.Shop.example": {"seconds": 1},
        "*.shop.example": {"seconds": 2},
    }
    config = read_config(Settings({"ROBOTS_TTL_HOSTS": hosts, "ROBOTS_TTL_SECONDS": 9}), None)
    settings = config.for_host(host)
    assert settings.seconds == seconds
    assert settings.min_delay == min_delay


@pytest.mark.parametrize("encoding", COMPRESS)
def test_each_encoding_is_read_whole_cut_at_the_limit_or_refused(encoding):
    def read(packed, limit):
        body = Body(encoding.removeprefix("raw "), limit)
        body.feed(packed)
        return body.result()

    text = b"Disallow: /a\n" * 100_000
    packed = COMPRESS[encoding](text)
    assert read(packed, len(text)) == text
    assert read(packed, 100_000) == text[: 100_000 // 13 * 13]
    with pytest.raises(ValueError, match=r"cut short|damaged"):
        read(packed[:-5], len(text))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", True),
        ("User-agent: *".encode("utf-16"), True),
        (b"User-agent: *\nDisallow: /a\n" + bytes(500), True),
        (b"<html>" + b"x" * 200 + b"\x08</html>", True),
        ("# \u30ed\u30dc\u30c3\u30c8".encode("shift-jis"), True),
        ("User-agent: *".encode("utf-16-le"), False),
        (gzip.compress(b"\nUser-agent: *\n", compresslevel=0, mtime=0), False),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", False),
    ],
    ids=range(8),
)
def test_what_counts_as_text(body, expected):
    assert is_text(body) is expected
