"""Bringing requests into the Redis queue's index: from the stock queue, from format 1, and after
Redis has evicted a key. Every method may raise RedisError."""

import logging
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from .._pace.lanes import NO_ORIGIN, lane_of
from .._pace.link import QueueLink
from .._settings.values import ConfigError
from .._text import shown
from .script import ID_LENGTH, Member, QueueScript, RequestCodec, new_id, redis_errors

FORMAT = 2
_BATCH = 200
_LOSSES_SHOWN = 5


class _Move(NamedTuple):
    """The script's arguments for one request that it takes from another key."""

    old_member: bytes
    origin: str
    host: str
    score: float
    member: bytes


class Index:
    def __init__(self, link: QueueLink, script: QueueScript, codec: RequestCodec) -> None:
        self._link = link
        self._script = script
        self._server = script.server
        self._codec = codec
        #: Where :meth:`check_some` goes on.
        self._cursor = b"0"
        self._has_warned = False

    def open(self) -> None:
        """Raises ConfigError if the queue is not one that we can use."""
        try:
            version = self._server.get(self._script.prefix + "format")
        except (redis_errors().AskError, redis_errors().ClusterDownError):
            raise cluster_error() from None
        if version not in (None, b"1", b"%d" % FORMAT):
            raise ConfigError(
                f"In Redis, the queue {shown(self._script.stock_key)} has a newer format, and is "
                "left untouched. Upgrade scrapy-robots-ttl."
            )
        self._warn_of_eviction()
        if version is None and next(self._script.scan(), None) is None:
            return
        if version != b"%d" % FORMAT or self._script.run("needs_rebuild"):
            self.rebuild()

    def _warn_of_eviction(self) -> None:
        memory = {}
        with suppress(redis_errors().ResponseError):  # some providers do not allow INFO
            memory = self._server.info("memory")
        policy = str(memory.get("maxmemory_policy"))
        if policy.startswith("allkeys"):
            risk = "drop queued requests"
        elif policy.startswith("volatile") and memory.get("maxmemory"):
            risk = "forget when a host is next due"
        else:
            return
        self._link.log(
            logging.WARNING,
            f"The queue's Redis has maxmemory-policy {shown(policy)}, so when it is full it evicts "
            f"keys and can {risk}. Set maxmemory-policy to noeviction.",
        )

    # The stock queue

    def take_over(self) -> None:
        """Move the next requests that are under the key of scrapy-redis's own queues."""
        key = self._script.stock_key
        if self._server.type(key) == b"list":
            found = self._server.lrange(key, -_BATCH, -1)[::-1]
        else:
            found = self._server.zrange(key, 0, _BATCH - 1)
        moves = [self._move(data, new_id(), data) for data in found]
        self._script.run("take_over", *chain.from_iterable(moves))

    def _move(self, old_member: bytes, id_: bytes, data: bytes, *, is_kept: bool = False) -> _Move:
        origin, score, key = NO_ORIGIN, 0, b""
        with suppress(Exception):  # it fails again, aloud, when it is popped
            request = self._codec.loads(data)
            origin, score = lane_of(request), -request.priority
            if is_kept:
                key = self._codec.key_of(request)
        host = self._link.policy.name_for(origin)
        return _Move(old_member, origin, host, score, Member(id_, key, data).stored())

    # The whole index

    def rebuild(self) -> None:
        """Index whatever is in Redis. It takes time, and can be repeated after a kill."""
        is_evicted = self._script.run("begin_rebuild")
        old, new = self._names_by_kind()
        origins = sorted({*new["lane"], *new["kept"]})
        # The workers first, or their holds would look abandoned.
        self._script.run("add_workers", *new["taken"], *new["held"])
        damage = self._repair(origins)
        if damage or is_evicted:
            self._report(damage)
        self._migrate(old)
        self._script.run("end_rebuild")

    def _names_by_kind(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The keys of format 1 and of format 2, such as ``{"lane": [origin, ...]}``."""
        old: dict[str, list[str]] = defaultdict(list)
        new: dict[str, list[str]] = defaultdict(list)
        for key in self._script.scan():
            kind, colon, name = key.removeprefix("v2:").partition(":")
            if colon and key.startswith("v2:"):
                new[kind].append(name)
            elif colon:
                old[kind].append(name)
        return old, new

    def _migrate(self, old: dict[str, list[str]]) -> None:
        """Format 1 had a lane for each host, and a member was an id and then the data."""
        for worker in old["taken"]:
            self._script.run("reap_format_1", worker)
        keys = [f"{kind}:{name}" for kind in ("lane", "kept") for name in old[kind]]
        moved = sum(map(self._migrate_key, [*keys, "lane:"]))
        holds = [f"{kind}:{name}" for kind in ("held", "holders") for name in old[kind]]
        self._script.delete([*holds, "counts", "kept", "totals", "due", "workers"])
        for origin in old["kept"]:  # no worker is waiting for their rules to change
            self._script.run("release", origin, self._link.policy.name_for(origin))
        if moved:
            self._link.log(
                logging.INFO,
                f"{moved} requests in Redis were moved to the queue's format {FORMAT}. Workers of "
                "earlier releases cannot start on it.",
            )

    def _migrate_key(self, key: str) -> int:
        moved, is_kept = 0, key.startswith("kept:")
        while found := self._server.zrange(self._script.prefix + key, 0, _BATCH - 1):
            moves = [
                self._move(old, old[:ID_LENGTH], old[ID_LENGTH:], is_kept=is_kept) for old in found
            ]
            self._script.run("migrate", key, *chain.from_iterable(moves))
            moved += len(moves)
        return moved

    # Evictions

    def check_some(self) -> None:
        """Compare the index with the lanes, for the next few origins."""
        self._cursor, rows = self._script.run("queued", self._cursor, _BATCH)
        damage = self._repair([self._script.text(origin) for origin, *_ in rows])
        if damage:
            self._report(damage)

    def _repair(self, origins: list[str]) -> dict[str, int]:
        """Returns those whose index was wrong, each with how many requests it has lost."""
        damaged = {}
        for start in range(0, len(origins), _BATCH):
            batch = origins[start : start + _BATCH]
            pairs = [(origin, self._link.policy.name_for(origin)) for origin in batch]
            for origin, lost in self._script.run("repair", *chain.from_iterable(pairs)):
                damaged[self._script.text(origin)] = lost
        return damaged

    def _report(self, damage: dict[str, int]) -> None:
        losses = {origin: lost for origin, lost in damage.items() if lost}
        cause = "Redis has evicted a key of the queue, or someone has deleted one."
        advice = "The index is repaired. See that maxmemory-policy is noeviction."
        if losses:
            parts = [f"{count} of {shown(origin)}" for origin, count in losses.items()]
            if len(parts) > _LOSSES_SHOWN:
                others = sum(list(losses.values())[_LOSSES_SHOWN:])
                parts[_LOSSES_SHOWN:] = [f"{others} of other origins"]
            self._link.log(logging.ERROR, f"{cause} Requests lost: {', '.join(parts)}. {advice}")
        elif not self._has_warned:
            self._has_warned = True
            self._link.log(logging.WARNING, f"{cause} No request is known to be lost. {advice}")
        self._link.engine.wake()


def cluster_error() -> ConfigError:
    return ConfigError(
        "RedisHostQueue cannot use a Redis cluster, since one script works on all of its keys. "
        "Give scrapy-redis a single server."
    )
