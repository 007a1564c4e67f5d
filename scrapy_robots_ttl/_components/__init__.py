"""What Scrapy loads, and the wiring between rules, pacing and reporting."""
