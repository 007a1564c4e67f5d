"""The add-on: the components that the settings need, in one line."""

from scrapy.settings import BaseSettings, Settings
from scrapy.utils.misc import load_object

from ._components import guard
from ._settings.components import (
    EXTENSION,
    MIDDLEWARE,
    NOFOLLOW,
    STOCK,
    USAGE,
    is_turned_off,
    names,
)


class Addon:
    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        # This runs for the project even where a spider's own ADDONS then drops the add-on.
        guard.install(settings)

    def update_settings(self, settings: Settings) -> None:
        middlewares = settings.getdict("DOWNLOADER_MIDDLEWARES")
        # Scrapy 2.14 keeps a stock entry keyed by class in spite of a None keyed by path.
        middlewares = {key: at for key, at in middlewares.items() if key is not load_object(STOCK)}
        _set(settings, "DOWNLOADER_MIDDLEWARES", {**middlewares, STOCK: None})

        _add(settings, "DOWNLOADER_MIDDLEWARES", MIDDLEWARE, 950)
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
