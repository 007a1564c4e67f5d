"""An outage of robots.txt as workers share it, so that they retry as one."""

from typing import NamedTuple

from ..stores._client import StoreClient
from .outcome import Failed
from .policy import next_back_off

_VERSION = 1
#: Past its next try, an outage is kept for this long. A later failure starts a new one.
_KEEP_SECONDS = 120.0


class SharedOutage(NamedTuple):
    """Its times are seconds from now, since the workers' clocks need not agree."""

    reason: str
    hopeless: bool
    back_off: float
    retry_in: float
    lasted: float

    @property
    def failure(self) -> Failed:
        return Failed(self.reason, hopeless=self.hopeless)


async def read(store: StoreClient, key: str) -> SharedOutage | None:
    match await store.get_json(key):
        case [1, str(reason), bool(hopeless), float(back_off), float(retry_in), float(lasted)], age:
            return SharedOutage(reason, hopeless, back_off, retry_in - age, lasted + age)
    return None


async def extend(
    store: StoreClient, key: str, earlier: SharedOutage | None, failure: Failed
) -> SharedOutage:
    back_off = next_back_off(earlier.back_off if earlier else None)
    retry_in = float(max(back_off, failure.retry_after))
    lasted = earlier.lasted if earlier else 0.0
    outage = SharedOutage(failure.reason, failure.hopeless, back_off, retry_in, lasted)
    await store.put_json(key, [_VERSION, *outage], retry_in + _KEEP_SECONDS)
    return outage
