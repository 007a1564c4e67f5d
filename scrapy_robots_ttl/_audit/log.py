"""Writing the audit log."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path

from cachetools import LRUCache
from scrapy import Spider

from .._origin import without_credentials
from .._pace.backoff import PauseAsked
from .._reporting.fates import FateRecord
from .._rules.effective import EffectiveRules
from .._settings.config import Config
from .._settings.values import ConfigError
from .._text import shown, timestamp

FORMAT = 3
#: The reason of a page from the HTTP cache that no rules were consulted for.
UNCHECKED = "unchecked"
#: Past this many, a body that was written long ago may be written again.
_MAX_FILES_REMEMBERED = 50_000
#: Where Scrapyd and Scrapy Cloud put the job's id.
_JOB_VARIABLES = ("SCRAPY_JOB", "SHUB_JOBKEY")


class AuditLog:
    """Each line is one unbuffered append: it precedes its request, and writers do not mix.

    Every method that writes may raise OSError.
    """

    def __init__(
        self, config: Config, spider: Spider | type[Spider], run: str, parser: str | None
    ) -> None:
        template = str(config.audit_log)
        self._config = config
        self._run = run
        self._about_crawl = _about_crawl(config, spider, parser)
        self._files_written: LRUCache[str, bool] = LRUCache(_MAX_FILES_REMEMBERED)
        self._last_id = 0
        try:
            path = _path(template, spider.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b", buffering=0)
            self._end_torn_line()
            self._write("start", {**self._about_crawl, "obeys_delay": config.crawl_delay})
        except OSError as error:
            raise ConfigError(
                f"ROBOTS_TTL_AUDIT_LOG {shown(template)} cannot be written: {shown(error)}."
            ) from None

    def write_decision(self, record: FateRecord) -> int:
        """Returns the line's id, by which its reply is known."""
        header = record.request.headers.get(b"User-Agent")
        user_agent = None if header is None else header.decode(errors="replace")
        if record.verdict is None:
            fields = self._unchecked_fields(record, user_agent or "")
        else:
            fields = record.decision.as_dict()
            del fields["why"]
            fields |= self._write_files_once(record.verdict.rules)
        if record.is_usage_file:
            fields["is_usage_file"] = True
        if record.drops_items:
            fields["drops_items"] = True
        self._last_id += 1
        fields |= {"id": self._last_id, "fate": record.fate, "user_agent": user_agent}
        fields |= _pace_fields(record) | self._about_crawl | (record.page_signals or {})
        self._write("decision", fields)
        return self._last_id

    def write_reply(self, decision_id: int, url: str, reply: int | BaseException) -> None:
        """*reply* is the status, or the error that came in its place."""
        fields: dict[str, object] = {"id": decision_id, "url": without_credentials(url)}
        if isinstance(reply, int):
            fields["status"] = reply
        else:
            fields |= {"status": None, "error": type(reply).__name__}
        self._write("reply", fields)

    def write_pause(self, pace_group: str, origin: str, url: str, asked: PauseAsked) -> None:
        where = {"pace_group": pace_group, "origin": origin, "url": without_credentials(url)}
        self._write("pause", {**where, "seconds": round(asked.seconds, 3), "asked_by": asked.by})

    def close(self) -> None:
        self._file.close()

    def _unchecked_fields(self, record: FateRecord, user_agent: str) -> dict[str, object]:
        return {
            "url": without_credentials(record.request.url),
            "agent": self._config.agent_for(user_agent),
            "allowed": True,
            "reason": UNCHECKED,
            "rule": None,
            "surface": None,
            "source": f"{record.origin}/robots.txt",
            "fetched_at": None,
            "sha256": None,
        }

    def _write_files_once(self, rules: EffectiveRules) -> dict[str, object]:
        """Each body precedes the first decision on it. Returns what names the usage files."""
        if rules.parsed is not None:
            copy = rules.parsed.copy
            about = {"sha256": copy.sha256, "source": copy.source, "cut": bool(copy.cut_at)}
            self._write_body_once("robots", about, copy.body)
        named = []
        for file in rules.usage_files:
            about = {"sha256": file.sha256, "source": without_credentials(file.url)}
            self._write_body_once("usage_file", about, file.body)
            named.append({"kind": file.kind, **about, "missing": file.missing})
        return {"usage_files": named} if named else {}

    def _write_body_once(self, kind: str, about: dict[str, object], body: bytes) -> None:
        key = f"{kind} {about['sha256']}"
        if not self._files_written.get(key):
            self._write(kind, {**about, "body": body.decode(errors="surrogateescape")})
            self._files_written[key] = True

    def _write(self, kind: str, fields: dict[str, object]) -> None:
        now = timestamp(datetime.now(timezone.utc))
        entry = {"version": FORMAT, "type": kind, "time": now, "run": self._run, **fields}
        line = json.dumps(entry).encode() + b"\n"
        if self._file.write(line) != len(line):
            raise OSError("only part of a line was written")

    def _end_torn_line(self) -> None:
        """A run that was killed may have left half a line, which ours must not continue."""
        if self._file.seekable() and self._file.seek(0, os.SEEK_END):
            self._file.seek(-1, os.SEEK_END)
            if self._file.read(1) != b"\n":
                self._file.write(b"\n")


def _path(template: str, spider_name: str) -> Path:
    started = datetime.now(timezone.utc).replace(microsecond=0).isoformat().replace(":", "-")
    filled = template.replace("%(time)s", started).replace("%(name)s", spider_name)
    if "%(" in filled or "://" in template:
        raise OSError("it takes a local path, in which %(name)s and %(time)s are filled")
    return Path(filled).expanduser()


def _about_crawl(
    config: Config, spider: Spider | type[Spider], parser: str | None
) -> dict[str, object]:
    fields: dict[str, object] = {"spider": spider.name}
    job_ids = [getattr(spider, "_job", None), *map(os.environ.get, _JOB_VARIABLES)]
    if job := next(filter(None, job_ids), None):
        fields["job"] = str(job)
    if parser:
        fields["parser"] = parser
    if config.stance.purposes:
        fields["purpose"] = sorted(config.stance.purposes)
        fields["also_obey"] = sorted(config.stance.also_obey)
    return fields


def _pace_fields(record: FateRecord) -> dict[str, object]:
    if record.throttle is None:
        return {"pace": 0, "pace_group": None, "pace_asked_by": None}
    return {
        "pace": record.throttle.delay,
        "pace_group": record.pace_group,
        "pace_asked_by": record.throttle.delay_asked_by,
    }
