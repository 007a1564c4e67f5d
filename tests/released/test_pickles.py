"""Scrapy pickles a request's meta into the job directory, with any of our objects in it."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable, Rule
from tests.released.write_76a3cc9 import BOOK, FOLDER


@pytest.mark.parametrize("commit", ["2cf9737", "03d1f1d"])
def test_objects_that_a_release_pickled_load_and_work(commit):
    file = Path(__file__).with_name("pickles") / f"{commit}.pickle"
    surface, decision, drift, change = pickle.loads(file.read_bytes())
    assert surface.url(id=8, lang="en") == "https://a.example/book/8?lang=en"
    assert decision.surface == drift.surface == surface
    assert decision.rule == drift.rule == Rule(2, "Disallow: /book", allow=False)
    assert change.added == (decision.rule,)
    assert decision.why == ""


def released():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


@pytest.mark.parametrize("is_pickled_again", [False, True])
def test_each_object_of_76a3cc9_loads_and_works(is_pickled_again):
    objects = pickle.loads(pickle.dumps(released())) if is_pickled_again else released()
    old = SimpleNamespace(**objects)
    assert old.surface == BOOK
    assert old.surface.url(id=8) == "http://changing.example/book/8"
    assert old.rule == Rule(3, "Disallow: /book", allow=False)

    expected = {"url": "http://changing.example/book/1", "reason": "allowed", "surface": "book"}
    assert expected.items() <= old.decision.as_dict().items()
    assert (old.drift.surface, old.drift.kind, old.drift.rule) == (BOOK, "narrowed", old.rule)
    assert "surface 'book' is declared allowed" in str(old.drift)
    assert (old.change.added, old.change.removed) == ((old.rule,), ())
    assert old.change.surfaces == {"book": "http://changing.example/book/7"}

    (row,) = old.waiting
    assert (row.host, row.requests, row.reason) == ("slow.example", 1, "pace")
    assert 199 < row.due_in <= 200

    assert not old.result
    assert old.result.rule == Rule(2, "Disallow: /*.pdf$", allow=False)
    for agent in ("acmebot", "otherbot"):  # only the first had been asked about
        assert old.robots.check("/b.pdf", agent).rule == old.result.rule
        assert old.robots.check("/b.html", agent).allowed

    assert isinstance(old.disallowed, RobotsDisallowed)
    assert old.disallowed.decision.rule == old.rule
    assert isinstance(old.unavailable, RobotsUnavailable)
    assert old.unavailable.decision.reason == "unavailable"
    assert "HTTP 503" in str(old.unavailable)


def test_a_new_pickle_names_no_private_module():
    objects = released()
    objects["robots"].check("/", "acmebot")
    modules = set(re.findall(rb"c(scrapy_robots_ttl\S*)\n", pickle.dumps(objects, protocol=2)))
    assert modules == {b"scrapy_robots_ttl", b"scrapy_robots_ttl.exceptions"}
