"""Exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    """Where several apply, the highest is given."""

    FINE = 0
    FOUND = 1
    USAGE = 2
    BLOCKED = 4
    DRIFT = 6
    DISALLOWED = 7
    UNAVAILABLE = 8
