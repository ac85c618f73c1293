"""Further runs with no fault, made once a trial seems to have changed a value or an order.

Two clean runs can agree by chance, or because they began at one time and took as long. These differ
in that, and in what else a job may rightly meet: a second worker, and a second attempt.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.checks.stored import writes_as_usual
from crashsweep.lane.messages import Care
from crashsweep.model.baseline import Baseline
from crashsweep.model.exchange import CALLS
from crashsweep.model.history import History
from crashsweep.model.plan import WORKER, Fault, Injection, Plan, Point
from crashsweep.model.result import When
from crashsweep.model.thresholds import LATE_START, LATER_IN_THE_DAY, SLOW_REPLY
from crashsweep.sweep.pool import LanePool


class Controls:
    def __init__(self) -> None:
        self._widened: list[tuple[Baseline, Criteria]] = []
        self._lock = threading.Lock()

    def widen(self, criteria: Criteria, lanes: LanePool) -> Criteria:
        with self._lock:
            for baseline, widened in self._widened:
                if criteria.baseline is baseline or criteria is widened:
                    return widened
            self._widened.append((criteria.baseline, _widened(criteria, lanes)))
            return self._widened[-1][1]


def _widened(criteria: Criteria, lanes: LanePool) -> Criteria:
    baseline, real = criteria.baseline, lanes.config.clock == "real"
    horizon, counts = baseline.clean.horizon, [outcome.counts for outcome in criteria.clean]
    work = [p for p in baseline.points if p.role == WORKER and p.steady and not p.idle]
    asked = [point for point in work if "before" in point.whens]
    late = min(LATE_START, horizon / 10) if real else LATE_START

    def run(care: Care, *injections: Injection) -> History | None:
        """One that went wrong by itself must not excuse a trial that does the same."""
        done = lanes.run(baseline, Plan(baseline.case, injections), care)
        if done.trouble or done.history.unfired or done.history.unsettled:
            return None
        same = [outcome.counts for outcome in criteria.outcomes(done.history)] == counts
        return done.history if same else None

    def retry() -> History | None:
        tries = (run(Care(), _at(point, "kill", "after")) for point in _claimed(work, baseline))
        return next(filter(None, tries), None)

    slow = [_at(point, "latency", "before", SLOW_REPLY) for point in asked[:1]]
    last_calls = {point.shape: point for point in asked if point.service in CALLS}
    with ThreadPoolExecutor(lanes.count) as threads:
        again = [
            threads.submit(run, Care(later=LATER_IN_THE_DAY)),
            threads.submit(run, Care(later=2 * horizon + LATER_IN_THE_DAY / 4)),
            threads.submit(run, Care(delay=late)),
            threads.submit(run, Care(delay=0 if real else horizon + late)),
            threads.submit(run, Care(), *slow),
        ]
        races = [_at(point, "race", "before") for point in list(last_calls.values())[:-1]]
        raced = [threads.submit(run, Care(), race) for race in races]
        retried = threads.submit(retry)
    repeats = (history for each in again if (history := each.result()))
    return criteria.with_baseline(
        repeats=(*baseline.repeats, *(h for h in repeats if writes_as_usual(h, baseline))),
        raced=tuple(history for each in raced if (history := each.result())),
        retried=retried.result(),
    )


def _at(point: Point, name: str, when: When, duration: float | None = None) -> Injection:
    return Injection(Fault(name, when, point.name, duration=duration), point)


def _claimed(work: Sequence[Point], baseline: Baseline) -> list[Point]:
    """Where the job has been taken, and has done nothing yet.

    The next write may still save it, and the last may already have acknowledged it.
    """
    writes = [p for p in takewhile(lambda p: p.service not in CALLS, work) if p.durable]
    changing = baseline.claiming | baseline.own_writes
    # A script may only look for the job.
    looks = len(list(takewhile(lambda point: point.shape not in changing, writes)))
    taken = len(list(takewhile(lambda point: point.shape in baseline.claiming, writes[looks:])))
    last = looks + taken - 1 if taken else 0
    return [*writes[last:][:2], *reversed(writes[:last])]
