"""The verdict. The core's ``judge`` makes it; this tells it what the crawl knows."""

from dataclasses import dataclass

from .._gate.decision import Reason
from .._gate.verdict import Verdict, judge
from .._pace.pauses import Pauses
from .._rules.effective import EffectiveRules
from .._settings.config import Config
from .closing import Closer
from .down_sites import DownSites
from .rules import is_exempt
from .state import RequestState


@dataclass
class VerdictStep:
    _config: Config
    _closer: Closer
    _pauses: Pauses
    _down_sites: DownSites

    def for_request(
        self, state: RequestState, rules: EffectiveRules, *, needs_site: bool = True
    ) -> Verdict:
        """The verdict is also noted in *state*.

        Unless the request *needs_site*, as a cache hit does not, it is no matter to it that
        the host is paused or down.
        """
        url, policy = state.request.url, self._config.verdict_policy
        obstacle = self._obstacle(state)
        if obstacle is Reason.BACKOFF and not needs_site:
            obstacle = None
        verdict = judge(
            url,
            rules,
            policy,
            is_exempt=is_exempt(state, self._config),
            is_usage_file=state.is_usage_file,
            obstacle=obstacle,
        )
        if verdict.allowed and needs_site and self._down_sites.keeps_back(state):
            verdict = judge(url, self._down_sites.in_place_of(rules), policy)
        state.verdict = verdict
        return verdict

    def for_url(self, url: str, rules: EffectiveRules) -> Verdict:
        """For those who only ask."""
        obstacle = Reason.ORIGIN_CLOSED if rules.origin in self._closer.closed_origins else None
        return judge(url, rules, self._config.verdict_policy, obstacle=obstacle)

    def may_have_changed(self, state: RequestState) -> bool:
        """Whether a request that was allowed could now be refused under the same rules."""
        return self._obstacle(state) is not None or self._down_sites.keeps_back(state)

    def _obstacle(self, state: RequestState) -> Reason | None:
        """What keeps the request back whatever the rules say."""
        if state.origin in self._closer.closed_origins:
            return Reason.ORIGIN_CLOSED
        if state.skipped_check and self._config.strict:
            return Reason.SKIPPED_CHECK
        if self._pauses.refused_for(state.host, state.url):
            return Reason.BACKOFF
        return None
