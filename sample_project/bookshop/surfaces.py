"""What the spiders read, and what we believe the shop's robots.txt says of it."""

from scrapy_robots_ttl import Surface

SHELF = Surface("shelf", "/")
BOOK = Surface("book", "/books/{id}", example={"id": 1})
REVIEWS = Surface("reviews", "/reviews/{id}", example={"id": 1})
SEARCH = Surface("search", "/search?q={query}", allowed=False, alternative="shelf")

ALL = [SHELF, BOOK, REVIEWS, SEARCH]
