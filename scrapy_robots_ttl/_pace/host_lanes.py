"""The lanes of one host, and which of them goes next."""

import heapq
import itertools
from collections.abc import Callable

_ARRIVALS = itertools.count()

#: A lane's rank, its arrival and its name. The garbage collector skips a plain tuple, but not a
#: named one, and a broad crawl has one for each host.
_Place = tuple[float, int, str]


class HostLanes:
    """The lane with the highest priority goes next, and lanes of equal priority take turns.

    A host can be a domain with thousands of origins, so a pop must not look at every lane.
    """

    __slots__ = ("_heap", "_places", "_waiting", "origins_awaiting")

    def __init__(self) -> None:
        #: Each lane's place. An entry of the heap that is not one of these is out of date.
        self._places: dict[str, _Place] = {}
        self._heap: list[_Place] = []
        #: Lanes that are out of the heap while their origin waits for its rules.
        self._waiting: dict[str, _Place] = {}
        #: How many of the host's origins were waiting for rules when we last looked.
        self.origins_awaiting = 0

    def names(self) -> list[str]:
        return list(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def rank_of(self, lane: str) -> float | None:
        if lane not in self._places:
            return None
        rank, _, _ = self._places[lane]
        return rank

    def place(self, lane: str, rank: float) -> None:
        """Put the lane behind the others of that rank."""
        self._places[lane] = (rank, next(_ARRIVALS), lane)
        heapq.heappush(self._heap, self._places[lane])
        if len(self._heap) > 2 * len(self._places) + 16:  # most entries are out of date
            self._waiting.clear()
            self._heap = sorted(self._places.values())

    def remove(self, lane: str) -> None:
        del self._places[lane]

    def first(self, must_wait: Callable[[str], bool] | None = None) -> str | None:
        """The next lane. Those that must wait are not looked at again until :meth:`wake`."""
        while self._heap:
            place = self._heap[0]
            _, _, lane = place
            is_current = self._places.get(lane) is place
            if is_current and (must_wait is None or not must_wait(lane)):
                return lane
            heapq.heappop(self._heap)
            if is_current:
                self._waiting[lane] = place
        return None

    def wake(self) -> None:
        for place in self._waiting.values():
            heapq.heappush(self._heap, place)
        self._waiting.clear()
