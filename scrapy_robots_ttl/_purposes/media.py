"""Files and images that a media pipeline has stored already, and would hand on with no request."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.pipelines.files import FilesPipeline
from scrapy.utils.defer import ensure_awaitable

from .._gate import asking
from .._gate.crawl import Crawl
from .._origin import is_http


def judge_stored_media(crawl: Crawl) -> None:
    # No signal tells of a stored file, and get_item_pipeline() finds only one of each class.
    for pipeline in crawl.crawler.engine.scraper.itemproc.middlewares:
        if isinstance(pipeline, FilesPipeline):
            find_stored = partial(_unless_refused, crawl, pipeline.media_to_download)
            pipeline.media_to_download = find_stored  # type: ignore[assignment]


async def _unless_refused(
    crawl: Crawl, find_stored: Callable[..., Any], request: Request, *args: Any, **kwargs: Any
) -> Any:
    """Told that a file is not stored, the pipeline requests it, and the gate refuses that."""
    stored = await ensure_awaitable(find_stored(request, *args, **kwargs))
    if not stored or not is_http(request.url):
        return stored
    try:
        await asking.raise_if_refused(crawl, request)
    except IgnoreRequest:
        for stat in ("file_count", "file_status_count/uptodate"):  # the pipeline has counted it
            if crawl.crawler.stats.get_value(stat):
                crawl.crawler.stats.inc_value(stat, -1)
        return None
    return stored
