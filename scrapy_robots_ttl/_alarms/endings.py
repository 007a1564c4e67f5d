"""Whether a request that ended without a page or a file is lost, and why.

Every such ending is a loss, with two exceptions. The spider's own business, such as a 404, is never
one. What healthy sites do too, such as a broken page, is excused if the site gives other pages.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.http import HtmlResponse, Response

from .._gate.decision import BY_RULE, Reason
from .._gate.passage import Fate, Passage
from .._gate.retries import spider_handles
from .._gate.verdict import Verdict, site_permits
from .._markup import is_sitemap
from .._origin import is_robots_txt
from .._robotstxt.groups import Group
from .._rules.policy import RulesState
from .._rules.walls import is_wall
from .._settings.words import CloseOn
from .._text import shown
from .sites import GAVE_FILE, GAVE_PAGE, REDIRECTS, Loss, Miss

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

#: A site of which one of these holds has not shut the spider out.
HEALTHY = GAVE_PAGE | REDIRECTS
#: These have no character in common, so only a rule for every path refuses both.
_ANY_PATHS = ("/x7q2k9w4z", "/j5v3y8b6m")
#: Sites that ban every crawler still allow files such as /ads.txt and /sitemap.xml.
_NOT_PAGES = (".txt", ".xml", ".gz", ".ico", ".css", ".js")
_LOSS_BY_EVENT = {
    CloseOn.DRIFT: Loss.DRIFT,
    CloseOn.UNAVAILABLE: Loss.UNAVAILABLE,
    CloseOn.BLOCKED: Loss.CHALLENGE,
    CloseOn.DISALLOWED: Loss.CLOSED,
}


def miss_of(crawl: Crawl, passage: Passage, earlier: list[Group]) -> Miss | None:
    """None if the ending is no loss on any site. *earlier* are the rules before they changed."""
    origin, response = passage.origin, passage.last_response
    verdict = passage.verdict
    if verdict is not None and passage.fate in (Fate.REFUSED, Fate.KEPT):
        return _by_refusal(crawl, verdict, earlier)
    if verdict is not None and passage.was_redirected and not verdict.allowed:
        miss = _by_refusal(crawl, verdict, earlier)  # of the URL that a browser ended up at
        return miss and miss._replace(origin=origin)
    if is_walled(passage):
        return Miss(origin, Loss.CHALLENGE, "it answered with a bot challenge")
    if response is not None and response.status >= 400:
        return _by_status(crawl, passage, response)
    if passage.fate is Fate.WITHHELD:
        cause = "what it sent is reserved against our purpose"
        return Miss(origin, Loss.RESERVED, cause, HEALTHY | GAVE_FILE)
    if not passage.was_dropped:
        cause = f"the download failed with {shown(type(passage.result).__name__)}"
        return _also_on_healthy_site(passage, Loss.UNAVAILABLE, cause)
    if crawl.closer.is_halted and not passage.was_sent:
        return Miss(origin, Loss.CLOSED, "the crawl was closed while requests waited")
    return None  # the project's own IgnoreRequest, or its cancellation


def is_page(url: str, response: Response) -> bool:
    """A site that gives only its robots.txt and its sitemaps has given nothing."""
    if is_robots_txt(url):
        return False
    return isinstance(response, HtmlResponse) or not is_sitemap(response.body)


def is_walled(passage: Passage) -> bool:
    """A middleware may have got past the site's wall, and the HTTP cache may have stored one."""
    response = passage.last_response
    if response is None or (passage.reply is not None and not passage.is_challenged):
        return passage.is_challenged
    return is_wall(response.status, response.headers, response.body)


def by_closing(origin: str, event: CloseOn) -> Miss:
    cause = f"ROBOTS_TTL_CLOSE_ON closed the site at its first '{event}'"
    return Miss(origin, _LOSS_BY_EVENT[event], cause)


