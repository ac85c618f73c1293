"""Further runs with no fault, made once a trial seems to have changed a value.

Two clean runs can agree by chance on a field that has few values, such as a shard picked at random.
"""

import threading

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.lane.messages import Care
from crashsweep.model.plan import Plan
from crashsweep.model.thresholds import CONTROLS
from crashsweep.sweep.pool import LanePool


class Controls:
    def __init__(self) -> None:
        self._widened: dict[str, Criteria] = {}
        self._lock = threading.Lock()

    def widen(self, criteria: Criteria, lanes: LanePool) -> Criteria:
        baseline = criteria.baseline
        with self._lock:
            known = self._widened.get(baseline.case)
            if not known or known.baseline.clean is not baseline.clean:
                runs = [lanes.run(baseline, Plan(baseline.case), Care()) for _ in range(CONTROLS)]
                histories = [run.history for run in runs if not run.trouble]
                # One that went wrong by itself must not excuse a trial that does the same.
                counts = [outcome.counts for outcome in criteria.clean]
                alike = [h for h in histories if [o.counts for o in criteria.outcomes(h)] == counts]
                known = criteria.with_baseline(repeats=(*baseline.repeats, *alike))
                self._widened[baseline.case] = known
        if known.baseline.idle_profile is baseline.idle_profile:
            return known
        return criteria.with_baseline(repeats=known.baseline.repeats)
