import pytest

from scrapy_robots_ttl._pace import backoff
from scrapy_robots_ttl._pace.backoff import PauseAsked
from scrapy_robots_ttl._pace.groups import registrable_domain
from scrapy_robots_ttl._pace.quota import Quota, quota_in
from scrapy_robots_ttl._pace.throttle import Throttle
from scrapy_robots_ttl._settings.words import BackOff

USED_UP = Quota(0, 5, "RateLimit")
ONE_SECOND = PauseAsked(1, "Retry-After")


@pytest.mark.parametrize(
    ("mode", "status", "retry_after", "quota", "asked"),
    [
        ("asked", 429, 7, None, (7, "Retry-After")),
        ("asked", 503, 7, None, (7, "Retry-After")),
        ("asked", 403, 7, None, (7, "Retry-After")),
        ("asked", 301, 7, None, None),
        ("asked", 429, 0, None, None),
        ("always", 429, 0, None, (2, "HTTP 429")),
        ("always", 503, 0, None, None),
        ("off", 429, 7, None, None),
        ("asked", 200, 0, USED_UP, (5, "RateLimit")),
        ("always", 429, 0, USED_UP, (5, "RateLimit")),
        ("asked", 429, 3, USED_UP, (3, "Retry-After")),
        ("asked", 200, 0, Quota(1, 5, "RateLimit"), None),
        ("off", 200, 0, USED_UP, None),
    ],
)
def test_the_first_pause(mode, status, retry_after, quota, asked):
    found = backoff.pause_asked(BackOff(mode), status, retry_after, quota, None, 300)
    assert (found and (found.seconds, found.by)) == asked


def test_a_pause_that_was_not_asked_for_doubles_to_the_limit_and_a_success_resets_it():
    pause, lengths = None, []
    for is_answered in [False] * 5 + [True]:
        last = backoff.after_answer(pause) if is_answered else pause
        asked = backoff.pause_asked(BackOff.ALWAYS, 429, 0, None, last, 50)
        lengths.append(asked.seconds)
        pause = backoff.next_pause(last, asked, 50, 0)
    assert lengths == [2, 4, 8, 16, 20, 2]  # the first five add up to the limit


def after_answers(pause, count):
    for _ in range(count):
        pause = backoff.after_answer(pause)
    return pause


def test_a_second_pause_teaches_a_gap_that_wears_off():
    first = backoff.next_pause(None, ONE_SECOND, 300, 0)
    assert first.is_limiting
    assert not backoff.after_answer(first).is_limiting
    second = backoff.next_pause(after_answers(first, 5), ONE_SECOND, 300, 0)
    assert second.gap == pytest.approx(0.22)
    assert after_answers(second, 80).gap > 0.2
    assert after_answers(second, 183) is None


def test_an_answer_that_was_overtaken_by_the_refusal_still_counts_towards_the_gap():
    first = backoff.next_pause(None, ONE_SECOND, 300, 0)
    second = backoff.next_pause(after_answers(first, 4), ONE_SECOND, 300, 0)
    assert backoff.after_late_answer(second).gap == pytest.approx(0.22)


def test_a_used_up_quota_teaches_no_gap():
    asked = PauseAsked(1, "RateLimit", was_refused=False)
    assert (
        backoff.next_pause(after_answers(backoff.next_pause(None, asked, 9, 0), 5), asked, 9, 0).gap
        == 0
    )


NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


def pair(reset, remaining="5", prefix="x-ratelimit"):
    return {f"{prefix}-remaining": remaining, f"{prefix}-reset": reset}


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"ratelimit": '"name";a=5;w=30'}, (5, 30)),
        ({"ratelimit": '"name";r=5;t=30'}, (5, 30)),
        ({"ratelimit": "default;r=5;t=30;pk=:YQ==:"}, (5, 30)),
        ({"ratelimit": "limit=100, remaining=5, reset=30"}, (5, 30)),
        ({"ratelimit": '"day";r=900;t=80000, "minute";r=5;t=30'}, (5, 30)),
        ({"ratelimit": '"a";r=0;t=3, "b";r=0;t=30'}, (0, 30)),
        (
            {"ratelimit": '"a";r=0;t=3', "ratelimit-policy": '"a";q=2;qu="concurrent-requests"'},
            None,
        ),
        (pair("30", prefix="ratelimit"), (5, 30)),
        (pair("30", prefix="x-rate-limit"), (5, 30)),
        (pair("30", "5.0"), (5, 30)),
        (pair("30, 30", "5, 5"), (5, 30)),
        (pair(str(NOW + 30)), (5, 30)),
        (pair(str((NOW + 30) * 1000)), (5, 30)),
        (pair("2027-01-15T08:00:30.000Z"), (5, 30)),
        (pair("Fri, 15 Jan 2027 08:00:30 GMT"), (5, 30)),
        ({**pair(str(NOW + 3630)), "date": "Fri, 15 Jan 2027 09:00:00 GMT"}, (5, 30)),
        ({**pair(str(NOW + 30)), "date": "Fri, 15 Jan 2027 07:59:59 GMT"}, (5, 30)),
        (pair("999999"), (5, 86400)),
        *((pair(odd), None) for odd in ("-3", "0", "soon", "", "nan", "inf", str(NOW - 1))),
        *((pair("30", odd), None) for odd in ("-1", "many", "", "nan", "inf")),
        *(({"ratelimit": odd}, None) for odd in ("", ";;;", '"a";r=5', "remaining=(1), reset=?1")),
        ({"x-ratelimit-remaining": "0"}, None),
        ({**pair("3600", "0"), "age": "12"}, None),
        ({**pair("30"), "age": "0"}, (5, 30)),
    ],
)
def test_rate_limit_fields(headers, expected):
    quota = quota_in(headers, NOW)
    assert (quota and (quota.remaining, quota.reset_in)) == expected


def test_a_reply_that_was_overtaken_does_not_raise_what_remains():
    throttle = Throttle(0)
    throttle.note_quota(Quota(2, 9, ""), sent_at=0, now=1)
    throttle.note_quota(Quota(6, 9, ""), sent_at=0, now=2)
    assert throttle.most_in_flight == 2
    throttle.note_quota(Quota(6, 9, ""), sent_at=3, now=4)
    assert throttle.most_in_flight == 6


def test_a_group_keeps_the_strictest_delay_among_the_hosts_in_use():
    throttle = Throttle(0)
    throttle.ask("http://a.example", "acmebot", 5, 0, now=0)
    throttle.ask("http://b.example", "acmebot", 1, 0, now=30)
    assert (throttle.delay, throttle.delay_asked_by) == (5, "http://a.example")
    throttle.ask("https://a.example", "acmebot", 0, 0, now=999)
    assert throttle.delay == 5  # another scheme of the same host
    throttle.ask("http://b.example", "acmebot", 1, 2, now=999)
    assert (throttle.delay, throttle.delay_asked_by) == (2, "ROBOTS_TTL_MIN_DELAY")


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("a.b.example.co.uk", "example.co.uk"),
        ("other.co.uk", "other.co.uk"),
        ("me.blogspot.com", "blogspot.com"),
        ("a.shop.unlisted", "shop.unlisted"),
        ("co.uk", "co.uk"),
        ("localhost", "localhost"),
        ("127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
    ],
)
def test_the_registrable_domain(host, domain):
    assert registrable_domain(host) == domain
