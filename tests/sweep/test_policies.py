"""The trials that share a result, and the runs that a verdict needs."""

from dataclasses import replace
from itertools import cycle

import pytest

from crashsweep.analysis.checks.judge import Judgement
from crashsweep.lane.messages import Blind, RunResult
from crashsweep.model.history import Operation
from crashsweep.model.plan import Point
from crashsweep.model.result import Finding
from crashsweep.model.thresholds import POLLS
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


LATE = Blind(windows=frozenset([(50, 60)]))


def confirmed(quick, careful, check="duplicate-effect", blind=LATE, cold=None):
    """Each of these says, run after run, whether the check has a finding. `cold` is quick too."""
    fails, cares = {"quick": cycle(quick), "careful": cycle(careful), "cold": cycle(cold or [])}, []

    def attempt(care, warm):
        cares.append(care)
        kind = "careful" if care else "quick" if warm or not cold else "cold"
        run = RunResult(history("pay pay"), {}, 0, blind=blind, warm=warm and bool(cold))
        findings = (Finding(check, "twice"),) * next(fails[kind])
        return Judged(run, Judgement(findings), frozenset(f.check for f in findings))

    return confirm(attempt(None, True), attempt, criteria(history("pay")).baseline, POLLS), cares


@pytest.mark.parametrize(
    ("fails", "check", "blind", "polls"),
    [
        (0, "", LATE, []),
        (1, "duplicate-effect", Blind(), []),
        (1, "duplicate-effect", LATE, [0]),
        (1, "lost-effect", Blind(), [60]),
        (1, "lost-effect", Blind(marked=True, may_remember=True), [1000]),
        (0, "", Blind(marked=True, may_remember=True), [POLLS]),
        (0, "", Blind(flagged=True), [1000]),
        (0, "", Blind(skipped_a_beat=True), [0]),
    ],
)
def test_a_run_is_replayed_only_where_a_shortcut_may_have_mattered(fails, check, blind, polls):
    _, cares = confirmed([fails], [fails], check, blind)
    assert [care.polls for care in cares[1:]] == polls


def test_an_effect_that_was_seen_once_is_a_failure():
    result, _ = confirmed([1, 0, 0], [0])
    assert (result.shown.failures, result.flaky) == ({"duplicate-effect"}, (1, 3))


@pytest.mark.parametrize("skipped", [True, False])
def test_a_repeat_by_a_second_worker_is_ours_only_if_a_heartbeat_was_skipped(skipped):
    alone, repeats = history("pay"), iter([1, 0])
    claim = Operation(0, "worker 2", "worker", "redis", "GET", "", "", "", "data", None, jobs=(0,))
    both = replace(alone, events=(*alone.events, claim))

    def attempt(care, warm):
        findings = () if care else (Finding("duplicate-effect", "twice"),) * next(repeats)
        blind = replace(LATE, skipped_a_beat=skipped and not care)
        run = RunResult(alone if care else both, {}, 0, blind=blind)
        return Judged(run, Judgement(findings), frozenset(f.check for f in findings))

    result = confirm(attempt(None, True), attempt, criteria(alone).baseline, POLLS)
    assert (bool(result.shown.failures), len(result.late)) == (not skipped, skipped)


def test_any_other_failure_that_comes_once_is_inconclusive_and_shows_both_runs():
    result, _ = confirmed([1, 0, 0], [0], "slow-shutdown")
    assert result.shown.failures == set()
    assert "One has slow-shutdown (twice), and another no failure" in result.shown.judgement.doubt


def test_a_duplicate_that_comes_with_late_timers_only_and_always_is_a_warning():
    result, _ = confirmed([1], [0])
    assert (result.shown.failures, len(result.runs)) == (set(), 8)
    assert [(finding.check, finding.warning) for finding in result.late] == [("late-timer", True)]


def test_a_duplicate_that_comes_with_warm_starts_only_and_always_is_theirs():
    result, _ = confirmed([1], [0], cold=[0])
    assert (result.shown.failures, result.late, result.warm_differs) == (set(), [], True)


def test_a_job_that_is_lost_only_in_big_steps_is_not_lost():
    result, _ = confirmed([1], [0], "lost-effect")
    assert (result.shown.failures, result.shown.judgement.doubt, result.late) == (set(), None, [])


def test_what_only_the_careful_run_finds_stands():
    result, _ = confirmed([0], [1], blind=Blind(may_remember=True))
    assert (result.shown.failures, result.flaky) == ({"duplicate-effect"}, None)
