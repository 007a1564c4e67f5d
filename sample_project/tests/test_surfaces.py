from pathlib import Path

from bookshop.spiders.shop import CatalogueSpider

from scrapy_robots_ttl.testing import assert_surfaces_agree

SAVED_ROBOTS_TXT = Path(__file__).parent.parent / "robots.txt"


def test_the_catalogue_agrees_with_the_saved_robots_txt():
    assert_surfaces_agree(CatalogueSpider, SAVED_ROBOTS_TXT, agent="shelfbot")
