"""The add-on: the middleware, the extension and the queue in one line."""

from __future__ import annotations

from scrapy.settings import BaseSettings, Settings, default_settings
from scrapy.utils.misc import load_object

from .components import EXTENSION, MIDDLEWARE, QUEUE, STOCK, is_turned_off, names


class Addon:
    def update_settings(self, settings: Settings) -> None:
        middlewares = settings.getdict("DOWNLOADER_MIDDLEWARES")
        # Scrapy 2.14 keeps a stock entry keyed by class in spite of a None keyed by path.
        middlewares = {key: at for key, at in middlewares.items() if key is not load_object(STOCK)}
        _add(settings, "DOWNLOADER_MIDDLEWARES", {**middlewares, STOCK: None}, MIDDLEWARE, 950)
        if is_turned_off(settings):
            return
        _add(settings, "EXTENSIONS", settings.getdict("EXTENSIONS"), EXTENSION, 500)
        if _is_default(settings, "SCHEDULER") and _is_default(settings, "SCHEDULER_PRIORITY_QUEUE"):
            _replace(settings, "SCHEDULER_PRIORITY_QUEUE", QUEUE)


def _add(
    settings: BaseSettings, name: str, components: dict[object, object], path: str, position: int
) -> None:
    """The user's own position, subclass or None stays."""
    if not any(names(component, path) for component in components):
        components[path] = position
    _replace(settings, name, components)


def _replace(settings: BaseSettings, name: str, value: object) -> None:
    # At add-on priority the change would be lost wherever the project or the spider set it.
    settings.set(name, value, settings.getpriority(name) or "addon")


def _is_default(settings: BaseSettings, name: str) -> bool:
    default = getattr(default_settings, name)
    return settings[name] in (default, load_object(default))
