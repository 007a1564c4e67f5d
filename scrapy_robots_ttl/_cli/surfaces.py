"""``scrapy robots surfaces``: learn surfaces from real URLs, and print them to paste."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import IO

from scrapy.exceptions import UsageError

from .._gate.decision import BY_RULE
from .._gate.reasons import trouble_words
from .._gate.verdict import judge
from .._origin import origin_of
from .._rules.effective import EffectiveRules
from .._surfaces.fitting import Sample, fitted
from .._surfaces.learn import Learner
from .._surfaces.proposals import Proposal
from .._surfaces.registry import Registry, Surface
from . import lists, output, targets
from .exits import Exit
from .inquiry import Call, Question, Subject

#: The rules are read for this many origins, the busiest among the first that are counted.
_ORIGINS_READ = 50
_ORIGINS_COUNTED = 10_000
_LINE_WIDTH = 100


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("surfaces takes lists of URLs or audit logs; - reads stdin")
    subject, mistakes = call.subject(), targets.Mistakes()
    with (
        tempfile.TemporaryFile() as listed,
        tempfile.TemporaryFile() as allowed,
        tempfile.TemporaryFile() as refused,
    ):
        lesson = _Lesson(subject, _UrlFile(listed), _UrlFile(allowed), _UrlFile(refused))
        lesson.read(call, mistakes)
        question = Question(subject, lesson.busiest_origins())
        call.ask([question])
        found = lesson.learn(question.answers)

    if call.as_json:
        _print_json(found, lesson)
    else:
        _print(found, lesson)
    unread = [one for one in question.answers.values() if one.parsed is None and one.trouble]
    for effective in unread:
        output.note(f"{effective.origin}: {trouble_words(effective)}; allowed=True is a guess")
    if unread:
        return Exit.UNAVAILABLE
    if mistakes.count:
        return Exit.USAGE
    return Exit.FINE


class _UrlFile:
    """A list of URLs that may be too long for memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0

    def append(self, url: str) -> None:
        self._file.write(url.encode("unicode_escape") + b"\n")
        self.count += 1

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        for line in self._file:
            yield line[:-1].decode("unicode_escape")


class _Lesson:
    """The URLs are read first, since only then is it known whose rules are needed."""

    def __init__(
        self, subject: Subject, listed: _UrlFile, allowed: _UrlFile, refused: _UrlFile
    ) -> None:
        self._subject = subject
        self._declared = subject.surfaces if subject.name else Registry()
        self._listed = listed
        self.allowed = allowed
        self.refused = refused
        self.urls_read = 0
        self._origins: Counter[str] = Counter()

    def read(self, call: Call, mistakes: targets.Mistakes) -> None:
        name = self._subject.name
        for path in call.args:
            origins = partial(call.origins_for_paths, self._subject)
            for one in lists.read(path, origins, mistakes, call.opts.field):
                if name is None or one.spider in (None, name):
                    self._add(one)
        if self.urls_read:
            return
        message = f"{', '.join(call.args)} has no URL"
        if name is not None:
            message += f" of spider {name!r}"
        raise UsageError(message)

    def _add(self, one: lists.Listed) -> None:
        self.urls_read += 1
        origin = origin_of(one.url)
        if self._declared.match(origin, one.url):
            return
        if not one.was_allowed:
            self.refused.append(one.url)
            return
        self._listed.append(one.url)
        if origin in self._origins or len(self._origins) < _ORIGINS_COUNTED:
            self._origins[origin] += 1

    def busiest_origins(self) -> list[str]:
        if len(self._origins) > _ORIGINS_READ:
            output.note(f"only the rules of the {_ORIGINS_READ} busiest sites are read")
        return [origin for origin, _ in self._origins.most_common(_ORIGINS_READ)]

    def learn(self, answers: Mapping[str, EffectiveRules]) -> list[Proposal]:
        learner = Learner()
        policy = self._subject.policy
        with output.progress("Learning", self._listed.count) as advance:
            for url in self._listed:
                rules = answers.get(origin_of(url))
                if rules is not None and judge(url, rules, policy).reason in BY_RULE:
                    self.refused.append(url)
                else:
                    self.allowed.append(url)
                    learner.add(url)
                advance(1)
        groups = {origin: rules.parsed.group for origin, rules in answers.items() if rules.parsed}
        return fitted(learner, self._declared, Sample(self.allowed, self.refused, groups))

    def not_learned(self, found: list[Proposal]) -> int:
        return self.allowed.count - sum(one.urls for one in found if one.surface.allowed)


def _fields(surface: Surface) -> dict[str, object]:
    fields: dict[str, object] = {
        "name": surface.name,
        "template": surface.template.removeprefix(targets.NOWHERE),
        "allowed": surface.allowed,
    }
    if surface.example:
        fields["example"] = surface.example
    if surface.accept:
        fields["accept"] = surface.accept
    return fields


def _print_json(found: list[Proposal], lesson: _Lesson) -> None:
    output.document(
        surfaces=[_fields(one.surface) for one in found],
        counts={one.surface.name: one.urls for one in found},
        remarks={one.surface.name: one.remarks for one in found if one.remarks},
        urls=lesson.urls_read,
        not_learned=lesson.not_learned(found),
        refused=lesson.refused.count,
    )


def _print(found: list[Proposal], lesson: _Lesson) -> None:
    heading = f"# URLs read: {lesson.urls_read}. New surfaces: {len(found)}."
    if lesson.refused.count:
        heading += f" URLs left out, since the rules did not allow them: {lesson.refused.count}."
    if lesson.not_learned(found):
        heading += f" URLs too rare to list: {lesson.not_learned(found)}."
    output.say(heading)
    if not found:
        return
    output.say("from scrapy_robots_ttl import Surface")
    output.say()
    output.say(
        "# This name is for the spider's class. In settings.py, name it ROBOTS_TTL_SURFACES."
    )
    output.say("robots_surfaces = [")
    for one in found:
        output.say("    # " + "; ".join([_count_words(one), *one.remarks]))
        for line in _declaration(one.surface):
            output.say("    " + line)
    output.say("]")


def _count_words(one: Proposal) -> str:
    if one.surface.allowed:
        return f"URLs: {one.urls}"
    return f"Refused URLs that would otherwise count as drift on a surface above: {one.urls}"


def _declaration(surface: Surface) -> list[str]:
    """The lines of Python that declare it."""
    template = surface.template.removeprefix(targets.NOWHERE)
    arguments = [_python(surface.name), _python(template), f"allowed={surface.allowed}"]
    if surface.example:
        arguments.append(f"example={_python(surface.example)}")
    start = f"Surface({', '.join(arguments)}"
    if not surface.accept:
        return [f"{start}),"]
    accept = f"accept={_python(surface.accept)}"
    if len(accept) <= _LINE_WIDTH:
        return [f"{start}, {accept}),"]
    return [f"{start}, accept=[", *(f"    {_python(rule)}," for rule in surface.accept), "]),"]


def _python(value: object) -> str:
    """JSON's text, numbers, lists and objects are Python too, with the usual double quotes."""
    return json.dumps(value, ensure_ascii=False)
