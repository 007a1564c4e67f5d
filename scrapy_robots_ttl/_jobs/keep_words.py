"""Which words of ROBOTS_TTL_KEEP cover a refusal."""

from .._gate.decision import BY_RULE, UNAVAILABLE, Reason
from .._settings.words import Keep
from .._surfaces.registry import Surface


def keep_words(reason: Reason, surface: Surface | None) -> set[Keep]:
    if surface is not None and not surface.allowed:
        # The spider's own declaration refuses it, and no change at the site would lift that.
        return set()
    if reason is Reason.ORIGIN_CLOSED:
        return set(Keep)
    if reason in UNAVAILABLE:
        return {Keep.UNAVAILABLE}
    if reason in BY_RULE and surface is not None:
        return {Keep.DISALLOWED, Keep.DRIFT}
    if reason in BY_RULE or reason is Reason.MAX_DELAY:
        return {Keep.DISALLOWED}
    return set()
