"""A request that its site told to come back later is sent again, and uses up no retry.

The reply still passes every middleware, so that stats, cookies and the project's own see it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware

from .passage import Passage

if TYPE_CHECKING:
    from .crawl import Crawl


def take_over(crawl: Crawl, passage: Passage, response: Response) -> None:
    """Before the middlewares see the reply: keep Scrapy from storing it, and from retrying it."""
    request = passage.request
    if request.meta.get("dont_retry") or not crawl.crawler.settings.getbool("RETRY_ENABLED"):
        return
    keys = ["dont_cache"]
    # The media pipelines handle every status too, but only to give up on the file.
    if passage.as_scheduled is None or not spider_handles(crawl.crawler, request, response):
        keys.append("dont_retry")
    passage.lent_meta = tuple(key for key in keys if not request.meta.get(key))
    request.meta.update(dict.fromkeys(passage.lent_meta, True))


def next_try(crawl: Crawl, passage: Passage, result: object) -> Request | None:
    """After the middlewares. None if they made something else of the reply, or if we give up."""
    for key in passage.lent_meta:
        passage.request.meta.pop(key, None)
        if isinstance(result, Request):
            result.meta.pop(key, None)
    assert isinstance(passage.reply, Response)
    is_unchanged = isinstance(result, Response) and result.status == passage.reply.status
    if "dont_retry" not in passage.lent_meta or not is_unchanged:
        return None
    if crawl.pauses.gives_up_on(passage):
        return None
    request = passage.as_scheduled.restore() if passage.as_scheduled else passage.request
    # The host's other requests go first, which shows whether it turns away only this one.
    lower = min(crawl.crawler.settings.getint("RETRY_PRIORITY_ADJUST"), -1)
    return request.replace(priority=request.priority + lower)


def spider_handles(crawler: Crawler, request: Request, response: Response) -> bool:
    """Whether a response of this status reaches the callback, as by ``handle_httpstatus_list``."""
    try:
        HttpErrorMiddleware.from_crawler(crawler).process_spider_input(
            response.replace(request=request)
        )
    except HttpError:
        return False
    return True
