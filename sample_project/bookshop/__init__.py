"""A Scrapy project that crawls a small local bookshop."""
