"""What workers tell each other, and later runs, through a SQLite or Redis store.

    ["pause", host, seconds]        a reply has paused the host for that long
    ["lift", host]                  the user has ended the host's pause
    ["rules", origin, User-Agent]   the stored rules have changed

A notice lasts as long as what it tells, so a run that starts later reads it too.
"""

import json
from typing import NamedTuple, Protocol, runtime_checkable


@runtime_checkable
class NoticeBoard(Protocol):
    """What those stores have beyond the public protocol."""

    def post(self, data: bytes, seconds: float) -> None: ...

    def notices(self) -> list[tuple[bytes, float]]:
        """Those that are new since the last call and still hold, with their seconds left."""


class StoredPause(NamedTuple):
    seconds: float
    seconds_left: float


def post_notice(board: NoticeBoard, sender: str, notice: list[object], seconds: float) -> None:
    board.post(json.dumps([sender, notice]).encode(), seconds)


def read_notices(board: NoticeBoard, reader: str) -> list[tuple[object, float]]:
    """What others have posted since the last call, oldest first, with the seconds left."""
    found: list[tuple[object, float]] = []
    for data, seconds_left in board.notices():
        match from_json(data):
            case [sender, notice] if sender != reader:
                found.append((notice, seconds_left))
    return found


def pauses_in(notices: list[tuple[object, float]]) -> dict[str, StoredPause | None]:
    """By host, the pause that ends last, or None if it has been lifted."""
    pauses: dict[str, StoredPause | None] = {}
    for notice, seconds_left in notices:
        match notice:
            case ["pause", str(host), float(seconds)]:
                earlier = pauses.get(host)
                if earlier is None or earlier.seconds_left < seconds_left:
                    pauses[host] = StoredPause(seconds, seconds_left)
            case ["lift", str(host)]:
                pauses[host] = None
    return pauses


def from_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
