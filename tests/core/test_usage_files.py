"""tdmrep.json and RSL documents."""

import json

import pytest

from scrapy_robots_ttl import Rule
from scrapy_robots_ttl._purposes import rsl, tdmrep
from scrapy_robots_ttl._purposes.files import UsageFile
from scrapy_robots_ttl._purposes.usage_files import _as_found
from scrapy_robots_ttl._rules.effective import Document
from scrapy_robots_ttl._rules.policy import RulesState
from scrapy_robots_ttl._rules.record import RobotsFile
from scrapy_robots_ttl._settings.words import Purpose, UsageFileKind

SITE = "https://shop.example"
LICENSE_URL = SITE + "/license.xml"
TRAIN = frozenset({Purpose.AI_TRAIN})


def refused_purposes(document, path="/a"):
    return " ".join(p for p in Purpose if document.reservation_for(SITE + path, frozenset({p})))


def tdm_file(*entries):
    fields = [{"location": location, "tdm-reservation": value} for location, value in entries]
    return json.dumps(fields)


@pytest.mark.parametrize(
    ("entries", "path", "is_reserved"),
    [
        ([], "/a", False),
        ([("/", 1)], "/a", True),
        ([("/", "1")], "/a", True),
        ([("/", 1), ("/open/", 0)], "/open/a", True),
        ([("/open/", 0), ("/", 1)], "/open/a", False),
        ([("/", 0), ("/closed/", 1)], "/closed/a", False),
        ([("/a", 1), ("/a", 0)], "/a", True),
        ([("/*.jpg$", 1), ("/img/", 0)], "/img/a.jpg", True),
        ([("/*.jpg$", 1)], "/a.jpg?x", False),
        ([("/A", 1)], "/a", False),
        ([("/%7Eü", 1)], "/~%C3%BC", True),
        ([("/a/index.html", 0), ("/", 1)], "/a/", True),
        ([("/open/", 0), ("/", 1)], "/open/../a", True),
        ([("/\ud800", 1)], "/a", False),
    ],
)
def test_the_first_tdmrep_entry_that_matches_decides(entries, path, is_reserved):
    document = tdmrep.TdmRep(tdm_file(*entries).encode())
    assert refused_purposes(document, path) == ("ai-input ai-train" if is_reserved else "")
    assert document.problem is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_reserving_tdmrep_entry_is_named(encoding):
    document = tdmrep.TdmRep(tdm_file(("/b", 1), ("/a", 1)).encode(encoding))
    text = 'tdmrep.json: {"location": "/a", "tdm-reservation": 1}'
    assert document.reservation_for(SITE + "/a", TRAIN) == Rule(0, text, allow=False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not JSON"),
        ("<html>Not found</html>", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"error": "not found"}', 'entry 1 has no "tdm-reservation"'),
        (tdm_file(("/", 1)) + " " * tdmrep.MAX_BYTES, "larger than 524288 bytes"),
        ("[1]", "entry 1 is not a JSON object"),
        (tdm_file(("/b", 1), (None, 1)), 'entry 2 has no "location"'),
        (tdm_file(("/", True)), 'entry 1 has no "tdm-reservation"'),
    ],
    ids=range(8),
)
def test_what_is_malformed_in_tdmrep_is_reported_and_says_nothing(text, problem):
    document = tdmrep.TdmRep(text.encode())
    assert problem in document.problem
    assert refused_purposes(document) == ""


@pytest.mark.parametrize(
    ("text", "is_reserved"),
    [
        ('{"tdm-reservation": 1}', True),
        ('{"tdm_reservation": 1, "tdm_policy": "/p"}', True),
        ('[{"tdm-reservation": "1"}]', True),
        ('{"tdm-reservation": 0}', False),
        ('{"location": "/b", "tdm-reservation": 1}', False),
    ],
)
def test_a_tdmrep_json_of_one_object_is_for_the_whole_site(text, is_reserved):
    document = tdmrep.TdmRep(text.encode())
    assert (document.reservation_for(SITE + "/a", TRAIN) is not None) is is_reserved
    assert document.problem is None


def test_a_malformed_tdmrep_entry_leaves_the_others_in_force():
    document = tdmrep.TdmRep(tdm_file((5, 1), ("/", 1)).encode())
    assert document.problem is not None
    assert document.reservation_for(SITE + "/a", TRAIN) is not None


