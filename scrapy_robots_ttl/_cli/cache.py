"""``scrapy robots cache list`` and ``clear``."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError

from .._origin import host_of, is_http, origin_of
from .._pace.groups import pace_group_of
from .._robotstxt.agent import product_token
from .._robotstxt.groups import Group
from .._rules.policy import StoredOutage, is_in_date
from .._rules.record import unpack
from .._settings.config import Config
from .._text import clock_time, duration, timestamp
from ..stores import Store
from ..stores._memory import MemoryStore
from ..stores._notices import NoticeBoard, from_json, pauses_in, post_notice, read_notices
from ..stores._open import address, open_store, sqlite_file
from . import output, targets
from .exits import Exit
from .inquiry import Call, Subject


def run(call: Call) -> Exit:
    action, *urls = call.args or [""]
    if action not in ("list", "clear"):
        raise UsageError("write cache list, or cache clear [URL]")
    origins = targets.origins(urls)
    if urls and not origins:
        raise UsageError("the list of URLs is empty")
    subject = call.subject()
    if subject.config.store is None:
        raise UsageError(
            "nothing is kept between runs; run this in a project, give a job's -s JOBDIR=..., "
            "or name a ROBOTS_TTL_STORE (if a spider sets it, add --spider NAME)"
        )
    if action == "clear":
        _clear(subject, origins, call.as_json)
    else:
        _list(subject, origins, call.as_json)
    return Exit.FINE


def _clear(subject: Subject, origins: list[str], as_json: bool) -> None:
    with _store_of(subject) as store:
        keys = _keys(store, origins)
        hosts, files = _paused_hosts(store, origins, subject.config), _paused_files(store, keys)
        for key in keys:
            store.delete(key)
        for host, seconds_left in hosts.items():
            post_notice(cast(NoticeBoard, store), "cache clear", ["lift", host], seconds_left + 1)
    removed = sum(map(is_http, keys))
    if as_json:
        output.document(removed=removed, lifted=[*hosts, *files])
        return
    output.say(f"Entries removed: {removed}.")
    for name in (*hosts, *files):
        output.say(f"The pause of {name} is lifted.")


def _list(subject: Subject, origins: list[str], as_json: bool) -> None:
    with _store_of(subject) as store:
        keys = sorted(_keys(store, origins))
        entries = [_entry(store, key, subject.config) for key in keys if is_http(key)]
        pauses = _paused_hosts(store, origins, subject.config) | _paused_files(store, keys)
    now = time.time()
    if as_json:
        listed = [{"name": name, "until": timestamp(now + left)} for name, left in pauses.items()]
        output.document(entries=entries, pauses=listed)
        return
    if entries:
        output.table(("origin", "state", "age", "delay", "User-Agent"), list(map(_row, entries)))
    elif not pauses:
        output.say(f"The store {address(subject.config.store)} holds no entries.")
    for name, left in pauses.items():
        output.say(f"{name} is paused for {duration(left)} more, until {clock_time(now + left)}.")
    if pauses:
        output.say("To lift a pause: scrapy robots cache clear URL")


def _paused_hosts(store: Store, origins: list[str], config: Config) -> dict[str, float]:
    """The seconds that each has left. A store gives each notice once, so call this once."""
    notices = read_notices(store, reader="") if isinstance(store, NoticeBoard) else []
    pauses = {host: pause.seconds_left for host, pause in pauses_in(notices).items() if pause}
    # The spider that was told may group its hosts in another way than this command does.
    wanted = {*map(host_of, origins), *(pace_group_of(origin, config) for origin in origins)}
    return {host: pauses[host] for host in sorted(pauses) if host in wanted or not origins}


def _paused_files(store: Store, keys: list[str]) -> dict[str, float]:
    """The same by URL, for each robots.txt or usage file that was answered with Retry-After."""
    pauses = {}
    for key in keys:
        if not key.startswith("outage"):
            continue
        data, age = store.get(key) or (b"", 0.0)
        outage = StoredOutage.of(from_json(data))
        if outage is not None and (left := outage.retry_after_left(age)):
            name = key.split(" ")[1]
            pauses[f"{name}/robots.txt" if name == origin_of(name) else name] = left
    return pauses


def _keys(store: Store, origins: list[str]) -> list[str]:
    """The key of a robots.txt starts with its origin. Other kinds have a word before that,
    and a usage file has its URL in place of the origin."""
    keys = list(store.keys())
    if not origins:
        return keys
    return [key for key in keys if _origins_in(key).intersection(origins)]


def _origins_in(key: str) -> set[str]:
    return {origin_of(word) for word in key.split(" ")[:2] if is_http(word)}


@contextmanager
def _store_of(subject: Subject) -> Iterator[Store]:
    setting = subject.config.store
    if isinstance(setting, str) and setting.startswith("sqlite:///"):
        file = sqlite_file(setting)
        if file.parent.is_dir() and not file.exists():
            yield MemoryStore(1)  # a file that is missing is empty, and is not created
            return
    with closing(open_store(setting, Crawler(Spider, subject.settings))) as store:
        try:
            yield store
        except Exception as error:  # a store of the user's own may raise anything
            raise UsageError(f"the store {address(setting)} failed: {error}") from None


def _entry(store: Store, key: str, config: Config) -> dict[str, Any]:
    origin, _, user_agent = key.partition(" ")
    now = time.time()
    data, age = store.get(key) or (b"", 0.0)
    record, state = unpack(data, now - age), "unreadable"
    if record is not None:
        state = (
            "in date" if is_in_date(record, config.for_host(host_of(origin)), now) else "expired"
        )
    copy = record.copy if record else None
    agent = product_token(config.robots_user_agent or user_agent)
    return {
        "origin": origin,
        "user_agent": user_agent,
        "state": state,
        "age": round(age, 3),
        "delay": copy and Group(copy.body, agent).delay,
        "denial": record and record.denial,
        "status": copy and copy.status,
        "source": copy and copy.source,
        "fetched_at": copy and timestamp(copy.fetched_at),
        "sha256": copy and copy.sha256,
    }


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    delay = f"{entry['delay']:g} s" if entry["delay"] else "-"
    return entry["origin"], entry["state"], duration(entry["age"]), delay, entry["user_agent"]
