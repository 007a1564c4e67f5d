"""An RSL (Really Simple Licensing) document, which robots.txt or a page attaches.

A use is granted only on terms that a crawler meets by doing nothing: no payment, no token from a
licence server, no reporting, and no condition on who or where the user is.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import lxml.etree

from .._markup import ascii_compatible, root_element
from .._origin import is_http, origin_of, target_of
from .._robotstxt.groups import Rule
from .._robotstxt.patterns import Glob, Paths, pattern_globs, targets_of
from .._settings.words import Purpose
from .labels import LABELS, PARTIAL_LABELS

MAX_BYTES = 512 * 1024

_NAMESPACE = "{https://rslstandard.org/rsl}"
_ROOT = re.compile(rb"<(?:[\w.-]{1,40}:)?rsl(?![\w.:-])", re.IGNORECASE)
#: What each element may hold. Any other, such as a misspelt <prohibit>, may be a term.
_CHILDREN = {
    "rsl": {"content"},
    "content": {"license", "alternate", "schema", "copyright", "terms"},
    "license": {"permits", "prohibits", "payment", "reporting", "legal"},
}
#: Version 1.0 separates tokens by spaces, and 0.9 by commas.
_TOKEN = re.compile(r"[^\s,]+")
_FREE_PAYMENTS = ("free", "attribution")
#: Every user is one or the other.
_EVERY_USER = {"commercial", "non-commercial"}
_PAYMENT = "against payment"


def is_rsl(body: bytes) -> bool:
    """Whether *body* is meant as RSL, valid or not. A web page of terms is not."""
    return root_element(body) in ("rsl", "") and bool(_ROOT.search(ascii_compatible(body)))


class _License(NamedTuple):
    #: The labels of its uses. None if it has no list of them, and so leaves none out.
    permitted: frozenset[str] | None
    prohibited: frozenset[Purpose]
    #: What it asks that we cannot do, each as the end of a sentence.
    conditions: tuple[str, ...]
    #: Whether it has a <payment> that costs nothing.
    says_free: bool

    @property
    def only_prohibits(self) -> bool:
        has_terms = self.permitted is not None or self.conditions or self.says_free
        return bool(self.prohibited) and not has_terms

    def breadth(self, purpose: Purpose) -> int | None:
        """How many purposes its narrowest word for *purpose* covers. None if it has none."""
        if self.permitted is None:
            return len(Purpose) + 1
        naming = {label for label in self.permitted if purpose in _purposes([label])}
        if naming & PARTIAL_LABELS and self.conditions:
            return 0
        return min((len(_purposes([label])) for label in naming - PARTIAL_LABELS), default=None)


class _Terms(NamedTuple):
    """What one <content> says of one purpose."""

    #: Why the purpose is not granted, if it is not.
    objection: str | None = None
    #: Whether it names the purpose, and so replaces what a wider <content> says of it.
    names_it: bool = False
    #: Whether it is free for all uses, which lifts a wider price for all uses.
    says_free: bool = False
    is_price_for_all_uses: bool = False


class _Content(NamedTuple):
    #: Empty if it is for whatever the document is attached to.
    pattern: str
    terms: dict[Purpose, _Terms]


def _terms(alternatives: list[_License], purpose: Purpose) -> _Terms:
    """Of the licences of one <content>, those that name *purpose* most narrowly count."""
    prohibited = frozenset().union(*(one.prohibited for one in alternatives))
    if purpose in prohibited:
        return _Terms(f"prohibits {purpose}")
    # A licence that only prohibits is no way round the terms of the one beside it, unless
    # those are only the terms for what it prohibits.
    licenses = [one for one in alternatives if not one.only_prohibits]
    if all(one.permitted and _purposes(one.permitted) <= prohibited for one in licenses):
        licenses = alternatives
    breadths = [one.breadth(purpose) for one in licenses]
    least = min((breadth for breadth in breadths if breadth is not None), default=None)
    if least is None:
        return _Terms(f"does not list {purpose} among the permitted uses")
    narrowest = (one for one, size in zip(licenses, breadths, strict=True) if size == least)
    offer = min(narrowest, key=lambda one: len(one.conditions))
    if not offer.conditions:
        return _Terms(names_it=offer.permitted is not None, says_free=offer.says_free)
    is_price = offer.permitted is None and offer.conditions == (_PAYMENT,)
    objection = f"permits {purpose} only {offer.conditions[0]}"
    return _Terms(objection, is_price_for_all_uses=is_price)


class RslDocument:
    """What the document from *url* grants on *origin*."""

    def __init__(self, body: bytes, url: str, origin: str, problem: str | None = None) -> None:
        self.url = url
        #: Why the document grants nothing at all, as a clause for a message.
        self.problem = problem
        contents = []
        if problem is None and is_rsl(body):
            try:
                contents = _contents_on(origin, _content_elements(body))
            except ValueError as error:
                self.problem = str(error)
        self._without_url = [one for one in contents if not one.pattern]
        # Paths keeps only one rule for a path, and here they all apply.
        by_path: dict[tuple[Glob, ...], list[_Content]] = {}
        for content in contents:
            globs = pattern_globs(content.pattern or "/", allow=True)
            by_path.setdefault(tuple(globs), []).append(content)
        self._paths, self._contents = Paths(by_path), list(by_path.values())

    def reservation_for(self, url: str, purposes: frozenset[Purpose]) -> Rule | None:
        """Why one of *purposes* is not granted for *url*. A URL that is not covered is free."""
        if self.problem is not None and purposes:
            return Rule(0, f"RSL {self.url} grants nothing: {self.problem}", allow=False)
        for target in filter(None, targets_of(url)):
            by_length = groupby(self._paths.matching(target), key=itemgetter(0))
            levels = [
                [one for _, at in tied for one in self._contents[at]] for _, tied in by_length
            ]
            for purpose in sorted(purposes):
                # A <content> with no URL may mean this very page, so no other lifts its terms.
                objection = _objection(levels, purpose) or _objection([self._without_url], purpose)
                if objection is not None:
                    return Rule(0, f"RSL {self.url}: {objection}", allow=False)
        return None


def _objection(levels: list[list[_Content]], purpose: Purpose) -> str | None:
    """All matching <content> applies, narrowest first, until one grants the purpose by name.

    Those of one level are equally narrow, and among them a no wins.
    """
    is_free = False
    for level in levels:
        said = [content.terms[purpose] for content in level]
        for content, terms in zip(level, said, strict=True):
            if terms.objection and not (is_free and terms.is_price_for_all_uses):
                return f'<content url="{content.pattern or "/"}"> {terms.objection}'
        if any(terms.names_it for terms in said):
            break
        is_free = is_free or any(terms.says_free for terms in said)
    return None


def _contents_on(origin: str, elements: list[Any]) -> list[_Content]:
    contents = []
    for element in elements:
        pattern = _pattern_on(origin, element.get("url").strip())
        if pattern is not None:
            needs_server = bool(element.get("server"))
            licenses = [_license(one, needs_server) for one in _children(element, "license")]
            terms = {purpose: _terms(licenses, purpose) for purpose in Purpose}
            contents.append(_Content(pattern, terms))
    return contents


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
    _check_children(root)
    elements = _children(root, "content")
    if not elements:
        raise ValueError("it has no <content>")
    for element in elements:
        if element.get("url") is None or not _children(element, "license"):
            raise ValueError(f"the <content> on line {element.sourceline} lacks a url or <license>")
    return elements


def _check_children(element: Any) -> None:
    """Elements of other namespaces are extensions, and are ignored."""
    parent = element.tag.removeprefix(_NAMESPACE)
    for child in element.iterchildren(_NAMESPACE + "*", "{}*"):
        name = child.tag.removeprefix(_NAMESPACE)
        if name not in _CHILDREN[parent] or name == child.tag:
            raise ValueError(f"RSL has no <{name}> in <{parent}> (line {child.sourceline})")
        if name in _CHILDREN:
            _check_children(child)


def _children(element: Any, name: str) -> list[Any]:
    return list(element.iterchildren(_NAMESPACE + name))


def _pattern_on(origin: str, written: str) -> str | None:
    """The path pattern, or None for a full URL on another site."""
    if not written or written.startswith("*"):
        return written
    if is_http(written):
        try:
            origins = origin_of(written), origin
        except ValueError:
            return None
        # Neither the scheme nor a "www." counts.
        theirs, ours = (one.partition("://")[2].removeprefix("www.") for one in origins)
        if theirs != ours:
            return None
    return target_of(written)


def _license(element: Any, needs_server: bool) -> _License:
    permits, prohibits = _tokens_by_type(element, "permits"), _tokens_by_type(element, "prohibits")
    permitted = frozenset(permits.pop("usage")) if "usage" in permits else None
    prohibited = _purposes(prohibits.pop("usage", ()))
    if permits.get("user", set()) >= _EVERY_USER:
        del permits["user"]
    payments = _children(element, "payment")
    is_paid = any(map(_is_paid, payments))
    asks = {
        "with a token from a licence server": needs_server,
        _PAYMENT: is_paid,
        "with reports of its use": _children(element, "reporting"),
        "to some users or in some countries": permits or prohibits,
    }
    conditions = tuple(condition for condition, is_asked in asks.items() if is_asked)
    return _License(permitted, prohibited, conditions, says_free=bool(payments) and not is_paid)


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
