"""Where records and leases are kept. ``ROBOTS_TTL_STORE`` may name any class that is a Store."""

from typing import Protocol, runtime_checkable

__all__ = ["Store"]


@runtime_checkable
class Store(Protocol):
    """Bytes by key, and leases by name.

    Every time is a number of seconds from now on the store's own clock, so the
    workers' clocks need not agree. Each method is atomic and may block: calls
    come from one thread at a time, off the reactor. Any exception counts as an
    outage of the store.
    """

    def get(self, key: str) -> tuple[bytes, float] | None:
        """The data and its age, or None."""

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        """Keep *data*, which is *age* old, for *keep* more. Newer data stays in place."""

    def delete(self, key: str) -> None:
        """Remove the data, if there is any."""

    def keys(self) -> list[str]:
        """The keys that have data."""

    def acquire(self, name: str, holder: str, seconds: float) -> float:
        """Take or extend a lease and return 0, or return how long it stays taken."""

    def release(self, name: str, holder: str, after: float) -> None:
        """End *holder*'s lease. Nobody, *holder* included, can take it until *after*."""

    def close(self) -> None:
        """Let go of files and connections."""
