"""The clock must not change a verdict."""

import shutil

import pytest

from crashsweep import Operation
from crashsweep.engine.lane import TRIAL_REPEATS
from crashsweep.engine.pace import POLLS, POLLS_WHEN_PUT_DOWN
from crashsweep.model.errors import CannotRun
from crashsweep.rig.warp.gate import unavailable
from tests.targets import CHARGE, TINY, found, recorded, sweep, write

virtual = pytest.mark.skipif(bool(unavailable()), reason=str(unavailable()))


def second_call(report):
    calls = [row for row in report.trials[-1].rows if row.service == "provider"]
    return calls[1].at


@virtual
def test_an_hour_of_recovery_takes_an_hour_of_virtual_time(tmp_path):
    path = write(tmp_path, "no-key", env={"LEASE": "3600"}, horizon=None)
    report = sweep(path, "kill", points=(CHARGE,))
    assert second_call(report) == pytest.approx(3600, abs=3)
    assert report.trials[-1].virtual_s >= 24 * 3600


@virtual
@pytest.mark.parametrize(("lease", "duplicates"), [("811", True), ("590", False), ("61", False)])
def test_a_guard_key_protects_only_while_it_lives(tmp_path, lease, duplicates):
    report = sweep(write(tmp_path, "guard no-key", env={"LEASE": lease}), "kill", points=(CHARGE,))
    assert ("duplicate-effect" in found(report)) == duplicates


@virtual
def test_a_healthy_job_that_sleeps_for_minutes_keeps_its_lease(tmp_path):
    path = write(tmp_path, "sleeps no-key", env={"LEASE": "40"}, workers=2)
    report = sweep(path, "http-429", "race", points=(CHARGE,))
    assert report.cases[0].effects == {"POST /charges": 1}
    assert found(report) == {}


@virtual
def test_recovery_that_counts_polls_is_given_its_polls(tmp_path):
    script = tmp_path / "counting.py"
    script.write_text(
        f"""if True:
        import runpy
        tiny = runpy.run_path({TINY[-1]!r})
        class Counting(tiny["Redis"]):
            polls = 0
            def __call__(self, *words):
                self.polls += 1
                if self.polls % 3000 == 0:
                    for job in super().__call__("ZRANGE", "jobs", 0, -1):
                        super().__call__("ZADD", "jobs", 0, job)
                return super().__call__(*words)
        tiny["work"].__globals__["redis"] = Counting()
        tiny["work"]()
        """
    )
    path = write(tmp_path, "no-expiry", worker=[*TINY[:-1], str(script)], horizon=None)
    report = sweep(path, "kill", points=("redis EVAL*",))
    assert found(report) == {}


@virtual
def test_a_job_that_a_living_worker_gave_up_is_given_fewer_polls(tmp_path):
    polls, path = [], write(tmp_path, "parks", horizon=None)
    report = sweep(path, "http-429", checks=[lambda history: polls.append(history.polls) or []])
    assert list(found(report)) == ["lost-effect"]
    assert POLLS_WHEN_PUT_DOWN <= max(polls) < POLLS


@virtual
def test_housekeeping_that_starts_after_a_fault_soon_counts_as_idle(tmp_path):
    histories, path = [], write(tmp_path, "tidies")
    report = sweep(path, "http-429", checks=[lambda history: histories.append(history) or []])
    assert found(report) == {}
    tidied = [op for op in histories[0].each(Operation) if op.name == "redis DEL scratch"]
    assert len(tidied) == TRIAL_REPEATS.anonymous


def test_the_real_clock_finds_the_same_duplicate(tmp_path):
    path = write(tmp_path, "no-key", env={"LEASE": "1"}, horizon="10s")
    report = sweep(path, "kill", points=(CHARGE,), clock="real", lanes=2)
    assert report.clock == "real"
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}


def test_on_the_real_clock_a_waiting_job_is_inconclusive_without_a_horizon(tmp_path, monkeypatch):
    monkeypatch.setattr("crashsweep.engine.session.HORIZONS", {"real": 2.0})
    path = write(tmp_path, "no-key", horizon=None)
    report = sweep(path, "kill", points=(CHARGE,), clock="real", lanes=2)
    assert [trial.verdict for trial in report.trials] == ["inconclusive"] * 2
    assert "Set `horizon`" in report.trials[0].reason


@virtual
def test_a_worker_that_keeps_real_time_gets_the_real_clock_or_a_refusal(tmp_path):
    path = write(tmp_path, worker=[shutil.which("env"), "-u", "LD_PRELOAD", *TINY], horizon="2s")
    with pytest.raises(CannotRun, match="does not see virtual time"):
        sweep(path, "kill", clock="virtual")
    with recorded(path) as session:
        assert session.survey.blueprint.clock == "real"
        assert "does not see virtual time" in session.survey.notes[0]


@virtual
def test_a_timeout_that_counts_ticks_fires_on_time(tmp_path):
    path = write(
        tmp_path, "counts-ticks", '[fault.timeout]\nduration = "forever"', {"LEASE": "900"}
    )
    report = sweep(path, "timeout", points=(CHARGE,))
    [after] = [trial for trial in report.trials if trial.id == f"timeout after {CHARGE}"]
    retried = [row.at for row in after.rows if "replay of effect 1" in row.outcome]
    assert retried == [pytest.approx(302, abs=3)]
