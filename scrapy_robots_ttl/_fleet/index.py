"""Bringing requests into the Redis queue's index: from the stock queue, from format 1, and after
Redis has evicted a key. Every method may raise RedisError."""

import logging
import re
from contextlib import suppress
from itertools import chain

from .._pace.lanes import NO_ORIGIN, lane_of
from .._pace.link import QueueLink
from .._settings.values import ConfigError
from .._text import shown
from .script import ID_LENGTH, STARTS, QueueScript, RequestCodec, new_id, redis_errors

FORMAT = 3
_BATCH = 200
CLUSTER_REFUSED = (
    "RedisHostQueue cannot use a Redis cluster, since one script works on all of its keys. "
    "Give scrapy-redis a single server."
)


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
            if version not in (None, b"1", b"2", b"%d" % FORMAT):
                raise ConfigError(
                    f"In Redis, the queue {shown(self._script.stock_key)} has a newer format, and "
                    "is left untouched. Upgrade scrapy-robots-ttl."
                )
            self._warn_of_eviction()
            if self._script.run("join") or version != b"%d" % FORMAT:
                self.rebuild()
        except (redis_errors().AskError, redis_errors().ClusterDownError):
            raise ConfigError(CLUSTER_REFUSED) from None
        except redis_errors().ResponseError as error:
            raise ConfigError(refusal(error, self._script.stock_key)) from None

    def _warn_of_eviction(self) -> None:
        with suppress(redis_errors().ResponseError):  # some providers do not allow INFO
            memory = self._server.info("memory")
            policy = memory.get("maxmemory_policy", "noeviction")
            if memory.get("maxmemory") and policy != "noeviction":
                self._link.log(
                    logging.WARNING,
                    f"The queue's Redis has maxmemory-policy {shown(policy)}, so when it is full "
                    "it can drop requests, or forget when a host is next due. Set noeviction.",
                )

    # The stock queue

    def take_over(self) -> None:
        """Move the next requests that are under the key of scrapy-redis's own queues."""
        key = self._script.stock_key
        if self._server.type(key) == b"list":
            found = self._server.lrange(key, -_BATCH, -1)[::-1]
        else:
            found = self._server.zrange(key, 0, _BATCH - 1)
        self._move(key, [(data, new_id(), data) for data in found])

    def _move(self, old_key: str, found: list[tuple[bytes, bytes, bytes]]) -> None:
        """*found* has each request's member under the old key, its id and its data."""
        is_kept = old_key.startswith(self._script.prefix + "kept:")
        arguments: list[object] = []
        for old_member, id_, data in found:
            origin, score, key = NO_ORIGIN, 0, b""
            with suppress(Exception):  # it fails again, aloud, when it is popped
                request = self._codec.loads(data)
                origin, score = lane_of(request), -request.priority
                key = self._codec.key_of(request) if is_kept else b""
            host = self._link.pacer.name_for(origin)
            arguments += old_member, origin, host, score, b":".join((id_, key, data))
        self._script.run("take_over", old_key, *arguments)

    # The whole index

    def rebuild(self) -> None:
        """Index whatever is in Redis. It takes time, and can be repeated after a kill."""
        is_evicted = self._script.run("begin_rebuild")
        keys = set(self._script.scan())
        # The workers first, or their holds would look abandoned.
        self._script.run("add_workers", *_names_after("v2:taken:|v2:held:", keys))
        lanes = _names_after("v2:lane:|v2:kept:", keys)
        damage = self._repair(sorted({name.removesuffix(STARTS) for name in lanes}))
        if damage or is_evicted:
            self._report(damage)
        self._migrate(keys)
        self._script.run("end_rebuild")

    def _migrate(self, keys: set[str]) -> None:
        """Format 1 had a lane for each host, and a member was an id and then the data.

        Format 2 needs no work: it only lacks the keys `deaths`, `pushes` and `unstored`.
        """
        for worker in _names_after("taken:", keys):
            self._script.run("reap_format_1", worker)
        lanes = [key for key in keys if key.startswith(("lane:", "kept:"))]
        for key in [self._script.prefix + lane for lane in [*lanes, "lane:"]]:
            while found := self._server.zrange(key, 0, _BATCH - 1):
                self._move(key, [(one, one[:ID_LENGTH], one[ID_LENGTH:]) for one in found])
        self._script.delete([key for key in keys if not key.startswith(("v2:", "host:", "format"))])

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
            pairs = [(origin, self._link.pacer.name_for(origin)) for origin in batch]
            for origin, lost in self._script.run("repair", *chain.from_iterable(pairs)):
                damaged[self._script.text(origin)] = lost
        return damaged

    def _report(self, damage: dict[str, int]) -> None:
        losses = {origin: lost for origin, lost in damage.items() if lost}
        cause = "Redis has evicted a key of the queue, or someone has deleted one."
        advice = "The index is repaired. See that maxmemory-policy is noeviction."
        if losses:
            counts = shown(", ".join(f"{lost} of {origin}" for origin, lost in losses.items()))
            message = f"{cause} Requests lost: {counts}. {advice}"
            self._link.lose(losses, "Redis evicted it", message)
        elif not self._has_warned:
            self._has_warned = True
            self._link.log(logging.WARNING, f"{cause} No request is known to be lost. {advice}")
        self._link.engine.wake()


def _names_after(prefixes: str, keys: set[str]) -> list[str]:
    """The rest of each key that starts with one of *prefixes*, which is a regular expression."""
    return [key[found.end() :] for key in keys if (found := re.match(prefixes, key))]


def refusal(error: Exception, key: str) -> str:
    cause = shown(str(error).partition(" script: ")[0]).rstrip(".")
    return (
        f"The queue's Redis refuses RedisHostQueue: {cause}. Its script must be allowed to run, "
        f"and to read and write the keys {shown(key)}* without declaring them."
    )
