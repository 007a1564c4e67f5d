"""What a robots.txt says to one agent."""

from dataclasses import dataclass
from functools import cached_property

from .._text import shown
from .agent import ANY, product_token
from .delays import seconds_of
from .grouping import Grouping
from .labels import LABELS, VENDOR_TOKENS, Purpose, UsagePolicy
from .lines import DELAY_KINDS, RULE_KINDS, SIGNAL_KINDS, Line, read_lines
from .paths import Paths
from .patterns import rule_globs
from .reservations import malformed, reserving_layers

_NOTABLE_AGENTS = frozenset([*LABELS["user-agent"], *VENDOR_TOKENS])
_NO_PURPOSE = UsagePolicy()
_EVERY_PURPOSE = UsagePolicy(frozenset(Purpose))


@dataclass(frozen=True, slots=True)
class Rule:
    """A line of a robots.txt, as written less any comment. Line 0 is from anywhere else."""

    __module__ = "scrapy_robots_ttl"

    line: int
    text: str
    allow: bool

    def __str__(self) -> str:
        if not self.line:
            return f'"{shown(self.text)}"'
        return f'"{shown(self.text)}" (line {self.line})'


def as_rule(line: Line) -> Rule:
    return Rule(line.number, line.text, line.kind == "allow")


class Group:
    """All that one file says to one product token, its groups merged."""

    def __init__(self, body: bytes, agent: str, stance: UsagePolicy = _NO_PURPOSE) -> None:
        other_agents = (_NOTABLE_AGENTS | stance.also_obey) - {agent}
        grouping = Grouping(read_lines(body), other_agents | {agent, ANY})
        lines = _lines_for(agent, grouping)
        other_rules = {
            token: _of_kind(own, *RULE_KINDS)
            for token, own in grouping.by_agent.items()
            if token in other_agents
        }

        # As plain tuples, which the garbage collector skips: a broad crawl holds many thousands.
        self._rules = [line[:] for line in _of_kind(lines, *RULE_KINDS)]
        self.rule_count = len(self._rules)
        #: Lines that are neither rules nor a pace, such as Content-Signal and License.
        self.records = _of_kind(lines, *SIGNAL_KINDS, "license", "record")
        self.sitemaps = [line.value for line in _of_kind(lines, "sitemap")]
        #: The longest gap between requests that the file asks for, and the line that asks.
        self.delay = 0.0
        self.delay_line: Line | None = None
        for line in _of_kind(lines, *DELAY_KINDS):
            seconds = seconds_of(line)
            if seconds > self.delay:
                self.delay, self.delay_line = seconds, line

        #: Other agents that bear on purposes, and that the file disallows something.
        self.notable_agents = tuple(
            token for token, rules in other_rules.items() if _of_kind(rules, "disallow")
        )
        #: Each refuses some paths for the crawl's purpose.
        self.layers = reserving_layers(self.records, other_rules, stance)
        #: For a crawl with a purpose: the signals that cannot be read.
        self.malformed: list[Line] = []
        #: For a crawl with no purpose: a line that says no to some purpose.
        self.first_reservation: Line | None = None
        if stance.purposes:
            self.malformed = malformed(self.records)
        else:
            self.first_reservation = _first_reservation(self.records, other_rules)

    @property
    def rules(self) -> list[Line]:
        """Allow and Disallow lines."""
        return [Line(*fields) for fields in self._rules]

    @cached_property
    def paths(self) -> Paths:
        return Paths(rule_globs(value, kind == "allow") for _, kind, value, _ in self._rules)

    @property
    def license_urls(self) -> list[str]:
        """The RSL documents that apply, as written: the group's own, or else the site's."""
        return list(dict.fromkeys(line.value for line in self.records if _names_a_license(line)))

    def allows(self, url: str) -> bool:
        """By Allow and Disallow alone."""
        return self.paths.allows(url)

    def rule_for(self, url: str) -> Rule | None:
        index = self.paths.deciding(url)
        if index is None:
            return None
        return as_rule(Line(*self._rules[index]))

    def is_reserved(self, url: str) -> bool:
        return self.reservation_for(url) is not None

    def reservation_for(self, url: str) -> Rule | None:
        for layer in self.layers:
            index = layer.paths.refusing(url)
            if index is not None:
                return as_rule(layer.lines[index])
        return None

    def permits(self, url: str) -> bool:
        """Allowed, and not reserved."""
        return self.allows(url) and not self.is_reserved(url)

    def deciding_rule(self, url: str) -> Rule | None:
        """The line behind :meth:`permits`."""
        reservation = self.reservation_for(url)
        if reservation is not None and self.allows(url):
            return reservation
        return self.rule_for(url)


def _lines_for(agent: str, grouping: Grouping) -> list[Line]:
    """The lines for *agent*, or for ``*`` if no group names it, then those for everyone."""
    own = grouping.by_agent.get(agent, grouping.by_agent.get(ANY, []))
    if any(map(_names_a_license, own)):
        return own + [line for line in grouping.site_wide if line.kind != "license"]
    return own + grouping.site_wide


def _of_kind(lines: list[Line], *kinds: str) -> list[Line]:
    return [line for line in lines if line.kind in kinds]


def _names_a_license(line: Line) -> bool:
    """False for prose, such as "License: public domain"."""
    return line.kind == "license" and line.value.lower().startswith(("https://", "http://", "/"))


def _first_reservation(records: list[Line], other_rules: dict[str, list[Line]]) -> Line | None:
    layers = reserving_layers(records, other_rules, _EVERY_PURPOSE)
    if not layers:
        return None
    return layers[0].noes[0]


class CheckResult:
    """The answer of :meth:`RobotsTxt.check`. It is true if the URL is allowed."""

    __module__ = "scrapy_robots_ttl"

    def __init__(self, allowed: bool, rule: Rule | None) -> None:
        self.allowed = allowed
        #: The rule that decided, or None if no rule matches.
        self.rule = rule

    def __bool__(self) -> bool:
        return self.allowed

    def __repr__(self) -> str:
        return f"CheckResult(allowed={self.allowed}, rule={self.rule!r})"


class RobotsTxt:
    """A robots.txt file, for use without a crawler."""

    __module__ = "scrapy_robots_ttl"

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._groups: dict[str, Group] = {}

    def check(self, url: str, agent: str) -> CheckResult:
        """May *agent*, a product token or a whole User-Agent, fetch *url*, or this bare path?"""
        token = product_token(agent)
        if token not in self._groups:
            self._groups[token] = Group(self._body, token)
        rule = self._groups[token].rule_for(url)
        return CheckResult(rule is None or rule.allow, rule)
