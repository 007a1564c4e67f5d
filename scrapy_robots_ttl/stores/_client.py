"""The crawl's way to its store: off the reactor, and through the store's outages."""

import json
import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from .._channels import Channels
from .._rules.record import Record, key_of, pack, unpack
from .._runtime import Runtime
from .._text import shown
from . import Store
from ._notices import NoticeBoard, from_json, post_notice, read_notices

T = TypeVar("T")

#: How long a lease outlives its holder. A living holder renews it.
LEASE_SECONDS = 5.0
_RENEW_SECONDS = 1.0
#: How long a store that failed is left alone.
_REST_SECONDS = 2.0


class StoreClient:
    """While the store fails, records miss and leases are granted.

    With *pace_waits* a host's pace lease is not granted then: each worker of a fleet would
    keep the pace on its own, and together they would be too fast.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        runtime: Runtime,
        channels: Channels,
        *,
        is_shared: bool = True,
        is_default: bool = False,
        pace_waits: bool = False,
    ) -> None:
        self.is_shared = is_shared
        #: Whether it is the file that a crawl uses when the user names no store.
        self.is_default = is_default
        #: Whether the user has named it: it is neither that file nor the one in memory.
        self.is_named = is_shared and not is_default
        self.has_notices = isinstance(store, NoticeBoard)
        self._store: Any = store
        self._name = name
        self._runtime = runtime
        self._channels = channels
        self._pace_waits = pace_waits
        #: When the log last told of the store's outage; None while it works.
        self._warned_at: float | None = None
        self._closing = threading.Event()
        # For a named store: memory and the default file answer quicker than a change of threads.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="robots-ttl-store")
        #: Guards the store, *_held* and *_failed_at*.
        self._lock = threading.RLock()
        #: Our leases, with the seconds that each renewal asks for.
        self._held: dict[str, float] = {}
        self._is_failing = False
        self._unreported_error: Exception | None = None
        self._failed_at = -math.inf
        # A thread and not a timer, so that a stalled reactor does not lose its leases.
        # It starts with the first lease, so that a crawl that fails to start leaves none behind.
        self._renewer = threading.Thread(
            target=self._keep_renewing, name="robots-ttl-leases", daemon=True
        )

    # Records

    async def get(self, origin: str, user_agent: str, kind: str = "") -> Record | None:
        def work() -> Record | None:
            now = self._runtime.time()
            found = self._store.get(key_of(origin, user_agent, kind))
            return unpack(found[0], now - found[1]) if found else None

        return await self._call(work, None)

    async def put(self, origin: str, record: Record, keep: float, kind: str = "") -> None:
        def work() -> None:
            data = pack(record)
            age = max(self._runtime.time() - record.checked_at, 0)
            self._store.put(key_of(origin, record.user_agent, kind), data, age, keep)

        await self._call(work, None)

    async def get_json(self, key: str) -> tuple[object, float] | None:
        """The value and its age."""
        found = await self._call(partial(self._store.get, key), None)
        return (from_json(found[0]), found[1]) if found else None

    async def put_json(self, key: str, value: object, keep: float) -> None:
        await self._call(partial(self._store.put, key, json.dumps(value).encode(), 0, keep), None)

    async def delete(self, key: str) -> None:
        await self._call(partial(self._store.delete, key), None)

    # Notices

    def post(self, notice: list[object], seconds: float) -> None:
        """Tell the other workers, and later runs, something that holds for *seconds*."""
        if self.has_notices:
            work = partial(post_notice, self._store, self._runtime.name, notice, seconds)
            self._in_background(partial(self._attempt, work, None))

    async def notices(self) -> list[tuple[object, float]]:
        if not self.has_notices:
            return []
        return await self._call(partial(read_notices, self._store, self._runtime.name), [])

    # Leases

    async def acquire(self, name: str, margin: float = 0.0) -> float:
        """0 when the lease is ours until :meth:`release`; else how long it stays taken.

        If this process dies, the lease lasts *margin* longer than usual.
        """

        def work() -> float:
            wait: float = self._store.acquire(name, self._runtime.name, LEASE_SECONDS + margin)
            if not wait:
                self._held[name] = LEASE_SECONDS + margin
            return wait

        if not self.is_shared:
            return 0.0
        if self._renewer.ident is None:
            self._renewer.start()
        if not (self._pace_waits and name.startswith("pace ")):
            return await self._call(work, 0.0)
        # A store that comes back empty has forgotten the gap after the host's last request.
        gap_left = self._failed_at + margin - self._runtime.monotonic()
        return gap_left if gap_left > 0 else await self._call(work, _REST_SECONDS)

    def release(self, name: str, after: float = 0.0) -> None:
        ended = self._runtime.monotonic()

        def work() -> None:
            with self._lock:
                if self._held.pop(name, None) is not None:
                    left = max(after - (self._runtime.monotonic() - ended), 0)
                    self._attempt(
                        partial(self._store.release, name, self._runtime.name, left), None
                    )

        self._in_background(work)

    def _keep_renewing(self) -> None:
        with suppress(RuntimeError):  # the store's thread was shut down just now
            while not self._closing.wait(_RENEW_SECONDS):
                self._thread.submit(self._renew).result()

    def _renew(self) -> None:
        # A failure is left for the next call to find, since a rest would let the leases lapse.
        with self._lock, suppress(Exception):
            if not self._is_resting():
                for name, seconds in self._held.items():
                    self._store.acquire(name, self._runtime.name, seconds)

    # Calling the store

    async def _call(self, work: Callable[[], T], fallback: T) -> T:
        if self._closing.is_set():
            return fallback
        if self.is_named:
            result = await self._runtime.result(self._thread.submit(self._attempt, work, fallback))
        else:
            result = self._attempt(work, fallback)
        self._report()
        return result

    def _in_background(self, work: Callable[[], None]) -> None:
        """It is under way when this returns, so a close that follows at once cannot lose it."""
        if self._closing.is_set():
            return
        if self.is_named:
            self._thread.submit(work)
        else:
            work()

    def _attempt(self, work: Callable[[], T], fallback: T) -> T:
        with self._lock:
            if self._is_resting():
                return fallback
            try:
                result = work()
            except Exception as error:
                self._failed_at = self._runtime.monotonic()
                self._is_failing, self._unreported_error = True, error
                return fallback
            self._is_failing = False
            return result

    def _is_resting(self) -> bool:
        return self._runtime.monotonic() < self._failed_at + _REST_SECONDS

    def _report(self) -> None:
        """On the reactor, after each call that it waits for. It covers the other calls too."""
        if (error := self._unreported_error) is not None:
            self._unreported_error = None
            self._channels.count("store/errors")
            self._warn(error)
        elif not self._is_failing and self._warned_at is not None:
            self._warned_at = None
            message = f"The store {self._name} is back."
            self._channels.log_limited(logging.INFO, "returns of the store", message)

    def _warn(self, error: Exception) -> None:
        """Once for an outage, or each minute if it holds the crawl up."""
        now = self._runtime.monotonic()
        if self._warned_at is not None and not (self._pace_waits and now > self._warned_at + 60):
            return
        self._warned_at = now
        meanwhile = "this crawl goes on from memory and keeps the pace on its own"
        if self._pace_waits:
            meanwhile = "requests to hosts that have a pace wait"
        self._channels.log_limited(
            logging.WARNING,
            "failures of the store",
            f"The store {self._name} failed: {shown(error).rstrip('.')}. Until it is back, "
            f"{meanwhile}.",
        )

    def abandon(self) -> None:
        """For a crawl that cannot start. No call has been made yet."""
        self._store.close()

    async def close(self) -> None:
        self._closing.set()
        if self.is_shared:
            done = self._thread.submit(self._store.close)  # behind all that is still under way
            self._thread.shutdown(wait=False)
            await self._runtime.result(done)
        else:
            self._store.close()
        self._report()
