"""The words for each reason: as a sentence for logs and errors, and in short for tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._robotstxt.groups import Rule
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._text import shown
from .decision import Decision, Reason

if TYPE_CHECKING:
    from .verdict import VerdictPolicy

#: What follows "<URL> is", and what a table says. {rule} has the form that suits each.
_WORDS = {
    Reason.DISALLOWED: ("disallowed{by_rule} in {source}", "{rule}"),
    Reason.RESERVED: ("reserved against our purpose{by_rule} in {source}", "{rule} (reserved)"),
    Reason.DECLARED_DISALLOWED: (
        "on surface '{surface}', declared disallowed",
        "surface {surface} is declared disallowed",
    ),
    Reason.UNDECLARED: (
        "on no declared surface, and ROBOTS_TTL_DECLARED_ONLY is set",
        "on no declared surface",
    ),
    Reason.MAX_DELAY: (
        "refused because {rule} in {source} asks for a longer gap than "
        "ROBOTS_TTL_MAX_DELAY ({max_delay:g} s)",
        "{rule} (over ROBOTS_TTL_MAX_DELAY)",
    ),
    Reason.BACKOFF: (
        "refused because its host has asked for a longer pause than "
        "ROBOTS_TTL_MAX_DELAY ({max_delay:g} s)",
        "its host is paused",
    ),
    Reason.ORIGIN_CLOSED: (
        "refused because ROBOTS_TTL_CLOSE_ON has closed its site",
        "its site is closed",
    ),
    Reason.SKIPPED_CHECK: (
        "refused because a subclass of the middleware let it skip the check, which strict mode "
        "does not allow",
        "it skipped the check",
    ),
    Reason.UNAVAILABLE: ("refused because {unreadable} cannot be read: {cause}", ""),
}
_THEN = {
    RulesState.DENIED: ", which counts as no rules",
    RulesState.STALE: "; the last good copy stands in",
    RulesState.OPEN: "; the policy is open",
}


def sentence(decision: Decision, effective: EffectiveRules, policy: VerdictPolicy) -> str:
    """For a refusal."""
    words = _WORDS[decision.reason][0].format(
        rule=decision.rule,
        by_rule=f" by {decision.rule}" if decision.rule else "",
        source=shown(decision.source),
        unreadable=shown(effective.unreadable or decision.source),
        surface=decision.surface,
        max_delay=policy.max_delay,
        cause=shown(effective.trouble.reason) if effective.trouble else "",
    )
    if agent := _other_agent(decision, effective):
        words += f", a rule for {agent} that we obey by ROBOTS_TTL_ALSO_OBEY"
    if decision.surface and decision.surface.alternative and effective.parsed and policy.surfaces:
        other = policy.surfaces[decision.surface.alternative]
        words += f"; use surface '{other.name}' ({shown(other.template)}) instead"
    return f"{shown(decision.url)} is {words}"


def in_short(decision: Decision, effective: EffectiveRules) -> str:
    """For any decision."""
    words = ""
    if decision.reason in _WORDS:
        words = _WORDS[decision.reason][1].format(
            rule=rule_words(decision.rule), surface=decision.surface
        )
    elif effective.parsed is not None:
        words = rule_words(decision.rule) if effective.parsed.copy.is_file else "no robots.txt"
    if agent := _other_agent(decision, effective):
        words += f", a rule for {agent}"
    return "; ".join(filter(None, (words, trouble_words(effective))))


def _other_agent(decision: Decision, effective: EffectiveRules) -> str | None:
    if decision.reason is not Reason.RESERVED or effective.parsed is None:
        return None
    return effective.parsed.group.reserving_agent(decision.url)


def rule_words(rule: Rule | None) -> str:
    if rule is None:
        return "no rule"
    if not rule.line:  # a header or a tag
        return rule.text
    return f"line {rule.line}: {rule.text}"


def trouble_words(effective: EffectiveRules) -> str | None:
    """What stands in the way of fresh rules, if anything does."""
    if effective.trouble is None:
        return None
    cause = shown(effective.trouble.reason).rstrip(".")
    what = shown(effective.unreadable or "robots.txt")
    return f"{what} cannot be read: {cause}{_THEN.get(effective.state, '')}"
