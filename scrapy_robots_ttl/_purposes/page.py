"""What a response reserves, in its headers and its meta tags."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._robotstxt.labels import IMAGE_LABELS, INDEXING_LABELS, LABELS, Purpose, statement
from .directives import MAX_VALUE_LENGTH, Directives, directives_of
from .meta_tags import MAX_PAGE_BYTES, Signal, is_xhtml, meta_tags

__all__ = [
    "HEADERS",
    "MAX_PAGE_BYTES",
    "Reading",
    "Signal",
    "is_xhtml",
    "meta_tags",
    "read",
]

HEADERS = ("Content-Usage", "Content-Signal", "Content-Signals", "X-Robots-Tag", "tdm-reservation")


@dataclass
class Reading:
    #: The signals that say no.
    noes: list[Signal] = field(default_factory=list)
    malformed: list[Signal] = field(default_factory=list)
    #: The signals that bear on us, from which the same reading can be made again.
    relevant: list[Signal] = field(default_factory=list)

    @property
    def reserved_by(self) -> Signal | None:
        """The first signal that says no."""
        return next(iter(self.noes), None)


def read(
    signals: Sequence[Signal],
    agent: str,
    purposes: frozenset[Purpose],
    now: float,
    is_image: bool,
    is_sitemap: bool = False,
) -> Reading:
    """What *signals*, headers first and then tags, say to *agent* about *purposes*."""
    refusing_labels = _refusing_labels(purposes, is_image, is_sitemap)
    reading = Reading()
    tdm_signals = []
    for whole in signals:
        signal = whole._replace(value=whole.value[:MAX_VALUE_LENGTH])
        directives = directives_of(signal, agent)
        if signal.name.lower() == "tdm-reservation":
            tdm_signals.append(signal)
        elif directives is not None:
            if _labels_in_force(directives, now) & refusing_labels:
                reading.noes.append(signal)
        elif signal.is_tag:
            continue  # a description, say, or a tag for another crawler
        else:
            _read_statement(signal, purposes, reading)
        reading.relevant.append(signal)
    _read_tdm_reservations(tdm_signals, purposes, reading)
    return reading


def _refusing_labels(purposes: frozenset[Purpose], is_image: bool, is_sitemap: bool) -> set[str]:
    labels = {label for label, refused in LABELS["robots"].items() if refused & purposes}
    if not is_image:
        labels -= IMAGE_LABELS
    if is_sitemap:
        labels -= INDEXING_LABELS  # a sitemap is read for its links, and is not indexed
    return labels


def _labels_in_force(directives: Directives, now: float) -> frozenset[str]:
    if directives.expires_at is not None and directives.expires_at <= now:
        return directives.words | {"unavailable_after"}
    return directives.words - {"unavailable_after"}


def _read_statement(header: Signal, purposes: frozenset[Purpose], reading: Reading) -> None:
    """Content-Usage, Content-Signal or Content-Signals."""
    stated = statement(header.name.lower().removesuffix("s"), header.value)
    if stated.is_malformed:
        reading.malformed.append(header)
    if any(stated.says.get(purpose) is False for purpose in purposes):
        reading.noes.append(header)


def _read_tdm_reservations(
    signals: list[Signal], purposes: frozenset[Purpose], reading: Reading
) -> None:
    """By TDMRep a tag overrides the header. Among tags, or among headers, a 1 wins."""
    valid = []
    for signal in signals:
        if _tdm_values(signal) & {"0", "1"}:
            valid.append(signal)
        else:
            reading.malformed.append(signal)
    if not LABELS["tdm-reservation"]["1"] & purposes:
        return
    tags = [signal for signal in valid if signal.is_tag]
    reading.noes += [signal for signal in tags or valid if "1" in _tdm_values(signal)]


def _tdm_values(signal: Signal) -> set[str]:
    """A proxy may have repeated the header, which gives "1, 1"."""
    return {value.strip() for value in signal.value.split(",")}
