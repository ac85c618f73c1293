"""Warm starts change the speed of a sweep, and nothing else."""

import sys
from pathlib import Path

import pytest

from crashsweep.model.errors import CannotRun
from crashsweep.model.historyfile import read_history
from crashsweep.sweep.pool import LanePool
from tests.targets import APPS, CHARGE, STATE, found, recorded, sweep, write

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")
# As an installed package is, it is no part of the app.
LIBRARY = "site-packages/library.py"
SULK = "tiny.retry = lambda *_: tiny.stopping.wait(1200)"


def target(folder, traits="", *, library="", module="", main="", wrapper=()):
    (folder / LIBRARY).parent.mkdir(exist_ok=True)
    (folder / LIBRARY).write_text(f"import os\nprint('imported')\n{library}")
    (folder / "app.py").write_text(f"import library, os, random, time, tiny\n{module}")
    (folder / "main.py").write_text(f"from app import *\n{main}\ntiny.work()")
    env = {"PYTHONPATH": f"{APPS}:site-packages"}
    return write(folder, traits, STATE, env, worker=[*wrapper, sys.executable, "-SB", "main.py"])


def verdicts(report):
    return {t.id: (t.verdict, [each.message for each in t.findings]) for t in report.trials}


@pytest.mark.parametrize("traits", ["", "no-key", "ack-first"])
@pytest.mark.slow
def test_warm_and_cold_sweeps_agree(tmp_path, traits):
    path, faults = target(tmp_path, traits), ("kill", "sigterm", "freeze")
    warm, cold = sweep(path, *faults), sweep(path, *faults, start="cold")
    assert (warm.start, cold.start) == ("warm", "cold")
    assert verdicts(warm) == verdicts(cold)
    assert bool(found(warm)) == bool(traits)
    for trial in (t for t in warm.trials if t.verdict == "fail" and not t.same_as):
        assert "imported" in trial.logs["worker 1"]


def test_a_warm_worker_does_not_import_again(tmp_path):
    last = sweep(target(tmp_path), "kill").trials[-1]
    logs = "".join(log.read_text() for log in Path(last.saved).glob("*.log"))
    assert ("warm-start" in last.shortcuts, "imported" in logs) == (True, False)


@pytest.mark.parametrize("modules", [0, 300])
def test_a_librarys_look_at_the_time_ends_the_imports_unless_many_follow(tmp_path, modules):
    library = "import time\ndef begin():\n    lazy()\n"
    library += "def lazy(n=5):\n    return lazy(n - 1) if n else time.time()"
    main = f"library.begin()\nfor n in range({modules}):\n    __import__(f'm{{n}}')"
    main += "\nprint('late', flush=True)"
    path = target(tmp_path, library=library, main=main)
    for number in range(modules):
        (tmp_path / LIBRARY).with_name(f"m{number}.py").touch()
    last = sweep(path, "kill", points=(CHARGE,)).trials[0]
    logs = "".join(log.read_text() for log in Path(last.saved).glob("*.log"))
    assert ("warm-start" in last.shortcuts, "late" in logs) == (True, not modules)


@pytest.mark.parametrize(
    "drawn",
    [
        {"library": "import random; OWN = random.random()", "module": "OWN = library.OWN"},
        {"library": "OWN = os.getpid()", "module": "OWN = library.OWN"},
        {"module": "OWN = os.urandom(8).hex()"},
        {"module": "OWN = time.time()"},
        {"main": "OWN = random.random()"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_key_that_each_process_draws_is_not_shared_by_its_replacement(tmp_path, drawn):
    keyed = "\ntiny.key_for = lambda job, step, attempt: f'{job}-{OWN}'"
    path = target(tmp_path, **drawn | {"main": drawn.get("main", "") + keyed})
    report = sweep(path, "kill", "freeze", points=(CHARGE,))
    assert found(report)["duplicate-effect"] == [
        f"kill after {CHARGE}",
        f"freeze before {CHARGE}",
        f"freeze after {CHARGE}",
    ]


def test_a_file_that_the_app_reads_as_it_starts_is_read_by_each_start(tmp_path):
    main = """
if os.path.exists(marker := os.environ["HOME_OF_RUN"] + "/started"):
    tiny.TRAITS.add("no-key")
open(marker, "w").close()
"""
    path = target(tmp_path, main=main)
    path.write_text(path.read_text() + 'HOME_OF_RUN = "{scratch}"\n')
    report = sweep(path, "kill")
    assert (report.start, f"kill after {CHARGE}" in found(report)["duplicate-effect"]) == (
        "warm",
        True,
    )


def test_where_a_warm_run_differs_the_sweep_is_cold_and_says_why(tmp_path):
    main = "if library.PID != os.getpid():\n    tiny.TRAITS.add('no-effect')"
    path = target(tmp_path, library="PID = os.getpid()", main=main)
    report = sweep(path, "kill", points=(CHARGE,))
    assert (report.start, found(report)) == ("cold", {})
    assert any("a warm run with no fault differs" in line for line in report.method)
    assert len(list(read_history(f"{report.trials[0].saved}/history.jsonl").effects())) == 1


def test_a_wrapper_that_runs_other_programs_is_never_left_out(tmp_path):
    path = target(tmp_path, wrapper=("sh", "-c", '/bin/true; exec "$@"', "sh"))
    with (
        pytest.raises(CannotRun, match="--start warm is not possible: only Python"),
        recorded(path, start="warm"),
    ):
        pass


def sweep_of_notes(path):
    """Each of the job's three notes is a point."""
    path.write_text(path.read_text() + 'WRITES = "3"\n')
    return sweep(path, "disconnect", points=("redis SADD*",))


@pytest.mark.slow
def test_once_a_trial_fails_only_warm_each_pass_is_run_again_cold(tmp_path):
    main = f"if library.PID != os.getpid():\n    {SULK}"
    report = sweep_of_notes(target(tmp_path, library="PID = os.getpid()", main=main))
    assert (report.start, found(report)) == ("cold", {})
    assert any("only warm ones failed" in note and "then probe" in note for note in report.notes)
    ran = (trial for trial in report.trials if trial.saved)
    assert all("imported" in Path(trial.saved, "worker-1.log").read_text() for trial in ran)


def test_starts_are_warm_though_the_proof_moves_to_a_lane_with_no_copy(tmp_path, monkeypatch):
    run = LanePool.run

    def run_and_change_lanes(lanes, *arguments):
        monkeypatch.undo()
        done = run(lanes, *arguments)
        lanes._discard(lanes._free.get())
        lanes._free.put(None)
        return done

    monkeypatch.setattr(LanePool, "run", run_and_change_lanes)
    assert sweep(target(tmp_path), "kill", points=(CHARGE,)).start == "warm"