def permits(tokens, kind="usage"):
    return f'<permits type="{kind}">{tokens}</permits>'


def prohibits(tokens, kind="usage"):
    return f'<prohibits type="{kind}">{tokens}</prohibits>'


def content(url, *licenses, attributes=""):
    inside = "".join(f"<license>{terms}</license>" for terms in licenses)
    return f'<content url="{url}" {attributes}>{inside}</content>'


def rsl_text(*contents):
    return f'<rsl xmlns="https://rslstandard.org/rsl">{"".join(contents)}</rsl>'


def rsl_document(*contents):
    return rsl.RslDocument(rsl_text(*contents).encode(), LICENSE_URL, SITE)


PAID = '<payment type="crawl"><amount currency="EUR">1</amount></payment>'
FREE = '<payment type="free"/>'
ALL, AI = "search ai-input ai-train", "ai-input ai-train"


@pytest.mark.parametrize(
    ("licenses", "refused"),
    [
        ([""], ""),
        ([permits("all")], ""),
        ([prohibits("ai-train")], "ai-train"),
        ([prohibits("AI-All")], "ai-input ai-train"),
        ([prohibits("ai-input,<!-- and -->search")], "search ai-input"),
        ([permits("search\n ai-input")], "ai-train"),
        ([permits("search") + permits("ai-train")], "ai-input"),
        ([permits("something-new")], ALL),
        ([permits("all") + prohibits("ai-train")], "ai-train"),
        ([PAID], ALL),
        (['<payment type="free"/>'], ""),
        (['<payment type="attribution"><standard>https://a.example/by</standard></payment>'], ""),
        (["<payment><custom>https://a.example/ask</custom></payment>"], ALL),
        (['<reporting type="telemetry"/>'], ALL),
        ([permits("education", "user")], ALL),
        ([permits("commercial non-commercial", "user")], ""),
        ([prohibits("EU", "geo")], ALL),
        ([permits("search"), permits("ai-all") + PAID], "ai-input ai-train"),
        ([permits("all") + PAID, permits("ai-input")], "search ai-train"),
        (["", permits("ai-train") + PAID], "ai-train"),
        ([permits("all"), prohibits("ai-train")], "ai-train"),
        ([permits("all"), permits("ai-train") + PAID], "ai-train"),
        ([permits("ai-all"), permits("ai-train") + PAID], "search ai-train"),
        ([permits("ai-train"), permits("ai-train") + PAID], "search ai-input"),
        ([permits("search"), prohibits("ai-input")], "ai-input ai-train"),
        ([PAID, prohibits("ai-input")], ALL),
        ([prohibits("ai-train"), permits("ai-train") + PAID], "ai-train"),
        ([prohibits("ai-train"), prohibits("ai-input")], "ai-input ai-train"),
        ([prohibits("ai-index")], "ai-input"),
        ([prohibits("train-genai,ai-summarize")], "ai-input ai-train"),
        ([permits("search ai-index train-genai")], "ai-input ai-train"),
        ([permits("all"), permits("train-genai") + PAID], "ai-train"),
        (['<legal type="warranty">ownership</legal><x:y xmlns:x="urn:x"/>'], ""),
    ],
)
def test_what_a_licence_grants(licenses, refused):
    document = rsl_document(content("/", *licenses))
    assert refused_purposes(document) == refused
    assert document.problem is None


NO_TRAINING = content("/", prohibits("ai-train"))


