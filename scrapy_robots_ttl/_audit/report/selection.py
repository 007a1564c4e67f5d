"""``--url PREFIX``: the part of the logs that a report is about."""

from scrapy.exceptions import UsageError

from ..._cli import targets
from ..._origin import origin_of, target_of


class Selection:
    """A prefix is a whole origin and the start of a path, so it never matches a longer host."""

    def __init__(self, prefixes: list[str]) -> None:
        self._paths_by_origin: dict[str, tuple[str, ...]] = {}
        for prefix in prefixes:
            url = targets.url(targets.Typed(prefix.strip(), "--url "), _refuse_a_path)
            origin = origin_of(url)
            self._paths_by_origin[origin] = (*self._paths_by_origin.get(origin, ()), target_of(url))

    @property
    def prefixes(self) -> list[str]:
        return [origin + path for origin, paths in self._paths_by_origin.items() for path in paths]

    @property
    def has_paths(self) -> bool:
        """Whether it takes only a part of some site."""
        return any("/" not in paths for paths in self._paths_by_origin.values())

    def has_site(self, origin: str) -> bool:
        return not self._paths_by_origin or origin in self._paths_by_origin

    def has_url(self, origin: str, url: str) -> bool:
        if not self._paths_by_origin:
            return True
        return target_of(url).startswith(self._paths_by_origin.get(origin, ()))


def _refuse_a_path() -> list[str]:
    raise UsageError("--url takes the start of a whole URL, such as https://example.com/shop")
