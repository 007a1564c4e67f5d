"""For a project's own tests."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path

from scrapy import Spider
from scrapy.settings import Settings
from scrapy.utils.project import get_project_settings

from ._origin import origin_of
from ._purposes.reservations import Reservations
from ._robotstxt.agent import product_token
from ._robotstxt.groups import Group
from ._robotstxt.lines import is_text
from ._settings.config import default_user_agent, read_usage_policy, start_origins
from ._surfaces.declared import read_surfaces
from ._surfaces.drift import examine, next_step, overlaps_of, what_happened
from ._surfaces.registry import Registry, Surface

__all__ = ["assert_surfaces_agree"]


def assert_surfaces_agree(
    spider_or_surfaces: Spider | type[Spider] | Iterable[Surface | Mapping[str, object]],
    robots_file: str | PathLike[str],
    agent: str | None = None,
    origin: str | None = None,
) -> None:
    """Fail, listing each drift and its rule, unless the saved robots.txt agrees with them all.

    *agent* is a product token or a whole User-Agent. It defaults to the one
    that the project's and the spider's settings give. *origin* is the site that the file is from,
    and surfaces of other sites are left out. It defaults to the site of the spider's start URLs,
    or else the one that the templates name.
    """
    __tracebackhide__ = True
    spider = None
    if isinstance(spider_or_surfaces, Spider | type):
        spider = spider_or_surfaces
        settings = _settings_of(spider)
        surfaces = read_surfaces(settings, spider)
    else:
        settings = get_project_settings()
        surfaces = Registry(spider_or_surfaces)
    if not surfaces:
        raise AssertionError("There are no surfaces to compare: none is declared.")
    origin = origin_of(origin) if origin else _origin_of_file(surfaces, spider)
    if not surfaces.of(origin):
        raise AssertionError(f"There are no surfaces to compare: none is declared for {origin}.")
    if agent is None:
        agent = settings["ROBOTSTXT_USER_AGENT"] or default_user_agent(settings, spider)
    token = product_token(agent)
    body = Path(robots_file).read_bytes()
    if not is_text(body):
        raise AssertionError(f"{robots_file} is not text. Is it still compressed?")
    problems = list(
        _problems(surfaces, origin, Group(body, token, Reservations(read_usage_policy(settings))))
    )
    if problems:
        taken_as = (
            f", taken as the file of {origin} (if it is not, pass origin=)," if origin else ""
        )
        heading = f"{robots_file}{taken_as} disagrees, for agent '{token}':"
        raise AssertionError("\n  ".join([heading, *problems]))


def _settings_of(spider: Spider | type[Spider]) -> Settings:
    if isinstance(spider, Spider) and hasattr(spider, "crawler"):
        return spider.crawler.settings
    settings = get_project_settings()
    spider.update_settings(settings)
    return settings


def _origin_of_file(surfaces: Registry, spider: object) -> str:
    """Empty if all templates are bare paths, which apply to any site."""
    if not surfaces.origins:
        return ""
    origins = list(filter(surfaces.of, start_origins(spider))) or surfaces.origins
    if len(origins) > 1:
        raise AssertionError(
            f"A robots.txt is for one site, and the surfaces are on: {', '.join(origins)}. "
            f'Say which it is from, as in origin="{origins[0]}".'
        )
    return origins[0]


def _problems(surfaces: Registry, origin: str, group: Group) -> Iterator[str]:
    for surface in surfaces.of(origin):
        drift, is_proven = examine(surfaces, surface, origin, group)
        if drift is not None:
            to_accept = overlaps_of(surfaces, surface, origin, group).rules
            yield f"{what_happened(drift)}. {next_step(drift, to_accept)}."
        elif not is_proven:
            yield (
                f"the rules are too intricate to check every URL that surface '{surface.name}' "
                "could have. Take the type off one of its gaps, to compare only its example."
            )
