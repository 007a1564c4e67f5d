"""For Spidermon, which the extra ``[spidermon]`` installs."""

from collections.abc import Callable

from spidermon import Monitor, MonitorSuite, monitors

from ._alarms.alarms import Alarms
from ._middleware import crawl_of
from ._settings import components
from ._settings.config import PREFIX, read_setting

__all__ = ["RobotsMonitorSuite"]


@monitors.name("robots.txt")
class _RobotsMonitor(Monitor):
    @monitors.name("The middleware is enabled")
    def test_enabled(self) -> None:
        """Without it no loss would be counted, and the other checks could never fail."""
        settings = self.data.crawler.settings
        if not components.has_middleware(settings):
            self.fail(f"No robots.txt was watched. {components.how_to_enable(settings)}")

    @monitors.name("No request was lost")
    def test_lost(self) -> None:
        lost = self.data.stats.get("robots_ttl/lost", 0)
        self._fail_if_over("MONITOR_MAX_LOST", lost, "Requests lost", Alarms.worst_losses)

    @monitors.name("No site shut the spider out")
    def test_shut_out(self) -> None:
        sites = self.data.stats.get("robots_ttl/shut_out", 0)
        what = "Sites that have shut the spider out"
        self._fail_if_over("MONITOR_MAX_SHUT_OUT", sites, what, Alarms.worst_shut_outs)

    @monitors.name("The rules agree with the surfaces")
    def test_drift(self) -> None:
        stats = self.data.stats
        drifts = sum(stats[name] for name in stats if name.startswith("robots_ttl/drift/"))
        what = "Surfaces that robots.txt no longer agrees with"
        next_step = "`scrapy robots drift` shows each, with its rule and the next step."
        self._fail_if_over("MONITOR_MAX_DRIFT", drifts, what, lambda _: next_step)

    def _fail_if_over(
        self, setting: str, count: int, what: str, details: Callable[[Alarms], str]
    ) -> None:
        crawler = self.data.crawler
        most = read_setting(crawler.settings, setting)
        if count > most:
            which = details(crawl_of(crawler, "RobotsMonitorSuite").alarms)
            self.fail(f"{what}: {count}, and {PREFIX}{setting} is {most:g}. {which}")


class RobotsMonitorSuite(MonitorSuite):
    """For SPIDERMON_SPIDER_CLOSE_MONITORS. It fails on lost requests, shut-outs and drift."""

    monitors = [_RobotsMonitor]
