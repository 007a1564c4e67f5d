"""Readers for setting values, each of which may come as text from ``-s`` or Scrapyd."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from scrapy.settings import BaseSettings

from .._robotstxt.agent import leading_token
from .._text import Word, shown

T = TypeVar("T")
W = TypeVar("W", bound=Word)
_LARGEST = 1e12


class ConfigError(ValueError):
    """The crawl cannot start as it is set up. The message gives the fix."""


def read(name: str, value: object, reader: Callable[[Any], T]) -> T:
    """A reader raises ValueError with the words for what it takes."""
    try:
        return reader(value)
    except ValueError as error:
        raise ConfigError(f"{name} must be {error}, not {shown(repr(value))}.") from None


def number(least: float, unit: str) -> Callable[[Any], float]:
    def reader(value: Any) -> float:
        try:
            result = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            result = math.nan
        if not least <= result <= _LARGEST:
            raise ValueError(f"a number of {unit}, from {least:g} to {_LARGEST:g}")
        return result

    return reader


def optional(reader: Callable[[Any], T]) -> Callable[[Any], T | None]:
    return lambda value: None if value in (None, "", "None") else reader(value)


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "false", "0"):
        raise ValueError("True or False")
    return word in ("true", "1")


def one_of(words: type[W]) -> Callable[[Any], W]:
    def reader(value: object) -> W:
        try:
            return words(str(value).strip().lower())
        except ValueError:
            raise ValueError(f"one of {', '.join(words)}") from None

    return reader


def any_of(words: type[W]) -> Callable[[Any], frozenset[W]]:
    def reader(value: Any) -> frozenset[W]:
        try:
            return frozenset(map(words, _listed(value)))
        except (ValueError, TypeError):
            raise ValueError(f"a list of any of {', '.join(words)}") from None

    return reader


def group_name(value: object) -> str:
    """It goes into log lines and the keys of stores."""
    if not (isinstance(value, str) and re.fullmatch(r"[\w.-]{1,100}", value)):
        raise ValueError("a name of letters, digits, '_', '-' and '.'")
    return value


def tokens(value: object) -> frozenset[str]:
    with suppress(ValueError, TypeError):
        if all(word == leading_token(word) for word in _listed(value)):
            return frozenset(_listed(value))
    raise ValueError("a list of product tokens, such as GPTBot")


def _listed(value: Any) -> list[str]:
    """From a list, or from text: JSON, or words with commas."""
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith("[") else value.split(",")
    given = (str(word).strip().lower() for word in value or ())
    return [word for word in given if word and word != "none"]


def from_json(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except ValueError as error:
        raise ValueError(f"JSON when it is text ({error})") from None


def mapping(value: object) -> Mapping[Any, Any]:
    value = from_json(value)
    if not isinstance(value, Mapping | None):
        raise ValueError("a dict")
    return value or {}


def path(value: object) -> str | None:
    if not isinstance(value, str | os.PathLike | None):
        raise ValueError("a path")
    return None if value is None or str(value) in ("", "None") else str(value)


def is_set(settings: BaseSettings, name: str) -> bool:
    """Whether someone chose the value, as opposed to Scrapy's default standing."""
    return bool(settings.getpriority(name))
