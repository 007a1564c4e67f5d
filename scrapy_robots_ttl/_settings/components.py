"""Which of our components, and of Scrapy's, a crawl has enabled."""

import math

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from .values import ConfigError, is_set

STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
MIDDLEWARE = "scrapy_robots_ttl.RobotsTTLMiddleware"
USAGE = "scrapy_robots_ttl.UsageMiddleware"
NOFOLLOW = "scrapy_robots_ttl.NofollowMiddleware"
EXTENSION = "scrapy_robots_ttl.RobotsTTLExtension"
QUEUE = "scrapy_robots_ttl.HostPriorityQueue"
REDIS_QUEUE = "scrapy_robots_ttl.RedisHostQueue"
SCHEDULER = "scrapy.core.scheduler.Scheduler"
_COMPRESSION = "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware"
ADDON = "scrapy_robots_ttl.Addon"


def is_turned_off(settings: BaseSettings) -> bool:
    return is_set(settings, "ROBOTSTXT_OBEY") and not settings.getbool("ROBOTSTXT_OBEY")


def usual_position(settings: BaseSettings) -> int:
    """Where Scrapy's own is, before any middleware that fetches pages itself. But a replay from
    the HTTP cache should need no rules, so then it goes behind the cache."""
    return 950 if settings.getbool("HTTPCACHE_ENABLED") else 100


def names(component: object, path: str) -> bool:
    """Whether *component*, a class or its path, is the class at *path* or a subclass."""
    try:
        loaded = load_object(component)  # type: ignore[arg-type]
    except (ImportError, NameError, TypeError, ValueError):
        return False  # Scrapy reports it, if it is enabled
    return isinstance(loaded, type) and issubclass(loaded, load_object(path))


def is_enabled(settings: BaseSettings, setting: str, path: str) -> bool:
    return any(
        position is not None and names(component, path)
        for component, position in settings.getdict(setting).items()
    )


def kept_default_queue(settings: BaseSettings) -> bool:
    is_default = load_object(settings["SCHEDULER"]) is load_object(SCHEDULER)
    return is_default and not is_set(settings, "SCHEDULER_PRIORITY_QUEUE")


def is_on_scrapy_redis(settings: BaseSettings) -> bool:
    scheduler = load_object(settings["SCHEDULER"])
    return any(base.__module__ == "scrapy_redis.scheduler" for base in scheduler.__mro__)


def has_redis_queue(settings: BaseSettings) -> bool:
    return is_on_scrapy_redis(settings) and names(settings["SCHEDULER_QUEUE_CLASS"], REDIS_QUEUE)


def has_other_handlers(settings: BaseSettings) -> bool:
    """Whether a download handler is set that is not Scrapy's own."""
    return any(
        not getattr(handler, "__module__", str(handler)).startswith("scrapy.")
        for name in ("DOWNLOAD_HANDLERS", "DOWNLOAD_HANDLERS_BY_NAME")
        for handler in settings.getdict(name).values()
        if handler is not None
    )


def can_keep(settings: BaseSettings) -> bool:
    """Whether one of our queues holds the requests, and outlives the run."""
    if is_on_scrapy_redis(settings):
        return has_redis_queue(settings) and settings.getbool("SCHEDULER_PERSIST")
    has_job = bool(settings["JOBDIR"]) and names(settings["SCHEDULER"], SCHEDULER)
    return has_job and names(settings["SCHEDULER_PRIORITY_QUEUE"], QUEUE)


def require_lasting_scheduler(settings: BaseSettings) -> None:
    if can_keep(settings):
        return
    fix = f"Set JOBDIR, and leave SCHEDULER_PRIORITY_QUEUE unset or set it to {QUEUE!r}."
    if is_on_scrapy_redis(settings):
        fix = f"Set SCHEDULER_PERSIST = True and SCHEDULER_QUEUE_CLASS = {REDIS_QUEUE!r}."
    raise ConfigError(f"ROBOTS_TTL_KEEP needs a scheduler that outlives the run. {fix}")


