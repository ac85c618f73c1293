from dataclasses import replace

import pytest

from crashsweep.lane.messages import FineSteps
from crashsweep.lane.steps import StepInputs, StepPolicy
from crashsweep.model import thresholds

WAITING = StepInputs(now=1000, quiet=1000, status="waiting", until_due=0.5)


def test_a_step_passes_short_timers_and_stops_at_a_long_one():
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1)])) == 50
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1), (7, 300)])) == 7


@pytest.mark.parametrize(("step", "coarse"), [(1, False), (5, True)])
def test_a_replay_that_is_too_long_for_fine_steps_says_so(step, coarse):
    policy = StepPolicy(fine=FineSteps(until=step * thresholds.REPLAY_STEPS))
    assert (policy.next_step(WAITING), policy.coarse) == (step, coarse)


def test_a_replay_tests_the_wait_of_a_job_that_is_lost_early():
    assert StepPolicy(fine=FineSteps(until=60)).next_step(WAITING) == 1
