"""robots.txt for Scrapy: expiring rules, a failure policy, pace and drift reports."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import signals

if TYPE_CHECKING:
    from ._addon import Addon
    from ._components.api import check, sitemaps, waiting
    from ._components.extension import RobotsTTLExtension
    from ._components.nofollow import NofollowMiddleware
    from ._components.queues import HostPriorityQueue
    from ._components.usage import UsageMiddleware
    from ._crawl.decisions import decision_of
    from ._fleet.component import RedisHostQueue
    from ._gate.decision import Decision
    from ._middleware import RobotsTTLMiddleware
    from ._robotstxt.change import RulesChange
    from ._robotstxt.groups import RobotsTxt, Rule
    from ._surfaces.drift import Drift
    from ._surfaces.registry import Surface
    from .exceptions import RobotsDisallowed, RobotsUnavailable

__all__ = [
    "Addon",
    "Decision",
    "Drift",
    "HostPriorityQueue",
    "NofollowMiddleware",
    "RedisHostQueue",
    "RobotsDisallowed",
    "RobotsTTLExtension",
    "RobotsTTLMiddleware",
    "RobotsTxt",
    "RobotsUnavailable",
    "Rule",
    "RulesChange",
    "Surface",
    "UsageMiddleware",
    "check",
    "decision_of",
    "signals",
    "sitemaps",
    "waiting",
]

# Every `scrapy` command in the environment imports this package through the
# entry point of `scrapy robots`, so the names load on first use.
_HOMES = {
    "Addon": "._addon",
    "Decision": "._gate.decision",
    "Drift": "._surfaces.drift",
    "HostPriorityQueue": "._components.queues",
    "NofollowMiddleware": "._components.nofollow",
    "RedisHostQueue": "._fleet.component",
    "RobotsDisallowed": ".exceptions",
    "RobotsTTLExtension": "._components.extension",
    "RobotsTTLMiddleware": "._middleware",
    "RobotsTxt": "._robotstxt.groups",
    "RobotsUnavailable": ".exceptions",
    "Rule": "._robotstxt.groups",
    "RulesChange": "._robotstxt.change",
    "Surface": "._surfaces.registry",
    "UsageMiddleware": "._components.usage",
    "check": "._components.api",
    "decision_of": "._crawl.decisions",
    "sitemaps": "._components.api",
    "waiting": "._components.api",
    # Parts of public objects. Pickles name them, like the classes above, by this package.
    "CheckResult": "._robotstxt.groups",
    "Kind": "._surfaces.drift",
    "Reason": "._gate.decision",
    "WaitReason": "._pace.waiting",
    "Waiting": "._pace.waiting",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
