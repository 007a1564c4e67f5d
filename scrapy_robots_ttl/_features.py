"""The one place where the core imports a feature, and only one that the settings ask for."""

from __future__ import annotations

from types import ModuleType

from ._gate.crawl import Crawl
from ._settings import components


def switch_on(crawl: Crawl) -> None:
    """Each feature attaches itself to the crawl."""
    config, settings = crawl.config, crawl.crawler.settings
    if config.usage_policy.purposes:
        from ._purposes import setup

        setup.switch_on(crawl)
    if config.has_surfaces:
        from ._surfaces.watch import SurfaceWatch

        SurfaceWatch(crawl)
    if settings["JOBDIR"] and job_directory().is_resumed(settings):
        crawl.pacer.assume_every_host_was_just_asked()
    if settings["JOBDIR"] or components.is_on_scrapy_redis(settings):
        from ._jobs.keep import KeptRequests

        KeptRequests(crawl)
    if config.audit_log is not None:
        from ._audit.log import AuditLog

        AuditLog(crawl)


def job_directory() -> ModuleType:
    """For a crawl with JOBDIR, which is looked at even where the middleware is turned off."""
    from ._jobs import jobdir

    return jobdir


def job_lanes() -> ModuleType:
    from ._jobs import job_lanes

    return job_lanes
