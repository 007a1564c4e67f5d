"""Notices a spider whose own settings have dropped the middleware."""

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings

from .._gate.errors import one_line_errors
from .._runtime import logger
from .._settings.config import read_setting, unused_settings
from .._settings.values import ConfigError


def install(settings: BaseSettings) -> None:
    """Among Scrapy's own extensions, which a spider's EXTENSIONS does not replace."""
    settings["EXTENSIONS_BASE"].set(f"{__name__}.Guard", 0, "default")


class Guard:
    @classmethod
    def from_crawler(cls, crawler: Crawler) -> None:
        with one_line_errors():
            if problem := unused_settings(crawler.settings):
                if read_setting(crawler.settings, "STRICT"):
                    raise ConfigError(problem)
                logger.warning("%s", problem)
        raise NotConfigured  # its work is done
