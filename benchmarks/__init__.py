"""Benchmarks beside stock Scrapy. docs/performance.md has the figures and the method."""
