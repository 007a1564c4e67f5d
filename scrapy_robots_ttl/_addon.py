"""The add-on, which enables the components that the settings need, and the two extensions."""

from __future__ import annotations

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings, Settings
from scrapy.utils.misc import load_object

from . import _features
from ._gate.errors import one_line_errors
from ._middleware import crawl_of
from ._runtime import logger
from ._settings import components
from ._settings.components import (
    EXTENSION,
    MIDDLEWARE,
    NOFOLLOW,
    STOCK,
    USAGE,
    is_turned_off,
    names,
)
from ._settings.config import read_setting, unused_settings
from ._settings.values import ConfigError


class Addon:
    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        # This runs for the project even where a spider's own ADDONS then drops the add-on.
        install_guard(settings)

    def update_settings(self, settings: Settings) -> None:
        middlewares = settings.getdict("DOWNLOADER_MIDDLEWARES")
        # Scrapy 2.14 keeps a stock entry keyed by class in spite of a None keyed by path.
        middlewares = {key: at for key, at in middlewares.items() if key is not load_object(STOCK)}
        _set(settings, "DOWNLOADER_MIDDLEWARES", {**middlewares, STOCK: None})

        _add(settings, "DOWNLOADER_MIDDLEWARES", MIDDLEWARE, components.usual_position(settings))
        if settings["ROBOTS_TTL_PURPOSE"]:
            _add(settings, "DOWNLOADER_MIDDLEWARES", USAGE, 570)
        if settings["ROBOTS_TTL_NOFOLLOW"] or settings["ROBOTS_TTL_USAGE_ACTION"]:
            _add(settings, "SPIDER_MIDDLEWARES", NOFOLLOW, 950)
        if not is_turned_off(settings):
            _add(settings, "EXTENSIONS", EXTENSION, 500)


def _add(settings: BaseSettings, name: str, path: str, position: int) -> None:
    """The user's own position, subclass or None stays."""
    components = settings.getdict(name)
    if not any(names(component, path) for component in components):
        _set(settings, name, {**components, path: position})


def _set(settings: BaseSettings, name: str, components: dict[object, object]) -> None:
    # At add-on priority the change would be lost wherever the project or the spider set it.
    settings.set(name, components, settings.getpriority(name) or "addon")


def install_guard(settings: BaseSettings) -> None:
    """Among Scrapy's own extensions, which a spider's EXTENSIONS does not replace, and first."""
    settings["EXTENSIONS_BASE"].set(f"{__name__}.Guard", -1, "default")


class Guard:
    """Notices a spider whose own settings have dropped the middleware, and a JOBDIR that cannot
    be made."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> None:
        with one_line_errors():
            if problem := unused_settings(crawler.settings):
                if read_setting(crawler.settings, "STRICT"):
                    raise ConfigError(problem)
                logger.warning("%s", problem)
            if crawler.settings["JOBDIR"]:
                _features.job_directory().create(crawler.settings["JOBDIR"])
        raise NotConfigured  # its work is done


class RobotsTTLExtension:
    """Checks surfaces with no traffic, and logs their table at the close."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RobotsTTLExtension:
        settings = crawler.settings
        if not components.is_enabled(settings, "DOWNLOADER_MIDDLEWARES", components.MIDDLEWARE):
            with one_line_errors():
                raise components.without_middleware("RobotsTTLExtension", settings)
        if components.is_turned_off(settings):
            raise NotConfigured
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def _spider_opened(self) -> None:
        for start in crawl_of(self._crawler, "RobotsTTLExtension").for_extension:
            start()
