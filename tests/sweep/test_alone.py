"""A trial stands alone; failures come first, and outlast a budget and an interrupt."""

import json
from dataclasses import replace

import pytest

from crashsweep.model.plan import parse_id
from crashsweep.report.merge import merge
from crashsweep.sweep import run
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.runner import TrialRunner
from tests.processes import watched
from tests.targets import CHARGE, SELDOM, found, recorded, sweep, write

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")
FAULTS = ("kill", "http-500")


def verdicts(trials):
    return {trial.id: (trial.verdict, [each.check for each in trial.findings]) for trial in trials}


@pytest.mark.parametrize(
    ("traits", "env"),
    [
        ("no-key", {}),
        pytest.param("no-key remembers", SELDOM, marks=pytest.mark.slow),
        pytest.param("no-key no-expiry", SELDOM | {"EVERY": "300"}, marks=pytest.mark.slow),
        pytest.param("no-key no-expiry", SELDOM | {"AT": "03:00"}, marks=pytest.mark.slow),
    ],
    ids=["timer", "memory", "count", "calendar"],
)
def test_lanes_shards_order_and_replay_change_no_verdict(tmp_path, monkeypatch, traits, env):
    path, first = write(tmp_path, traits, env=env), run.likeliest_first
    whole = sweep(path, *FAULTS)
    assert {f"{fault} after {CHARGE}" for fault in FAULTS} <= {*found(whole)["duplicate-effect"]}
    right = verdicts(whole.trials)

    shards = [sweep(path, *FAULTS, shard=(index, 2), lanes=2) for index in (1, 2)]
    assert verdicts(merge(shards).trials) == right
    assert merge(shards[:1]).verdict != "pass"

    monkeypatch.setattr(run, "likeliest_first", lambda groups: first(groups)[::-1])
    assert verdicts(sweep(path, *FAULTS, lanes=2).trials) == right

    with recorded(path, start="cold") as session:
        for name in right:
            runner, (case, faults, probe) = TrialRunner(session), parse_id(name, [])
            [done, *_] = runner.perform(runner.plan(case, faults, probe=probe))
            assert verdicts([done.result]) == {name: right[name]}


def test_a_repeat_is_told_before_the_idle_day_is_watched(tmp_path):
    events = []
    with recorded(write(tmp_path, "no-key"), early=True, faults=("kill",)) as session:
        watches = session.recorder.watches
        make = watches._make
        watches._make = lambda *words: events.append("watch") or make(*words)
        Sweep(session.narrowed(replace(session.options, points=(CHARGE,)))).run_share(
            lambda trial, *_: events.append(trial.verdict), lambda trial: events.append(trial.id)
        )
    assert events[:2] == [f"kill after {CHARGE}", "watch"]
    assert sorted(events[2:]) == ["fail", "pass"]


def test_a_budget_that_leaves_trials_lists_them_and_cannot_pass(tmp_path):
    write(tmp_path)
    with watched(tmp_path) as world:
        command = world.start("run", "--fault", "kill", "--budget", "1ms", "--json", "r.json")
        out, _ = command.communicate()
    report = json.loads((tmp_path / "r.json").read_text())
    assert (command.returncode, f"kill after {CHARGE}" in report["left"]) == (3, True)
    assert f"the budget ran out, with {len(report['left'])} trials still to run" in out
    assert f"left    {report['left'][0]}" in out


def test_a_budget_that_leaves_nothing_changes_nothing(tmp_path):
    report = sweep(write(tmp_path), "http-429", budget=3600)
    assert (report.verdict, report.left) == ("pass", ())


def test_an_interrupt_keeps_a_failure_whose_replay_is_under_way(tmp_path):
    """The check interrupts the command when it is given the second run, which is the replay."""
    (tmp_path / "conftest.py").write_text(
        "def pytest_crashsweep_checks():\n    return [stop]\n"
        "def stop(history, seen=[]):\n    if seen:\n        raise KeyboardInterrupt\n"
        "    seen.append(history)\n"
    )
    write(tmp_path, "no-key")
    with watched(tmp_path) as world:
        command = world.start("run", "--fault", "kill", "-n", "1", "--json", "r.json")
        command.communicate()
    [trial] = json.loads((tmp_path / "r.json").read_text())["trials"]
    assert (command.returncode, trial["id"], trial["verdict"]) == (
        1,
        f"kill after {CHARGE}",
        "fail",
    )
    assert "before this failure was replayed" in trial["notes"][0]
