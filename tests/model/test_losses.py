"""The law: each request to an own site is delivered, kept, counted as lost, or in the quiet list.

Real crawls of generated sites. The model knows only what each site was made to do.
"""

import random
from collections import Counter
from dataclasses import dataclass

import pytest
from scrapy.exceptions import IgnoreRequest

from tests.support.crawling import Follower, crawl, links
from tests.support.site import DROP, RULES, in_turn, paced, redirect, status

BAN = "User-agent: *\nDisallow: /\n"
ROBOTS = {
    "a closed section": RULES,
    "none": status(404),
    "403": status(403),
    "503": status(503),
    "too slow": paced(900),
    "a ban": BAN,
    "only the home page": BAN + "Allow: /$\n",
}
REPLIES = {
    "page": "fine",
    "missing": status(404),
    "handled": status(418),
    "ignored": "fine",
    "redirect": None,
    "members only": status(403),
    "for payment": status(402),
    "broken": status(500),
    "cut off": DROP,
    "429": status(429),
    "wall": status(200, cf_mitigated="challenge"),
}
NEVER_LOST = {"missing", "handled", "ignored", "redirect"}
QUIET_ON_A_HEALTHY_SITE = {"closed", "members only", "for payment", "broken", "cut off"}


class Ignores:
    def process_request(self, request):
        if request.url.endswith("/ignored"):
            raise IgnoreRequest


@dataclass
class Plan:
    """A site. If it has a home page, that links to its other paths; else they are start URLs."""

    robots: str
    #: By path, the kind of reply.
    paths: dict
    has_home: bool
    #: What all replies turn into after the home page's first, if anything.
    dies_as: str | None

    @classmethod
    def generate(cls, chance):
        robots = chance.choice([*ROBOTS, *["a closed section"] * 6])
        kinds = chance.choices([*REPLIES, "closed", "closed"], k=chance.randint(1, 5))
        paths = {
            f"{'/private' * (kind == 'closed')}/{n}/{kind.split()[0]}": kind.replace(
                "closed", "page"
            )
            for n, kind in enumerate(kinds)
        }
        has_home = chance.random() < 0.6
        dies_as = chance.choice([None, None, None, "broken", "cut off", "members only"])
        return cls(robots, paths, has_home, dies_as if has_home else None)

    def build(self, site, elsewhere, stranger):
        """Returns the start URLs."""
        replies = REPLIES | {"redirect": redirect(elsewhere.url + "/landing")}
        site.robots = ROBOTS[self.robots]
        site.routes = {path: replies[self.dies_as or kind] for path, kind in self.paths.items()}
        home = links(*self.paths, stranger.url + site.url.replace("http://", "/"))
        site.routes["/"] = in_turn(home, replies[self.dies_as] if self.dies_as else home)
        return [site.url + path for path in (["/"] if self.has_home else self.paths)]

    def endings(self):
        """How each request ends. Links are found only if the home page is delivered."""
        if not self.has_home:
            return [self.ending(path, kind) for path, kind in self.paths.items()]
        if self.ending("/", "page") != "page":
            return [self.ending("/", "page")]
        after = [self.ending(path, kind, self.dies_as) for path, kind in self.paths.items()]
        return ["page", *after]

    def ending(self, path, kind, dies_as=None):
        if kind == "ignored":
            return kind
        if self.robots in ("503", "too slow", "a ban"):
            return self.robots
        if self.robots == "only the home page" and path != "/":
            return "a ban"
        if self.robots == "a closed section" and path.startswith("/private"):
            return "closed"
        if dies_as is not None:
            return "denied everywhere" if dies_as == "members only" else "down"
        return kind

    def fates(self, can_keep):
        endings = self.endings()
        is_healthy = "page" in endings or "redirect" in endings
        for ending in endings:
            if ending == "page":
                yield "delivered"
            elif ending in NEVER_LOST or (is_healthy and ending in QUIET_ON_A_HEALTHY_SITE):
                yield "quiet"
            else:
                # Start URLs that fail on a site that gives nothing cannot be told from an outage.
                is_outage = ending in ("503", "down", "broken", "cut off")
                yield "kept" if can_keep and is_outage else "lost"


@pytest.mark.logs_errors
@pytest.mark.parametrize("can_keep", [False, True])
@pytest.mark.parametrize("seed", range(3))
async def test_no_request_disappears_without_a_word(sites, tmp_path, seed, can_keep):
    chance = random.Random(2 * seed + can_keep)
    elsewhere, stranger = sites(), sites(BAN)
    plans = {sites(): Plan.generate(chance) for _ in range(24)}
    urls = [url for site, plan in plans.items() for url in plan.build(site, elsewhere, stranger)]
    settings = {"hold": 0, "backoff": "off", "RETRY_TIMES": 1, "HTTPERROR_ALLOWED_CODES": [418]}
    settings |= {"JOBDIR": str(tmp_path), "keep": "unavailable"} if can_keep else {}
    run = await crawl(urls, spider=Follower, DOWNLOADER_MIDDLEWARES={Ignores: 50}, **settings)

    fates = {site.url: Counter(plan.fates(can_keep)) for site, plan in plans.items()}
    total = sum(fates.values(), Counter())
    assert set(total) >= {"delivered", "quiet", "lost"}
    delivered = Counter(
        "/".join(response.url.split("/")[:3])
        for response in run.responses
        if response.status == 200 and "cf-mitigated" not in response.headers
    )
    del delivered[elsewhere.url]
    assert delivered == Counter({url: one["delivered"] for url, one in fates.items()})
    assert run.stats["robots_ttl/lost"] == total["lost"]
    assert run.stats["robots_ttl/kept"] == total["kept"]
    assert {event["origin"] for event in run.events["site_shut_out"]} == {
        url for url, one in fates.items() if not one["delivered"] and (one["lost"] or one["kept"])
    }
