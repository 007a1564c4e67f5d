"""Recognising a bot wall, which comes in place of a page or a robots.txt."""

import re

from scrapy.http import Headers

from .body import decompressed

# Each mark is on the wall alone. A vendor's cookies, sensor scripts and other headers are on the
# site's real pages too.

#: By header: the values that mark a wall, and the lowest status at which they do.
_HEADER_MARKS = {
    b"Cdn-Challenge": (rb"true", 0),  # Bunny Shield
    b"Cf-Mitigated": (rb"challenge", 0),  # Cloudflare
    b"Sg-Captcha": (rb"challenge", 0),  # SiteGround
    b"X-Amzn-Waf-Action": (rb"challenge|captcha", 0),  # AWS WAF
    b"X-Dd-B": (rb"[1-9][0-9]*", 400),  # DataDome
    b"X-Vercel-Mitigated": (rb"challenge", 0),  # Vercel
}
#: By a word that is quick to look for: the markup that marks a wall. A page that quotes such
#: markup has escaped it.
_HTML_MARKS = {
    b"anubis_challenge": rb'<script id="anubis_challenge"',  # Anubis
    b"captcha-delivery": rb"<script[^<>]{0,200}//ct\.captcha-delivery\.com/[ci]\.js",  # DataDome
    b"_Incapsula_Resource": (  # Imperva: a frame, or a page that is nothing but its script
        rb'<iframe[^<>]{0,200} src="/_Incapsula_Resource\?'
        rb'|\A\s*<html>\s*<head>\s*<META NAME="robots" CONTENT="noindex,nofollow">\s*'
        rb'<script src="/_Incapsula_Resource\?[^<>]*>\s*</script>\s*(?:</head>\s*)?<body>\s*</body>'
    ),
    b"reeseSkipExpirationCheck": rb"<title>Pardon Our Interruption</title>",  # Imperva
}
#: A wall is small and has its mark near the start, so most of a real page is never read.
_LARGEST_WALL_BYTES = 32 * 1024
_START_BYTES = 8 * 1024


def is_wall(status: int, headers: Headers, body: bytes) -> bool:
    """*body* may still be compressed, as *headers* say."""
    for name, (mark, lowest_status) in _HEADER_MARKS.items():
        if status >= lowest_status and name in headers:
            values = b",".join(headers.getlist(name)).lower().split(b",")  # a proxy may repeat it
            if any(re.fullmatch(mark, value.strip()) for value in values):
                return True
    if len(body) > _LARGEST_WALL_BYTES:
        return False
    start = body[:_START_BYTES]
    if b"Content-Encoding" in headers:
        encoding = b",".join(headers.getlist(b"Content-Encoding")).decode("latin-1")
        try:
            start = decompressed(body, encoding, _START_BYTES)[0][:_START_BYTES]
        except ValueError:
            return False
    for word, markup in _HTML_MARKS.items():
        if word in start and start.lstrip().startswith(b"<") and re.search(markup, start):
            return True
    return False
