"""What workers tell each other through a shared store: pauses, and changed rules."""

from .._rules.rules import Rules
from .._runtime import Runtime, Wait
from ..stores._client import StoreClient
from .pauses import Pauses

_POLL_SECONDS = 0.2


async def listen(runtime: Runtime, store: StoreClient, rules: Rules, pauses: Pauses) -> None:
    while store.has_notices:
        for notice, seconds_left in await store.notices():
            match notice:
                case ["pause", str(host), float(seconds)]:
                    pauses.adopt(host, seconds, seconds_left)
                case ["rules", str(origin), str(user_agent)]:
                    rules.expire(origin, user_agent)
        await runtime.wait(Wait(None, _POLL_SECONDS))
