"""The surfaces that the settings and the spider declare."""

from scrapy.settings import BaseSettings

from .._settings import values
from .._settings.config import PREFIX, read_setting
from .._settings.values import ConfigError
from .registry import Registry


def read_surfaces(settings: BaseSettings, spider: object) -> Registry:
    in_settings = read_setting(settings, "SURFACES")
    on_spider = getattr(spider, "robots_surfaces", None)
    on_spider = values.read("robots_surfaces", on_spider, values.from_json)
    try:
        surfaces = Registry(in_settings, on_spider)
    except ValueError as error:
        raise ConfigError(f"{PREFIX}SURFACES or robots_surfaces: {error}.") from None
    if read_setting(settings, "DECLARED_ONLY") and not surfaces:
        raise ConfigError(
            f"{PREFIX}DECLARED_ONLY is set and no surface is declared, so every URL would be "
            f"refused. Declare them in {PREFIX}SURFACES or in the spider's robots_surfaces."
        )
    return surfaces
