"""The module paths that released versions gave our classes.

A request's meta or a spider's state may hold a Surface or a Decision, and Scrapy pickles those by
their module's path. Today that path is the package itself. Only such old pickles import this file.
"""

import sys
from types import ModuleType

import scrapy_robots_ttl

_WITH_PUBLIC_CLASSES = (
    *("change", "decision", "drift", "rules", "waiting"),
    *("pace", "pace.waiting", "robotstxt", "robotstxt.change", "robotstxt.groups"),
    *("surfaces", "surfaces.drift", "surfaces.registry"),
)
#: These, and the class Group, held what a Surface or a RobotsTxt had parsed.
_WITH_PRIVATE_PARTS = ("gaps", "template", "lines", "paths", "robotstxt.lines", "robotstxt.paths")


class _Discarded:
    """Stands in for a private part of an object, which the object builds anew."""

    def __new__(cls, *_: object) -> "_Discarded":
        return super().__new__(cls)

    def __setstate__(self, _: object) -> None:
        pass


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "Group" or self.__name__.endswith(_WITH_PRIVATE_PARTS):
            return _Discarded
        return getattr(scrapy_robots_ttl, name)


for _name in _WITH_PUBLIC_CLASSES + _WITH_PRIVATE_PARTS:
    sys.modules[f"{__name__}.{_name}"] = _OldModule(f"{__name__}.{_name}")
