"""The settings, read and checked once, as one frozen object."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.python import to_unicode, without_none_values

from .._gate.commands import is_interactive
from .._origin import host_of, origin_of
from .._robotstxt.agent import product_token
from .._runtime import logger
from .._text import shown
from ..stores._default import DefaultFile
from . import components, strict, values
from .mode import MODES, Mode
from .values import ConfigError
from .words import (
    BackOff,
    CloseOn,
    CloseScope,
    FailurePolicy,
    HostSettings,
    Keep,
    PaceBy,
    Purpose,
    UsageAction,
    UsageFileKind,
    UsagePolicy,
)

PREFIX = "ROBOTS_TTL_"
_MIB = 1024 * 1024
_seconds = values.number(0, "seconds")
_bytes = values.number(1, "bytes")

#: Each setting's default and reader, by its name less the prefix.
SETTINGS: dict[str, tuple[object, Callable[[Any], Any]]] = {
    "SECONDS": (3600, values.number(0.05, "seconds")),
    "FAILURE_POLICY": (FailurePolicy.RFC9309, values.one_of(FailurePolicy)),
    "MAX_STALE": (30 * 86400, _seconds),
    "HOLD": (60, _seconds),
    "TIMEOUT": (15, values.number(0.01, "seconds")),
    "CONCURRENT_FETCHES": (None, values.optional(values.number(1, "fetches"))),
    "MAX_BYTES": (2 * _MIB, _bytes),
    "CRAWL_DELAY": (True, values.flag),
    "MIN_DELAY": (0, _seconds),
    "MAX_DELAY": (300, _seconds),
    "BACKOFF": (None, values.optional(values.one_of(BackOff))),
    "PACE_BY": (PaceBy.HOST, values.one_of(PaceBy)),
    "HOSTS": ({}, values.mapping),
    "SURFACES": ([], values.from_json),
    "DECLARED_ONLY": (False, values.flag),
    "CLOSE_ON": ([], values.any_of(CloseOn)),
    "CLOSE_SCOPE": (CloseScope.SPIDER, values.one_of(CloseScope)),
    "KEEP": (["unavailable"], values.any_of(Keep)),
    "PURPOSE": (None, values.any_of(Purpose)),
    "ALSO_OBEY": ([], values.tokens),
    "USAGE_ACTION": (UsageAction.WITHHOLD, values.one_of(UsageAction)),
    "USAGE_FILES": (list(UsageFileKind), values.any_of(UsageFileKind)),
    "NOFOLLOW": (False, values.flag),
    "STRICT": (False, values.flag),
    "STORE": (None, lambda value: None if value in ("", "None", "memory") else value),
    "CACHE_BYTES": (64 * _MIB, _bytes),
    "AUDIT_LOG": (None, values.path),
    "MONITOR_MAX_LOST": (0, values.number(0, "requests")),
    "MONITOR_MAX_SHUT_OUT": (0, values.number(0, "sites")),
    "MONITOR_MAX_DRIFT": (0, values.number(0, "drifts")),
}
#: The keys of an entry in ROBOTS_TTL_HOSTS, with their readers.
_HOST_KEYS = {
    **{
        key: SETTINGS[key.upper()][1]
        for key in ("seconds", "failure_policy", "min_delay", "backoff")
    },
    "pace_group": values.group_name,
}


@dataclass(frozen=True)
class Config:
    defaults: HostSettings
    #: By pattern: ``example.com``, ``*.example.com`` or ``*``.
    hosts: Mapping[str, HostSettings]
    timeout: float
    concurrent_fetches: int
    max_bytes: int
    crawl_delay: bool
    max_delay: float
    pace_by: PaceBy
    #: Whether the settings or the spider have anything to say of surfaces.
    has_surfaces: bool
    declared_only: bool
    close_on: frozenset[CloseOn]
    close_scope: CloseScope
    keep: frozenset[Keep]
    #: If not, only requests to own sites are kept, and only for a week.
    is_keep_set: bool
    usage_policy: UsagePolicy
    usage_action: UsageAction
    usage_files: frozenset[UsageFileKind]
    nofollow: bool
    strict: bool
    #: What the user has named, a DefaultFile, or None for memory.
    store: object
    cache_bytes: int
    audit_log: str | None
    #: ROBOTSTXT_USER_AGENT
    robots_user_agent: str | None
    has_http_cache: bool
    #: Whether a download handler that is not Scrapy's own is set.
    has_other_handlers: bool
    #: Whether the middleware is a subclass of ours, which may let requests skip the check.
    is_middleware_subclassed: bool = False
    #: The flag --no-robots. No setting gives it.
    override: bool = False
    mode: Mode = field(default_factory=Mode)

    def agent_for(self, user_agent: str) -> str:
        """The product token whose group applies to a request with this header."""
        return product_token(self.robots_user_agent or user_agent)

    def exempts(self, request: Request) -> bool:
        """Whether its meta takes it out of the check. Strict mode ignores that."""
        return bool(request.meta.get("dont_obey_robotstxt")) and not self.strict

    def for_host(self, host: str) -> HostSettings:
        if self.hosts:
            for pattern in _patterns(host):
                if pattern in self.hosts:
                    return self.hosts[pattern]
        return self.defaults


def read_config(settings: BaseSettings, spider: object) -> Config:
    got, hosts = _read_values(settings, spider)
    defaults = HostSettings(
        got["SECONDS"],
        got["FAILURE_POLICY"],
        got["MIN_DELAY"],
        got["MAX_STALE"],
        got["HOLD"],
        got["BACKOFF"],
    )
    on_spider = getattr(spider, "robots_surfaces", None)
    return Config(
        defaults=defaults,
        hosts={pattern: _inherited(pattern, hosts, defaults) for pattern in hosts},
        timeout=min(got["TIMEOUT"], settings.getfloat("DOWNLOAD_TIMEOUT") or got["TIMEOUT"]),
        concurrent_fetches=int(
            got["CONCURRENT_FETCHES"] or max(100, settings.getint("CONCURRENT_REQUESTS"))
        ),
        max_bytes=int(got["MAX_BYTES"]),
        crawl_delay=got["CRAWL_DELAY"],
        max_delay=got["MAX_DELAY"],
        pace_by=got["PACE_BY"],
        has_surfaces=bool(got["SURFACES"] or on_spider or got["DECLARED_ONLY"]),
        declared_only=got["DECLARED_ONLY"],
        close_on=got["CLOSE_ON"],
        close_scope=got["CLOSE_SCOPE"],
        keep=got["KEEP"],
        is_keep_set=values.is_set(settings, PREFIX + "KEEP"),
        usage_policy=read_usage_policy(settings),
        usage_action=got["USAGE_ACTION"],
        usage_files=got["USAGE_FILES"],
        nofollow=got["NOFOLLOW"],
        strict=got["STRICT"],
        store=got["STORE"],
        cache_bytes=int(got["CACHE_BYTES"]),
        audit_log=got["AUDIT_LOG"],
        has_http_cache=settings.getbool("HTTPCACHE_ENABLED"),
        has_other_handlers=components.has_other_handlers(settings),
        robots_user_agent=to_unicode(settings["ROBOTSTXT_USER_AGENT"] or "") or None,
    )


def config_for_crawl(crawler: Crawler, *, is_subclassed: bool = False) -> Config:
    """The settings, as the command that runs the crawl changes them."""
    config, mode = read_config(crawler.settings, crawler.spider), MODES.get(crawler, Mode())
    config = replace(config, mode=mode, is_middleware_subclassed=is_subclassed)
    if not config.is_keep_set and (not components.can_keep(crawler.settings) or is_interactive()):
        config = replace(config, keep=frozenset())
    if mode.override:
        # These would end the crawl over the very URLs that the flag lets through.
        close_on = config.close_on - {CloseOn.DRIFT, CloseOn.DISALLOWED}
        config = replace(config, override=True, close_on=close_on)
    if mode.saved_file is not None:
        config = replace(config, store=None, usage_files=frozenset())
    if mode.inquiry:
        config = replace(config, close_on=frozenset(), keep=frozenset(), audit_log=None)
    return config


def require_components(config: Config, settings: BaseSettings) -> None:
    """Refuse, or warn of, a setting that would have no effect."""
    if config.keep and not is_interactive():
        components.require_lasting_scheduler(settings)
    if config.usage_policy.purposes:
        components.require_usage_middleware(settings)
    else:
        for name in ("ALSO_OBEY", "USAGE_FILES"):
            if settings[PREFIX + name] and read_setting(settings, name):
                logger.warning("ROBOTS_TTL_%s has no effect without ROBOTS_TTL_PURPOSE.", name)
    if needs_it := setting_that_needs_nofollow_middleware(settings):
        components.require_nofollow_middleware(settings, needs_it)


def _read_values(
    settings: BaseSettings, spider: object
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Each setting's value by its name less the prefix, and the entries of ROBOTS_TTL_HOSTS."""
    _refuse_unknown_names(settings)
    got = {name: read_setting(settings, name) for name in SETTINGS}
    hosts = _read_hosts(got["HOSTS"])
    if not values.is_set(settings, PREFIX + "STORE"):
        got["STORE"] = DefaultFile.of(settings)
    strict.refuse_loosening(settings, spider, got, hosts)
    if got["STRICT"]:
        got = strict.tightened(got)
    elif not got["CRAWL_DELAY"] and not values.is_set(settings, PREFIX + "BACKOFF"):
        got["BACKOFF"] = BackOff.OFF
    return got, hosts


