"""The pages are made up here, in the shape that each vendor's wall has in public sources."""

import pytest
from scrapy.http import Headers

from scrapy_robots_ttl._rules.walls import is_wall
from tests.support.encodings import COMPRESS

ANUBIS = (
    "<!doctype html><html lang=en><head><title>Making sure you&#39;re not a bot!</title>"
    + f"<style>{'main { margin: 0 }' * 300}</style>"
    + '<script id="anubis_challenge" type="application/json">{"rules": {}}</script></head></html>'
)
SENSOR = '<script src="/_Incapsula_Resource?SWJIYLWA=0a1b"></script>'
NOINDEX = '<META NAME="robots" CONTENT="noindex,nofollow">'
WALLS = {
    "Anubis": ANUBIS,
    "DataDome": '<html><script data-cfasync="false" src="https://ct.captcha-delivery.com/c.js">',
    "Imperva's frame": '<html><body><iframe id="main-iframe" src="/_Incapsula_Resource?X=31">',
    "Imperva's script": f"<html>\r\n<head>\r\n{NOINDEX}\r\n{SENSOR}\r\n<body>\r\n</body></html>",
    "Imperva's pardon": "<html><title>Pardon Our Interruption</title>"
    "<script>window.reeseSkipExpirationCheck = true;</script>",
}
REAL_PAGES = {
    "behind Imperva": f"<html><head>{NOINDEX}{SENSOR}</head><body><h1>Shop</h1></body></html>",
    "an app behind Imperva": f"<html><head><script src=app.js></script>{SENSOR}<body></body>",
    "behind DataDome": '<html><meta content="script-src ct.captcha-delivery.com">'
    '<script src="https://js.datadome.co/tags.js"></script>',
    "closed for a day": "<html><title>Pardon Our Interruption</title>Back on Monday",
    **{f"on {name}": "<pre>" + wall.replace("<", "&lt;") for name, wall in WALLS.items()},
    "source code": f"WALL = '{ANUBIS}'",
}


@pytest.mark.parametrize("name", WALLS)
def test_a_wall_is_known_by_its_markup_in_any_encoding(name):
    wall = WALLS[name].encode()
    assert is_wall(200, Headers(), wall)
    for encoding, compress in COMPRESS.items():
        headers = Headers({"content-encoding": encoding.removeprefix("raw ")})
        assert is_wall(200, headers, compress(wall))


@pytest.mark.parametrize("name", REAL_PAGES)
@pytest.mark.parametrize("status", [200, 403])
def test_a_real_page_is_no_wall(name, status):
    headers = Headers({"X-DataDome": "protected", "X-Iinfo": "1-2", "Server": "cloudflare"})
    assert not is_wall(status, headers, REAL_PAGES[name].encode())


@pytest.mark.parametrize(
    ("status", "name", "value", "expected"),
    [
        (403, "cf-mitigated", "challenge, challenge", True),
        (405, "x-amzn-waf-action", "captcha", True),
        (429, "x-vercel-mitigated", "Challenge", True),
        (403, "x-vercel-mitigated", "deny", False),
        (202, "sg-captcha", "challenge", True),
        (200, "cdn-challenge", "true", True),
        (200, "cdn-challenge", "false", False),
        (403, "x-dd-b", "1", True),
        (200, "x-dd-b", "1", False),
        (200, "content-encoding", "gzip", False),
    ],
)
def test_a_wall_is_known_by_its_headers(status, name, value, expected):
    assert is_wall(status, Headers({name: value}), b"not gzip") is expected
