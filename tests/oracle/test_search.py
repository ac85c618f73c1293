"""Drawing designs, shrinking them, and the command that does both."""

from dataclasses import replace
from functools import partial

import pytest

from crashsweep.analysis.checks.catalogue import CHECKS
from tests.oracle import __main__ as command
from tests.oracle import compare, fixed
from tests.oracle.design import FAULTS, PARTS, Design
from tests.oracle.model import trials, truth
from tests.oracle.search import drawn, shrunk
from tests.oracle.sweeps import MODES, Said, Swept

ORNATE = Design(
    store="postgres", key="attempt", calls="batch", ack="staged", faults=("kill", "freeze")
)
# The first is owed by a trial or by its probe. The second takes a fault that is no default.
UNMODELLED = {"stalled-worker", "unbounded-retry"}


def test_a_seed_fixes_the_designs():
    assert drawn(5, 1) == drawn(5, 1) != drawn(5, 2)


@pytest.mark.slow
def test_a_full_run_is_large_and_has_every_part_fault_and_finding():
    designs = drawn(command.WORKERS, 0)
    truths = [truth(design, trial) for design in designs for trial in trials(design)]
    assert len(set(designs)) >= 200
    assert sum(right.verdict != "inconclusive" for right in truths) >= 5000
    assert {part: {getattr(design, part) for design in designs} for part in PARTS} == {
        part: set(choices) for part, choices in PARTS.items()
    }
    assert {fault for design in designs for fault in design.faults} == set(FAULTS)
    checks = {check for right in truths for check in right.checks}
    assert checks == {name for name, rule in CHECKS.items() if not rule.warning} - UNMODELLED
    assert any(right.stalls for right in truths)


def test_shrinking_keeps_only_what_the_disagreement_needs():
    def disagrees(design):
        return design.ack == "staged" and design.store == "postgres"

    simplest = Design(store="postgres", ack="staged", faults=("freeze",))
    assert shrunk(ORNATE, "freeze", disagrees, 60) == simplest


def test_shrinking_keeps_a_fault_whose_trials_mislead_another():
    found = shrunk(ORNATE, "freeze", lambda design: "kill" in design.faults, 60)
    assert found == Design(faults=ORNATE.faults)


def test_shrinking_with_no_time_left_sweeps_nothing():
    assert shrunk(ORNATE, "freeze", pytest.fail, 0) == ORNATE


def test_only_a_share_of_the_drawn_workers_is_swept_twice():
    plan = command.planned(command.arguments(["--workers", "6", "--plain-every", "3"]))
    assert [len(plan[design]) for design in drawn(6, 0)] == [2, 1, 1, 2, 1, 1]
    always = [*fixed.NAMED.values(), *fixed.regressions()]
    assert {plan[design] for design in always} == {tuple(MODES)}


@pytest.mark.slow
def test_a_disagreement_fails_the_command_and_is_kept_once_and_shrunk(monkeypatch, tmp_path):
    def blind_to_batches(design, mode):
        said = [Said(trial, *truth(design, trial)[:2]) for trial in trials(design)]
        blind = [Said(one.trial, "pass") if one.trial.fault == "kill" else one for one in said]
        return Swept(tuple(blind if design.calls == "batch" else said))

    kept = tmp_path / "regressions.jsonl"
    kept.touch()
    monkeypatch.setattr(compare, "sweep", blind_to_batches)
    monkeypatch.setattr(command, "keep", partial(fixed.keep, path=kept))
    assert command.main(["--only", replace(ORNATE, calls="two").to_json()]) == 0
    assert fixed.regressions(kept) == []
    two = [ORNATE.to_json(), replace(ORNATE, store="redis").to_json()]
    assert command.main(["--jobs", "1", "--only", *two]) == 1
    assert fixed.regressions(kept) == [Design(calls="batch")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "seen-twice"], "'seen-twice' is no name and no design"),
        (["--only", '{"key": "jop"}'], "key is 'jop', and must be one of none, job"),
        (["--only", '{"faults": ["outage"]}'], "faults must be some of kill"),
        (["--workers", "0"], "'0' is not a whole number above zero"),
    ],
)
def test_a_bad_argument_is_named(words, message, capsys):
    with pytest.raises(SystemExit):
        command.main(words)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("store", PARTS["store"])
@pytest.mark.parametrize("crew", PARTS["crew"])
def test_a_key_that_lapses_once_is_owed_by_one_trial_at_most(store, crew):
    design = Design(store=store, crew=crew, key="lapses", faults=tuple(FAULTS)).fitted()
    assert sum("duplicate-effect" in truth(design, each).checks for each in trials(design)) <= 1
