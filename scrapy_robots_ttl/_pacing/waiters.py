"""The requests that wait in the middleware, and how many of them take no place."""

from collections import Counter
from collections.abc import Callable

#: Past this many, a waiter counts against CONCURRENT_REQUESTS again, which bounds their memory.
MAX_FREE = 5000


class Waiters:
    def __init__(self, can_skip_hosts: Callable[[], bool]) -> None:
        self._can_skip_hosts = can_skip_hosts
        #: By host, those from the scheduler and those from outside it, such as media requests.
        self.scheduled: Counter[str] = Counter()
        self.outside: Counter[str] = Counter()
        self._total = self._outside_total = 0

    def count(self, host: str, from_scheduler: bool, change: int) -> None:
        by_host = self.scheduled if from_scheduler else self.outside
        by_host[host] += change
        if not by_host[host]:
            del by_host[host]
        self._total += change
        self._outside_total += 0 if from_scheduler else change

    def free(self) -> int:
        """How many do not count against CONCURRENT_REQUESTS."""
        if not self._total or self._can_skip_hosts():
            return min(self._total, MAX_FREE)
        # Only each host's first, or a slow host's whole queue would move into memory.
        return min(len(self.scheduled) + self._outside_total, MAX_FREE)

    def are_a_crowd(self, places: int) -> bool:
        return 0 < places <= self._total - self.free()
