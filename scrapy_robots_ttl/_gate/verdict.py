"""The verdict on a URL. Downloads, cached pages and commands all get it from :func:`judge`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from .._origin import is_robots_txt, without_credentials
from .._robotstxt.groups import Rule, as_rule
from .._rules.effective import EffectiveRules
from .._rules.outcome import Failed
from .._rules.policy import RulesState
from .decision import LETS_OUT, Decision, Reason
from .reasons import in_short

if TYPE_CHECKING:
    from .._settings.config import Config
    from .._surfaces.registry import Registry, Surface

#: No reservation can have decided these.
_BY_PERMISSION = (Reason.ALLOWED, Reason.STALE)


@dataclass(frozen=True)
class VerdictPolicy:
    """The user's choices that bear on a verdict. The purpose is part of the parsed rules."""

    surfaces: Registry | None
    #: ROBOTS_TTL_DECLARED_ONLY
    declared_only: bool
    #: ROBOTS_TTL_CRAWL_DELAY
    obeys_delay: bool
    #: ROBOTS_TTL_MAX_DELAY
    max_delay: float
    #: The flag --no-robots.
    override: bool = False

    @classmethod
    def of(cls, config: Config, surfaces: Registry | None) -> VerdictPolicy:
        return cls(
            surfaces, config.declared_only, config.crawl_delay, config.max_delay, config.override
        )


@dataclass(frozen=True, slots=True)
class Statement:
    """What a site says outside its robots.txt, such as in a header of the page itself."""

    rule: Rule
    #: The URL that says it.
    source: str


@dataclass(slots=True)
class Verdict:
    url: str
    reason: Reason
    surface: Surface | None
    rules: EffectiveRules
    #: Set if that decided, and not the robots.txt.
    stated_by: Statement | None = None

    @property
    def allowed(self) -> bool:
        return self.reason in LETS_OUT

    def decision(self) -> Decision:
        """The public form. It looks up the deciding rule, which most requests never need."""
        decision = Decision(
            url=without_credentials(self.url),
            agent=self.rules.agent,
            allowed=self.allowed,
            reason=self.reason,
            rule=self._deciding_rule(),
            surface=self.surface,
            source=self.stated_by.source if self.stated_by else self.rules.source,
            fetched_at=None,
            sha256=None,
        )
        if self.rules.parsed is not None:
            copy = self.rules.parsed.copy
            fetched_at = datetime.fromtimestamp(copy.fetched_at, timezone.utc)
            decision = replace(decision, fetched_at=fetched_at, sha256=copy.sha256)
        return replace(decision, why=in_short(decision, self.rules))

    def _deciding_rule(self) -> Rule | None:
        if self.stated_by is not None:
            return self.stated_by.rule
        if self.rules.parsed is None:
            return None
        group = self.rules.parsed.group
        if self.reason is Reason.MAX_DELAY and group.delay_line is not None:
            return as_rule(group.delay_line)
        if self.reason in _BY_PERMISSION:
            return group.rule_for(self.url)
        return group.deciding_rule(self.url)


def judge(
    url: str,
    rules: EffectiveRules,
    policy: VerdictPolicy,
    *,
    is_exempt: bool = False,
    is_usage_file: bool = False,
    obstacle: Reason | None = None,
) -> Verdict:
    """Whether *url* may be fetched under *rules*.

    *is_exempt* is for a request that the project has taken out of the check.
    *is_usage_file* is for our own request for a tdmrep.json or an RSL document.
    *obstacle* is what the running crawl has against the request, such as too long a pause.
    It is the reason only where the rules would let the request out.
    """
    if is_usage_file:
        surface, reason = None, _reason_for_usage_file(url, rules, policy)
    else:
        surface = policy.surfaces.match(rules.origin, url) if policy.surfaces else None
        reason = Reason.META if is_exempt else _reason(url, surface, rules, policy)
    if obstacle is not None and reason in LETS_OUT:
        reason = obstacle
    stated_by = None
    if reason in (Reason.RESERVED, Reason.OVERRIDDEN) and _robots_txt_refusal(url, rules) is None:
        stated_by = reservation_in_usage_files(url, rules)
    return Verdict(url, reason, surface, rules, stated_by)


