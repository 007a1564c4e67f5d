"""What the fork server imports: the parts of Scrapy and of our dependencies that a crawl loads."""

import gc
import importlib
import warnings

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
    "scrapy.pipelines.files",
    "twisted.internet.asyncioreactor",
    "yarl",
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
