"""How big the next step of the virtual clock is.

A step goes to the next deadline that a sleeper has published, or further: the longer the job has
been quiet, the more of its short timers may be overshot. A wait as long as the step never is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crashsweep.lane.messages import FineSteps
from crashsweep.model import thresholds
from crashsweep.model.history import JobStatus
from crashsweep.model.thresholds import FINE, GROWTH, STARTING

SMALLEST = 0.001


@dataclass(frozen=True)
class StepInputs:
    now: float
    # Since anything but idle traffic happened.
    quiet: float
    calls: int = 0
    status: JobStatus | None = None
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
        self, pause: float = 0, fine: FineSteps | None = None, *, recording: bool = False
    ) -> None:
        self._recording = recording
        # A healthy job was silent for this long, and its worker's heartbeats must keep up.
        self._pause = pause * 1.25
        self._fine = fine
        self._waiting_steps = 0
        # Fine steps were asked for over so long a time that they were not fine.
        self.coarse = False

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
        if self._fine and self._stays_fine(inputs, self._fine):
            spread = (self._fine.until - self._fine.since) / thresholds.REPLAY_STEPS
            step = max(near, min(spread, inputs.quiet * GROWTH))
            self.coarse |= step > FINE
            return step
        if inputs.quiet < self._pause:
            return max(near, min(inputs.quiet * GROWTH, self._pause / thresholds.PAUSE_STEPS))
        if inputs.status in ("done", "gone"):
            return max(near, inputs.quiet * thresholds.TAIL)
        return max(near, inputs.quiet * (thresholds.RECORDING if self._recording else GROWTH))

    def _stays_fine(self, inputs: StepInputs, fine: FineSteps) -> bool:
        if inputs.spinning and inputs.quiet > STARTING:
            return False
        if inputs.now >= fine.until:
            self._waiting_steps += inputs.status == "waiting"
            return inputs.status == "waiting" and self._waiting_steps <= thresholds.WAITING_STEPS
        over = inputs.status not in (None, "waiting") and inputs.calls >= fine.calls
        return not (over and inputs.quiet > STARTING)


def on_time(inputs: StepInputs) -> float:
    """The longest step that makes no timer late. Servers get their turn even when all sleep."""
    return min(inputs.until_due, max(FINE, inputs.quiet / 2))
