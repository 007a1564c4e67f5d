"""Exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    """Where several apply, the highest is given."""

    FINE = 0
    FAILED = 1  # also when `verify` has found something, or `report` may be incomplete
    USAGE = 2
    BLOCKED = 4
    DRIFT = 6
    DISALLOWED = 7
    UNAVAILABLE = 8
    LOST = 9
    KEPT = 75  # EX_TEMPFAIL: try again later
    INTERRUPTED = 130
    BROKEN_PIPE = 141
