"""The surfaces that the settings and the spider declare."""

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.url import url_is_from_any_domain

from .._origin import host_of
from .._settings import values
from .._settings.config import PREFIX, read_setting, start_origins
from .._settings.values import ConfigError
from .registry import Registry, by_name, template_of


def read_surfaces(settings: BaseSettings, spider: object) -> Registry:
    declarations = read_setting(settings, "SURFACES"), _on_spider(spider)
    try:
        surfaces = Registry(*declarations)
    except ValueError as error:
        raise ConfigError(f"{PREFIX}SURFACES or robots_surfaces: {error}.") from None
    if read_setting(settings, "DECLARED_ONLY") and not surfaces:
        raise ConfigError(
            f"{PREFIX}DECLARED_ONLY is set and no surface is declared, so every URL would be "
            f"refused. Declare them in {PREFIX}SURFACES or in the spider's robots_surfaces."
        )
    return surfaces


def own_origins(surfaces: Registry, settings: BaseSettings, spider: object) -> list[str]:
    """Of the origins that templates name, those that the spider is known to visit.

    A surface in a project's settings may be for another spider. Its origin counts only if this
    one names it too: in a surface of its own, its start URLs or its allowed_domains.
    """
    is_set_for_all = settings.getpriority(PREFIX + "SURFACES") == SETTINGS_PRIORITIES["project"]
    if not (is_set_for_all and settings.getlist("SPIDER_MODULES")):
        return list(surfaces.origins)
    named = {template_of(surface).origin for surface in by_name(_on_spider(spider)).values()}
    named.update(start_origins(spider))
    domains = getattr(spider, "allowed_domains", None) or ()
    return [
        origin
        for origin in surfaces.origins
        if origin in named or url_is_from_any_domain(f"//{host_of(origin)}", filter(None, domains))
    ]


def _on_spider(spider: object) -> object:
    declared = getattr(spider, "robots_surfaces", None)
    return values.read("robots_surfaces", declared, values.from_json)
