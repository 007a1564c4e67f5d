"""The downloader middleware that withholds a response whose headers, tags or licence reserve it.

It stands at 570, where bodies are decompressed and redirects have been followed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from mimetypes import guess_type
from urllib.parse import urljoin

from cachetools import LRUCache
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import HtmlResponse, Response, XmlResponse
from w3lib.url import canonicalize_url

from .._gate.closing import CrawlClosing
from .._gate.crawl import Crawl
from .._gate.decision import Reason
from .._gate.errors import one_line_errors
from .._gate.passage import Fate, Passage
from .._gate.verdict import Statement, Verdict, reservation_in_usage_files
from .._markup import is_sitemap, root_element
from .._middleware import crawl_of
from .._origin import is_robots_txt, without_credentials
from .._robotstxt.groups import Group, Rule
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._settings import components
from .._settings.config import read_setting
from .._settings.words import Purpose, UsageAction
from . import page
from .media import judge_stored_media
from .setup import tell_of_malformed
from .tags import PageTags, Signal, licenses_in_link_header, read_tags

_MAX_SITEMAPS = 50_000


class UsageMiddleware:
    @classmethod
    @one_line_errors()
    def from_crawler(cls, crawler: Crawler) -> UsageMiddleware:
        check_settings("UsageMiddleware", crawler, read_setting(crawler.settings, "PURPOSE"))
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._retry_codes = frozenset(map(int, crawler.settings.getlist("RETRY_HTTP_CODES")))
        #: The URLs that a robots.txt has named as sitemaps, which may be on any origin.
        self._sitemaps: LRUCache[str, bool] = LRUCache(_MAX_SITEMAPS)
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    @cached_property
    def _crawl(self) -> Crawl:
        return crawl_of(self._crawler, "UsageMiddleware")

    def _spider_opened(self) -> None:
        judge_stored_media(self._crawl)
        if Purpose.SEARCH in self._crawl.config.usage_policy.purposes:
            self._crawl.rules.on_adopted.append(self._note_sitemaps)

    def _note_sitemaps(self, origin: str, agent: str, group: Group, before: Group | None) -> None:
        for written in group.sitemaps:
            with suppress(ValueError):
                self._sitemaps[canonicalize_url(urljoin(origin, written))] = True

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        """Raises RobotsDisallowed if the response is withheld."""
        gate = self._crawl.gate
        passage = gate.passages.get(request)
        if passage is None or passage.verdict is None:
            return response
        if passage.is_usage_file or is_robots_txt(request.url):
            return response
        if self._will_be_retried(passage, response):
            return response  # error pages often say noindex, and this one reaches no callback

        stated = _stated_in(response)
        verdict = self._by_signals(passage, passage.verdict, response, stated.signals)
        if verdict is None and (stated.licenses or stated.license_links):
            try:
                verdict = await self._by_licenses(passage, passage.verdict, response, stated)
            except CrawlClosing:
                return gate.send_back(passage)
        if verdict is None:
            return response

        fetched_under, passage.verdict = passage.verdict, verdict
        if verdict.reason is Reason.UNAVAILABLE:
            return gate.keep_or_refuse(passage)
        if verdict.allowed:
            gate.record(passage, Fate.DELIVERED)
            passage.note_verdict(verdict)
            return response
        # A response from outside the scheduler, such as a media file, passes no spider middleware.
        drops_items = self._crawl.config.usage_action is UsageAction.DROP_ITEMS
        if not drops_items or passage.as_scheduled is None:
            raise gate.refuse(passage, Fate.WITHHELD, response)
        passage.drops_items = True
        gate.record(passage, Fate.WITHHELD)
        passage.verdict = fetched_under
        return response

    def _will_be_retried(self, passage: Passage, response: Response) -> bool:
        if "dont_retry" in passage.lent_meta:
            return True  # by the gate, after a pause
        if response.status not in self._retry_codes:
            return False
        if self._crawler.get_downloader_middleware(RetryMiddleware) is None:
            return False
        meta = passage.request.meta
        most = meta.get("max_retry_times")
        if most is None:
            most = self._crawler.settings.getint("RETRY_TIMES")
        return not meta.get("dont_retry") and meta.get("retry_times", 0) < most

    def _by_signals(
        self, passage: Passage, on_request: Verdict, response: Response, stated: list[Signal]
    ) -> Verdict | None:
        """None unless a header or a meta tag says no."""
        if not stated:
            return None
        crawl, agent = self._crawl, on_request.rules.agent
        is_image, is_map = _is_image(response), self._is_sitemap(passage.request, response)
        purposes, now = crawl.config.usage_policy.purposes, crawl.runtime.time()
        reading = page.read(stated, agent, purposes, now, is_image, is_map)
        for signal in reading.malformed:
            tell_of_malformed(crawl.channels, passage.origin, str(signal))
        if not reading.noes:
            return None
        passage.page_signals = {
            "signals": reading.relevant,
            "is_image": is_image,
            "is_sitemap": is_map,
        }
        rule = Rule(0, str(reading.noes[0]), allow=False)
        rules = replace(on_request.rules, parsed=None, usage_files=())  # no file decided this
        return self._reserved(on_request, rules, Statement(rule, without_credentials(response.url)))

    async def _by_licenses(
        self, passage: Passage, on_request: Verdict, response: Response, stated: PageTags
    ) -> Verdict | None:
        """None unless an RSL document that the response attaches says no, or cannot be read."""
        crawl, usage_files = self._crawl, self._crawl.rules.usage_files
        if usage_files is None or on_request.reason is Reason.META:
            return None
        wait = partial(crawl.gate.wait_for, passage)
        rules = await usage_files.attached_to(
            response.url, stated, passage.query, on_request.rules, wait
        )
        crawl.pacer.stop_awaiting(passage)
        if stated_by := reservation_in_usage_files(on_request.url, rules):
            return self._reserved(on_request, replace(rules, state=RulesState.IN_DATE), stated_by)
        if rules.unreadable is None:
            return None
        reason = Reason.FAIL_OPEN if rules.state is RulesState.OPEN else Reason.UNAVAILABLE
        return replace(on_request, reason=reason, rules=rules)

    def _reserved(self, on_request: Verdict, rules: EffectiveRules, by: Statement) -> Verdict:
        """``dont_obey_robotstxt`` and --no-robots also skip the response's usage signals."""
        reason = Reason.RESERVED
        if on_request.reason is Reason.META:
            reason = Reason.META
        elif self._crawl.config.override:
            reason = Reason.OVERRIDDEN
        return replace(on_request, reason=reason, rules=rules, stated_by=by)

    def _is_sitemap(self, request: Request, response: Response) -> bool:
        urls = [request.url, *request.meta.get("redirect_urls", ())] if self._sitemaps else []
        is_named = any(canonicalize_url(url) in self._sitemaps for url in urls)
        return is_sitemap(response.body, or_feed=is_named)


def check_settings(name: str, crawler: Crawler, is_needed: object) -> None:
    """For a component that works beside RobotsTTLMiddleware, and does nothing without it."""
    if components.is_turned_off(crawler.settings) or not is_needed:
        raise NotConfigured
    if not components.has_middleware(crawler.settings):
        raise components.without_middleware(name, crawler.settings)


def _stated_in(response: Response) -> PageTags:
    """In its headers first, and then in its tags."""
    headers = []
    for name in filter(response.headers.__contains__, page.HEADERS):
        lines = header_lines(response, name)
        if name == "Content-Usage":
            lines = [", ".join(lines)]  # the lines of a structured field make one value
        headers += [Signal(name, line) for line in lines]
    links = []
    if "Link" in response.headers:
        links = licenses_in_link_header(", ".join(header_lines(response, "Link")))
    if not is_html(response):
        return PageTags(headers, links, [])
    tags = read_tags(response.body)
    links += [_joined(response, link) for link in tags.license_links]
    return PageTags(headers + tags.signals, links, tags.licenses)


def _joined(response: Response, link: str) -> str:
    """<base> counts for a tag's link, and not for a header's."""
    try:
        return response.urljoin(link)
    except ValueError:
        return link  # it is reported as a document that cannot be fetched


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