def judge_invalid(url: str, error: ValueError, policy: VerdictPolicy) -> Verdict:
    """For a URL that has no valid host, and so no rules."""
    return judge(
        url, EffectiveRules("", "*", RulesState.UNAVAILABLE, trouble=Failed(str(error))), policy
    )


def site_permits(url: str, rules: EffectiveRules) -> bool:
    """By the site's own word alone: the URL is neither disallowed nor reserved."""
    return _refusal_by_site(url, rules) is None


def delay_to_obey(rules: EffectiveRules, policy: VerdictPolicy) -> float | None:
    """The gap between requests that the site gets, or None if there is no file to say."""
    if rules.parsed is None:
        return None
    if not policy.obeys_delay or _asks_too_long_a_gap(rules, policy):
        # Past the maximum every request is refused, and a refusal need not wait its turn.
        return 0.0
    return rules.parsed.group.delay


def _reason(
    url: str, surface: Surface | None, rules: EffectiveRules, policy: VerdictPolicy
) -> Reason:
    if rules.state is RulesState.UNAVAILABLE:
        # If only a usage file is unreadable, what robots.txt refuses is an ordinary refusal.
        return _robots_txt_refusal(url, rules) or Reason.UNAVAILABLE
    refusal = _refusal_by_site(url, rules) or _refusal_by_declaration(url, surface, policy)
    if refusal is not None and not policy.override:
        return refusal
    if _asks_too_long_a_gap(rules, policy):
        return Reason.MAX_DELAY  # the override lifts rules, never the pace
    if refusal is not None:
        return Reason.OVERRIDDEN
    return _permission(rules)


def _reason_for_usage_file(url: str, rules: EffectiveRules, policy: VerdictPolicy) -> Reason:
    """It is read to learn what the site reserves, so no reservation or declaration refuses it."""
    if rules.state is RulesState.UNAVAILABLE:
        return Reason.UNAVAILABLE
    if _robots_txt_refusal(url, rules) is Reason.DISALLOWED:
        return Reason.DISALLOWED
    if _asks_too_long_a_gap(rules, policy):
        return Reason.MAX_DELAY
    return _permission(rules)


def _refusal_by_site(url: str, rules: EffectiveRules) -> Reason | None:
    refusal = _robots_txt_refusal(url, rules)
    if refusal is None and reservation_in_usage_files(url, rules) is not None:
        return Reason.RESERVED
    return refusal


def reservation_in_usage_files(url: str, rules: EffectiveRules) -> Statement | None:
    for file in rules.usage_files:
        rule = file.reservation_for(url)
        if rule is not None and not is_robots_txt(url):
            return Statement(rule, file.url)
    return None


def _robots_txt_refusal(url: str, rules: EffectiveRules) -> Reason | None:
    if rules.parsed is None:
        return None
    if not rules.parsed.group.allows(url):
        return Reason.DISALLOWED
    if rules.parsed.group.is_reserved(url):
        return Reason.RESERVED
    return None


def _refusal_by_declaration(
    url: str, surface: Surface | None, policy: VerdictPolicy
) -> Reason | None:
    if surface is None and policy.declared_only and not is_robots_txt(url):
        return Reason.UNDECLARED
    if surface is not None and not surface.allowed and not is_robots_txt(url):
        return Reason.DECLARED_DISALLOWED
    return None


def _asks_too_long_a_gap(rules: EffectiveRules, policy: VerdictPolicy) -> bool:
    if rules.parsed is None or not policy.obeys_delay:
        return False
    return rules.parsed.group.delay > policy.max_delay


def _permission(rules: EffectiveRules) -> Reason:
    """On what grounds a URL goes out when nothing refuses it."""
    if rules.state is RulesState.OPEN:
        return Reason.FAIL_OPEN
    if rules.state is RulesState.STALE:
        return Reason.STALE
    if rules.parsed is None or not rules.parsed.copy.is_file:
        return Reason.NO_RULES
    return Reason.ALLOWED
