"""``scrapy robots drift``: each spider's surfaces, and real URLs, against freshly fetched rules."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from scrapy.exceptions import UsageError

from .._rules.effective import EffectiveRules
from .._settings.components import has_middleware
from .._text import shown
from . import comparison, lists, output, targets
from .drift_report import Report, Result
from .exits import Exit
from .inquiry import Call, Question, Subject
from .replay import Spool, is_too_slow


def run(call: Call) -> Exit:
    _check_options(call)
    everyone = _everyone(call)
    plan = _Plan(call, everyone)
    mistakes = targets.Mistakes()
    examinations = _examine(call, plan, mistakes)

    uncovered = _without_middleware(everyone)
    report = _report(call, examinations)
    report.no_surfaces = _names(_unchecked(everyone, examinations))
    report.not_covered = _names(uncovered)
    if call.as_json:
        report.print_json()
    else:
        report.print()
    codes = [_exit_code(call, result) for result in report.results]
    if mistakes.count or any(subject.is_strict_in_vain for subject in uncovered):
        codes.append(Exit.USAGE)
    return max(codes, default=Exit.FINE)


def _check_options(call: Call) -> None:
    if call.opts.lost_only and not call.opts.urls:
        raise UsageError("--lost-only goes by real URLs; add --urls with a list or an audit log")
    if call.opts.lost_only and call.opts.fail_on:
        raise UsageError("--lost-only and --fail-on contradict each other; leave one out")


def _fails_on(call: Call, word: str) -> bool:
    return word in (call.opts.fail_on or ())


def _everyone(call: Call) -> list[Subject]:
    """The spider that is asked for, or else each spider, or else the project alone."""
    names = sorted(call.process.spider_loader.list())
    if call.opts.spider or not names:
        everyone = [call.subject()]
    else:
        everyone = [call.subject(name) for name in names]
    for subject in everyone:
        if subject.unused and subject.name:
            output.note(f"spider {subject.name!r}: {subject.unused}")
        elif subject.unused:
            output.note(subject.unused)
    return everyone


def _checkable(call: Call, everyone: list[Subject]) -> list[Subject]:
    """Those that have surfaces, listed URLs or a stored copy to hold against the rules."""
    watches_changes = _fails_on(call, "change")
    if watches_changes:
        _require_store(call, everyone)
    if call.opts.urls:
        return everyone
    subjects = [
        subject
        for subject in everyone
        if subject.surfaces or (watches_changes and subject.config.store)
    ]
    if not subjects:
        raise UsageError(_nothing_to_check(everyone))
    return subjects


def _require_store(call: Call, everyone: list[Subject]) -> None:
    if call.opts.file or not any(subject.config.store for subject in everyone):
        raise UsageError("--fail-on change needs a ROBOTS_TTL_STORE to compare with, and no --file")


def _nothing_to_check(everyone: list[Subject]) -> str:
    message = (
        "no surfaces are declared, in ROBOTS_TTL_SURFACES or robots_surfaces; "
        "learn them with scrapy robots surfaces FILE, or give --urls FILE"
    )
    names = _names(everyone)
    if names:
        message += f". Not checked: {', '.join(names)}"
    return message


class _Plan:
    """Which spiders are checked, and on which sites."""

    def __init__(self, call: Call, everyone: list[Subject]) -> None:
        self._call = call
        self.subjects = _checkable(call, everyone)
        #: The sites on the command line.
        self.given = targets.origins(call.args)
        #: The sites that the spiders name, in their surfaces and start URLs.
        self._named_by = {subject.name: set(subject.origins) for subject in self.subjects}
        self._named = set().union(*self._named_by.values())
        self._any_has_surfaces = any(subject.surfaces for subject in self.subjects)

    def listed_urls(self, mistakes: targets.Mistakes) -> Iterator[lists.Listed]:
        """What an audit log shows as refused already is left out, since it is no news."""
        for path in self._call.opts.urls or ():
            for listed in lists.read(
                path, self._origins_for_paths, mistakes, self._call.opts.field
            ):
                if listed.was_allowed:
                    yield listed

    def origins_to_compare(self, subject: Subject) -> list[str]:
        surfaces = subject.surfaces
        origins = self.given or subject.origins
        if not _fails_on(self._call, "change"):
            origins = [origin for origin in origins if surfaces.of(origin)]
        if origins or self.given:
            return origins
        if self._call.opts.file and surfaces:
            return [targets.NOWHERE]
        return []

    def is_for(self, subject: Subject, origin: str) -> bool:
        """A listed site is for the spiders that name it, else for those that have surfaces."""
        if origin in self._named:
            return origin in self._named_by[subject.name]
        return bool(subject.surfaces) or not self._any_has_surfaces

    def _origins_for_paths(self) -> list[str]:
        origins = self.given or sorted(self._named)
        if self._call.opts.file and not origins:
            return [targets.NOWHERE]
        return origins


class _Examination:
    """One spider's question, and its results as the answers come."""

    def __init__(self, subject: Subject, plan: _Plan, spool: Spool) -> None:
        self.subject = subject
        self.urls_checked = 0
        self._plan = plan
        self._spool = spool
        self._results: dict[str, Result] = {}
        compared = plan.origins_to_compare(subject)
        self._compared = set(compared)
        self._urls_by_origin = {
            count.origin: count.urls
            for count in spool.counts(subject.name)
            if count.is_own or plan.is_for(subject, count.origin)
        }
        origins = list(dict.fromkeys([*compared, *self._urls_by_origin]))
        work = len(origins) + sum(self._urls_by_origin.values())
        self.question = Question(subject, origins, self._answer, work=work)

    def results(self) -> list[Result]:
        origins = self.question.origins
        if self.subject.surfaces and not origins and not self._plan.given:
            return [Result(self.subject.name, None, "no site is known for its paths; give the URL")]
        return [self._results[origin] for origin in origins if origin in self._results]

    def _answer(self, effective: EffectiveRules) -> Iterator[int]:
        origin = effective.origin
        result = Result(self.subject.name, origin)
        if effective.trouble is not None:  # a stale copy says nothing about today
            result.trouble = f"robots.txt cannot be read: {shown(effective.trouble.reason)}"
        else:
            yield from self._check(effective, result)
        result.change = self.question.changes.pop(origin, None)
        # A list can name very many sites, so those with nothing to tell are not kept.
        if origin in self._compared or result.has_news:
            self._results[origin] = result

    def _check(self, effective: EffectiveRules, result: Result) -> Iterator[int]:
        origin, subject = effective.origin, self.subject
        result.is_too_slow = is_too_slow(effective, subject.policy)
        if origin in self._compared and effective.parsed is not None:
            result.rows = comparison.compare(subject.surfaces, origin, effective.parsed.group)
        if origin not in self._urls_by_origin:
            return
        for urls in self._spool.batches(origin, self.subject.name):
            result.refusals.check(urls, effective, subject.policy)
            self.urls_checked += len(urls)
            yield len(urls)


