"""How big the next step of the virtual clock is.

A step goes to the next deadline that a sleeper has published, or further: the longer the job has
been quiet, the more of its idle timers may be overshot. Overshooting can change a verdict, so a
failure is run again in fine steps before it is reported.
"""

import math
from dataclasses import dataclass

from crashsweep.analysis.standing import Standing

FINE = 1.0
SMALLEST = 0.001
# Some HTTP clients count half-second ticks, and never time out if those are merged.
DURING_CALL, LONGEST_CALL = 0.5, 600
# Steps as a share of the quiet time: just after news, while waiting, and once the job is over.
NEAR, GROWTH, TAIL = 0.25, 0.05, 0.5
# While recording, no recovery is timed. A job that turns out to pause is recorded again.
RECORDING = 0.3
# Some recovery runs on one poll in a thousand or two. This many leave it under 1 chance in 1,000.
POLLS = 14_000
# Such recovery is meant for orphans. A job that a live worker has put down gets fewer.
POLLS_WHEN_PUT_DOWN = 1_000
# They start once timers have had their turn, and long before a day-old key expires.
POLLS_AFTER = 2 * 3600
MAX_FINE_STEPS = 20_000


@dataclass(frozen=True)
class Care:
    """Asks for fine steps up to a time, or until the job rests after so many provider calls."""

    until: float
    calls: int


@dataclass(frozen=True)
class Moment:
    now: float
    # Since anything but idle traffic happened.
    quiet: float
    polls: int
    calls: int
    standing: Standing | None
    # How long the oldest unanswered provider call has waited.
    call_open: float | None
    next_due: float | None
    spinning: bool
    # How many polls the job is to be given since the last news.
    polls_due: int


class Pace:
    def __init__(
        self, horizon: float, pause: float, care: Care | None, *, recording: bool = False
    ) -> None:
        self._recording = recording
        self._polls_after = min(POLLS_AFTER, horizon / 2)
        # A healthy job was silent for this long, and its worker's heartbeats must keep up.
        self._pause = pause * 1.25
        self._care, self._fine_steps = care, 0
        self._poll_step, self._polls = FINE, 0

    def step(self, moment: Moment) -> float:
        floor = self._floor(moment)
        if moment.call_open is not None and moment.call_open < LONGEST_CALL:
            floor = min(floor, DURING_CALL)
        until_due = math.inf if moment.next_due is None else moment.next_due - moment.now
        return max(floor, min(until_due, max(FINE, moment.quiet / 2)))

    def _floor(self, moment: Moment) -> float:
        near = min(FINE, max(SMALLEST, moment.quiet * NEAR))
        if self._careful(moment):
            self._fine_steps += 1
            return near
        if moment.standing in ("done", "gone") and moment.quiet > self._pause:
            return max(near, moment.quiet * TAIL)
        if moment.quiet < self._pause:
            return max(near, min(moment.quiet * GROWTH, self._pause / 2000))
        if self._recording:
            return max(near, moment.quiet * RECORDING)
        if self._counting_polls(moment):
            polled, self._polls = moment.polls != self._polls, moment.polls
            self._poll_step = max(FINE, self._poll_step / 2) if polled else self._poll_step * 1.5
            return min(self._poll_step, max(near, moment.quiet * GROWTH))
        return max(near, moment.quiet * GROWTH)

    def _careful(self, moment: Moment) -> bool:
        if not self._care or moment.now >= self._care.until or self._fine_steps > MAX_FINE_STEPS:
            return False
        over = moment.standing not in (None, "waiting") and moment.calls >= self._care.calls
        return not (over and moment.quiet > 60) and not (moment.spinning and moment.quiet > 60)

    def _counting_polls(self, moment: Moment) -> bool:
        owed = moment.polls < moment.polls_due and not moment.spinning
        return owed and moment.quiet >= self._polls_after