def require_usage_middleware(settings: BaseSettings) -> None:
    ours = _positions(settings, USAGE)
    # Responses pass the middlewares from the highest position down.
    if not ours or min(_positions(settings, _COMPRESSION), default=math.inf) <= min(ours):
        raise ConfigError(
            "ROBOTS_TTL_PURPOSE needs a second middleware, which reads responses once they are "
            f"decompressed. Put {USAGE!r}: 570 in DOWNLOADER_MIDDLEWARES."
        )


def require_nofollow_middleware(settings: BaseSettings, setting: str) -> None:
    if not is_enabled(settings, "SPIDER_MIDDLEWARES", NOFOLLOW):
        raise ConfigError(
            f"{setting} needs a spider middleware. Put {NOFOLLOW!r}: 950 in SPIDER_MIDDLEWARES."
        )


def _positions(settings: BaseSettings, path: str) -> list[float]:
    """Where a downloader middleware, or a subclass of it, is enabled."""
    return [
        position
        for component, position in settings.getwithbase("DOWNLOADER_MIDDLEWARES").items()
        if position is not None and names(component, path)
    ]


def cure_for_crowding(settings: BaseSettings) -> str:
    """What to do when waiting requests fill the downloader."""
    name, queue = "SCHEDULER_PRIORITY_QUEUE", QUEUE
    if is_on_scrapy_redis(settings):
        name, queue = "SCHEDULER_QUEUE_CLASS", REDIS_QUEUE
    takes_our_queue = queue == REDIS_QUEUE or names(settings["SCHEDULER"], SCHEDULER)
    if names(settings[name], queue) or not takes_our_queue:
        return "They cannot wait in this scheduler, so raise that setting."
    return f"Set {name} = {queue!r}, so that they wait in the scheduler."


def has_middleware(settings: BaseSettings) -> bool:
    """By the settings, before or after the add-ons have had their say."""
    if is_turned_off(settings):
        return False
    listed = [
        position
        for component, position in settings.getdict("DOWNLOADER_MIDDLEWARES").items()
        if names(component, MIDDLEWARE)
    ]
    if listed:
        return any(position is not None for position in listed)
    return is_enabled(settings, "ADDONS", ADDON)


def how_to_enable(settings: BaseSettings) -> str:
    if is_turned_off(settings):
        return "ROBOTSTXT_OBEY = False turns it off; remove that setting."
    lines = {
        "ADDONS": f"{ADDON!r}: 100",
        "DOWNLOADER_MIDDLEWARES": f"{MIDDLEWARE!r}: {usual_position(settings)} and {STOCK!r}: None",
    }
    for name, line in lines.items():
        if settings.getpriority(name) == SETTINGS_PRIORITIES["spider"]:
            return f"The spider's own {name} replaces the project's: add {line} to it."
    return (
        f"Add {lines['DOWNLOADER_MIDDLEWARES']} to DOWNLOADER_MIDDLEWARES, or {lines['ADDONS']} "
        "to ADDONS, and see that no later line sets that name again."
    )


def without_middleware(what: str, settings: BaseSettings) -> ConfigError:
    return ConfigError(f"{what} needs the middleware. {how_to_enable(settings)}")


def refuse_stock(settings: BaseSettings) -> None:
    if not settings.getbool("ROBOTSTXT_OBEY"):
        return  # it switches itself off
    middlewares = {
        **settings.getdict("DOWNLOADER_MIDDLEWARES_BASE"),
        **settings.getdict("DOWNLOADER_MIDDLEWARES"),
    }
    merges_keys = hasattr(settings, "get_component_priority_dict_with_base")  # Scrapy 2.14 does not
    if merges_keys and load_object(STOCK) in middlewares:
        middlewares.pop(STOCK, None)
    for component, position in middlewares.items():
        if position is not None and names(component, STOCK):
            raise ConfigError(
                "Scrapy's own robots.txt middleware is still active, and would go on refusing by "
                f"its first copy. Set {component!r}: None in DOWNLOADER_MIDDLEWARES."
            )
