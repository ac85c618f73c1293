"""The second worker of `race` and `freeze`, and whether it did anything."""

from collections import Counter

from crashsweep.analysis.baseline.points import claim_of
from crashsweep.lane.scheduler import Scheduler
from crashsweep.model.history import Operation
from crashsweep.model.thresholds import PEER_IDLE, PEER_PATIENCE
from crashsweep.workers.local import Process


class Peer:
    """Any other process of the same role counts: one that was there, and a replacement."""

    def __init__(self, stage: Scheduler, first: Process) -> None:
        baseline = stage.baseline
        assert baseline
        self._stage, self._first = stage, first
        self._claim = claim_of(baseline.clean.each(Operation), first.role)
        self._before = self._requests()
        self._started = stage.crew.start(first.role)
        self._ready = stage.now + baseline.latency + PEER_IDLE
        self._late = stage.now + baseline.duration + baseline.pick_up + PEER_PATIENCE
        self._heard, self._last, self._asked = 0, stage.now, False

    def idle(self) -> bool:
        """It has asked for a job, or has had its time to, and has nothing more to do."""
        stage = self._stage
        heard = sum(stage.recorder.operations_by[process.name] for process in self._others())
        if heard != self._heard or (not self._asked and self._has_asked()):
            self._heard, self._last, self._asked = heard, stage.now, self._has_asked()
        up = self._asked or stage.now >= self._late
        return up and stage.now >= max(self._ready, self._last + PEER_IDLE)

    def cannot_start(self) -> bool:
        """There is then nothing to wait for, and a longer hold would be a fault of another kind."""
        gone = all(process.ended for process in self._others())
        return gone and self._stage.now >= self._ready and not self._has_asked()

    def doubts(self) -> list[str]:
        """One that stays up and talks to a store may well be waiting for its turn to lead."""
        role, started = self._first.role, self._started
        if self._has_asked() or (self._requests() - self._before and not started.ended):
            return []
        how = "made no request to any store"
        if started.ended:
            how = f"exited with status {started.status} before it asked for a job"
        return [
            f"a second {role} {how}, so nothing competed with the first. Let two run side by "
            "side: a pid file or a fixed port can keep one out"
        ]

    def _has_asked(self) -> bool:
        made = self._requests() - self._before
        return self._claim in made if self._claim else bool(made) and not self._crashed()

    def _crashed(self) -> bool:
        return self._started.ended and bool(self._started.status) and not self._heard

    def _others(self) -> list[Process]:
        every = self._stage.crew.processes.values()
        return [p for p in every if p.role == self._first.role and p is not self._first]

    def _requests(self) -> Counter[str]:
        requests = self._stage.recorder.requests
        return sum((requests[process.name] for process in self._others()), Counter())
