"""Runs with no fault, which prove that a warm start does what a cold one does."""

from dataclasses import dataclass

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.points import missing_from
from crashsweep.analysis.checks.judge import compares, judge
from crashsweep.lane.messages import RunResult
from crashsweep.model.plan import Plan
from crashsweep.sweep.controls import Controls
from crashsweep.sweep.pool import LanePool

NO_COPY = "only Python can be copied, and only where no wrapper runs other programs before it"


@dataclass
class Starts:
    warm: bool = False
    # Why not, where that was not the user's choice.
    why_cold: str | None = None

    def give_up(self, why: str) -> None:
        self.warm, self.why_cold = False, why


def prove(lanes: LanePool, criteria: Criteria, controls: Controls) -> str | None:
    """Runs the job warm with no fault. Gives how that differs from a cold run, if it does."""
    baseline = criteria.baseline
    # A lane's first run leaves the copies that no recording has left there.
    while True:
        run = lanes.run(baseline, Plan(baseline.case), None, "proving")
        # The two clean runs may have agreed on a value by chance.
        if not run.trouble and compares(judge(run.history, criteria), criteria):
            criteria = controls.widen(criteria, lanes)
        if why := _difference(run, criteria):
            return f"a warm run with no fault differs from a cold one: {why}"
        if not run.left_a_copy:
            return None if run.warm else NO_COPY


def _difference(run: RunResult, criteria: Criteria) -> str | None:
    if run.trouble:
        return run.trouble.partition("\n")[0]
    judgement = judge(run.history, criteria)
    missing = (f"it has no {point.name}" for point in missing_from(run.history, criteria.baseline))
    found = (finding.message for finding in judgement.findings)
    return judgement.doubt or next(found, None) or next(missing, None)