def _by_status(crawl: Crawl, passage: Passage, response: Response) -> Miss | None:
    status, is_media = response.status, passage.media_of is not None
    if status in (404, 410):
        return None
    # The media pipelines handle every status too, but only to give up on the file.
    if not is_media and spider_handles(crawl.crawler, passage.request, response):
        return None
    cause = f"it answered HTTP {status}"
    if status == 429 or passage.was_told_to_wait:
        return Miss(passage.origin, Loss.BACKOFF, cause)
    if passage.verdict is not None and passage.verdict.rules.state is RulesState.DENIED:
        cause += ", and denies its robots.txt too"
    return _also_on_healthy_site(passage, Loss.UNAVAILABLE if status >= 500 else Loss.DENIED, cause)


def _also_on_healthy_site(passage: Passage, loss: Loss, cause: str) -> Miss:
    """A page that is broken or for members only, unless all of them are."""
    return Miss(passage.origin, loss, cause, HEALTHY if passage.media_of is None else GAVE_FILE)


def _by_refusal(crawl: Crawl, verdict: Verdict, earlier: list[Group]) -> Miss | None:
    origin, surface, reason = verdict.rules.origin, verdict.surface, verdict.reason
    is_wanted = surface.allowed if surface is not None else not crawl.policy.declared_only
    if not is_wanted or reason is Reason.SKIPPED_CHECK:
        return None  # the project's own declarations refuse it
    if reason in BY_RULE:
        return _by_rule(verdict, earlier)
    if reason is Reason.ORIGIN_CLOSED:
        return by_closing(origin, crawl.closer.closed_origins[origin])
    if reason is Reason.BACKOFF:
        return Miss(origin, Loss.BACKOFF, "it asked for too long a pause")
    if reason is Reason.MAX_DELAY:
        cause = f"{verdict.decision().rule} asks for a longer gap than ROBOTS_TTL_MAX_DELAY"
        return Miss(origin, Loss.MAX_DELAY, cause)
    unreadable = shown(verdict.rules.unreadable or "robots.txt")
    return Miss(origin, Loss.UNAVAILABLE, f"{unreadable} could not be read")


def _by_rule(verdict: Verdict, earlier: list[Group]) -> Miss:
    origin, rule = verdict.rules.origin, verdict.decision().rule or "a rule"
    if _is_ban(verdict):
        return Miss(origin, Loss.BAN, _ban_in_words(verdict, rule))
    if verdict.surface is not None:
        return Miss(origin, Loss.DRIFT, f"drift on surface '{verdict.surface}'")
    if verdict.stated_by is None and any(group.permits(verdict.url) for group in earlier):
        cause = f"robots.txt has changed, and {rule} now refuses what it allowed"
        return Miss(origin, Loss.NEW_RULE, cause)
    loss = Loss.RESERVED if verdict.reason is Reason.RESERVED else Loss.DISALLOWED
    return Miss(origin, loss, f"{rule} refuses what was asked for", HEALTHY | GAVE_FILE)


def _is_ban(verdict: Verdict) -> bool:
    """Whether all is refused but single pages and files. Some sites open a few sections."""
    rules = verdict.rules
    if any(site_permits(rules.origin + path, rules) for path in _ANY_PATHS):
        return False
    if verdict.reason is Reason.RESERVED or rules.parsed is None:
        return True
    allowed = [line.value for line in rules.parsed.group.rules if line.kind == "allow"]
    return all(
        path.rstrip("$").endswith(_NOT_PAGES) or (path.endswith("$") and "*" not in path)
        for path in allowed
    )


def _ban_in_words(verdict: Verdict, rule: object) -> str:
    agent, parsed = shown(verdict.rules.agent), verdict.rules.parsed
    if verdict.reason is Reason.RESERVED or parsed is None:
        return f"{rule} reserves the whole site against our purpose"
    if Group(parsed.copy.body, "*").allows(verdict.url):
        return f'the group "User-agent: {agent}" bans our agent by name, with {rule}'
    return f"robots.txt bans all crawlers, our agent '{agent}' too, with {rule}"
