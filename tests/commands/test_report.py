"""``scrapy robots report``."""

import gzip
import json
import random
import re

import lxml.html
import pytest

from scrapy_robots_ttl._audit.report import command
from scrapy_robots_ttl._audit.report.formats import WRITERS
from tests.support.audit_logs import Run
from tests.support.site import RULES, paced

A = "https://a.example"


@pytest.fixture
def printed(tmp_path, capsys):
    """The report on a log of these lines, without the start-up of a command."""

    def run(form, lines, *prefixes):
        log = tmp_path / "audit.jsonl"
        log.write_text("".join(lines))
        WRITERS[form](command.Report([str(log)], prefixes))
        return capsys.readouterr().out

    return run


@pytest.fixture
def reported(printed):
    return lambda *args: json.loads(printed("json", *args))["sites"]


def a_morning():
    run, later = Run(), paced(5) + "Disallow: /drafts\n"
    return [
        run.start(),
        run.request(A + "/1", 0, paced(2), 2),
        run.request(A + "/private", 1, paced(2), 2),
        run.request(A + "/2", 2.5, paced(2), 2, status=429),
        run.pause(A + "/2", 2.6, 30, group="example"),
        run.request(A + "/1", 3, paced(2), 2, fate="cached"),
        run.request(A + "/drafts/1", 40, later, 5, fetched=40),
        run.request(A + "/3", 41, later, 5, fetched=40),
        run.request(A + "/4", 47, later, 5, fetched=40, status=None),
    ]


def test_a_url_that_matches_nothing_is_no_clean_report(project):
    (project.path / "audit").write_text("".join(a_morning()))
    done = project.run("robots", "report", "audit", "--url", "http://a.example", "--format", "html")
    assert done.returncode == 1
    assert f"The logs have, among others: {A}" in done.stderr
    assert A not in done.stdout


def test_the_table(project):
    (project.path / "audit.gz").write_bytes(gzip.compress("".join(a_morning()).encode()))
    done = project.run("robots", "report", "audit.gz")
    assert done.stdout == (
        "== https://a.example, 2026-03-02 00:00:00 to 00:00:47 UTC\n"
        "No disallowed URL was requested. The pace was kept. No request came during a pause.\n"
        "Sent: 4. Refused: 2. Pace: 2 s to 5 s. Least gap: 2.5 s.\n"
        "User-Agent: acmebot/1.0 (+https://acme.example/bot)\n"
        "Name in robots.txt: acmebot\n"
        "Replies: 2 with HTTP 200, 1 with HTTP 429, 1 unknown\n\n"
        "Requests, and the rules behind them:\n"
        "count  outcome     why                      rule                such as\n"
        "4      sent        robots.txt allows it     -                   /1\n"
        "1      refused     robots.txt disallows it  Disallow: /private  /private\n"
        "1      refused     robots.txt disallows it  Disallow: /drafts   /drafts/1\n"
        "1      from cache  robots.txt allows it     -                   /1\n\n"
        "Pace:\n"
        "sent  pace  least gap  asked by    when\n"
        "2     2 s   2.5 s      robots.txt  2026-03-02 00:00:00 to 00:00:02 UTC\n"
        "2     5 s   6 s        robots.txt  2026-03-02 00:00:41 to 00:00:47 UTC\n\n"
        "Pauses that the site asked for:\n"
        "count  longest  asked by     for all of  when\n"
        "1      30 s     Retry-After  example     2026-03-02 00:00:02 UTC\n\n"
        "Changes of robots.txt:\n"
        "From 2026-03-02 00:00:40 UTC, for acmebot\n"
        "  - line 3: Crawl-delay: 2\n"
        "  + line 3: Crawl-delay: 5\n"
        "  + line 4: Disallow: /drafts\n"
    )
    assert done.stderr == ""
    assert done.returncode == 0


def test_the_json(reported):
    (site,) = reported(a_morning())
    expected = {
        "origin": A,
        "sent": 4,
        "refused": 2,
        "cached": 1,
        "pace": 5,
        "pace_asked_by": A,
        "least_gap": 2.5,
        "too_fast": 0,
        "statuses": {"200": 2, "429": 1, "unknown": 1},
    }
    assert {key: site[key] for key in expected} == expected
    (change,) = site["changes"]
    assert [rule["text"] for rule in change["added"]] == ["Crawl-delay: 5", "Disallow: /drafts"]
    (pause,) = site["pauses"]
    assert pause["pace_group"] == "example"
    assert pause["asked_by"] == "Retry-After"


