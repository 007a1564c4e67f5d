"""``scrapy robots check``: the verdict and the rule for each URL."""

from collections import Counter
from functools import partial

from scrapy.exceptions import UsageError

from .._gate.decision import UNAVAILABLE, Decision, Reason
from .._gate.verdict import Verdict
from . import output, targets
from .exits import Exit
from .inquiry import Call, Question, Subject
from .launch import warn_of_override


def run(call: Call) -> Exit:
    if call.opts.field is not None and not call.opts.urls:
        raise UsageError("--field names a field of a feed; give the feed with --urls FILE")
    subject = call.subject()
    known_origins = partial(call.origins_for_paths, subject)
    urls = targets.urls(call.args, known_origins, call.skipped.add)
    urls += [one.url for one in call.listed(call.opts.urls or [], known_origins)]
    if not urls and not call.opts.urls:
        raise UsageError("check needs a URL, a path, --urls FILE, or - and a list on stdin")
    if not urls:
        output.note(f"there is no URL to check in {', '.join(call.opts.urls)}")
    if call.opts.no_robots:
        warn_of_override()
    question = _CheckQuestion(subject, urls, only_refused=call.opts.refused)
    call.ask([question])

    decisions = [question.decisions[url] for url in urls if url in question.decisions]
    totals = question.totals
    if call.skipped.count:
        totals["skipped"] = call.skipped.count
    if call.as_json:
        output.document(decisions=[decision.as_dict() for decision in decisions], totals=totals)
    else:
        if decisions:
            rows = [(_word_for(decision), decision.url, decision.why) for decision in decisions]
            output.table(("verdict", "URL", "why"), rows)
        output.totals({name.title(): count for name, count in totals.items()})
    if totals["unavailable"]:
        return Exit.UNAVAILABLE
    return Exit.DISALLOWED if totals["refused"] else Exit.FINE


class _CheckQuestion(Question):
    def __init__(self, subject: Subject, urls: list[str], *, only_refused: bool) -> None:
        super().__init__(subject)
        self._only_refused = only_refused
        for url in urls:
            self.add_url(url)
        #: By URL, those that are to be printed.
        self.decisions: dict[str, Decision] = {}
        self.totals = Counter({"allowed": 0, "refused": 0})

    def on_rules(self, rules: object) -> None:
        """They are not kept, since a list can name very many sites."""

    def on_verdict(self, verdict: Verdict) -> None:
        self.totals[_word_for(verdict)] += 1
        if not (verdict.allowed and self._only_refused):
            self.decisions[verdict.url] = targets.decision_to_show(verdict)


def _word_for(verdict: Verdict | Decision) -> str:
    if verdict.reason in UNAVAILABLE:
        return "unavailable"
    if verdict.reason is Reason.OVERRIDDEN:
        return "overridden"
    return "allowed" if verdict.allowed else "refused"