def _examine(call: Call, plan: _Plan, mistakes: targets.Mistakes) -> list[_Examination]:
    names = {subject.name for subject in plan.subjects}
    with closing(Spool(plan.listed_urls(mistakes), names)) as spool:
        examinations = [_Examination(subject, plan, spool) for subject in plan.subjects]
        questions = [examination.question for examination in examinations]
        if not any(question.origins for question in questions):
            raise UsageError("no site is known for these surfaces; give its URL after drift")
        call.ask(questions, afresh=True)
    return examinations


def _report(call: Call, examinations: list[_Examination]) -> Report:
    report = Report([result for one in examinations for result in one.results()])
    if call.opts.urls:
        report.urls_checked = sum(one.urls_checked for one in examinations)
    return report


def _unchecked(everyone: list[Subject], examinations: list[_Examination]) -> list[Subject]:
    """Those that have no surfaces, and for which no listed URL or stored copy was checked."""
    checked = {one.subject.name for one in examinations if one.question.origins}
    return [one for one in everyone if not one.surfaces and one.name not in checked]


def _without_middleware(everyone: list[Subject]) -> list[Subject]:
    return [subject for subject in everyone if not has_middleware(subject.settings)]


def _names(subjects: Iterable[Subject]) -> list[str]:
    """Of the spiders. The project alone has none."""
    return [subject.name for subject in subjects if subject.name is not None]


def _exit_code(call: Call, result: Result) -> Exit:
    if result.origin is None:
        return Exit.USAGE
    if result.trouble is not None:
        return Exit.UNAVAILABLE
    if result.refusals.total:
        return Exit.DRIFT
    if call.opts.lost_only:
        return Exit.FINE
    has_overlap = _fails_on(call, "overlap") and result.may_overlap
    has_change = _fails_on(call, "change") and result.change is not None
    if result.has_drift or has_overlap or has_change:
        return Exit.DRIFT
    return Exit.FINE
