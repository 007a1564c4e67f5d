"""What a callback may not pass on: links marked nofollow, and the items of a reserved page."""

import logging
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response, TextResponse

from .._channels import Channels
from .._purposes.nofollow import Links, nofollow_links
from .._rules.context import user_agent_of
from .._settings.config import Config
from .._text import shown
from .decisions import ResponseDecisions
from .usage import is_html


class SpiderOutput:
    def __init__(self, config: Config, channels: Channels, evidence: ResponseDecisions) -> None:
        self._config = config
        self._channels = channels
        self._decisions = evidence
        #: A page is read at its first request, and not at all if it yields none.
        self._links: WeakKeyDictionary[Response, Links] = WeakKeyDictionary()

    def lets_request_pass(self, request: Request, response: Response) -> bool:
        if not self._config.nofollow or self._is_exempt(request):
            return True
        if response not in self._links:
            self._links[response] = self._nofollow_links(response)
        if request.url not in self._links[response]:
            return True
        self._channels.count("nofollow")
        message = f"{shown(request.url)} is not followed: {shown(response.url)} marks it nofollow."
        if self._channels.is_first("nofollow"):
            self._channels.log(logging.INFO, f"{message} Others like it are logged at DEBUG.")
        else:
            self._channels.log(logging.DEBUG, message)
        return False

    def lets_item_pass(self, response: Response) -> bool:
        if not self._decisions.drops_items(response):
            return True
        self._channels.count("items_dropped")
        return False

    def _is_exempt(self, request: Request) -> bool:
        if request.method not in ("GET", "HEAD"):
            return True  # it submits a form, and follows no link
        has_meta = request.meta.get("dont_obey_robotstxt") and not self._config.strict
        return bool(has_meta) or self._config.override

    def _nofollow_links(self, response: Response) -> Links:
        if not (isinstance(response, TextResponse) and is_html(response)):
            return Links()
        user_agent = user_agent_of(response.request) if response.request else None
        agent = self._config.agent_for(user_agent or "")
        headers = [line.decode("latin-1") for line in response.headers.getlist(b"X-Robots-Tag")]
        return nofollow_links(response.body, response.url, response.encoding, headers, agent)
