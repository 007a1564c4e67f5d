"""What a robots.txt says to one agent."""

import re
from dataclasses import dataclass
from functools import cached_property

from .agent import ANY, leading_token, product_token
from .lines import Line, read_lines
from .origin import target_of
from .paths import Paths
from .text import shown

_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|\.\d+)"
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms msec msecs millisec millisecs millis millisecond milliseconds", 0.001),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    )
    for name in names.split()
}
#: The word after the number is its unit only if it is in _UNITS. Otherwise it is in seconds.
_SPAN = _NUMBER + r"\s*([^\W\d]*)"
_CRAWL_DELAY = re.compile(r"\+?" + _SPAN)
_REQUEST_RATE = re.compile(_NUMBER + r"\s*/\s*" + _SPAN)
#: Keeps numbers finite, so that they can be divided and written as JSON.
_LARGEST = 1e100


@dataclass(frozen=True, slots=True)
class Rule:
    """A line of a robots.txt, as the site wrote it less any comment."""

    line: int
    text: str
    allow: bool

    def __str__(self) -> str:
        return f'"{shown(self.text)}" (line {self.line})'


def as_rule(line: Line) -> Rule:
    return Rule(line.number, line.text, line.kind == "allow")


class Group:
    """All that one file says to one product token, its groups merged."""

    def __init__(self, body: bytes, agent: str) -> None:
        #: Allow and Disallow lines.
        self.rules: list[Line] = []
        #: Lines that are reported and not enforced, such as Content-Signal.
        self.records: list[Line] = []
        self.sitemaps: list[str] = []
        #: The longest gap between requests that the file asks for, and the line that asks.
        self.delay = 0.0
        self.delay_line: Line | None = None
        for line in _lines_for(agent, body):
            if line.kind in ("allow", "disallow"):
                self.rules.append(line)
            elif line.kind == "sitemap":
                self.sitemaps.append(line.value)
            elif line.kind in ("license", "record"):
                self.records.append(line)
            elif (delay := _seconds(line)) > self.delay:
                self.delay, self.delay_line = delay, line
        self._paths = Paths([(line.kind == "allow", line.value) for line in self.rules])

    def allows(self, url: str) -> bool:
        return self._paths.allows(url)

    def rule_for(self, url: str) -> Rule | None:
        index = self._paths.deciding(url)
        return None if index is None else as_rule(self.rules[index])


def _lines_for(agent: str, body: bytes) -> list[Line]:
    """The lines for *agent*, or for ``*`` if no group names it, and those for everyone."""
    by_agent: dict[str, list[Line]] = {}
    everyone: list[Line] = []
    named: set[str] = set()
    in_group = run_ended = False
    previous = 0
    for line in read_lines(body):
        follows_directly, previous = line.number == previous + 1, line.number
        if line.kind == "user_agent":
            if run_ended:
                named, run_ended = set(), False
            in_group = True
            token = ANY if line.value.split(None, 1)[:1] == [ANY] else leading_token(line.value)
            if token in (agent, ANY):
                named.add(token)
                by_agent.setdefault(token, [])
            continue
        run_ended = run_ended or line.kind in ("allow", "disallow")
        if not line.value:
            continue
        if (
            line.kind == "sitemap"
            or (line.kind == "license" and not (in_group and follows_directly))
            or (line.kind == "record" and not in_group)
        ):
            everyone.append(line)
        else:
            for token in named:
                by_agent[token].append(line)
    return by_agent.get(agent, by_agent.get(ANY, [])) + everyone


def _seconds(line: Line) -> float:
    """The gap that a Crawl-delay or Request-rate line asks for; 0 if it makes no sense."""
    value = line.value[:100].lower()
    if line.kind == "crawl_delay":
        found = _CRAWL_DELAY.match(value)
        return _number(found[1]) * _UNITS.get(found[2], 1) if found else 0.0
    found = _REQUEST_RATE.match(value)
    if found is None or not _number(found[1]):
        return 0.0
    return min(_number(found[2]) * _UNITS.get(found[3], 1) / _number(found[1]), _LARGEST)


def _number(text: str) -> float:
    return min(float(text.replace(",", ".")), _LARGEST)


class Verdict:
    """The answer of :meth:`RobotsTxt.check`."""

    def __init__(self, group: Group, url: str) -> None:
        self._group = group
        self._url = url
        self.allowed = group.allows(url)

    @cached_property
    def rule(self) -> Rule | None:
        """The rule that decided, or None if no rule matches."""
        return self._group.rule_for(self._url)

    def __bool__(self) -> bool:
        return self.allowed

    def __repr__(self) -> str:
        return f"Verdict(allowed={self.allowed}, rule={self.rule!r})"


class RobotsTxt:
    """A robots.txt file, for use without a crawler."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._groups: dict[str, Group] = {}

    def check(self, url: str, agent: str) -> Verdict:
        """May *agent*, a product token or a whole User-Agent, fetch *url*, or this bare path?"""
        token = product_token(agent)
        if token not in self._groups:
            self._groups[token] = Group(self._body, token)
        return Verdict(self._groups[token], "http://host" + target_of(url))
