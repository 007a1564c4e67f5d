"""The work behind ``commands``, outside it because Scrapy imports every module there."""
