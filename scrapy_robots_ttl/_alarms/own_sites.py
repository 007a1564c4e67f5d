"""A spider's own sites: those of its start requests and surfaces, and its allowed_domains."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from .._origin import host_of, is_http, origin_of
from .._settings.config import start_origins
from .sites import HAS_START_REQUEST, Sites

#: In meta on a queued link, with its origin. Job directories and Redis queues hold it.
_OWN_SITE_KEY = "_robots_ttl_own_site"


class OwnSites:
    def __init__(self, crawler: Crawler, sites: Sites) -> None:
        self._crawler = crawler
        #: The origins that surfaces name.
        self.declared: Collection[str] = ()
        self.sites = sites
        self._has_seen_start_request = False
        self._has_read_start_urls = False

    def note(self, request: Request, origin: str) -> None:
        if self.is_start_request(request) or request.meta.get(_OWN_SITE_KEY) == origin:
            self.sites.mark(origin, HAS_START_REQUEST)

    def mark_link(self, request: Request) -> None:
        """For a scheduler that outlives the run. A later run, or another worker, may take the
        link without ever seeing the start request that made its site the spider's own."""
        if not request.meta.get("depth") or not is_http(request.url):
            return
        with suppress(ValueError):  # its host is not valid
            origin = origin_of(request.url)
            if not self._is_declared(origin) and self.sites.facts(origin) & HAS_START_REQUEST:
                request.meta[_OWN_SITE_KEY] = origin

    def is_start_request(self, request: Request) -> bool:
        """A redirect or a retry of a start request is one too."""
        if request.meta.get("depth"):
            return False  # a link, even if `meta=response.meta` gave it the start request's mark
        if request.meta.get("is_start_request"):
            self._has_seen_start_request = True
            return True
        is_media_or_link = request.callback is NO_CALLBACK or b"Referer" in request.headers
        return not is_media_or_link and self._starts_by_engine()

    def __contains__(self, origin: str) -> bool:
        if self._is_declared(origin):
            return True
        if not self._has_read_start_urls:
            # Their requests may still be queued, or an earlier run of the job may have sent them.
            self._has_read_start_urls = True
            for listed in start_origins(self._crawler.spider):
                self.sites.mark(listed, HAS_START_REQUEST)
        return bool(self.sites.facts(origin) & HAS_START_REQUEST)

    def has_page(self, url: str) -> bool:
        """What comes from no web page, such as an item from ``start()``, is the spider's too."""
        return not is_http(url) or origin_of(url) in self

    def _starts_by_engine(self) -> bool:
        """Whether the spider hands its first requests to ``engine.crawl``, which marks none."""
        spider = self._crawler.spider
        if hasattr(spider, "schedule_next_requests"):  # scrapy-redis's RedisSpider
            return True
        names_its_sites = (
            self._has_seen_start_request
            or self._allowed_domains
            or self.declared
            or getattr(spider, "start_urls", None)
        )
        return not names_its_sites

    def _is_declared(self, origin: str) -> bool:
        """By a surface, or by allowed_domains."""
        if origin in self.declared:
            return True
        labels = host_of(origin).split(".")
        parents = (".".join(labels[start:]) for start in range(len(labels)))
        return not self._allowed_domains.isdisjoint(parents)

    @cached_property
    def _allowed_domains(self) -> frozenset[str]:
        domains = set()
        for written in getattr(self._crawler.spider, "allowed_domains", None) or ():
            with suppress(ValueError):  # Scrapy warns of such an entry
                domains.add(host_of(origin_of(f"http://{written}")))
        return frozenset(domains)
