import re
from random import Random
from unittest.mock import Mock

import pytest

from crashsweep.analysis.checks.judge import Judgement
from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.model.plan import Point, parse_id
from crashsweep.model.result import Report, TrialResult
from crashsweep.model.target import Case
from crashsweep.sweep.explore import Explorer, Search
from crashsweep.sweep.results import Performed
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.runner import TrialRunner
from tests.targets import CHARGE, recorded, write


def explored(session, **search):
    explorer = Explorer(session, Search(**{"budget": 3600, "seed": 1, **search}))
    explorer.run()
    return explorer.report()


@pytest.mark.slow
def test_a_bug_that_needs_two_faults_is_found_shrunk_saved_and_replayed(tmp_path):
    with recorded(write(tmp_path, "spends-key"), faults=("kill", "disconnect")) as session:
        singles = Sweep(session)
        singles.run(singles.whole())
        assert singles.report().verdict == "pass"

        [failure] = [trial for trial in explored(session).trials if trial.verdict == "fail"]
        assert len(failure.faults) == 2
        assert failure.findings[0].check == "duplicate-effect"

        again = explored(session, seed=2)
        assert [t.id for t in again.trials if t.verdict == "fail"] == [failure.id]
        assert len(again.trials) <= 3

        runner = TrialRunner(session)
        case, faults, _ = parse_id(failure.id, [])
        assert runner.perform(runner.plan(case, faults))[0].result.verdict == "fail"


def test_a_right_worker_passes_once_every_plan_is_tried(tmp_path):
    with recorded(write(tmp_path), faults=("http-500",)) as session:
        report = explored(session, max_faults=2)
        assert report.verdict == "pass"
        assert sorted(len(trial.faults) for trial in report.trials) == [1, 1, 2, 2, 2, 2]
        assert explored(session, budget=0).verdict == "inconclusive"


def test_a_worker_frozen_as_it_shuts_down_is_not_blamed_for_staying(tmp_path):
    with recorded(write(tmp_path, grace="3s")) as session:
        runner = TrialRunner(session)
        case, faults, _ = parse_id(f"sigterm before {CHARGE} then freeze after {CHARGE}", [])
        result = runner.perform(runner.plan(case, faults))[0].result
    assert [fault.fault for fault in result.faults] == ["sigterm", "freeze"]
    assert result.verdict == "pass"


@pytest.mark.parametrize("seed", range(10))
def test_every_fault_that_a_failure_does_not_need_is_dropped(tmp_path, monkeypatch, seed):
    """Kills at C and later at E fail. Each recovery has its points in another order."""
    points = [Point(name, "worker", "provider", "", name, "", 1, None) for name in "ABCDE"]

    def perform(runner, plan):
        hit = "".join(injection.fault.point for injection in plan.injections)
        result = TrialResult(plan.id, "", plan.case, "fail" if re.search("C.*E", hit) else "pass")
        return [Performed(plan, result, Random(hit).sample(points, 5), Judgement())]

    monkeypatch.setattr(TrialRunner, "perform", perform)
    monkeypatch.setattr("crashsweep.sweep.explore.recovery_points", tuple)
    session = Mock(target=load_target(write(tmp_path)), options=Options(("kill",)), cases=[Case()])
    session.recorded = Mock(problems={}, criteria={"default": Mock(baseline=Mock(points=points))})
    session.report = lambda: Report("", "", "")
    failed = [
        t.id for t in explored(session, seed=seed, max_faults=5).trials if t.verdict == "fail"
    ]
    assert failed == ["kill after C then kill after E"]
