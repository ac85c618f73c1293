from dataclasses import replace

import pytest

from crashsweep.lane import calendar
from crashsweep.lane.steps import StepInputs, StepPolicy

WAITING = StepInputs(quiet=1000, status="waiting", until_due=0.5)


def test_a_step_passes_short_timers_and_stops_at_a_long_one():
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1)])) == 100
    assert StepPolicy().next_step(replace(WAITING, waits=[(0.5, 1), (7, 300)])) == 7


def landings(step, start, end):
    while (start := start + step(start)) < end:
        yield round(start, 1)


def test_steps_by_the_minute_carry_no_timer_into_the_next_one():
    found = list(landings(lambda wall: calendar.by_the_minute(wall, 1), 187, 430))
    assert found == [239.5, 299.5, 300, 359.5, 419.5]


@pytest.mark.parametrize("day", [0, 3])
def test_a_stop_comes_before_its_minute_and_at_both_its_ends(day):
    start = day * calendar.DAY
    found = landings(lambda wall: calendar.to_next_stop(wall, {61, 62}, 1), start, start + 80_000)
    assert [at - start for at in found] == [3630, 3660, 3719.5, 3720, 3779.5]
