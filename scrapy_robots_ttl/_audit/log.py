"""Writing the audit log."""

import json
import logging
import os
from datetime import datetime, timezone
from pathlib import Path

from cachetools import LRUCache
from scrapy import Request, Spider
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from .._gate.closing import AUDIT_FAILED
from .._gate.crawl import Crawl
from .._gate.passage import Fate, Passage, Stage
from .._gate.verdict import Verdict
from .._origin import without_credentials
from .._pace.backoff import PauseAsked
from .._rules.effective import EffectiveRules
from .._rules.policy import RulesState
from .._settings.config import Config
from .._settings.values import ConfigError
from .._text import shown, timestamp

FORMAT = 3
#: The reason of a page from the HTTP cache that no rules were consulted for.
UNCHECKED = "unchecked"
#: The ``asked_by`` of a pause for a host that has refused us for all of ROBOTS_TTL_MAX_DELAY.
BAN = "refusals in a row"
#: Past this many, a body that was written long ago may be written again.
_MAX_FILES_REMEMBERED = 50_000
#: Where Scrapyd and Scrapy Cloud put the job's id.
_JOB_VARIABLES = ("SCRAPY_JOB", "SHUB_JOBKEY")
#: The keys in meta by which plugins are told to use a browser, and those of Zyte API's options.
_BROWSER_KEYS = ("playwright", "pyppeteer", "splash")
_ZYTE_KEYS, _ZYTE_BROWSER_OPTIONS = ("zyte_api", "zyte_api_automap"), ("browserHtml", "screenshot")


class AuditLog:
    """Each line is one unbuffered append: it precedes its request, and writers do not mix."""

    def __init__(self, crawl: Crawl) -> None:
        config, spider = crawl.config, crawl.crawler.spider or crawl.crawler.spidercls
        template = str(config.audit_log)
        self._crawl = crawl
        self._about_crawl = _about_crawl(config, spider, crawl.rules.parser.name)
        self._files_written: LRUCache[str, bool] = LRUCache(_MAX_FILES_REMEMBERED)
        self._last_id = 0
        self._last_time = ""
        self._has_failed = False
        try:
            path = _path(template, spider.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = open(path, "a+b", buffering=0, opener=_open_for_owner)  # noqa: SIM115
            crawl.files.enter_context(self._file)
            self._end_torn_line()
            self._append("start", {**self._about_crawl, "obeys_delay": config.crawl_delay})
        except OSError as error:
            raise ConfigError(
                f"ROBOTS_TTL_AUDIT_LOG {shown(template)} cannot be written: {shown(error)}."
            ) from None
        crawl.on_fate.insert(0, self._write_decision)
        crawl.on_reply.append(self._write_reply)
        crawl.on_pause.insert(0, self._write_pause)

    def _write_decision(self, passage: Passage) -> None:
        """Raises IgnoreRequest for a request that is about to leave, if it cannot be written."""
        header = passage.request.headers.get(b"User-Agent")
        user_agent = None if header is None else header.decode(errors="replace")
        if passage.verdict is None:
            fields = self._unchecked_fields(passage, user_agent or "")
        else:
            fields = self._verdict_fields(passage.verdict)
        marks = {
            "is_usage_file": passage.is_usage_file,
            "drops_items": passage.drops_items,
            "by_browser": passage.fate is Fate.SENT and _is_for_browser(passage.request),
        }
        fields |= {name: True for name, applies in marks.items() if applies}
        if passage.was_redirected and passage.verdict is passage.redirect_verdict:
            fields["redirected_from"] = without_credentials(passage.url)
        self._last_id += 1
        fields |= {"id": self._last_id, "fate": passage.fate, "user_agent": user_agent}
        fields |= _pace_fields(passage) | self._about_crawl | (passage.page_signals or {})
        self._write("decision", fields)
        if passage.fate is Fate.SENT:
            passage.audit_id = self._last_id
        if self._has_failed and passage.stage is Stage.IN_SLOT:
            raise IgnoreRequest(
                f"{shown(passage.url)} was not sent: the audit log cannot be written."
            )

    def _write_reply(self, passage: Passage) -> None:
        fields = {"id": passage.audit_id, "url": without_credentials(passage.url)}
        if isinstance(passage.reply, Response):
            self._write("reply", {**fields, "status": passage.reply.status})
        else:
            self._write("reply", {**fields, "status": None, "error": type(passage.reply).__name__})

    def _write_pause(self, passage: Passage, asked: PauseAsked) -> None:
        url = without_credentials(passage.url)
        where = {"pace_group": passage.host.name, "origin": passage.origin, "url": url}
        # The pause began with its reply, the line before. A later time would move its end too.
        what = {"time": self._last_time, "seconds": round(asked.seconds, 3)}
        self._write("pause", {**where, **what, "asked_by": BAN if asked.is_ban else asked.by})

    def _verdict_fields(self, verdict: Verdict) -> dict[str, object]:
        fields, rules = verdict.decision().as_dict(), verdict.rules
        del fields["why"]
        if rules.state is RulesState.DENIED and rules.trouble is not None:
            fields["denial"] = shown(rules.trouble.reason)
        return fields | self._write_files_once(rules)

    def _unchecked_fields(self, passage: Passage, user_agent: str) -> dict[str, object]:
        return {
            "url": without_credentials(passage.request.url),
            "agent": self._crawl.config.agent_for(user_agent),
            "allowed": True,
            "reason": UNCHECKED,
            "source": f"{passage.origin}/robots.txt",
            **dict.fromkeys(("rule", "surface", "fetched_at", "sha256")),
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
        try:
            self._append(kind, fields)
        except OSError as error:
            if not self._has_failed:
                message = f"The audit log cannot be written, so the crawl stops: {error}"
                self._crawl.channels.log(logging.ERROR, message)
            self._has_failed = True
            self._crawl.closer.halt(AUDIT_FAILED)

    def _append(self, kind: str, fields: dict[str, object]) -> None:
        self._last_time = timestamp(datetime.now(timezone.utc))
        entry = {
            "version": FORMAT,
            "type": kind,
            "time": self._last_time,
            "run": self._crawl.runtime.name,
            **fields,
        }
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


def _open_for_owner(path: str, flags: int) -> int:
    """A new log is for its owner alone, since URLs can hold keys and tokens."""
    return os.open(path, flags, 0o600)


def _is_for_browser(request: Request) -> bool:
    for options in map(request.meta.get, _ZYTE_KEYS):
        if isinstance(options, dict) and any(map(options.get, _ZYTE_BROWSER_OPTIONS)):
            return True
    return any(map(request.meta.get, _BROWSER_KEYS))


def _about_crawl(
    config: Config, spider: Spider | type[Spider], parser: str | None
) -> dict[str, object]:
    fields: dict[str, object] = {"spider": spider.name}
    job_ids = [getattr(spider, "_job", None), *map(os.environ.get, _JOB_VARIABLES)]
    if job := next(filter(None, job_ids), None):
        fields["job"] = str(job)
    if parser:
        fields["parser"] = parser
    if config.usage_policy.purposes:
        fields["purpose"] = sorted(config.usage_policy.purposes)
        fields["also_obey"] = sorted(config.usage_policy.also_obey)
    return fields


def _pace_fields(passage: Passage) -> dict[str, object]:
    if passage.was_redirected or not passage.origin:  # the URL took no host's turn
        return {"pace": 0, "pace_group": None, "pace_asked_by": None}
    host = passage.host
    return {"pace": host.delay, "pace_group": host.name, "pace_asked_by": host.delay_asked_by}
