"""``check --urls``: lists, audit logs and feeds, as Scrapy or a spreadsheet saves them."""

import gzip
import io
import json
from functools import partial

import pytest
from scrapy import exporters
from scrapy.exceptions import UsageError

from scrapy_robots_ttl._cli import feeds, lists
from tests.support.audit_logs import Run
from tests.support.site import RULES

ONE, TWO = "https://a.example/1?tags=a,b", "https://a.example/private"
ITEMS = [
    {"title": 'Caf\u00e9; "one",\n{two}', "link": ONE, "version": 7, "type": "book"},
    {"title": "x" * 200_000, "link": [TWO, ONE], "version": 7, "type": "book"},
]


def exported(exporter_class, items=ITEMS, **options):
    file = io.BytesIO()
    exporter = exporter_class(file, **options)
    exporter.start_exporting()
    for item in items:
        exporter.export_item(item)
    exporter.finish_exporting()
    return file.getvalue()


EXPORTERS = {
    "json": exporters.JsonItemExporter,
    "json by line": partial(exporters.JsonItemExporter, indent=0),
    "json indented": partial(exporters.JsonItemExporter, indent=4),
    "json lines": exporters.JsonLinesItemExporter,
    "csv": exporters.CsvItemExporter,
}
FEEDS = {form: exported(exporter) for form, exporter in EXPORTERS.items()}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data, field=None, name="feed"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return [listed.url for listed in lists.read(name, list, lists.Skipped(), field)]

    return run


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
@pytest.mark.parametrize("runs", [1, 2], ids=["written once", "appended to"])
@pytest.mark.parametrize("form", FEEDS)
def test_scrapy_s_feeds(read, capsys, form, runs, pack):
    assert read(pack(FEEDS[form]) * runs, "link") == [ONE, TWO, ONE] * runs
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("form", FEEDS)
def test_a_missing_field_is_an_error_that_lists_the_fields(read, capsys, form):
    with pytest.raises(UsageError, match=r"no field 'href'.*: title, link, version, type$"):
        read(FEEDS[form], "href")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        f"Title;URL\r\nCaf\u00e9, one;{ONE}\r\n;\r\n\r\nTwo; {TWO} \r\n",
        f"sep=;\nurl;title\n{ONE};a\n{TWO};b",
        f"Our books\t\r\t\r url \ttitle\r{ONE}\ta\r{TWO}\tb\r",
        f'"url"\n"{ONE}"\n"{TWO}"\n',
        f"url\n{ONE}\n{TWO}\n",
    ],
)
def test_a_spreadsheet_s_csv(read, capsys, text, encoding):
    assert read(text.encode(encoding)) == [ONE, TWO]
    assert capsys.readouterr().err == ""


def test_a_plain_list_is_read_beside_feeds_and_under_the_name_of_one(read):
    assert read(f"# ours\n{ONE}\n{TWO}\n", field="link") == [ONE, TWO]
    assert read(f"{ONE}\n{TWO}\n", name="list.csv") == [ONE, TWO]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[\n{"url": "ONE"},\n{"url": oops},\n{"url": "TWO"}\n]', "line 3: it starts an item"),
        ('[\n{"url": "ONE"},\n{"url": "TWO"},\n{"url": "htt', "line 4: it starts an item"),
        ('[\n{"url": "ONE"},\n{"url":\n[\n{"url": "TWO"}\n]', "line 3: it starts an item"),
        ('{"url": "ONE"}\n{"url": "ht\n{"url": "TWO"}\n', "line 2: it is neither"),
        ('{"url": "ONE"}\n{"url": null}\n{"a": 1}\n{"url": "TWO"}\n', "2, the first at line 2"),
        ('{"url": "ONE"}\n{"url": 5}\n{"url": "TWO"}\n', "line 2: '5' is not a URL"),
        ('a,url\n1,"ONE"\n2,x,y\n3,TWO\n', "line 3: it has more cells"),
        ('a,url\n1,"ONE"\n2,TWO\n3,"https://a.ex\n', "line 4: it is no row of CSV"),
    ],
)
@pytest.mark.parametrize("characters_per_read", [1, 65536])
def test_damage_is_named_and_the_rest_is_read(
    read, capsys, monkeypatch, text, said, characters_per_read
):
    monkeypatch.setattr(feeds, "_CHARACTERS_PER_READ", characters_per_read)
    assert read(text.replace("ONE", ONE).replace("TWO", TWO)) == [ONE, TWO]
    (note,) = capsys.readouterr().err.splitlines()
    assert said in note


@pytest.mark.parametrize("runs", [1, 2], ids=["written once", "appended to"])
@pytest.mark.parametrize("form", EXPORTERS)
def test_feeds_with_byte_order_marks(read, capsys, form, runs):
    feed = exported(EXPORTERS[form], encoding="utf-8-sig")
    assert read(feed * runs, "link") == [ONE, TWO, ONE] * runs
    assert capsys.readouterr().err == ""


def test_a_header_that_was_sorted_below_the_urls_loses_none(read, capsys):
    assert read(f"{ONE}\n{TWO}\nurl\n") == [ONE, TWO]
    assert "line 3: 'url' is not a URL" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["json lines", "csv"])
@pytest.mark.parametrize("paths", [["/a.pdf"], []], ids=["one has a file", "none has"])
def test_an_item_with_no_files_is_no_mistake(site, project, form, paths):
    items = [
        {"title": "a", "file_urls": []},
        {"title": "b", "file_urls": [site.url + path for path in paths]},
        {"title": "as an ItemLoader leaves it"},
    ]
    feed = exported(EXPORTERS[form], items)
    done = project.run("robots", "check", "--urls", "-", "--field", "file_urls", stdin=feed)
    assert done.stdout.splitlines()[-1] == f"Allowed: {len(paths)}. Refused: 0."
    assert "skipped" not in done.stderr
    assert done.returncode == 0


def test_a_gzip_that_is_cut_short_gives_what_it_has(read, capsys):
    urls = [f"https://a.example/{n}" for n in range(5000)]
    packed = gzip.compress("\n".join(urls).encode())
    found = read(packed[: len(packed) // 2])
    assert len(found) > 2000
    assert found == urls[: len(found)]
    assert f"line {len(found) + 1}: the gzip data is cut short" in capsys.readouterr().err


def test_check_reads_every_file_and_its_arguments(site, project):
    site.robots = RULES + "Content-Usage: /essays train-ai=n\n"
    items = [{"link": site.url + path} for path in ("/essays/1", "/news/1")]
    feed = exported(exporters.JsonLinesItemExporter, items)
    (project.path / "items.jsonl.gz").write_bytes(gzip.compress(feed))
    (project.path / "audit.jsonl").write_text(Run().request(site.url + "/essays/2", 0))
    done = project.run(
        *("robots", "check", site.url + "/private", "--purpose", "ai-train", "--refused"),
        *("--urls", "items.jsonl.gz", "--urls", "audit.jsonl", "--urls", "-"),
        *("--field", "link", "--format", "json"),
        stdin=gzip.compress(f"link\n{site.url}/essays/3\n".encode()),
    )
    document = json.loads(done.stdout)
    assert [
        (one["url"].removeprefix(site.url), one["reason"]) for one in document["decisions"]
    ] == [
        ("/private", "disallowed"),
        ("/essays/1", "reserved"),
        ("/essays/2", "reserved"),
        ("/essays/3", "reserved"),
    ]
    assert document["totals"] == {"allowed": 1, "refused": 4}
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/.well-known/tdmrep.json"]
    assert done.returncode == 7
