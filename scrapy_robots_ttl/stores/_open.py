"""From the setting ROBOTS_TTL_STORE to an open store."""

import logging
import re
from pathlib import Path

from scrapy.crawler import Crawler
from scrapy.utils.misc import build_from_crawler, load_object

from .._channels import Channels
from .._runtime import Runtime
from .._settings import components
from .._settings.config import Config
from .._settings.values import ConfigError
from .._text import shown
from . import Store
from ._client import StoreClient
from ._default import DefaultFile, DefaultStore
from ._memory import MemoryStore
from ._sqlite import SqliteStore

_FORMS = "sqlite:///relative/path, sqlite:////absolute/path, redis://..., rediss://... or a class"


def open_client(
    crawler: Crawler, runtime: Runtime, config: Config, channels: Channels
) -> StoreClient:
    """The crawl's store. Raises ConfigError if one that the user has named cannot be used."""
    is_default = isinstance(config.store, DefaultFile)
    if config.store is not None:
        name = address(config.store)
        try:
            store = open_store(config.store, crawler)
        except ConfigError as error:
            if not is_default:
                raise
            channels.log(logging.WARNING, f"{error} This run goes on with a temporary store.")
        else:
            channels.log(logging.INFO, f"The store is {name}, for rules, pauses and the pace.")
            pace_waits = not is_default and components.has_redis_queue(crawler.settings)
            return StoreClient(
                store, name, runtime, channels, is_default=is_default, pace_waits=pace_waits
            )
    channels.log(
        logging.INFO,
        "The store is in memory, so rules and pauses end with this run. ROBOTS_TTL_STORE can "
        "name one that lasts.",
    )
    # Half of the bound is for packed records, which are under a tenth of the parsed size.
    memory = MemoryStore(max(config.cache_bytes // 2, 1), runtime.time)
    return StoreClient(memory, "in memory", runtime, channels, is_shared=False)


def open_store(setting: object, crawler: Crawler) -> Store:
    try:
        return _open(setting, crawler)
    except Exception as error:
        what = "The store" if isinstance(setting, DefaultFile) else "ROBOTS_TTL_STORE"
        raise ConfigError(
            f"{what} {address(setting)} cannot be used: {shown(error).rstrip('.')}."
        ) from None


def address(setting: object) -> str:
    """The setting without its password, which can stand before the host or in the query."""
    text = str(setting)
    if not isinstance(setting, DefaultFile) and not text.startswith("sqlite:"):
        text = re.sub(r"(?s)[?&]\w+=.*", "", text)
        text = re.sub(r"(?s)^(\w+://)?.*@", r"\1", text)
    return shown(text)


def sqlite_file(setting: str) -> Path:
    return Path(setting.removeprefix("sqlite:///")).expanduser().absolute()


def _open(setting: object, crawler: Crawler) -> Store:
    if isinstance(setting, DefaultFile):
        return DefaultStore(setting.path())
    if isinstance(setting, str) and setting.startswith("sqlite:///"):
        file = sqlite_file(setting)
        if file.is_dir() or not file.parent.is_dir():
            raise ValueError("it must name a file in a directory that exists")
        return SqliteStore(str(file))
    if isinstance(setting, str) and setting.startswith(("redis://", "rediss://")):
        try:
            from ._redis import RedisStore
        except ImportError:
            raise ValueError("it needs the extra [redis], or `pip install redis`") from None
        return RedisStore(setting)

    # A misspelt URL is not tried as an import path, since that error would quote its password.
    if isinstance(setting, str) and "." in setting and not set(setting) & set("/:@"):
        try:
            setting = load_object(setting)
        except (ImportError, NameError) as error:
            raise ValueError(f"{error}; it must be {_FORMS}") from None
    if not isinstance(setting, type):
        raise ValueError(f"it must be {_FORMS}")
    store: object = build_from_crawler(setting, crawler)
    if not isinstance(store, Store):
        raise ValueError("the class lacks methods of scrapy_robots_ttl.stores.Store")
    return store