@pytest.mark.parametrize(
    ("contents", "refused"),
    [
        ([content("/b", prohibits("all"))], ""),
        ([content("", prohibits("all"))], ALL),
        ([content("/", "", attributes='server="https://a.example/olp"')], ALL),
        ([NO_TRAINING, content("/a", permits("all"))], ""),
        ([NO_TRAINING, content("/a", prohibits("search"))], "search ai-train"),
        ([NO_TRAINING, content("/", permits("all"))], "ai-train"),
        ([content("/", PAID), content("/a", '<payment type="free"/>')], ""),
        ([content("/", permits("all")), content("/*a$", PAID)], ALL),
        ([content("http://SHOP.example/a", prohibits("all"))], ALL),
        ([content("https://www.shop.example/", prohibits("all"))], ALL),
        ([content("/", permits("search")), content("/a", prohibits("ai-input"))], AI),
        ([content("/", "", permits("ai-train") + PAID), content("/a", prohibits("ai-input"))], AI),
        ([content("/", PAID), content("/a", prohibits("ai-input"))], ALL),
        ([content("/", permits("search")), content("/a", FREE)], AI),
        ([content("/", "", permits("ai-train") + PAID), content("/a", FREE)], "ai-train"),
        ([content("/", PAID + "<reporting/>"), content("/a", FREE)], ALL),
        ([content("/", PAID), content("/", FREE)], ALL),
        ([content("/", permits("search")), content("/a", permits("ai-train"))], "search ai-input"),
        ([content("", prohibits("ai-train")), content("/a", permits("all"))], "ai-train"),
        ([content("", permits("all")), content("/a", prohibits("ai-train"))], "ai-train"),
        ([content("https://other.example/", prohibits("all"))], ""),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_all_content_that_matches_applies_in_any_order(contents, refused, order):
    assert refused_purposes(rsl_document(*order(contents))) == refused


@pytest.mark.parametrize(
    ("terms", "objection"),
    [
        (prohibits("ai-all"), "prohibits ai-train"),
        (permits("search"), "does not list ai-train among the permitted uses"),
        (PAID, "permits ai-train only against payment"),
    ],
)
def test_the_rule_names_the_document_the_content_and_the_cause(terms, objection):
    rule = rsl_document(content("/a", terms)).reservation_for(SITE + "/a", TRAIN)
    assert rule == Rule(0, f'RSL {LICENSE_URL}: <content url="/a"> {objection}', allow=False)


OPEN = rsl_text(content("/", permits("all")))


@pytest.mark.parametrize("start", ["\ufeff", '\r\n<?xml version="1.0"?>'])
def test_a_document_is_read_as_people_save_it(start):
    assert rsl.RslDocument((start + OPEN).encode(), LICENSE_URL, SITE).problem is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (OPEN.replace("permits", "prohibit"), "no <prohibit> in <license>"),
        (OPEN[:-3], "not XML"),
        (OPEN.replace("<license>", prohibits("all") + "<license>"), "no <prohibits> in <content>"),
        (OPEN.replace("rslstandard.org", "a.example"), "its root is not <rsl"),
        (rsl_text(), "no <content>"),
        (rsl_text(content("/")), "lacks a url or <license>"),
        (OPEN.replace("url=", "uri="), "lacks a url or <license>"),
        (OPEN + " " * rsl.MAX_BYTES, "larger than 524288 bytes"),
        ('<!DOCTYPE rsl [<!ENTITY e "all">]>' + OPEN.replace("all", "&e;"), "DOCTYPE"),
    ],
    ids=range(9),
)
def test_an_invalid_document_grants_nothing(text, problem):
    document = rsl.RslDocument(text.encode(), LICENSE_URL, SITE)
    assert problem in document.problem
    assert refused_purposes(document) == ALL
    assert document.reservation_for(SITE + "/a", frozenset()) is None


@pytest.mark.parametrize(
    "text", ["", "Terms", "%PDF-1.7", f"<!DOCTYPE html><html><pre>{OPEN[:60]}"]
)
def test_what_is_not_meant_as_rsl_says_nothing(text):
    assert refused_purposes(rsl.RslDocument(text.encode(), LICENSE_URL, SITE)) == ""


def test_an_entity_does_not_read_a_file(tmp_path):
    entity = tmp_path / "entity"
    entity.write_text("<unclosed")  # reading it would make the document "not XML"
    text = f'<!DOCTYPE rsl [<!ENTITY e SYSTEM "{entity.as_uri()}">]>' + OPEN.replace("all", "&e;")
    assert "DOCTYPE" in rsl.RslDocument(text.encode(), LICENSE_URL, SITE).problem


@pytest.mark.parametrize(
    ("body", "problem"), [(OPEN, "it is not served over HTTPS"), ("<p>Our terms", None)]
)
def test_an_https_site_s_licence_over_plain_http_grants_nothing_if_it_is_rsl(body, problem):
    url = "http://shop.example/terms"
    copy = RobotsFile(body.encode(), url, 200, fetched_at=1.0)
    found = Document(SITE, "acmebot", RulesState.IN_DATE, copy)
    file = _as_found(UsageFile(UsageFileKind.RSL, url, SITE, TRAIN), found)
    assert (file.problem, bool(file.reservation_for(SITE + "/a"))) == (problem, bool(problem))
