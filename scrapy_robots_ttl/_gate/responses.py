"""What we add to responses: the decision for ``decision_of``, and our copy of robots.txt."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response, TextResponse

from .._origin import without_credentials
from .._robotstxt.groups import Rule
from .._settings.config import listed_urls
from .decision import Decision, Reason
from .passage import Passage
from .verdict import Verdict

if TYPE_CHECKING:
    from .crawl import Crawl

#: The HTTP cache stores a response's headers and nothing else of ours, so the decision goes into
#: the cache as this header. It is taken off again before the response reaches the spider.
_HEADER = b"X-Robots-Ttl-Decision"
_FORMAT = 1

#: By response, and by request too, since ``response.replace()`` keeps only that.
#: A verdict becomes a decision when it is asked for, which for most pages is never.
_GROUNDS: WeakKeyDictionary[Request | Response, Verdict | Decision] = WeakKeyDictionary()


def decision_of(response: Response) -> Decision | None:
    """The decision under which *response* was fetched; after a redirect, the last one.

    None for a response that no decision let in, such as one from a ``file:`` URL.
    """
    grounds = _GROUNDS.get(response)
    if grounds is None and response.request is not None:
        grounds = _GROUNDS.get(response.request)
    if isinstance(grounds, Verdict):
        return grounds.decision()
    return grounds


def for_sitemaps(crawl: Crawl, passage: Passage) -> Response | None:
    """A SitemapSpider that starts from robots.txt gets the copy that we have just fetched."""
    verdict = passage.verdict
    if verdict is None or passage.as_scheduled is None:
        return None
    parsed = verdict.rules.parsed
    if verdict.url not in listed_urls(crawl.crawler.spider, "sitemap_urls"):
        return None
    if verdict.reason is not Reason.ALLOWED or parsed is None or parsed.copy.cut_at:
        return None
    return TextResponse(verdict.url, body=parsed.copy.body, encoding="utf-8", flags=["cached"])


def store_decision(passage: Passage, response: Response) -> None:
    """For a response from the site, before the HTTP cache sees it."""
    assert passage.verdict is not None
    fields = passage.verdict.decision().as_dict()
    del fields["url"]
    response.headers[_HEADER] = json.dumps({"version": _FORMAT, **fields})


def attach_decision(crawl: Crawl, passage: Passage, response: Response) -> None:
    """For the response that leaves the downloader."""
    grounds: Verdict | Decision | None = passage.verdict
    if crawl.config.has_http_cache and (stored := response.headers.get(_HEADER)):
        del response.headers[_HEADER]
        if passage.is_cached:
            grounds = _decision_from(crawl, stored, response.url) or grounds
    if grounds is not None:
        _GROUNDS[response] = _GROUNDS[passage.request] = grounds


def _decision_from(crawl: Crawl, stored: bytes, url: str) -> Decision | None:
    """None for anything but a whole decision of this format."""
    surfaces = {surface.name: surface for surface in crawl.policy.surfaces or ()}
    try:
        fields = json.loads(stored)
        if fields["version"] != _FORMAT:
            return None
        return Decision(
            url=without_credentials(url),
            agent=fields["agent"],
            allowed=fields["allowed"],
            reason=Reason(fields["reason"]),
            rule=fields["rule"] and Rule(**fields["rule"]),
            surface=surfaces.get(fields["surface"]),
            source=fields["source"],
            fetched_at=fields["fetched_at"] and datetime.fromisoformat(fields["fetched_at"]),
            sha256=fields["sha256"],
            why=fields["why"],
        )
    except (ValueError, KeyError, TypeError):
        return None
