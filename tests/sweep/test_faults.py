"""No fault may do nothing. `test_checks.py` has a finding for each fault that is not here."""

import pytest

from crashsweep.model.plan import Fault
from crashsweep.sweep.runner import TrialRunner
from tests.targets import CHARGE, found, recorded, sweep, write

FINISH = "redis MULTI (SET order:*)"


@pytest.mark.parametrize(
    ("fault", "traits", "point", "check", "harmless"),
    [
        ("race", "looks-first no-key", "redis ZRANGEBYSCORE*", "duplicate-effect", "sigterm"),
        ("duplicate", "once-for-each-copy no-key", "*", "duplicate-effect", "http-429"),
        ("outage", "tires", FINISH, "stalled-worker", "disconnect"),
        ("restart", "tires", "redis EVAL*", "stalled-worker", "disconnect"),
        ("read-only", "no-key", FINISH, "duplicate-effect", "latency"),
        ("latency", "hasty no-key", CHARGE, "duplicate-effect", "http-429"),
        ("http-500", "no-key", CHARGE, "duplicate-effect", "http-429"),
        ("sigterm-group", "forks", "provider GET*", "lost-effect", "sigterm"),
        pytest.param(
            "always-timeout",
            "no-limit",
            CHARGE,
            "unbounded-retry",
            "timeout",
            marks=pytest.mark.slow,
        ),
        ("sigterm-timeout", "", CHARGE, "slow-shutdown", "sigterm"),
        ("sigterm-outage", "signs-off", "redis EVAL*", "slow-shutdown", "sigterm"),
    ],
)
def test_a_fault_alone_causes_its_finding(tmp_path, fault, traits, point, check, harmless):
    path = write(tmp_path, traits, grace="6s")
    report = sweep(path, fault, harmless, points=(point,))
    assert check in found(report)
    assert {t.faults[0].fault for t in report.trials if t.findings} == {fault}
    assert harmless in {trial.faults[0].fault for trial in report.trials}


@pytest.mark.slow
def test_race_and_freeze_cannot_pass_if_no_second_worker_can_start(tmp_path):
    report = sweep(write(tmp_path, "one-at-a-time"), "race", "freeze", points=(CHARGE,))
    assert [trial.verdict for trial in report.trials] == ["inconclusive"] * 4
    assert "a second worker exited with status 1 before it asked" in report.trials[0].reason


def test_a_lock_that_an_idle_worker_takes_is_a_point(tmp_path):
    point = "redis SET turn (idle)"
    stuck = sweep(write(tmp_path, "locks for-ever"), "kill", "disconnect", points=(point,))
    assert found(stuck) == {"stalled-worker": [f"kill after {point}"]}
    assert found(sweep(write(tmp_path, "locks"), "kill", "freeze", points=(point,))) == {}


@pytest.mark.slow
def test_a_job_cannot_end_while_an_idle_point_is_held(tmp_path):
    point = "redis INCR turns (idle)"
    path = write(tmp_path, "counts-turns no-expiry")
    assert found(sweep(path, "kill", points=(point,))) == {"lost-effect": [f"kill after {point}"]}


def test_a_limit_to_the_attempts_can_be_raised(tmp_path):
    few = sweep(write(tmp_path, tables="[limit]\nattempts = 3"), "always-500")
    assert "raise `attempts` under [limit]" in few.trials[0].findings[0].fix


def test_a_worker_that_exits_on_a_timer_of_its_own_is_not_excused(tmp_path):
    report = sweep(write(tmp_path, "times-out"), "http-429")
    assert list(found(report)) == ["worker-exit"]


def test_a_worker_that_looks_for_jobs_seldom_has_not_stalled(tmp_path):
    path = write(tmp_path, env={"POLL": "600"})
    assert found(sweep(path, "disconnect", points=(FINISH,))) == {}


def test_two_slow_links_on_one_process(tmp_path):
    with recorded(write(tmp_path)) as session:
        runner = TrialRunner(session)
        faults = [Fault("latency", "before", point) for point in (CHARGE, FINISH)]
        [done] = runner.perform(runner.plan("default", faults))
    assert done.result.verdict == "pass"
