"""What an effect says, what the stores hold, and what one run has shown."""

from pathlib import Path

from crashsweep import read_history
from tests.targets import CHARGE, first, found, sweep, write


def test_a_retry_that_pays_another_amount_is_a_wrong_effect(tmp_path):
    report = sweep(write(tmp_path, "zeroes"), "kill", points=(CHARGE,))
    assert found(report)["wrong-effect"] == [f"kill before {CHARGE}"]
    assert "amount = 0, where a clean run sends 5000" in first(report).message


def test_a_charge_at_a_second_gateway_is_unexpected_until_it_is_declared(tmp_path):
    undeclared = sweep(write(tmp_path, "fails-over"), "disconnect", points=(CHARGE,))
    sides = {f"disconnect {when} {CHARGE}" for when in ("before", "after")}
    assert sides <= set(found(undeclared)["unexpected-effect"])
    route = '[route."POST /backup"]\nsame_as = "POST /charges"'
    declared = sweep(write(tmp_path, "fails-over", route), "disconnect", points=(CHARGE,))
    assert found(declared) == {"duplicate-effect": [f"disconnect after {CHARGE}"]}


def test_times_traces_and_attempt_numbers_raise_no_alarm(tmp_path):
    path = write(tmp_path, "stamps no-key")
    assert found(sweep(path, "http-429", "kill", points=(CHARGE,))) == {
        "duplicate-effect": [f"kill after {CHARGE}"]
    }


def test_a_field_on_which_the_recorded_runs_agree_by_chance_raises_no_alarm(tmp_path):
    report = sweep(write(tmp_path, "picks-a-region"), "kill", points=("redis EVAL*",), start="cold")
    history = read_history(Path(report.trials[0].saved) / "history.jsonl")
    assert history.effects()[0].fields["region"] == "west"
    assert found(report) == {}


def test_a_clean_run_that_repeats_an_effect_fails_unless_that_is_expected(tmp_path):
    report = sweep(write(tmp_path, "twice no-key"), "http-429")
    assert (report.verdict, report.trials) == ("fail", ())
    assert report.problems[0].message.startswith("duplicate-effect: with no fault at all")
    expect = '[expect]\neffects = { "POST /charges" = 2 }'
    meant = sweep(write(tmp_path, "twice no-key", expect), "http-429", points=(CHARGE,))
    assert meant.verdict == "pass"


def test_a_repeat_that_only_the_last_recorded_job_makes_fails_the_clean_run(tmp_path):
    report = sweep(write(tmp_path, "twice-the-third-time no-key"), "http-429")
    assert (report.verdict, report.trials) == ("fail", ())
    assert report.problems[0].message.startswith("duplicate-effect: with no fault at all")


def test_stock_that_is_taken_twice_fails_with_no_query(tmp_path):
    report = sweep(write(tmp_path, "takes-stock"), "http-429")
    assert (report.verdict, list(found(report))) == ("fail", ["state-differs"])
    assert first(report).message == "redis stock:tea has value = -2, but a clean run leaves -1"


def test_a_duplicate_that_one_run_shows_is_not_erased_by_the_next(tmp_path):
    report = sweep(
        write(tmp_path, "loses-a-race-once"), "kill", points=("redis MULTI (SET order*",)
    )
    [trial] = [trial for trial in report.trials if trial.verdict == "fail"]
    assert len(read_history(Path(trial.saved) / "history.jsonl").effects()) == 2