def test_it_is_the_same_when_the_batches_go_to_disk_early(reported, monkeypatch):
    whole = reported(a_morning())
    monkeypatch.setattr(command, "_MAX_LINES", 2)
    assert reported(a_morning()) == whole


def test_a_worker_with_an_older_copy_is_no_change_but_a_return_to_the_old_rules_is(reported):
    one, two, stricter = Run("one"), Run("two"), RULES + "Disallow: /drafts\n"
    (site,) = reported(
        [
            one.request(A, 0, RULES),
            one.request(A, 10, stricter, fetched=10),
            two.request(A, 11, RULES, fetched=5),
            one.request(A, 20, stricter + "# a comment changes no rule\n", fetched=20),
            one.request(A, 30, RULES, fetched=30),
        ]
    )
    assert [change["time"][17:19] for change in site["changes"]] == ["10", "30"]
    assert [rule["text"] for rule in site["changes"][1]["removed"]] == ["Disallow: /drafts"]


def test_a_crawl_that_ignored_the_delay_is_not_reported_as_keeping_it(reported, printed):
    run = Run()
    lines = [run.request(A, n / 10, paced(2), pace=0) for n in range(3)]
    (site,) = reported(lines)
    assert site["pace"] == 2
    assert site["too_fast"] == 2
    assert "2 requests came sooner than the pace allowed." in printed("html", lines)


OWN_MINIMUM = {"pace": 1, "pace_asked_by": "ROBOTS_TTL_MIN_DELAY"}
NO_FILE = {"sha256": None, "fetched_at": None}
HEADLINES = {
    "No disallowed URL was requested. 2 requests came during a pause that was asked for.": (
        lambda one, two: [
            one.request(A, 0),
            one.pause(A, 0, 60),
            *(two.request(A, at) for at in (5, 6)),
        ]
    ),
    "No disallowed URL was requested. No pace applied to any request. No request came during a "
    "pause.": lambda one, two: [one.request(A, 0), one.pause(A, 0, 60), one.request(A, 60)],
    "No disallowed URL was requested. Each run kept the pace; the least gap lies between two "
    "runs.": lambda one, two: [
        one.request(A, 0, **OWN_MINIMUM),
        two.request(A, 0.1, **OWN_MINIMUM),
    ],
    "1 request went out without the consent of robots.txt. Whether every request kept the pace is "
    "unknown.": lambda one, two: [one.request(A, 0, reason="fail_open", **NO_FILE)],
    "1 request went out without the consent of robots.txt. No pace applied to any request.": (
        lambda one, two: [one.request(A + "/private", 0, fate="sent")]
    ),
    "No disallowed URL was requested. The crawl used 1 page without the site's consent to its "
    "purpose. No pace applied to any request.": lambda one, two: [
        one.request(A, 0),
        one.request(A, 1, fate="delivered", reason="overridden", signals=[], **NO_FILE),
    ],
    # Earlier releases did not log the status.
    "The site would not hand over its robots.txt (cause unknown), which counts as no rules. No "
    "pace applied to any request.": lambda one, two: [
        one.request(A, 0, reason="no_rules", **NO_FILE)
    ],
    "No page was requested from the site.": lambda one, two: [one.request(A + "/private", 0)],
}


@pytest.mark.parametrize("headline", HEADLINES, ids=range(len(HEADLINES)))
def test_the_headline_claims_only_what_the_tables_show(printed, headline):
    lines = HEADLINES[headline](Run("one"), Run("two"))
    assert printed("table", lines).splitlines()[1] == headline


@pytest.mark.parametrize("form", ["table", "html"])
def test_the_report_itself_says_what_it_leaves_out(printed, form):
    run = Run()
    lines = [run.request(A + "/shop/1", 0), run.request(A + "/private", 1, fate="sent")]
    assert f"Only URLs that start with {A}/shop are counted." in printed(form, lines, A + "/shop")
    assert "Only URLs" not in printed(form, lines, A)
    torn = [lines[0], lines[1][:100]]
    assert "1 line of the log could not be read" in printed(form, torn)


