"""An RSL (Really Simple Licensing) document, which a License line of robots.txt names.

A use is granted only on terms that a crawler meets by doing nothing: no payment, no token from a
licence server, no reporting, and no condition on who or where the user is.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

import lxml.etree

from .._origin import is_http, origin_of, target_of
from .._robotstxt.groups import Rule
from .._robotstxt.labels import LABELS, Purpose
from .._robotstxt.patterns import Glob, Paths, pattern_globs

MAX_BYTES = 512 * 1024

_NAMESPACE = "{https://rslstandard.org/rsl}"
#: Version 1.0 separates tokens by spaces, and 0.9 by commas.
_TOKEN = re.compile(r"[^\s,]+")
_FREE_PAYMENTS = ("free", "attribution")
#: Every user is one or the other.
_EVERY_USER = {"commercial", "non-commercial"}


def document_url(written: str, origin: str) -> str:
    """Where to fetch the document that *origin* names as *written* in a License line.

    Raises ValueError, with a clause for a message, if it must not be fetched.
    """
    url = urljoin(origin, written)
    is_secure = origin_of(url).startswith("https:")
    if origin.startswith("https:") and not is_secure:
        raise ValueError("it is not served over HTTPS")
    return url


@dataclass(frozen=True)
class _License:
    #: None if the licence has no list of permitted uses, and so leaves none out.
    permitted: frozenset[Purpose] | None
    prohibited: frozenset[Purpose]
    #: What it asks that we cannot do, as the end of a sentence.
    condition: str | None


@dataclass(frozen=True)
class _Content:
    pattern: str
    needs_server: bool
    #: Alternatives: a user may take any one.
    licenses: list[_License]

    def prohibits(self, purpose: Purpose) -> bool:
        return any(purpose in one.prohibited for one in self.licenses)

    def licenses_naming(self, purpose: Purpose) -> list[_License]:
        return [one for one in self.licenses if purpose in (one.permitted or ())]

    def objection(self, purpose: Purpose) -> str | None:
        """Why *purpose* is not granted, or None if it is."""
        if self.prohibits(purpose):
            return f"prohibits {purpose}"
        general = [one for one in self.licenses if one.permitted is None]
        offers = self.licenses_naming(purpose) or general
        if not offers:
            return f"does not list {purpose} among the permitted uses"
        if self.needs_server:
            return f"permits {purpose} only with a token from a licence server"
        if all(offer.condition for offer in offers):
            return f"permits {purpose} only {offers[0].condition}"
        return None


class _Ranking:
    """<content> elements, each with its objection or None. The narrowest that matches decides."""

    def __init__(self, answers: list[tuple[_Content, str | None]]) -> None:
        self._answers = answers
        self._paths = Paths(_globs(content, objection) for content, objection in answers)

    def objection(self, url: str) -> str | None:
        index = self._paths.refusing(url)
        if index is None:
            return None
        content, objection = self._answers[index]
        return f'<content url="{content.pattern}"> {objection}'


def _globs(content: _Content, objection: str | None) -> list[Glob]:
    """Paths lets Allow win a tie. Here a no wins it, by counting as half an octet longer."""
    if objection is None:
        globs, bonus = pattern_globs(content.pattern, allow=True), 0
    else:
        globs, bonus = pattern_globs(content.pattern, allow=False), 1
    return [glob._replace(length=2 * glob.length + bonus) for glob in globs]


class RslDocument:
    """What a document grants on one origin. Get one from :func:`read` or :func:`unavailable`."""

    def __init__(self, url: str, contents: list[_Content], problem: str | None = None) -> None:
        self.url = url
        #: Why the document grants nothing at all, as a clause for a message.
        self.problem = problem
        self._contents = contents
        self._rankings: dict[Purpose, list[_Ranking]] = {}

    def __len__(self) -> int:
        return len(self._contents)

    def reservation_for(self, url: str, purposes: frozenset[Purpose]) -> Rule | None:
        """Why one of *purposes* is not granted for *url*. A URL that is not covered is free."""
        if self.problem is not None and purposes:
            return Rule(0, f"RSL {self.url} grants nothing: {self.problem}", allow=False)
        for purpose in sorted(purposes):
            for ranking in self._rankings_for(purpose):
                objection = ranking.objection(url)
                if objection is not None:
                    return Rule(0, f"RSL {self.url}: {objection}", allow=False)
        return None

    def _rankings_for(self, purpose: Purpose) -> list[_Ranking]:
        """Narrower terms replace broader ones, but lift a prohibition only by naming the use."""
        if purpose not in self._rankings:
            terms = [(content, content.objection(purpose)) for content in self._contents]
            prohibitions: list[tuple[_Content, str | None]] = []
            for content, objection in terms:
                if content.prohibits(purpose):
                    prohibitions.append((content, objection))
                elif content.licenses_naming(purpose):
                    prohibitions.append((content, None))
            self._rankings[purpose] = [_Ranking(terms), _Ranking(prohibitions)]
        return self._rankings[purpose]


def read(body: bytes, url: str, origin: str) -> RslDocument:
    """The document from *url*, as it applies to *origin*. An invalid one grants nothing."""
    try:
        elements = _content_elements(body)
    except ValueError as error:
        return unavailable(url, str(error))
    contents = []
    for element in elements:
        pattern = _pattern_on(origin, element.get("url").strip())
        if pattern is not None:
            licenses = [_license(child) for child in _children(element, "license")]
            contents.append(_Content(pattern, bool(element.get("server")), licenses))
    return RslDocument(url, contents)


def unavailable(url: str, problem: str) -> RslDocument:
    """Stands in for a document that is named but cannot be had. It grants nothing."""
    return RslDocument(url, [], problem)


def _content_elements(body: bytes) -> list[Any]:
    """Raises ValueError for a document that is not valid."""
    if len(body) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES} bytes")
    parser = lxml.etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    try:
        root = lxml.etree.fromstring(body.lstrip(), parser)
    except lxml.etree.XMLSyntaxError as error:
        raise ValueError(f"it is not XML ({error.msg})") from None
    if root.tag != _NAMESPACE + "rsl":
        raise ValueError('its root is not <rsl xmlns="https://rslstandard.org/rsl">')
    if root.getroottree().docinfo.doctype:
        raise ValueError("it has a DOCTYPE, and entities are not read")
    elements = _children(root, "content")
    if not elements:
        raise ValueError("it has no <content>")
    for element in elements:
        if element.get("url") is None or not _children(element, "license"):
            raise ValueError(f"the <content> on line {element.sourceline} lacks a url or <license>")
    return elements


def _children(element: Any, name: str) -> list[Any]:
    return list(element.iterchildren(_NAMESPACE + name))


def _pattern_on(origin: str, written: str) -> str | None:
    """The path pattern, or None for a full URL on another site. Its scheme does not count."""
    if written.startswith("*"):
        return written
    if is_http(written):
        try:
            site = origin_of(written).partition("://")[2]
        except ValueError:
            return None
        if site != origin.partition("://")[2]:
            return None
    return target_of(written)


def _license(element: Any) -> _License:
    permits, prohibits = _tokens_by_type(element, "permits"), _tokens_by_type(element, "prohibits")
    permitted = None
    if "usage" in permits:
        permitted = _purposes(permits.pop("usage"))
    prohibited = _purposes(prohibits.pop("usage", ()))
    if permits.get("user", set()) >= _EVERY_USER:
        del permits["user"]

    condition = None
    if any(map(_is_paid, _children(element, "payment"))):
        condition = "against payment"
    elif _children(element, "reporting"):
        condition = "with reports of its use"
    elif permits or prohibits:
        condition = "to some users or in some countries"
    return _License(permitted, prohibited, condition)


def _tokens_by_type(license: Any, name: str) -> dict[str, set[str]]:
    """The tokens of the <permits> or <prohibits> elements, by "usage", "user" or "geo"."""
    tokens: dict[str, set[str]] = {}
    for element in _children(license, name):
        kind = element.get("type", "usage").strip().lower()
        text = element.xpath("string()").lower()
        tokens.setdefault(kind, set()).update(_TOKEN.findall(text))
    return tokens


def _purposes(tokens: Iterable[str]) -> frozenset[Purpose]:
    return frozenset(purpose for token in tokens for purpose in LABELS["rsl"].get(token, ()))


def _is_paid(payment: Any) -> bool:
    kind = payment.get("type")
    if kind is None:
        return payment.find("*") is not None  # an amount, or a link to a rate card
    return kind.strip().lower() not in _FREE_PAYMENTS
