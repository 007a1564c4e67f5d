"""The downloader middleware that withholds a response whose headers or tags reserve it.

At 570 their bodies are decompressed.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from mimetypes import guess_type

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import HtmlResponse, Response, XmlResponse

from .._gate.crawl import Crawl
from .._gate.decision import Reason
from .._gate.errors import one_line_errors
from .._gate.passage import Fate, Passage
from .._gate.verdict import Statement, Verdict
from .._markup import is_sitemap, root_element
from .._middleware import crawl_of
from .._origin import is_robots_txt, without_credentials
from .._robotstxt.groups import Rule
from .._rules.report import tell_of_malformed
from .._settings import components
from .._settings.config import read_setting
from .._settings.words import UsageAction
from . import page
from .tags import Signal, read_tags


class UsageMiddleware:
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> UsageMiddleware:
        has_purpose = read_setting(crawler.settings, "PURPOSE")
        if components.is_turned_off(crawler.settings) or not has_purpose:
            raise NotConfigured
        if not components.has_middleware(crawler.settings):
            raise components.without_middleware("UsageMiddleware", crawler.settings)
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._retry_codes = frozenset(map(int, crawler.settings.getlist("RETRY_HTTP_CODES")))

    @cached_property
    def _crawl(self) -> Crawl:
        return crawl_of(self._crawler, "UsageMiddleware")

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        if self._will_be_retried(request, response):
            return response  # error pages often say noindex, and this one reaches no callback
        self._check(request, response)
        return response

    def _will_be_retried(self, request: Request, response: Response) -> bool:
        passage = self._crawl.gate.passages.get(request)
        if passage is not None and "dont_retry" in passage.lent_meta:
            return True  # by the gate, after a pause
        if response.status not in self._retry_codes:
            return False
        if self._crawler.get_downloader_middleware(RetryMiddleware) is None:
            return False
        most = request.meta.get("max_retry_times")
        if most is None:
            most = self._crawler.settings.getint("RETRY_TIMES")
        return not request.meta.get("dont_retry") and request.meta.get("retry_times", 0) < most

    def _check(self, request: Request, response: Response) -> None:
        """Raises RobotsDisallowed if the response is withheld."""
        passage = self._crawl.gate.passages.get(request)
        if passage is None or passage.verdict is None:
            return
        if passage.is_usage_file or is_robots_txt(request.url):
            return
        signals = _signals(response)
        if not signals:
            return

        is_image, is_map = _is_image(response), is_sitemap(response.body)
        agent, purposes = passage.verdict.rules.agent, self._crawl.config.stance.purposes
        reading = page.read(signals, agent, purposes, self._crawl.runtime.time(), is_image, is_map)
        for signal in reading.malformed:
            tell_of_malformed(self._crawl.channels, passage.origin, str(signal))
        if reading.reserved_by is None:
            return

        verdict = self._verdict(passage.verdict, reading.reserved_by, response)
        passage.page_signals = {
            "signals": reading.relevant,
            "is_image": is_image,
            "is_sitemap": is_map,
        }
        self._act(passage, response, verdict)

    def _act(self, passage: Passage, response: Response, verdict: Verdict) -> None:
        gate, fetched_under = self._crawl.gate, passage.verdict
        passage.verdict = verdict
        if verdict.allowed:
            gate.record(passage, Fate.DELIVERED)
            passage.note_verdict(verdict)
            return
        # A response from outside the scheduler, such as a media file, passes no spider middleware.
        drops_items = self._crawl.config.usage_action is UsageAction.DROP_ITEMS
        if not drops_items or passage.as_scheduled is None:
            raise gate.refuse(passage, Fate.WITHHELD, response)
        passage.drops_items = True
        gate.record(passage, Fate.WITHHELD)
        passage.verdict = fetched_under

    def _verdict(self, on_request: Verdict, signal: Signal, response: Response) -> Verdict:
        """``dont_obey_robotstxt`` and --no-robots also skip the response's usage signals."""
        reason = Reason.RESERVED
        if on_request.reason is Reason.META:
            reason = Reason.META
        elif self._crawl.config.override:
            reason = Reason.OVERRIDDEN
        stated_by = Statement(Rule(0, str(signal), allow=False), without_credentials(response.url))
        rules = replace(on_request.rules, parsed=None, usage_files=())  # no file decided this
        return replace(on_request, reason=reason, rules=rules, stated_by=stated_by)


def _signals(response: Response) -> list[Signal]:
    """Headers first, and then tags."""
    signals = []
    for name in page.HEADERS:
        lines = header_lines(response, name)
        if lines and name == "Content-Usage":
            lines = [", ".join(lines)]  # the lines of a structured field make one value
        signals += [Signal(name, line) for line in lines]
    if is_html(response):
        signals += read_tags(response.body).tags
    return signals


def header_lines(response: Response, name: str) -> list[str]:
    return [line.decode("latin-1") for line in response.headers.getlist(name)]


def is_html(response: Response) -> bool:
    """Also for an XHTML page that is served as XML."""
    if isinstance(response, XmlResponse):
        return root_element(response.body) == "html"
    return isinstance(response, HtmlResponse)


def _is_image(response: Response) -> bool:
    declared = (response.headers.get(b"Content-Type") or b"").decode("latin-1").lower()
    if declared.startswith("image/"):
        return True
    by_name = guess_type(response.url.partition("?")[0])[0] or ""
    return by_name.startswith("image/") and "html" not in declared
