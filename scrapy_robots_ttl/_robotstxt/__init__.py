"""Reading a robots.txt: its lines, groups and patterns. No Scrapy, I/O or clock."""
