"""What brings a request: the calendar, a count, or neither."""

import pytest

from crashsweep.analysis.baseline.rhythm import with_rhythm
from crashsweep.model.baseline import IdleProfile, Watched

REAP = ("worker reap",)
# Minutes since 1970. The runs begin at 09:00, and the polls end at 13:00.
START = 540


def learnt(slow, fast, scheduled=()):
    day, polls = (Watched(IdleProfile(), heard, START + 240) for heard in (slow, fast))
    profile = with_rhythm(day, polls, START * 60 + 7, scheduled)
    return profile.minutes, set(profile.counted)


@pytest.mark.parametrize(
    ("slow", "fast", "minutes", "counted"),
    [
        ({600, 660, 720, 780, 840}, {600, 660, 720}, {600, 660, 720, 780, 840}, set()),
        ({1620}, set(), {180}, set()),
        (set(), {579, 629, 679}, set(), {REAP}),
        ({1040, 1540}, {537, 545, 554, 562}, set(), {REAP}),
        ({560, 580, 600}, {549, 569, 589}, set(), {REAP}),
        ({570}, {559}, {570}, set()),
        ({561, 580, 650, 900}, set(), set(), set()),
    ],
    ids=["hourly", "nightly", "rare count", "count", "slow poller", "once", "by late timers"],
)
def test_the_two_watches_tell_the_calendar_from_a_count(slow, fast, minutes, counted):
    assert learnt(*({REAP: heard} if heard else {} for heard in (slow, fast))) == (minutes, counted)


@pytest.mark.parametrize(
    ("times", "awaited"),
    [({"mail": 5, "pay": 1}, {"mail", "pay"}), ({"pay": 5}, set()), ({"abc": 1, "xyz": 1}, set())],
    ids=["by turns", "always the same", "never the same"],
)
def test_a_counted_request_is_awaited_for_each_name_that_takes_a_turn(times, awaited):
    errands = {(REAP, (name,)): count for name, count in times.items()}
    day = Watched(IdleProfile(), {}, START + 240)
    polls = Watched(IdleProfile(), {REAP: {579, 629, 679}}, START + 240, errands)
    assert {name for _, (name,) in with_rhythm(day, polls, START * 60, ()).errands} == awaited


@pytest.mark.parametrize(
    ("first", "later", "stops"),
    [
        ({900, 1100, 1300}, {900}, {900, 1100, 1300}),
        ({900, 1100, 1300}, {1101}, {900, 1100, 1300}),
        ({900}, {889}, set(range(1440))),
        ({900}, set(), {900}),
        ({900, 1100, 1300}, set(), set()),
        ({600, 700, 1300}, {850}, set()),
        ({900, 1100, 1300}, {850}, set(range(1440))),
        ({900}, {931}, set(range(1440))),
    ],
    ids=[
        "the same minute",
        "the first was missed",
        "as long after the start",
        "the only one was missed",
        "never with shorter steps",
        "never while polling",
        "other minutes",
        "another minute",
    ],
)
def test_past_the_polls_a_request_gets_the_stops_that_it_may_need(first, later, stops):
    day = Watched(IdleProfile(), {REAP: first}, START + 1440)
    polls = Watched(IdleProfile(), {}, START + 240, later={REAP: later})
    profile = with_rhythm(day, polls, START * 60, ())
    assert (profile.minutes, profile.counted) == (stops, {})


def test_what_cron_runs_cannot_count():
    assert learnt({}, {REAP: {583}}, ["worker"]) == ({583}, set())


def test_an_argument_with_many_values_is_no_flag():
    digits = {("worker beat", "3", str(digit)): {600 + 7 * digit} for digit in range(10)}
    assert learnt({}, digits) == (set(), set())
