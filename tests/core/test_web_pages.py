import pytest

from scrapy_robots_ttl._rules.outcome import has_rules, is_robots_file
from scrapy_robots_ttl._rules.record import RobotsFile

PAGES = [
    "<!DOCTYPE html><title>Just a moment...</title>",
    "\ufeff\n\n<HTML><BODY>Log in</BODY></HTML>",
    '<?xml version="1.0"?>\n<html xmlns="http://www.w3.org/1999/xhtml"></html>',
    "<script>document.cookie='a=b'; location.reload()</script>",
    "Warning: headers already sent\n<html><body>Welcome</body></html>",
    "<html><body><pre>Cannot GET /robots.txt</pre></body></html>",
    "<html><body>\nAllow cookies to continue\nSitemap | About\n</body></html>",
    "<html><body>Blocked\nUser-Agent: acmebot/1.0\nAllow JavaScript and retry\n</body></html>",
    "<html><script>/*\nLicense: https://a.example/mit\n*/ x = {\nuserAgent: 1,\nallow: 2}</script>",
    "<html><body>\nAllow /our/cookies\n</body></html>",
    "<center><b>Access denied</b></center>",
    '<a href="/login">Found</a>.',
    "Not found",
    '{"error": "forbidden"}',
]
FILES_WITH_RULES = [
    "User-agent: *\nDisallow: /private",
    "User-agent: other\nDisallow:",
    "User-agent: *\nCrawl-delay: 5",
    "Content-Signal: ai-train=no",
    "License: https://a.example/license.xml",
    "<html><body><pre>User-agent: *\nDisallow: /private</pre></body></html>",
    "<html><body>User-agent: *<br>Disallow:<br></body></html>",
    "User-agent: *\nDisallow: /private\n<html><body>A footer</body></html>",
]
FILES_WITHOUT_RULES = [
    "",
    "\r\n",
    "# Nothing here, not even <html> or <p>\n",
    "Sitemap: https://a.example/sitemap.xml",
    "User-agent: *",
    "<html><body><pre># Open\nSitemap: https://a.example/sitemap.xml\n</pre></body></html>",
]


def copy_of(text, encoding="utf-8"):
    return RobotsFile(text.encode(encoding), "http://a.example/robots.txt", 200, 1.0)


@pytest.mark.parametrize("text", PAGES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_web_page_holds_no_rules(text, encoding):
    assert not is_robots_file(copy_of(text, encoding))
    assert not has_rules(copy_of(text, encoding))


@pytest.mark.parametrize("text", FILES_WITH_RULES)
def test_a_file_with_rules_is_no_web_page_even_in_html(text):
    assert has_rules(copy_of(text))
    assert is_robots_file(copy_of(text))


@pytest.mark.parametrize("text", FILES_WITHOUT_RULES)
def test_a_file_without_rules_is_no_web_page(text):
    assert not has_rules(copy_of(text))
    assert is_robots_file(copy_of(text))
