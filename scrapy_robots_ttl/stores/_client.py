"""The crawl's way to its store: off the reactor, and through the store's outages."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar, runtime_checkable

from .._rules.record import Record, key_of, pack, unpack
from .._runtime import Runtime
from . import Store

T = TypeVar("T")

#: How long a lease outlives its holder. A living holder renews it.
LEASE_SECONDS = 5.0
_RENEW_SECONDS = 1.0
#: How long a store that failed is left alone.
_REST_SECONDS = 2.0


def _from_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


@runtime_checkable
class NoticeBoard(Protocol):
    """What the SQLite and Redis stores have beyond the public protocol."""

    def post(self, data: bytes, seconds: float) -> None: ...

    def notices(self) -> list[tuple[bytes, float]]:
        """Those that are new since the last call and still hold, with their seconds left."""


class StoreListener(Protocol):
    def store_failed(self, address: str, error: Exception, *, is_news: bool) -> None: ...
    def store_is_back(self, address: str) -> None: ...


class StoreClient:
    """A store that only this crawler uses. It never blocks, and needs no leases."""

    is_shared = has_notices = is_default = False

    def __init__(self, store: Store, runtime: Runtime) -> None:
        self._store = store
        self._runtime = runtime

    async def _call(self, work: Callable[[], T], fallback: T) -> T:
        return work()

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
        found = await self._call(lambda: self._store.get(key), None)
        return found and (_from_json(found[0]), found[1])

    async def put_json(self, key: str, value: object, keep: float) -> None:
        await self._call(lambda: self._store.put(key, json.dumps(value).encode(), 0, keep), None)

    async def delete(self, key: str) -> None:
        await self._call(lambda: self._store.delete(key), None)

    def post(self, notice: list[object], seconds: float) -> None:
        """Tell the other workers something that holds for *seconds*."""

    async def notices(self) -> list[tuple[object, float]]:
        """What they have posted since the last call, each with the seconds that it has left."""
        return []

    async def acquire(self, name: str, margin: float = 0.0) -> float:
        """0 when the lease is ours until :meth:`release`; else how long it stays taken.

        If this process dies, the lease lasts *margin* longer than usual.
        """
        return 0.0

    def release(self, name: str, after: float = 0.0) -> None:
        pass

    def abandon(self) -> None:
        """For a crawl that cannot start. No call has been made yet."""
        self._store.close()

    async def close(self) -> None:
        self._store.close()


class SharedStoreClient(StoreClient):
    """A store that others use too. While it fails, records miss and every lease is granted."""

    is_shared = True

    def __init__(self, store: Store, runtime: Runtime, report: StoreListener, name: str) -> None:
        super().__init__(store, runtime)
        self._report = report
        self._name = name
        self._holder = runtime.name
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="robots-ttl-store")
        self._closing = threading.Event()
        self._is_down = False
        self._board = store if isinstance(store, NoticeBoard) else None
        self.has_notices = self._board is not None
        # These belong to the store's thread.
        self._held: dict[str, float] = {}
        self._rest_until = 0.0
        # A thread and not a timer, so that a stalled reactor does not lose its leases.
        # It starts with the first lease, so that a crawl that fails to start leaves none behind.
        self._renewer = threading.Thread(
            target=self._keep_renewing, name="robots-ttl-leases", daemon=True
        )

    def _attempt(self, work: Callable[[], T]) -> tuple[T] | Exception | None:
        """The result, the error, or None if the store is being left alone."""
        if self._runtime.monotonic() < self._rest_until:
            return None
        try:
            return (work(),)
        except Exception as error:
            self._rest_until = self._runtime.monotonic() + _REST_SECONDS
            return error

    async def _call(self, work: Callable[[], T], fallback: T) -> T:
        if self._closing.is_set():
            return fallback
        result = await self._runtime.result(self._thread.submit(self._attempt, work))
        self._note(result)
        return result[0] if isinstance(result, tuple) else fallback

    def _note(self, result: object) -> None:
        if isinstance(result, Exception):
            self._report.store_failed(self._name, result, is_news=not self._is_down)
            self._is_down = True
        elif result is not None and self._is_down:
            self._report.store_is_back(self._name)
            self._is_down = False

    async def acquire(self, name: str, margin: float = 0.0) -> float:
        def work() -> float:
            wait = self._store.acquire(name, self._holder, LEASE_SECONDS + margin)
            if not wait:
                self._held[name] = LEASE_SECONDS + margin
            return wait

        if self._renewer.ident is None:
            self._renewer.start()
        return await self._call(work, 0.0)

    def release(self, name: str, after: float = 0.0) -> None:
        ended = self._runtime.monotonic()

        def work() -> object:
            if self._held.pop(name, None) is None:
                return None
            left = max(after - (self._runtime.monotonic() - ended), 0)
            return self._attempt(partial(self._store.release, name, self._holder, left))

        async def note() -> None:
            self._note(await self._runtime.result(done))

        if not self._closing.is_set():
            done = self._thread.submit(work)
            self._runtime.spawn(note(), until_close=False)

    def post(self, notice: list[object], seconds: float) -> None:
        if self._board is not None:
            work = partial(self._board.post, json.dumps([self._holder, notice]).encode(), seconds)
            self._runtime.spawn(self._call(work, None), until_close=False)

    async def notices(self) -> list[tuple[object, float]]:
        posted: list[tuple[bytes, float]] = []
        found: list[tuple[object, float]] = []
        if self._board is not None:
            posted = await self._call(self._board.notices, posted)
        for data, seconds_left in posted:
            match _from_json(data):
                case [holder, notice] if holder != self._holder:
                    found.append((notice, seconds_left))
        return found

    def _keep_renewing(self) -> None:
        while not self._closing.wait(_RENEW_SECONDS):
            try:
                self._thread.submit(self._renew).result()
            except RuntimeError:  # the thread was shut down just now
                return

    def _renew(self) -> None:
        # A failure is left for the next call to find, on the reactor, where it is reported.
        if self._runtime.monotonic() >= self._rest_until:
            with suppress(Exception):
                for name, seconds in self._held.items():
                    self._store.acquire(name, self._holder, seconds)

    async def close(self) -> None:
        self._closing.set()
        done = self._thread.submit(self._store.close)
        self._thread.shutdown(wait=False)
        await self._runtime.result(done)
