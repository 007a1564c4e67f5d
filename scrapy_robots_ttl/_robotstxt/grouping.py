"""Which lines of a robots.txt belong to which agent.

By RFC 9309 only a rule ends a run of User-agent lines, so here both agents get the Disallow:

    User-agent: a
    Crawl-delay: 1

    User-agent: b
    Crawl-delay: 600
    Disallow: /private

The RFC does not cover the other lines, and the site clearly means each delay for one agent.
"""

from collections.abc import Iterable

from .agent import ANY, leading_token
from .lines import DELAY_KINDS, RULE_KINDS, SIGNAL_KINDS, Line


class _Run:
    """The agents of the latest run of User-agent lines. Lines of the given kinds end a run."""

    def __init__(self, ended_by: Iterable[str]) -> None:
        self.agents: set[str] = set()
        self.ended_by = frozenset(ended_by)


class Grouping:
    """The lines for each of the *wanted* agents that has a group, and those for everyone."""

    def __init__(self, lines: Iterable[Line], wanted: frozenset[str]) -> None:
        self.by_agent: dict[str, list[Line]] = {}
        self.site_wide: list[Line] = []
        self._wanted = wanted
        self._for_rules = _Run(RULE_KINDS)
        # Or a group that holds only signals would take on the next group's signals.
        self._for_signals = _Run([*RULE_KINDS, *SIGNAL_KINDS])
        self._directly_above = _Run([*RULE_KINDS, *SIGNAL_KINDS, *DELAY_KINDS, "license", "record"])
        self._kinds_since_agent: set[str] = set()
        #: The latest line that was part of a group. None above the first group.
        self._last_in_group: Line | None = None
        for line in lines:
            self._add(line)

    def _add(self, line: Line) -> None:
        if self._is_site_wide(line):
            if line.value:
                self.site_wide.append(line)
            return
        if line.kind == "user_agent":
            self._add_agent(_token_of(line))
        elif self._last_in_group is None:
            return  # a rule or a delay above the first group is for nobody
        else:
            self._kinds_since_agent.add(line.kind)
            if line.value:
                for agent in self._owners_of(line):
                    self.by_agent[agent].append(line)
        self._last_in_group = line

    def _add_agent(self, token: str) -> None:
        for run in (self._for_rules, self._for_signals, self._directly_above):
            if not run.ended_by.isdisjoint(self._kinds_since_agent):
                run.agents.clear()
            if token in self._wanted:
                run.agents.add(token)
        self._kinds_since_agent.clear()
        if token in self._wanted:
            self.by_agent.setdefault(token, [])

    def _is_site_wide(self, line: Line) -> bool:
        if line.kind == "sitemap":
            return True
        previous = self._last_in_group
        if previous is None:
            return line.kind in (*SIGNAL_KINDS, "license", "record")
        if line.kind != "license" or previous.kind == "user_agent":
            return False
        # Sites append a License line to the file as they do a Sitemap, apart from the last group.
        return line.number > previous.number + 1

    def _owners_of(self, line: Line) -> set[str]:
        if line.kind in SIGNAL_KINDS:
            return self._for_signals.agents
        if line.kind in DELAY_KINDS or line.kind == "license":
            return self._directly_above.agents
        return self._for_rules.agents


def _token_of(user_agent_line: Line) -> str:
    if user_agent_line.value.split(None, 1)[:1] == [ANY]:
        return ANY
    return leading_token(user_agent_line.value)
