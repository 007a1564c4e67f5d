"""Audit logs of version 3 with times and counts that no quick crawl could give."""

import hashlib
import itertools
import json

from scrapy_robots_ttl import RobotsTxt
from scrapy_robots_ttl._gate.decision import rule_fields
from scrapy_robots_ttl._origin import host_of, origin_of
from scrapy_robots_ttl._text import timestamp
from tests.support.site import RULES

#: 2026-03-02 00:00 UTC. Every time below is in seconds after it.
EPOCH = 1_772_409_600


class Run:
    """Each method gives the text of the lines that a crawl would write."""

    def __init__(self, name="run-1"):
        self.name = name
        self._ids = itertools.count(1)
        self._files = {}

    def line(self, kind, at, **fields):
        common = {"version": 3, "type": kind, "time": timestamp(EPOCH + at), "run": self.name}
        return json.dumps(common | fields) + "\n"

    def start(self, at=0):
        return self.line("start", at, spider="books", obeys_delay=True)

    def request(self, url, at, robots=RULES, pace=0, status=200, fetched=0, **fields):
        origin, text = origin_of(url), ""
        source = origin + "/robots.txt"
        if robots not in self._files:
            sha256 = hashlib.sha256(robots.encode()).hexdigest()
            self._files[robots] = sha256, RobotsTxt(robots.encode())
            text += self.line("robots", at, sha256=sha256, source=source, cut=False, body=robots)
        sha256, rules = self._files[robots]
        verdict = rules.check(url, "acmebot")
        decision = {
            "url": url,
            "agent": "acmebot",
            "allowed": verdict.allowed,
            "reason": "allowed" if verdict.allowed else "disallowed",
            "rule": rule_fields(verdict.rule),
            "surface": None,
            "source": source,
            "fetched_at": timestamp(EPOCH + fetched),
            "sha256": sha256,
            "spider": "books",
            "id": next(self._ids),
            "fate": "sent" if verdict.allowed else "refused",
            "user_agent": "acmebot/1.0 (+https://acme.example/bot)",
            "pace": pace,
            "pace_group": host_of(origin),
            "pace_asked_by": origin if pace else None,
        } | fields
        text += self.line("decision", at, **decision)
        if decision["fate"] == "sent" and status is not None:
            text += self.line("reply", at + 0.001, id=decision["id"], url=url, status=status)
        return text

    def pause(self, url, at, seconds, asked_by="Retry-After", group=None):
        origin = origin_of(url)
        about = {"pace_group": group or host_of(origin), "origin": origin, "url": url}
        return self.line("pause", at, **about, seconds=seconds, asked_by=asked_by)