def test_joined_logs_may_each_have_a_byte_order_mark(printed):
    lines = ["\ufeff" + Run(name).request(A, 0) for name in ("one", "two")]
    document = json.loads(printed("json", lines))
    assert (document["damage"], document["sites"][0]["sent"]) == ([], 2)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"status": 200', '"status": "200"', "got `str` - at `$.status`"),
        ('"reason": "allowed"', '"reason": "Allowed"', "there is no reason 'Allowed'"),
        ('"time"', '"when"', "'time' is missing"),
        ("}\n", "},\n", "not JSON"),
    ],
)
def test_a_line_that_another_program_rewrote_is_named_with_the_cause(printed, old, new, cause):
    document = json.loads(printed("json", [Run().request(A, 0).replace(old, new)]))
    assert cause in document["damage"][0]["detail"]


def test_a_pause_binds_its_whole_group_even_if_its_site_is_left_out(reported):
    run = Run()
    lines = [
        run.pause("https://b.example", 0, 60, group="ours"),
        run.request(A, 1, pace_group="ours"),
    ]
    (site,) = reported(lines, A)
    assert site["in_pause"] == 1


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("/?key=hunter2&page=2", "/?key=***&page=2"),
        ("/?apiKey=hunter2&access_token=hunter2", "/?apiKey=***&access_token=***"),
        ("/?PASSWORD=hunter2&user%5Bpass%5D=hunter2", "/?PASSWORD=***&user%5Bpass%5D=***"),
        (
            "/?X-Amz-Signature=hunter2&AWSAccessKeyId=hunter2",
            "/?X-Amz-Signature=***&AWSAccessKeyId=***",
        ),
        ("/cart;jsessionid=hunter2", "/cart;jsessionid=***"),
        ("/?next=%2Fa%3Ftoken%3Dhunter2&b=1", "/?next=%2Fa%3Ftoken%3D***&b=1"),
        ("/a#id_token=hunter2", "/a"),
        ("/keys/token?keyword=a&author=b&q=password", "/keys/token?keyword=a&author=b&q=password"),
    ],
)
def test_secrets_in_urls_are_masked(printed, target, shown):
    lines = [Run().request(A + target, 0)]
    assert printed("table", lines).splitlines()[-1].endswith("  " + shown)
    for form in WRITERS:
        assert "hunter2" not in printed(form, lines) + printed(form, lines, A + target)


def neighbours():
    run, group = Run(), {"pace": 1, "pace_group": "ours", "pace_asked_by": "https://secret.example"}
    return [
        run.request("https://secret.example/", 0, **group),  # its line holds the shared file
        run.pause("https://secret.example/", 0.5, 1, group="ours"),
        run.request(A + "/shop/1", 2, **group, spider="secret", job="secret"),
        run.request(A + "/blog/1", 4, **group),
        run.request("https://a.example.secret.org/shop/1", 5),
        run.request("https://a.example:8443/secret", 6),
        run.request("http://a.example/secret", 7),
    ]


@pytest.mark.parametrize("form", ["table", "html"])
def test_a_report_for_one_site_names_no_other(printed, form):
    assert "secret" in printed(form, neighbours())
    text = printed(form, neighbours(), A)
    assert "another site of its pace group" in text
    assert "secret" not in text


@pytest.mark.parametrize(
    ("prefixes", "sent"),
    [
        ([A], {A: 2}),
        (["HTTPS://A.example:443/"], {A: 2}),
        (["a.example"], {A: 2}),
        ([A + "/shop"], {A: 1}),
        ([A + "/shop", A + "/blog", "http://a.example"], {A: 2, "http://a.example": 1}),
        (["https://a.exam"], {}),
    ],
)
def test_a_prefix_is_a_whole_origin_and_the_start_of_a_path(reported, prefixes, sent):
    sites = reported(neighbours(), *prefixes)
    assert {site["origin"]: site["sent"] for site in sites} == sent
    assert "secret.example" not in json.dumps(sites)


