"""``scrapy robots check``: the verdict and the rule for each URL."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from scrapy.exceptions import UsageError

from .._gate.decision import UNAVAILABLE, Decision, Reason
from .._gate.verdict import Verdict, VerdictPolicy, judge
from .._origin import origin_of
from .._rules.effective import EffectiveRules
from . import lists, output, targets
from .exits import Exit
from .inquiry import Call, Question, Subject
from .launch import warn_of_override

#: After this many URLs the reactor gets a turn, or other origins' fetches would time out.
_BATCH = 200


def run(call: Call) -> Exit:
    subject = call.subject()
    mistakes = targets.Mistakes()
    urls = _urls(call, subject, mistakes)
    if call.opts.no_robots:
        warn_of_override()
    policy = replace(subject.policy, override=call.opts.no_robots)
    checks = _Checks(urls, policy, only_refused=call.opts.refused)
    origins = list(checks.by_origin)
    call.ask(
        [Question(subject, origins, checks.judge_origin, paused=checks.paused, work=len(urls))]
    )

    decisions = [checks.listed[url] for url in urls if url in checks.listed]
    totals = dict(checks.totals)
    if mistakes.count:
        totals["skipped"] = mistakes.count
    if call.as_json:
        output.document(decisions=[decision.as_dict() for decision in decisions], totals=totals)
    else:
        _print_table(decisions, totals)
    return _exit_code(totals)


def _urls(call: Call, subject: Subject, mistakes: targets.Mistakes) -> list[str]:
    """Those in the arguments, and then those in each file."""
    if call.opts.field is not None and not call.opts.urls:
        raise UsageError("--field names a field of a feed; give the feed with --urls FILE")

    def known_origins() -> list[str]:
        return call.origins_for_paths(subject)

    urls = targets.urls(call.args, known_origins, mistakes)
    mistakes.close()
    for path in call.opts.urls or ():
        urls += [one.url for one in lists.read(path, known_origins, mistakes, call.opts.field)]
    if not urls and call.opts.urls:
        raise UsageError(f"there is no URL to check in {', '.join(call.opts.urls)}")
    if not urls:
        raise UsageError("check needs a URL, a path, --urls FILE, or - and a list on stdin")
    return urls


class _Checks:
    def __init__(self, urls: list[str], policy: VerdictPolicy, *, only_refused: bool) -> None:
        self._policy = policy
        self._only_refused = only_refused
        self.by_origin: dict[str, list[str]] = {}
        for url in urls:
            self.by_origin.setdefault(origin_of(url), []).append(url)
        #: By URL, the decisions that are to be printed.
        self.listed: dict[str, Decision] = {}
        #: The crawl fills it in, with each origin before its rules.
        self.paused: set[str] = set()
        self.totals = Counter({"allowed": 0, "refused": 0})

    def judge_origin(self, rules: EffectiveRules) -> Iterator[int]:
        """Yields the size of each batch that it has judged."""
        # The progress bar takes a step of its own for each origin, which stands for one URL.
        first, *others = self.by_origin[rules.origin]
        obstacle = Reason.BACKOFF if rules.origin in self.paused else None
        self._add(judge(first, rules, self._policy, obstacle=obstacle))
        for start in range(0, len(others), _BATCH):
            batch = others[start : start + _BATCH]
            for url in batch:
                self._add(judge(url, rules, self._policy, obstacle=obstacle))
            yield len(batch)

    def _add(self, verdict: Verdict) -> None:
        self.totals[_word_for(verdict)] += 1
        if verdict.allowed and self._only_refused:
            return
        decision = verdict.decision()
        self.listed[verdict.url] = replace(decision, url=decision.url.removeprefix(targets.NOWHERE))


def _word_for(verdict: Verdict | Decision) -> str:
    if verdict.reason in UNAVAILABLE:
        return "unavailable"
    if verdict.reason is Reason.OVERRIDDEN:
        return "overridden"
    if verdict.allowed:
        return "allowed"
    return "refused"


def _print_table(decisions: list[Decision], totals: dict[str, int]) -> None:
    if decisions:
        rows = [(_word_for(decision), decision.url, decision.why) for decision in decisions]
        output.table(("verdict", "URL", "why"), rows)
    output.totals({name.title(): count for name, count in totals.items()})


def _exit_code(totals: dict[str, int]) -> Exit:
    if totals.get("unavailable"):
        return Exit.UNAVAILABLE
    if totals["refused"]:
        return Exit.DISALLOWED
    if totals.get("skipped"):
        return Exit.USAGE
    return Exit.FINE
