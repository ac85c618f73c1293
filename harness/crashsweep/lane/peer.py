"""The second worker of `race` and `freeze`, and whether it did anything."""

from collections import Counter

from crashsweep.analysis.baseline.points import claim_of
from crashsweep.faults.context import Condition, never
from crashsweep.lane.run import Run
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import Operation
from crashsweep.model.plan import WEB
from crashsweep.model.thresholds import PEER_IDLE, PEER_PATIENCE
from crashsweep.workers.launcher import Process


class Peer:
    """Any other process of the same role counts: one that was there, and a replacement."""

    def __init__(self, run: Run, baseline: Baseline, first: Process) -> None:
        self._run, self._baseline, self._first, self._role = run, baseline, first, first.launch.role
        self._claim = claim_of(baseline.clean.each(Operation), self._role)
        self._before = self._requests()
        self._started = run.supervisor.start(self._role)

    async def compete(self, enough: Condition, limit: float) -> str | None:
        """Until it has asked for a job, or has had its time to, and is idle. Gives any doubt."""
        run, baseline, end = self._run, self._baseline, self._run.now + limit
        ready = run.now + baseline.latency + PEER_IDLE
        late = run.now + baseline.duration + baseline.pick_up + PEER_PATIENCE
        heard, asked, last = 0, False, run.now

        def stirred() -> bool:
            return self._heard() != heard or (not asked and self._has_asked())

        def over() -> bool:
            if (asked or run.now >= late) and run.now >= max(ready, last + PEER_IDLE) and enough():
                return True
            # With nothing to wait for, a longer hold would be a fault of another kind.
            gone = all(process.ended for process in self._others())
            return gone and run.now >= ready and not self._has_asked()

        while await run.scheduler.until(lambda: stirred() or over(), end - run.now) and stirred():
            heard, asked, last = self._heard(), self._has_asked(), run.now
        return self._doubt()

    def _doubt(self) -> str | None:
        """One that stays up and talks to a store may well be waiting for its turn to lead."""
        started = self._started
        if self._has_asked() or (self._requests() - self._before and not started.ended):
            return None
        how = "made no request to any store"
        if started.ended:
            how = f"exited with status {started.status} before it asked for a job"
        return (
            f"a second {self._role} {how}, so nothing competed with the first. Let two run side by "
            "side: a pid file or a fixed port can keep one out"
        )

    def _has_asked(self) -> bool:
        made = self._requests() - self._before
        crashed = self._started.ended and self._started.status and not self._heard()
        return self._claim in made if self._claim else bool(made) and not crashed

    def _others(self) -> list[Process]:
        every = self._run.supervisor.processes.values()
        return [p for p in every if p.launch.role == self._role and p is not self._first]

    def _heard(self) -> int:
        return sum(self._run.writer.operations_by[each.launch.name] for each in self._others())

    def _requests(self) -> Counter[str]:
        requests = self._run.traffic.requests
        return sum((requests[each.launch.name] for each in self._others()), Counter())


async def stand_in_for_web(run: Run, baseline: Baseline, limit: float) -> None:
    """A second `web` takes requests, until the held one has timed out and been tried once more."""
    web, answered, end = run.web, run.web.answered, run.now + limit
    run.supervisor.start(WEB)
    await run.scheduler.until(lambda: not web.senders or web.answered >= answered + 2, limit)
    await run.scheduler.until(never, min(baseline.pick_up + PEER_IDLE, end - run.now))
