"""How big the next step of the virtual clock is.

A step goes to the next deadline that a sleeper has published, or further: the longer the job has
been quiet, the more of its short timers may be overshot. A wait as long as the step never is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crashsweep.analysis.baseline.status import JobStatus
from crashsweep.model import thresholds
from crashsweep.model.thresholds import FINE, GROWTH, STARTING

SMALLEST = 0.001


@dataclass(frozen=True)
class FineSteps:
    """Asks for fine steps up to a time, or until the job rests after so many provider calls."""

    until: float
    calls: float = math.inf
    since: float = 0


@dataclass(frozen=True)
class StepInputs:
    now: float
    # Since anything but idle traffic happened.
    quiet: float
    calls: int = 0
    standing: JobStatus | None = None
    # How long the oldest unanswered provider call has waited.
    call_open: float | None = None
    # Until the first sleeper wakes.
    until_due: float = math.inf
    # For each wait of a worker, the time that is left of it and its whole length.
    waits: Sequence[tuple[float, float]] = ()
    spinning: bool = False
    # The longest step that the slow watch allows.
    longest: float = math.inf


class StepPolicy:
    def __init__(
        self, pause: float = 0, care: FineSteps | None = None, *, recording: bool = False
    ) -> None:
        self._recording = recording
        # A healthy job was silent for this long, and its worker's heartbeats must keep up.
        self._pause = pause * 1.25
        self._care = care
        self._waiting_steps = 0
        # Care was asked for over so long a time that its steps were not fine.
        self.coarse = False

    def step(self, moment: StepInputs) -> float:
        floor = min(self._floor(moment), moment.longest)
        if moment.call_open is not None and moment.call_open < thresholds.LONGEST_CALL:
            floor = min(floor, thresholds.DURING_CALL)
        if floor > FINE:
            long = (left for left, whole in moment.waits if whole >= floor * thresholds.ON_TIME)
            floor = min([floor, *long])
        return max(floor, on_time(moment))

    def _floor(self, moment: StepInputs) -> float:
        near = min(FINE, max(SMALLEST, moment.quiet * thresholds.NEAR))
        if self._care and self._careful(moment, self._care):
            spread = (self._care.until - self._care.since) / thresholds.REPLAY_STEPS
            step = max(near, min(spread, moment.quiet * GROWTH))
            self.coarse |= step > FINE
            return step
        if moment.quiet < self._pause:
            return max(near, min(moment.quiet * GROWTH, self._pause / thresholds.PAUSE_STEPS))
        if moment.standing in ("done", "gone"):
            return max(near, moment.quiet * thresholds.TAIL)
        return max(near, moment.quiet * (thresholds.RECORDING if self._recording else GROWTH))

    def _careful(self, moment: StepInputs, care: FineSteps) -> bool:
        if moment.spinning and moment.quiet > STARTING:
            return False
        if moment.now >= care.until:
            self._waiting_steps += moment.standing == "waiting"
            return moment.standing == "waiting" and self._waiting_steps <= thresholds.WAITING_STEPS
        over = moment.standing not in (None, "waiting") and moment.calls >= care.calls
        return not (over and moment.quiet > STARTING)


def on_time(moment: StepInputs) -> float:
    """The longest step that makes no timer late. Servers get their turn even when all sleep."""
    return min(moment.until_due, max(FINE, moment.quiet / 2))
