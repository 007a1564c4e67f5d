"""The module paths that released versions gave our classes.

A request's meta or a spider's state may hold a Surface or a Decision, and Scrapy pickles those by
their module's path. Today that path is the package itself. Only such old pickles import this file.
"""

import sys
from types import ModuleType

import scrapy_robots_ttl

_OLD_MODULES = (
    *("change", "decision", "drift", "gaps", "rules", "template", "waiting"),
    *("pace", "pace.waiting", "robotstxt", "robotstxt.change", "robotstxt.groups"),
    *("surfaces", "surfaces.drift", "surfaces.registry"),
)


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
        if self.__name__.endswith(("gaps", "template")):
            return _Discarded
        return getattr(scrapy_robots_ttl, name, _Discarded)


for _name in _OLD_MODULES:
    sys.modules[f"{__name__}.{_name}"] = _OldModule(f"{__name__}.{_name}")