def read_setting(settings: BaseSettings, name: str) -> Any:
    default, reader = SETTINGS[name]
    return values.read(PREFIX + name, settings.get(PREFIX + name, default), reader)


def read_usage_policy(settings: BaseSettings) -> UsagePolicy:
    return UsagePolicy(read_setting(settings, "PURPOSE"), read_setting(settings, "ALSO_OBEY"))


def setting_that_needs_nofollow_middleware(settings: BaseSettings) -> str | None:
    if read_setting(settings, "NOFOLLOW"):
        return f"{PREFIX}NOFOLLOW"
    drops_items = read_setting(settings, "USAGE_ACTION") is UsageAction.DROP_ITEMS
    if drops_items and read_setting(settings, "PURPOSE"):
        return f'{PREFIX}USAGE_ACTION = "drop_items"'
    return None


def listed_urls(spider: object, attribute: str) -> Collection[str]:
    """Empty for a generator, which must not be used up."""
    urls = getattr(spider, attribute, ())
    return urls if isinstance(urls, list | tuple | set) else ()


def start_origins(spider: object) -> list[str]:
    origins: dict[str, None] = {}
    for url in (*listed_urls(spider, "start_urls"), *listed_urls(spider, "sitemap_urls")):
        with suppress(ValueError, TypeError):
            origins[origin_of(url)] = None
    return list(origins)


