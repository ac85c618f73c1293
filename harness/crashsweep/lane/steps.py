"""How big the next step of the virtual clock is.

A step goes to the next deadline that a sleeper has published, or further: the longer the job has
been quiet, the more of its short timers may be overshot. A wait as long as the step never is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crashsweep.model import thresholds
from crashsweep.model.history import JobStatus
from crashsweep.model.thresholds import FINE, GROWTH

SMALLEST = 0.001


@dataclass(frozen=True)
class StepInputs:
    # Since anything but idle traffic happened.
    quiet: float
    status: JobStatus | None = None
    # How long the oldest unanswered provider call has waited.
    call_open: float | None = None
    # Until the first sleeper wakes.
    until_due: float = math.inf
    # For each wait of a worker, the time that is left of it and its whole length.
    waits: Sequence[tuple[float, float]] = ()
    # The longest step that the watch allows, unless nothing wakes in it.
    longest: float = math.inf


@dataclass(frozen=True)
class StepPolicy:
    # A healthy job was silent for this long, and its worker's heartbeats must keep up.
    pause: float = 0
    growth: float = GROWTH

    def next_step(self, inputs: StepInputs) -> float:
        floor = min(self._floor(inputs), inputs.longest)
        if inputs.call_open is not None and inputs.call_open < thresholds.LONGEST_CALL:
            floor = min(floor, thresholds.DURING_CALL)
        if floor > FINE:
            long = (left for left, whole in inputs.waits if whole >= floor * thresholds.ON_TIME)
            floor = min([floor, *long])
        return max(floor, on_time(inputs))

    def _floor(self, inputs: StepInputs) -> float:
        near = min(FINE, max(SMALLEST, inputs.quiet * thresholds.NEAR))
        if inputs.quiet < (pause := self.pause * 1.25):
            return max(near, min(inputs.quiet * GROWTH, pause / thresholds.PAUSE_STEPS))
        over = inputs.status in ("done", "gone")
        return max(near, inputs.quiet * (thresholds.TAIL if over else self.growth))


def on_time(inputs: StepInputs) -> float:
    """The longest step that makes no timer late. Servers get their turn even when all sleep."""
    return min(inputs.until_due, max(FINE, inputs.quiet / 2))
