"""Every use of an undocumented part of Scrapy, and timers that work under each reactor."""
