"""The size of a step, the trials that share a result, and the runs that a verdict needs."""

from dataclasses import replace
from itertools import cycle

import pytest

from crashsweep.analysis.checks.judge import Judgement
from crashsweep.lane.messages import FineSteps, RunResult
from crashsweep.lane.steps import StepInputs, StepPolicy
from crashsweep.model import thresholds
from crashsweep.model.plan import Point
from crashsweep.model.result import Finding
from crashsweep.sweep.confirm import Judged, confirm
from crashsweep.sweep.plans import equivalents
from tests.analysis.histories import criteria, history

WAITING = StepInputs(now=1000, quiet=1000, status="waiting", until_due=0.5)
READ = Point("SELECT", "worker", "postgres", "", "shape", "data", 1, 1, reads=True)


def test_a_step_passes_short_timers_and_stops_at_a_long_one():
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1)])) == 50
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1), (7, 300)])) == 7


@pytest.mark.parametrize(("step", "coarse"), [(1, False), (5, True)])
def test_a_replay_that_is_too_long_for_fine_steps_says_so(step, coarse):
    pace = StepPolicy(fine=FineSteps(until=step * thresholds.REPLAY_STEPS))
    assert (pace.next_step(WAITING), pace.coarse) == (step, coarse)


def test_a_replay_tests_the_wait_of_a_job_that_is_lost_early():
    assert StepPolicy(fine=FineSteps(until=60)).next_step(WAITING) == 1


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

    return confirm(attempt, criteria(history("pay")).baseline, exact=False)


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
