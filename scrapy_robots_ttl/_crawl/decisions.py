"""The decision under which each response was fetched, for ``decision_of``."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from weakref import WeakKeyDictionary, WeakSet

from scrapy import Request
from scrapy.http import Response

from .._gate.decision import Decision, Reason
from .._gate.verdict import Verdict
from .._origin import without_credentials
from .._robotstxt.groups import Rule
from .._settings.config import Config
from .state import RequestState

#: The HTTP cache stores a response's headers and nothing else of ours, so the decision goes into
#: the cache as this header. It is taken off again before the response reaches the spider.
_HEADER = b"X-Robots-Ttl-Decision"
_FORMAT = 1

#: By response, and by request too, since ``response.replace()`` keeps only that.
#: A verdict becomes a decision when it is asked for, which for most pages is never.
_GROUNDS: WeakKeyDictionary[Request | Response, Verdict | Decision] = WeakKeyDictionary()


def decision_of(response: Response) -> Decision | None:
    """The decision under which *response* was fetched; after a redirect, the last one.

    None for a response that no decision let in, such as one from a ``file:`` URL.
    """
    grounds = _GROUNDS.get(response)
    if grounds is None and response.request is not None:
        grounds = _GROUNDS.get(response.request)
    if isinstance(grounds, Verdict):
        return grounds.decision()
    return grounds


@dataclass
class ResponseDecisions:
    _config: Config
    _for_links_alone: WeakSet[Response] = field(default_factory=WeakSet)

    def store_with(self, response: Response, state: RequestState) -> None:
        """For a response from the site, before the HTTP cache sees it."""
        if self._config.has_http_cache and state.verdict is not None:
            fields = state.verdict.decision().as_dict()
            del fields["url"]
            response.headers[_HEADER] = json.dumps({"version": _FORMAT, **fields})

    def attach(self, state: RequestState, response: Response, *, is_cached: bool) -> None:
        """For the response that leaves the downloader."""
        grounds: Verdict | Decision | None = state.verdict
        if self._config.has_http_cache and _HEADER in response.headers:
            stored = response.headers.pop(_HEADER)[-1]
            if is_cached:
                grounds = self._decision_from(stored, state.url) or grounds
        if grounds is not None:
            _GROUNDS[response] = _GROUNDS[state.request] = grounds
        if state.drops_items:
            self._for_links_alone.add(response)

    def drops_items(self, response: Response) -> bool:
        """Whether the response is reserved, and has reached its callback only for its links."""
        return response in self._for_links_alone

    def _decision_from(self, stored: bytes, url: str) -> Decision | None:
        """None for anything but a whole decision of this format."""
        surfaces = {surface.name: surface for surface in self._config.surfaces}
        try:
            fields = json.loads(stored)
            if fields["version"] != _FORMAT:
                return None
            return Decision(
                url=without_credentials(url),
                agent=fields["agent"],
                allowed=fields["allowed"],
                reason=Reason(fields["reason"]),
                rule=fields["rule"] and Rule(**fields["rule"]),
                surface=surfaces.get(fields["surface"]),
                source=fields["source"],
                fetched_at=fields["fetched_at"] and datetime.fromisoformat(fields["fetched_at"]),
                sha256=fields["sha256"],
                why=fields["why"],
            )
        except (ValueError, KeyError, TypeError):
            return None
