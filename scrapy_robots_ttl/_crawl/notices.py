"""What workers tell each other through a shared store: pauses, and changed rules."""

from dataclasses import dataclass

from .._pace.pauses import Pauses
from .._rules.rules import Rules
from .._runtime import Runtime, Wait
from ..stores._client import StoreClient

_POLL_SECONDS = 0.2


@dataclass
class Notices:
    _runtime: Runtime
    _store: StoreClient
    _rules: Rules
    _pauses: Pauses

    async def listen(self) -> None:
        while self._store.has_notices:
            await self.read()
            await self._runtime.wait(Wait(None, _POLL_SECONDS))

    async def read(self) -> None:
        for notice, seconds_left in await self._store.notices():
            match notice:
                case ["pause", str(host), float(seconds)]:
                    self._pauses.adopt(host, seconds, seconds_left)
                case ["rules", str(origin), str(user_agent)]:
                    self._rules.expire(origin, user_agent)