def default_user_agent(settings: BaseSettings, spider: object) -> str:
    """The User-Agent that Scrapy's own middlewares give a request that has none."""
    headers = Headers(without_none_values(settings.getdict("DEFAULT_REQUEST_HEADERS")))
    own = getattr(spider, "user_agent", settings["USER_AGENT"])
    return to_unicode(headers.get("User-Agent") or own or "", errors="replace")


def unused_settings(settings: BaseSettings, *, in_code_only: bool = False) -> str | None:
    """For a crawl that has our settings and not our middleware, words to say so."""
    is_strict = read_setting(settings, "STRICT")
    if components.has_middleware(settings) or (
        components.is_turned_off(settings) and not is_strict
    ):
        return None
    names = [PREFIX + name for name in SETTINGS]
    if is_strict:
        names.insert(0, PREFIX + "STRICT")  # the one to name first
    for name in names:
        is_typed = settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]
        if name in settings and not (in_code_only and is_typed):
            return (
                f"{name} is set, but has no effect on a crawl without the middleware. "
                + components.how_to_enable(settings)
            )
    return None


def _refuse_unknown_names(settings: BaseSettings) -> None:
    if "ROBOTS_TTL" in settings:
        raise ConfigError(f"ROBOTS_TTL is not a setting. Did you mean {PREFIX}SECONDS?")
    for name in settings:
        if not str(name).upper().startswith(PREFIX) or name.removeprefix(PREFIX) in SETTINGS:
            continue
        close = get_close_matches(name[len(PREFIX) :].upper(), SETTINGS, n=1)
        fix = f"The names after {PREFIX} are {', '.join(SETTINGS)}."
        if close:
            fix = f"Did you mean {PREFIX}{close[0]}?"
        raise ConfigError(f"{shown(name)} is not a setting. {fix}")


def _read_hosts(declared: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    hosts: dict[str, dict[str, Any]] = {}
    for written, overrides in declared.items():
        where = f"{PREFIX}HOSTS[{shown(repr(written))}]"
        pattern = values.read(f"A key of {PREFIX}HOSTS", written, _host_pattern)
        if pattern in hosts:
            raise ConfigError(f"{where} repeats another key. Merge the two.")
        hosts[pattern] = {}
        for key, value in values.read(where, overrides, values.mapping).items():
            if key not in _HOST_KEYS:
                raise ConfigError(f"{where} has the key {key!r}; it takes {', '.join(_HOST_KEYS)}.")
            hosts[pattern][key] = values.read(f"{where}[{key!r}]", value, _HOST_KEYS[key])
    return hosts


def _host_pattern(written: object) -> str:
    text = str(written).strip()
    if text == "*":
        return text
    name = text.removeprefix("*.")
    try:
        if set(name) & set("/*@?#") or ":" in name.rpartition("]")[2]:
            raise ValueError
        return text.removesuffix(name) + host_of(origin_of("http://" + name))
    except ValueError:
        raise ValueError("like 'example.com' or '*.example.com', with no scheme or port") from None


def _patterns(host: str) -> list[str]:
    """The patterns that cover *host*, the most specific first."""
    labels = host.split(".")
    return [host, *("*." + ".".join(labels[i:]) for i in range(1, len(labels))), "*"]


def _inherited(
    pattern: str, hosts: Mapping[str, dict[str, Any]], defaults: HostSettings
) -> HostSettings:
    for wider in reversed(_patterns(pattern)):
        defaults = replace(defaults, **hosts.get(wider, {}))
    return defaults
