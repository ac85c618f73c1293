"""The lanes of one target, lent to threads one call at a time, and replaced if they break."""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from crashsweep.lane.lane import Lane, Run
from crashsweep.lane.rig import RigConfig, SetupSnapshot
from crashsweep.lane.seen import SeenStates
from crashsweep.lane.steps import FineSteps
from crashsweep.model.baseline import Baseline
from crashsweep.model.errors import CannotRun, CrashsweepError, OwnBug, RigFailure
from crashsweep.model.plan import Plan
from crashsweep.model.target import Target
from crashsweep.sweep.client import LaneClient

T = TypeVar("T")


def default_count(config: RigConfig) -> int:
    """On the real clock a lane mostly waits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8) * (2 if config.clock == "real" else 1)


class LanePool:
    def __init__(
        self,
        target: Target,
        config: RigConfig,
        horizon: float,
        count: int,
        seed: SetupSnapshot | None,
    ) -> None:
        self._target, self._blueprint, self._horizon = target, config, horizon
        self.count, self._seed = count, seed
        self._env = dict(os.environ)
        # None stands for a lane that is not started. The warmest is lent first.
        self._free: queue.LifoQueue[LaneClient | None] = queue.LifoQueue()
        for _ in range(count):
            self._free.put(None)
        # Each lane that is open, with the cases whose baselines it has.
        self._open: dict[LaneClient, set[str]] = {}
        self._lessons: dict[str, SeenStates] = {}
        self._lock = threading.Lock()
        self._closed = False
        # Each failure of the rig after which the work was done again.
        self.retried: list[str] = []

    def set_up(self, folder: Path) -> SetupSnapshot:
        """Run `setup`. Every lane that starts from now on starts from what it left."""
        self._seed = self.use(lambda lane: lane.call(Lane.set_up, folder))
        return self._seed

    def warm(self) -> None:
        """Start the other lanes while the first is busy recording."""
        slots = [self._free.get() for _ in range(self.count)]
        for slot in slots:
            if slot:
                self._free.put(slot)
            else:
                threading.Thread(target=self._start_ahead, daemon=True).start()

    def run(self, baseline: Baseline, plan: Plan, care: FineSteps | None, exhaustive: bool) -> Run:
        def run(lane: LaneClient) -> Run:
            if baseline.case not in (known := self._open.get(lane, set())):
                lane.call(Lane.learn, baseline)
                known.add(baseline.case)
            lessons = None if exhaustive else self._lessons.get(plan.case, SeenStates())
            return lane.call(Lane.run, plan, care, lessons)

        done = self.use(run)
        if not exhaustive:
            self._learn(plan.case, done.lessons)
        return done

    def use(self, work: Callable[[LaneClient], T]) -> T:
        """If the rig fails by itself, the work is done again in a new lane, once."""
        lane = self._free.get()
        try:
            for last in (False, True):
                try:
                    lane = lane or self._start()
                    return work(lane)
                except RigFailure as error:
                    self._discard(lane)
                    lane = None
                    if last or self._closed or isinstance(error, OwnBug):
                        raise
                    self.retried.append(str(error))
            raise AssertionError("unreachable")
        finally:
            self._free.put(lane)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            lanes = list(self._open)
        for lane in lanes:
            lane.interrupt()
        for lane in lanes:
            self._discard(lane)

    def _learn(self, taught: str, lessons: SeenStates) -> None:
        """What a worker's polls bring depends on its variables, and not on the case's job."""
        env = self._target.case(taught).env
        with self._lock:
            for case in (case.name for case in self._target.cases if case.env == env):
                share = lessons if case == taught else SeenStates(surprises=lessons.surprises)
                self._lessons[case] = self._lessons.get(case, SeenStates()) | share

    def _start_ahead(self) -> None:
        lane = None
        # The next thread to need the lane will meet the error, and report it.
        with suppress(CrashsweepError):
            lane = self._start()
        self._free.put(lane)

    def _start(self) -> LaneClient:
        with self._lock:
            if self._closed:
                raise CannotRun("the sweep was stopped")
            lane = LaneClient(self._env)
            self._open[lane] = set()
        try:
            lane.call(Lane.__init__, self._target, self._blueprint, self._horizon, self._seed)
        except BaseException:
            self._discard(lane)
            raise
        return lane

    def _discard(self, lane: LaneClient | None) -> None:
        if lane:
            lane.close()
            with self._lock:
                self._open.pop(lane, None)