@pytest.mark.parametrize("sites", [1, 3])
def test_the_page_is_self_contained_and_a_site_s_text_stays_text(printed, sites):
    run, markup = Run(), '"><script>alert(1)</script><img src=//x>\u202e\x1b\u00e9'
    lines = []
    for origin in (f"https://{n}.example" for n in range(sites)):
        lines += [
            run.request(origin + "/" + markup, 0, paced(1), 1, user_agent=markup, agent=markup),
            run.request(origin, 2, f"{paced(1)}Disallow: /{markup}\n", 1, agent=markup),
            run.pause(origin, 3, 1, markup, markup),
        ]
    text = printed("html", lines)
    page = lxml.html.fromstring(text)
    assert text.isascii()
    assert page.xpath("//script | //img | //link | //@src") == []
    assert [link for link in page.xpath("//@href") if not page.xpath(f'id("{link[1:]}")')] == []
    assert len(page.xpath("//svg/path[@class='limit']")) == sites
    added = page.xpath("//ins/text()")
    assert (
        added == ['+ Disallow: /"><script>alert(1)</script><img src=//x>\\u202e\\x1b\u00e9'] * sites
    )
    assert "\x1b" not in printed("table", lines)


def test_the_overview_puts_the_sites_with_faults_first(printed):
    run = Run()
    lines = [run.request(A, at, paced(1), 1) for at in (0, 1)]
    lines += [run.request("https://z.example", at, paced(1), 1) for at in (0, 0.5)]
    page = lxml.html.fromstring(printed("html", lines))
    assert page.xpath("//td/a/text()") == ["https://z.example", A]


@pytest.mark.parametrize("pace", [0.05, 0.3, 1, 7, 200])
def test_the_bars_of_an_obedient_crawl_reach_the_limit_and_never_pass_it(printed, pace):
    run = Run()
    page = printed("html", [run.request(A, n * pace, paced(pace), pace) for n in range(150)])
    (bars,) = lxml.html.fromstring(page).xpath("//path[@class='bar']/@d")
    (limit,) = lxml.html.fromstring(page).xpath("//path[@class='limit']/@d")
    highest_bar = min(map(float, re.findall(r"V([\d.]+)h", bars)))
    assert highest_bar == float(re.fullmatch(r"M[\d.]+ ([\d.]+)H[\d.]+", limit)[1])


@pytest.mark.parametrize("span", [0.05, 100, 10**6, 6 * 10**9])
def test_a_chart_of_any_span_has_few_bars(printed, span):
    run, dice = Run(), random.Random(span)
    page = printed("html", [run.request(A, dice.uniform(0, span)) for _ in range(500)])
    (bars,) = lxml.html.fromstring(page).xpath("//path[@class='bar']/@d")
    assert 1 <= bars.count("M") <= 120


def test_damage_is_named_and_the_rest_is_read(project):
    run = Run()
    first, second, third = (run.request(A, n) for n in range(3))
    (project.path / "bad").write_text(first + "\0\0\0\n" + second)
    (project.path / "cut.gz").write_bytes(gzip.compress(third.encode())[:-8])
    (project.path / "empty").touch()
    done = project.run("robots", "report", "bad", "cut.gz", "empty", "--format", "json")
    document = json.loads(done.stdout)
    assert document["sites"][0]["sent"] == 3
    assert [(one["log"], one["line"]) for one in document["damage"]] == [("bad", 4), ("cut.gz", 3)]
    assert "skipped bad, line 4: it is no whole entry" in done.stderr
    assert "skipped cut.gz, line 3: the gzip data is cut short" in done.stderr
    assert "empty is empty" in done.stderr
    assert done.returncode == 1


@pytest.mark.parametrize(
    "value", [None, -1, 1e999, 10**400, "\udc80", [[]], {"a": 1}], ids=range(7)
)
def test_no_value_in_any_field_stops_the_report(printed, value):
    entries = [json.loads(line) for line in "".join(a_morning()[:5]).splitlines()]
    lines = [json.dumps(entry | {key: value}) + "\n" for entry in entries for key in entry]
    lines.append(Run().request("https://whole.example", 0))
    for form in ("table", "json", "html"):
        assert "https://whole.example" in printed(form, lines)
