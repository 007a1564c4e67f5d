"""All that touches Scrapy."""
