"""The queue for workers that share a Redis through scrapy-redis."""
