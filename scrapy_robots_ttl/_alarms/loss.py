"""Whether a refusal cost the spider a page that it exists to get."""

from collections.abc import Iterable

from .._gate.decision import BY_RULE, Reason
from .._gate.verdict import Verdict, VerdictPolicy, site_permits
from .._robotstxt.groups import Group
from .._text import Word

#: These have no character in common, so only a rule for every path refuses both.
_ANY_PATHS = ("/x7q2k9w4z", "/j5v3y8b6m")
#: Sites that ban every crawler still allow files such as /ads.txt and /sitemap.xml.
_NOT_PAGES = (".txt", ".xml", ".gz", ".ico", ".css", ".js")


class Loss(Word):
    """Why a request was lost."""

    UNAVAILABLE = "unavailable"
    BACKOFF = "backoff"
    MAX_DELAY = "max_delay"
    CHALLENGE = "challenge"
    DRIFT = "drift"
    NEW_RULE = "new_rule"
    BAN = "ban"
    #: ROBOTS_TTL_CLOSE_ON closed its site for a refusal that was no loss in itself.
    CLOSED = "closed"
    #: A job or a fleet has stopped trying it.
    GIVEN_UP = "given_up"


_LOSS_BY_REASON = {
    Reason.UNAVAILABLE: Loss.UNAVAILABLE,
    Reason.BACKOFF: Loss.BACKOFF,
    Reason.MAX_DELAY: Loss.MAX_DELAY,
    Reason.ORIGIN_CLOSED: Loss.CLOSED,
}


def loss_by_refusal(
    verdict: Verdict, policy: VerdictPolicy, earlier: Iterable[Group], *, is_start: bool
) -> Loss | None:
    """None for an ordinary refusal. *earlier* are the origin's rules before they changed."""
    if not _is_wanted(verdict, policy):
        return None
    if verdict.reason not in BY_RULE:
        return _LOSS_BY_REASON.get(verdict.reason)
    if _is_ban(verdict, is_start):
        return Loss.BAN
    if verdict.surface is not None:
        return Loss.DRIFT
    is_by_robots_txt = verdict.stated_by is None
    if is_by_robots_txt and any(group.permits(verdict.url) for group in earlier):
        return Loss.NEW_RULE
    return None


def is_ban_by_name(verdict: Verdict) -> bool:
    """Whether crawlers that the file does not name may fetch the URL."""
    assert verdict.rules.parsed is not None
    return Group(verdict.rules.parsed.copy.body, "*").allows(verdict.url)


def _is_wanted(verdict: Verdict, policy: VerdictPolicy) -> bool:
    """False if the spider's own declarations would have refused the URL anyway."""
    if verdict.surface is None:
        return not policy.declared_only
    return verdict.surface.allowed


def _is_ban(verdict: Verdict, is_start: bool) -> bool:
    rules = verdict.rules
    if any(site_permits(rules.origin + path, rules) for path in _ANY_PATHS):
        return False
    if is_start:
        return True
    # A site may refuse everything but a few sections. A link out of those is an ordinary refusal.
    return not site_permits(rules.origin + "/", rules) and not _opens_sections(verdict)


def _opens_sections(verdict: Verdict) -> bool:
    if verdict.reason is not Reason.DISALLOWED or verdict.rules.parsed is None:
        return False
    return any(
        line.kind == "allow" and not line.value.rstrip("$").endswith(_NOT_PAGES)
        for line in verdict.rules.parsed.group.rules
    )
