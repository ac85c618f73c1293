"""Whether processes start warm: only while a warm run has been seen to do what a cold one does."""

from dataclasses import dataclass

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.points import missing_from
from crashsweep.analysis.checks.judge import judge
from crashsweep.lane.messages import RunResult
from crashsweep.model import shortcuts
from crashsweep.model.plan import Plan
from crashsweep.sweep.pool import LanePool

NO_COPY = "only Python can be copied, and only where no wrapper runs other programs before it"


@dataclass
class Starts:
    warm: bool = False
    # Why not, where that was not the user's choice.
    why_cold: str | None = None

    def give_up(self, why: str) -> None:
        self.warm, self.why_cold = False, why


def prove(lanes: LanePool, criteria: Criteria) -> str | None:
    """Runs the job warm with no fault. Gives how that differs from a cold run, if it does."""
    baseline = criteria.baseline
    # The first leaves the copies that no recording has left, such as the enqueuer's.
    for _ in range(2):
        run = lanes.run(baseline, Plan(baseline.case), None, False, "proving")
        if why := _difference(run, criteria):
            return f"a warm run with no fault differs from a cold one: {why}"
        if shortcuts.WARM in run.history.shortcuts and not run.left_a_copy:
            break
    return None if shortcuts.WARM in run.history.shortcuts else NO_COPY


def _difference(run: RunResult, criteria: Criteria) -> str | None:
    if run.trouble:
        return run.trouble.partition("\n")[0]
    judgement = judge(run.history, criteria)
    missing = (f"it has no {point.name}" for point in missing_from(run.history, criteria.baseline))
    found = (finding.message for finding in judgement.findings)
    return judgement.doubt or next(found, None) or next(missing, None)
