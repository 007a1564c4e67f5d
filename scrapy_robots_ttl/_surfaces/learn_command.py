"""``scrapy robots surfaces``: learn surfaces from real URLs, and print them to paste."""

import json
from collections import Counter
from functools import partial

from scrapy.exceptions import UsageError

from .._cli import output
from .._cli.exits import Exit
from .._cli.inquiry import Call, Subject
from .._cli.spool import Spool
from .._cli.targets import NOWHERE
from .._gate.reasons import trouble_words
from .._gate.verdict import site_permits
from .._origin import origin_of
from .fitting import Sample, fitted
from .learn import Learner
from .proposals import Proposal
from .registry import Registry, Surface

#: The rules are read for this many origins, the busiest among the first that are counted.
_ORIGINS_READ = 50
_ORIGINS_COUNTED = 10_000
_LINE_WIDTH = 100
#: JSON's text, numbers, lists and objects are Python too, with the usual double quotes.
_python = partial(json.dumps, ensure_ascii=False)


def run(call: Call) -> Exit:
    if not call.args:
        raise UsageError("surfaces takes lists of URLs or audit logs; - reads stdin")
    subject = call.subject()
    declared = subject.surfaces if subject.name else Registry()
    # The URLs wait on disk, since only at their end is it known whose rules are needed.
    listed, judged, learner = Spool(), Spool(), Learner()
    urls_read, undeclared, origins = _read(call, subject, declared, listed)
    sites = {rules.origin: rules for rules in call.rules(subject, origins)}
    counts = Counter[str]()
    with output.progress("Learning", undeclared) as advance:
        for url, is_allowed in listed.get("urls"):
            if is_allowed and (rules := sites.get(origin_of(url))):
                is_allowed = site_permits(url, rules)
            if is_allowed:
                learner.add(url)
            verdict = "allowed" if is_allowed else "refused"
            judged.add(verdict, url)
            counts[verdict] += 1
            advance(1)
    groups = {origin: rules.parsed.group for origin, rules in sites.items() if rules.parsed}
    sample = Sample(partial(judged.get, "allowed"), partial(judged.get, "refused"), groups)
    found = fitted(learner, declared, sample)

    not_learned = counts["allowed"] - sum(one.urls for one in found if one.surface.allowed)
    if call.as_json:
        output.document(
            surfaces=[_fields(one.surface) for one in found],
            counts={one.surface.name: one.urls for one in found},
            remarks={one.surface.name: one.remarks for one in found if one.remarks},
            urls=urls_read,
            not_learned=not_learned,
            refused=counts["refused"],
        )
    else:
        _print(found, urls_read, counts["refused"], not_learned)
    unread = [rules for rules in sites.values() if rules.parsed is None and rules.trouble]
    for rules in unread:
        output.note(f"{rules.origin}: {trouble_words(rules)}; allowed=True is a guess")
    return Exit.UNAVAILABLE if unread else Exit.FINE


def _read(
    call: Call, subject: Subject, declared: Registry, listed: Spool
) -> tuple[int, int, list[str]]:
    """Returns how many URLs were read, how many are on no surface, and their busiest origins."""
    urls_read = undeclared = 0
    origins: Counter[str] = Counter()
    for one in call.listed(call.args, partial(call.origins_for_paths, subject)):
        if subject.name is not None and one.spider not in (None, subject.name):
            continue
        urls_read += 1
        origin = origin_of(one.url)
        if declared.match(origin, one.url):
            continue
        undeclared += 1
        listed.add("urls", (one.url, one.was_allowed))
        if one.was_allowed and (origin in origins or len(origins) < _ORIGINS_COUNTED):
            origins[origin] += 1
    if not urls_read:
        whose = f" of spider {subject.name!r}" if subject.name else ""
        raise UsageError(f"{', '.join(call.args)} has no URL{whose}")
    if len(origins) > _ORIGINS_READ:
        output.note(f"only the rules of the {_ORIGINS_READ} busiest sites are read")
    return urls_read, undeclared, [origin for origin, _ in origins.most_common(_ORIGINS_READ)]


def _fields(surface: Surface) -> dict[str, object]:
    template = surface.template.removeprefix(NOWHERE)
    optional = {"example": surface.example, "accept": surface.accept}
    fields = {"name": surface.name, "template": template, "allowed": surface.allowed}
    return fields | {key: value for key, value in optional.items() if value}


def _print(found: list[Proposal], urls_read: int, refused: int, not_learned: int) -> None:
    heading = f"# URLs read: {urls_read}. New surfaces: {len(found)}."
    if refused:
        heading += f" URLs left out, since the rules did not allow them: {refused}."
    if not_learned:
        heading += f" URLs too rare to list: {not_learned}."
    output.say(heading)
    if not found:
        return
    output.say(
        "from scrapy_robots_ttl import Surface",
        "",
        "# This name is for the spider's class. In settings.py, name it ROBOTS_TTL_SURFACES.",
        "robots_surfaces = [",
    )
    for one in found:
        count = f"URLs: {one.urls}"
        if not one.surface.allowed:
            count = (
                f"Refused URLs that would otherwise count as drift on a surface above: {one.urls}"
            )
        comment = "# " + "; ".join([count, *one.remarks])
        output.say(*(f"    {line}" for line in [comment, *_declaration(one.surface)]))
    output.say("]")


def _declaration(surface: Surface) -> list[str]:
    """The lines of Python that declare it."""
    name, template = surface.name, surface.template.removeprefix(NOWHERE)
    start = f"Surface({_python(name)}, {_python(template)}, allowed={surface.allowed}"
    if surface.example:
        start += f", example={_python(surface.example)}"
    if not surface.accept:
        return [f"{start}),"]
    accept = f"accept={_python(surface.accept)}"
    if len(accept) <= _LINE_WIDTH:
        return [f"{start}, {accept}),"]
    return [f"{start}, accept=[", *(f"    {_python(rule)}," for rule in surface.accept), "]),"]
