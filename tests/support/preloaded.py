"""What the fork server imports: the parts of Scrapy and of our dependencies that a crawl loads."""

import gc
import importlib
import pkgutil
import warnings

import scrapy.commands
from scrapy.settings import default_settings

_MODULES = [
    "cachetools",
    "http_sf",
    "protego",
    "redis",
    "rich.progress",
    "rich.table",
    "scrapy.cmdline",
    "scrapy.core.engine",
    "scrapy.core.downloader.handlers.http11",
    "scrapy.logformatter",
    "scrapy.pipelines.files",
    "scrapy.pqueues",
    "scrapy.robotstxt",
    "scrapy.squeues",
    "twisted.internet.asyncioreactor",
    "yarl",
    *(f"scrapy.commands.{one.name}" for one in pkgutil.iter_modules(scrapy.commands.__path__)),
]
for kind in ("DOWNLOADER_MIDDLEWARES", "DOWNLOAD_HANDLERS", "EXTENSIONS", "SPIDER_MIDDLEWARES"):
    listed = getattr(default_settings, f"{kind}_BASE")
    _MODULES += [
        path.rpartition(".")[0] for path in [*listed, *listed.values()] if "." in str(path)
    ]

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    for name in _MODULES:
        importlib.import_module(name)
gc.freeze()
