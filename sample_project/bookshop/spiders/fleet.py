from bookshop.spiders.shop import ShopSpider


class FleetSpider(ShopSpider):
    """Start it several times: the workers share one queue, one robots.txt and one pace.

    It needs a Redis server, and `pip install scrapy-redis`.
    """

    name = "fleet"
    custom_settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_QUEUE_CLASS": "scrapy_robots_ttl.RedisHostQueue",
        # Or the first worker to finish would empty the queue under the others.
        "SCHEDULER_PERSIST": True,
        "REDIS_URL": "redis://127.0.0.1:6379/0",
    }

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        settings.set("ROBOTS_TTL_STORE", settings["REDIS_URL"], priority="spider")

    async def start(self):
        async for request in super().start():
            yield request.replace(dont_filter=False)  # only one worker reads the shelf
