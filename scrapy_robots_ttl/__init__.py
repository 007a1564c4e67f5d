"""robots.txt for Scrapy: expiring rules, a failure policy, pace and drift reports."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import signals

if TYPE_CHECKING:
    from ._addon import Addon, RobotsTTLExtension
    from ._fleet.queue import RedisHostQueue
    from ._gate.decision import Decision
    from ._gate.responses import decision_of
    from ._middleware import RobotsTTLMiddleware, check, sitemaps, waiting
    from ._purposes.middleware import UsageMiddleware
    from ._purposes.spider_middleware import NofollowMiddleware
    from ._queue import HostPriorityQueue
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
    "HostPriorityQueue": "._queue",
    "NofollowMiddleware": "._purposes.spider_middleware",
    "RedisHostQueue": "._fleet.queue",
    "RobotsDisallowed": ".exceptions",
    "RobotsTTLExtension": "._addon",
    "RobotsTTLMiddleware": "._middleware",
    "RobotsTxt": "._robotstxt.groups",
    "RobotsUnavailable": ".exceptions",
    "Rule": "._robotstxt.groups",
    "RulesChange": "._robotstxt.change",
    "Surface": "._surfaces.registry",
    "UsageMiddleware": "._purposes.middleware",
    "check": "._middleware",
    "decision_of": "._gate.responses",
    "sitemaps": "._middleware",
    "waiting": "._middleware",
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
