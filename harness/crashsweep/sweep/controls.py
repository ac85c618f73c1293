"""Further runs with no fault, made once a trial seems to have changed a value.

Two clean runs can agree by chance on a field that has few values, such as a shard picked at random.
"""

import threading
from dataclasses import replace

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.lane.messages import FineSteps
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
            if baseline.case not in self._widened:
                plan = Plan(baseline.case)
                runs = [lanes.run(baseline, plan, FineSteps(0), False) for _ in range(CONTROLS)]
                histories = [run.history for run in runs if not run.trouble]
                # One that went wrong by itself must not excuse a trial that does the same.
                counts = [outcome.counts for outcome in criteria.clean]
                alike = [h for h in histories if [o.counts for o in criteria.outcomes(h)] == counts]
                wider = replace(baseline, repeats=(*baseline.repeats, *alike))
                cases = [wider if case is baseline else case for case in criteria.cases]
                self._widened[baseline.case] = replace(criteria, baseline=wider, cases=cases)
            return self._widened[baseline.case]
