"""``scrapy robots report``: what a crawl did on each site."""
