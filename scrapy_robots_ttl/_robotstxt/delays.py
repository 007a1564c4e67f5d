"""The gap between requests that a Crawl-delay or Request-rate line asks for."""

import re

from .lines import Line

_SPELLINGS_OF_UNITS = {
    0.001: "ms msec msecs millisec millisecs millis millisecond milliseconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_UNITS = {name: seconds for seconds, names in _SPELLINGS_OF_UNITS.items() for name in names.split()}
_NUMBER = r"\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|\.\d+"
#: The word after the number is its unit only if it is in _UNITS. Otherwise it is in seconds.
_SPAN = rf"(?P<span>{_NUMBER})\s*(?P<unit>[^\W\d]*)"
_CRAWL_DELAY = re.compile(rf"\+?{_SPAN}")
_REQUEST_RATE = re.compile(rf"(?P<requests>{_NUMBER})\s*/\s*{_SPAN}")
#: The comma in "1,000 ms". Any other comma is a decimal point.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=[1-9]),(?=\d{3}\s*(?:ms|mil))")
_MAX_LENGTH = 100
#: Keeps numbers finite, so that they can be divided and written as JSON.
_LARGEST = 1e100


def seconds_of(line: Line) -> float:
    """0 if the line makes no sense."""
    value = _THOUSANDS_SEPARATOR.sub("", line.value[:_MAX_LENGTH].lower())
    if line.kind == "crawl_delay":
        delay = _CRAWL_DELAY.match(value)
        if delay is None:
            return 0.0
        return _span(delay)
    rate = _REQUEST_RATE.match(value)
    if rate is None or not _number(rate["requests"]):
        return 0.0
    return min(_span(rate) / _number(rate["requests"]), _LARGEST)


def _span(found: re.Match[str]) -> float:
    return _number(found["span"]) * _UNITS.get(found["unit"], 1)


def _number(text: str) -> float:
    return min(float(text.replace(",", ".")), _LARGEST)
