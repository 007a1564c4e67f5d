import os

BOT_NAME = "bookshop"
SPIDER_MODULES = ["bookshop.spiders"]
USER_AGENT = "shelfbot/1.0 (+https://shelfbot.example)"

DOWNLOADER_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
    "scrapy_robots_ttl.RobotsTTLMiddleware": 100,
    "scrapy_robots_ttl.UsageMiddleware": 570,  # only for spiders with a ROBOTS_TTL_PURPOSE
}
COMMANDS_MODULE = "scrapy_robots_ttl.commands"

# Where `python shop.py` serves.
SHOP_URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8765")

LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
