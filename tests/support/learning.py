"""Learning from a run under a real robots.txt, and the same run again."""

import base64
import gzip
import json
from dataclasses import dataclass, field

from scrapy import Request

from scrapy_robots_ttl._origin import target_of
from scrapy_robots_ttl._robotstxt.groups import Group
from scrapy_robots_ttl._surfaces.drift import examine, overlaps_of
from scrapy_robots_ttl._surfaces.fitting import Sample, fitted
from scrapy_robots_ttl._surfaces.learn import Learner
from scrapy_robots_ttl._surfaces.registry import Registry
from tests.support.urls import shop_urls

SITE = "https://shop.example"


def real_runs(path):
    """Each file's rules, with a shop's URLs and the URLs that were derived from those rules."""
    with gzip.open(path) as lines:
        for number, entry in enumerate(map(json.loads, lines)):
            own = [Request(SITE + target_of(case["url"])).url for case in entry["cases"]]
            group = Group(base64.b64decode(entry["robots_b64"]), "bot")
            yield group, [*shop_urls(SITE, 200, seed=number), *own]


def learned_under(group, urls):
    allowed = [url for url in urls if group.permits(url)]
    refused = [url for url in urls if not group.permits(url)]
    learner = Learner()
    for url in allowed:
        learner.add(url)
    return fitted(learner, Registry(), Sample(allowed.copy, refused.copy, {SITE: group}))


@dataclass
class SecondRun:
    """The surfaces or URLs behind each thing that could go wrong."""

    #: A crawl warns of these three.
    drifted: list = field(default_factory=list)
    unproven: list = field(default_factory=list)
    refused_on_a_surface: list = field(default_factory=list)
    #: Allowed by the site, and refused by a learned declaration.
    lost: list = field(default_factory=list)
    #: Only ``drift --fail-on overlap`` fails on these.
    overlapped: list = field(default_factory=list)


def second_run(found, group, urls):
    registry, run = Registry([one.surface for one in found]), SecondRun()
    for surface in registry:
        drift, is_proven = examine(registry, surface, SITE, group)
        overlaps = overlaps_of(registry, surface, SITE, group)
        if drift is not None:
            run.drifted.append(surface)
        if not is_proven:
            run.unproven.append(surface)
        if overlaps.urls or not overlaps.is_complete:
            run.overlapped.append(surface)
    for url in urls:
        surface = registry.match(SITE, url)
        if surface is None or surface.allowed == group.permits(url):
            continue
        if surface.allowed:
            run.refused_on_a_surface.append(url)
        else:
            run.lost.append(url)
    return run
