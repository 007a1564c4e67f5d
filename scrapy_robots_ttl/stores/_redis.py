"""A Redis server, shared by any number of machines."""

import math
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

FORMAT = 1
_TIMEOUT_SECONDS = 2.0
_FORMAT_KEY = "robots_ttl:format"
_RECORD = "robots_ttl:record:"
_LEASE = "robots_ttl:lease:"
_NOTICES = "robots_ttl:notices"

_READ = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local row = redis.pcall('HMGET', KEYS[1], 'data', 'written_at')
local written_at = row[1] and tonumber(row[2])
"""
_GET = _READ + "if written_at then return {row[1], string.format('%.6f', now - written_at)} end"
_PUT = (
    _READ
    + """
local ours = now - ARGV[2]
if written_at and written_at > ours and written_at <= now then return end
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'data', ARGV[1], 'written_at', string.format('%.6f', ours))
redis.call('PEXPIRE', KEYS[1], ARGV[3])
"""
)
# A Redis that is full refuses a script whose first write could take memory. A fleet's queue drains
# only while the store works, so these scripts start with a write that takes none.
_SET_FORMAT = """
local version = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], version)
"""
_ACQUIRE = """
local holder, left = redis.pcall('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
if left >= 0 and holder ~= ARGV[1] then return left + 1 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 0
"""
_RELEASE = """
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then return end
redis.call('DEL', KEYS[1])
if ARGV[2] ~= '0' then redis.call('SET', KEYS[1], '', 'PX', ARGV[2]) end
"""
_POST = """
redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', 10000)
redis.call('XADD', KEYS[1], '*', 'data', ARGV[1], 'lasts', ARGV[2])
redis.call('PEXPIRE', KEYS[1], math.max(redis.call('PTTL', KEYS[1]), ARGV[2]))
"""


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = redis.Redis.from_url(
                url,
                protocol=2,  # redis-py 8.0 and 8.1 would ask for 3, which needs Redis 6
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                # Enough to replace a dropped connection; an outage must show at once.
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            )
        except ValueError:
            # The library's own message can quote a piece of the password.
            raise ValueError(
                "write redis://[user:password@]host:port/db, with the password percent-encoded"
            ) from None
        # The URL may be shared with other code that wants text, and it overrides any argument.
        self._redis.connection_pool.connection_kwargs["decode_responses"] = False
        self._last_notice = b"0-0"
        try:
            self._claim_keys()
        except BaseException as error:
            self.close()
            if isinstance(error, (redis.exceptions.AskError, redis.exceptions.ClusterDownError)):
                raise ValueError("it is part of a cluster; name a single Redis server") from None
            raise

    def _claim_keys(self) -> None:
        version = self._redis.get(_FORMAT_KEY) or b"%d" % FORMAT
        if not version.isdigit():
            raise ValueError(f"its key {_FORMAT_KEY} is another program's; name another database")
        if int(version) > FORMAT:
            raise ValueError(f"it has the newer format {int(version)}; upgrade scrapy-robots-ttl")
        # As a script, so that it proves the right to run them as well as to write.
        self._run(_SET_FORMAT, _FORMAT_KEY, FORMAT)

    def _run(self, script: str, key: str, *arguments: object) -> Any:
        return self._redis.eval(script, 1, key, *arguments)

    def get(self, key: str) -> tuple[bytes, float] | None:
        row = self._run(_GET, _RECORD + key)
        return (row[0], float(row[1])) if row else None

    def put(self, key: str, data: bytes, age: float, keep: float) -> None:
        self._run(_PUT, _RECORD + key, data, age, _milliseconds(keep))
        # A server that restarted empty has lost it.
        self._run(_SET_FORMAT, _FORMAT_KEY, FORMAT)

    def delete(self, key: str) -> None:
        self._redis.delete(_RECORD + key)

    def keys(self) -> list[str]:
        found = set(self._redis.scan_iter(match=_RECORD + "*", count=1000))
        return [key.decode(errors="replace").removeprefix(_RECORD) for key in found]

    def acquire(self, name: str, holder: str, seconds: float) -> float:
        return float(self._run(_ACQUIRE, _LEASE + name, holder, _milliseconds(seconds)) / 1000)

    def release(self, name: str, holder: str, after: float) -> None:
        self._run(_RELEASE, _LEASE + name, holder, _milliseconds(after))

    def post(self, data: bytes, seconds: float) -> None:
        self._run(_POST, _NOTICES, data, _milliseconds(seconds))

    def notices(self) -> list[tuple[bytes, float]]:
        # An entry's id is the time in milliseconds at which it was added, and a number.
        added, _, number = self._last_notice.partition(b"-")
        entries = self._redis.xrange(_NOTICES, b"%s-%d" % (added, int(number) + 1))
        if not entries:
            return []
        self._last_notice, (seconds, microseconds) = entries[-1][0], self._redis.time()
        now, found = seconds + microseconds / 1e6, []
        for entry_id, fields in entries:
            ends = (int(entry_id.partition(b"-")[0]) + int(fields[b"lasts"])) / 1000
            if ends > now:
                found.append((fields[b"data"], ends - now))
        return found

    def close(self) -> None:
        self._redis.close()


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
