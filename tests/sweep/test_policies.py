"""The trials that share a result, and the runs that a verdict needs."""

from dataclasses import replace
from itertools import cycle

import pytest

from crashsweep.analysis.checks.judge import Judgement
from crashsweep.lane.messages import RunResult
from crashsweep.model.plan import Point
from crashsweep.model.result import Finding
from crashsweep.sweep.confirm import Judged, confirm
from crashsweep.sweep.plans import equivalents
from tests.analysis.histories import criteria, history

READ = Point("SELECT", "worker", "postgres", "", "shape", "data", 1, 1, reads=True)


@pytest.mark.parametrize(
    ("fault", "point", "runs"),
    [
        ("timeout", READ, 1),
        ("timeout", replace(READ, locks=True), 2),
        ("timeout", replace(READ, pending=True), 2),
        ("disconnect", replace(READ, locks=True, pending=True), 1),
    ],
)
def test_the_sides_of_a_read_are_one_trial_unless_a_lock_may_outlast_it(fault, point, runs):
    assert len(equivalents("default", [point], fault, (), share=True)) == runs


def confirmed(fast, careful, check="duplicate-effect"):
    """Each of `fast` and `careful` says, run after run, whether the check has a finding."""
    run = RunResult(replace(history("pay pay"), late_from=1), {}, 0)
    fails = {False: cycle(fast), True: cycle(careful)}

    def attempt(fine):
        findings = (Finding(check, "twice"),) * next(fails[bool(fine)])
        return Judged(run, Judgement(findings), frozenset(f.check for f in findings))

    return confirm(attempt(None), attempt, criteria(history("pay")).baseline, exact=False)


@pytest.mark.parametrize("check", ["duplicate-effect", "lost-effect"])
def test_a_failure_that_comes_once_is_flaky_however_big_the_steps(check):
    result = confirmed([1, 0, 0], [0], check)
    assert (result.shown.failures, result.flaky) == ({check}, (1, 5))


def test_a_duplicate_that_comes_with_late_timers_only_and_always_is_a_warning():
    result = confirmed([1], [0])
    assert (result.shown.failures, len(result.runs)) == (set(), 8)
    assert [(finding.check, finding.warning) for finding in result.late] == [("late-timer", True)]


def test_a_job_that_is_lost_only_in_big_steps_is_not_lost():
    result = confirmed([1], [0], "lost-effect")
    assert (result.shown.failures, result.late) == (set(), [])
