import scrapy

from bookshop import surfaces


class ShopSpider(scrapy.Spider):
    """Reads the shelf, each book and its reviews. The subclasses differ in their settings."""

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        kwargs.setdefault("start_urls", [crawler.settings["SHOP_URL"] + "/"])
        return super().from_crawler(crawler, *args, **kwargs)

    def parse(self, response):
        yield from response.follow_all(css="a.search", callback=self.parse)
        yield from response.follow_all(css="a.book", callback=self.parse_book)

    def parse_book(self, response):
        yield {"title": response.css("h1::text").get(), "price": response.css("b::text").get()}
        yield from response.follow_all(css="a.reviews", callback=self.parse_reviews, priority=1)

    def parse_reviews(self, response):
        yield {"title": response.css("h1::text").get(), "review": response.css("q::text").get()}


class BrowseSpider(ShopSpider):
    """Goes on when robots.txt cannot be read."""

    name = "browse"
    custom_settings = {"ROBOTS_TTL_FAILURE_POLICY": "open"}


class CatalogueSpider(ShopSpider):
    """Fails closed, declares its surfaces, and reads the rules again every two seconds."""

    name = "catalogue"
    robots_surfaces = surfaces.ALL
    custom_settings = {
        "EXTENSIONS": {"scrapy_robots_ttl.RobotsTTLExtension": 500},
        "ROBOTS_TTL_FAILURE_POLICY": "closed",
        "ROBOTS_TTL_SECONDS": 2,
    }


class StrictSpider(ShopSpider):
    """Can show afterwards that it obeyed: see `scrapy robots verify`."""

    name = "strict"
    robots_surfaces = surfaces.ALL
    custom_settings = {
        "ROBOTS_TTL_STRICT": True,
        "ROBOTS_TTL_AUDIT_LOG": "audit/%(name)s-%(time)s.jsonl",
    }


class NightlySpider(ShopSpider):
    """Keeps the rules between runs, and so hears what changed since the last one."""

    name = "nightly"
    custom_settings = {"ROBOTS_TTL_STORE": "sqlite:///robots.sqlite3"}


class CorpusSpider(ShopSpider):
    """Collects text to train a model, and so leaves out what the shop reserves against that."""

    name = "corpus"
    custom_settings = {"ROBOTS_TTL_PURPOSE": "ai-train"}
