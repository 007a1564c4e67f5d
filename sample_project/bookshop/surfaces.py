"""What the spiders read, and what we believe the shop's robots.txt says of it."""

from scrapy_robots_ttl import Surface

SHELF = Surface("shelf", "/")
BOOK = Surface("book", "/books/{id:int}")
REVIEWS = Surface("reviews", "/reviews/{id:int}")
SEARCH = Surface("search", "/search?q={query}", allowed=False, alternative="shelf")

ALL = [SHELF, BOOK, REVIEWS, SEARCH]
