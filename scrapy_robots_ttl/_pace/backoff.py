"""Pauses that a site asks for, and the way back to full speed."""

from dataclasses import dataclass, replace

from .._settings.words import BackOff
from .quota import Quota

#: The first pause for a 429 that names no time. Each further one in a row doubles it.
_FIRST_SECONDS = 2.0
#: A pause that comes after fewer answers than this shows a limit on the rate.
_FEW_ANSWERS = 100
#: The gap that is learned from such a pause is this much longer than the limit seems to need.
_MARGIN = 1.1
#: A gap that brings another pause within this many answers was far too short, and grows faster.
_VERY_FEW_ANSWERS, _STEEP_MARGIN = 20, 1.5
#: A learned gap wears off over this many times the length of its pause.
_WEARS_OFF_IN_PAUSES = 40
#: With a pause, these mean "come back later". GitHub's API says so with 403.
TURNS_AWAY = (403, 429, 503)


@dataclass(frozen=True, slots=True)
class PauseAsked:
    """What one reply asks for."""

    seconds: float
    #: The header that asked, or "HTTP 429".
    by: str
    #: False for a used-up quota: the server has not refused us, so our rate was not too high.
    was_refused: bool = True
    #: False if the reply named no time, so that the length is our own guess.
    names_time: bool = True
    is_ban: bool = False


@dataclass(frozen=True, slots=True)
class Pause:
    """A host's latest pause. It is remembered until the host has answered well for a while.

    Full speed after a pause would meet the server's limit again and use up Scrapy's retries.
    So a second pause teaches a gap between requests, which then wears off.
    """

    until: float
    seconds: float
    #: Longer than the user will wait, so requests are refused while it lasts.
    is_too_long: bool
    #: What asked for it, in words.
    asked_by: str = ""
    #: How many requests the server took between the pause before and this one; 0 if many.
    served: int = 0
    #: What the gap that was in force before this pause has grown to.
    least_gap: float = 0.0
    #: Answers since it ended. Until there is one, requests go singly.
    answers: int = 0
    #: How long the pauses before it lasted, since the host last gave an answer.
    waited: float = 0.0

    @property
    def learned_gap(self) -> float:
        by_rate = _MARGIN * self.seconds / self.served if self.served else 0.0
        return min(max(by_rate, self.least_gap), self.seconds)

    @property
    def gap(self) -> float:
        """It shrinks slowly at first, near the rate that failed, and then ever faster."""
        learned = self.learned_gap
        worn = self.answers * learned / (_WEARS_OFF_IN_PAUSES * self.seconds)
        return max(learned * (1 - worn**3), 0.0)

    @property
    def is_limiting(self) -> bool:
        return not self.answers or self.gap > 0


def pause_asked(
    mode: BackOff,
    status: int,
    retry_after: float,
    quota: Quota | None,
    last: Pause | None,
    longest: float,
) -> PauseAsked | None:
    if mode is BackOff.OFF:
        return None
    if retry_after and status in TURNS_AWAY:
        return PauseAsked(retry_after, "Retry-After")
    if quota is not None and quota.remaining == 0:
        return _until_reset(quota, retry_after)
    if status == 429 and mode is BackOff.ALWAYS and longest > 0:
        patience_left = longest - waited_since_answer(last)
        return PauseAsked(min(_doubled(last), patience_left), "HTTP 429", names_time=False)
    return None


def waited_since_answer(last: Pause | None) -> float:
    """How long a host that turns a request away now has been paused, since its last answer."""
    if last is None or last.answers:
        return 0.0
    return last.waited + last.seconds


def as_ban(asked: PauseAsked, longest: float) -> PauseAsked:
    """For a host that has only turned us away for the *longest* wait: it asks for more."""
    return replace(asked, seconds=max(asked.seconds, 2 * longest), is_ban=True)


def _until_reset(used_up: Quota, retry_after: float) -> PauseAsked:
    if retry_after:
        return PauseAsked(retry_after, "Retry-After", was_refused=False)
    return PauseAsked(used_up.reset_in, used_up.field, was_refused=False)


def _doubled(last: Pause | None) -> float:
    if last is None or last.answers:
        return _FIRST_SECONDS
    return max(_FIRST_SECONDS, 2 * last.seconds)


def next_pause(last: Pause | None, asked: PauseAsked, longest: float, now: float) -> Pause:
    """The pause that starts now, with what it teaches beside the *last* one."""
    pause = Pause(now + asked.seconds, asked.seconds, asked.seconds > longest, asked.by)
    pause = replace(pause, waited=waited_since_answer(last))
    if last is None or pause.is_too_long or not asked.was_refused:
        return pause
    if not last.answers:
        return replace(pause, least_gap=last.learned_gap)
    margin = _STEEP_MARGIN if last.answers < _VERY_FEW_ANSWERS else _MARGIN
    served = last.answers if last.answers < _FEW_ANSWERS else 0
    return replace(pause, served=served, least_gap=margin * last.gap)


def after_late_answer(pause: Pause) -> Pause:
    """A request that was on the wire when the pause began was served after all."""
    if not pause.served:
        return pause
    return replace(pause, served=pause.served + 1)


def after_answer(last: Pause) -> Pause | None:
    """None once there is nothing left to remember."""
    if last.answers >= _FEW_ANSWERS and not last.gap:
        return None
    return replace(last, is_too_long=False, answers=last.answers + 1)
