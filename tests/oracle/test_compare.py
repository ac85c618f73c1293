"""Each way in which a sweep can be wrong is noticed, and fails the run."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.oracle.__main__ import conclude
from tests.oracle.compare import Comparison, compare
from tests.oracle.design import Design
from tests.oracle.model import IDLE, REAP, Trial
from tests.oracle.sweeps import Said, Swept

DESIGN = Design(faults=("http-500",))
BEFORE = Said(Trial("http-500", "before", "charge"), "pass")
AFTER = Said(Trial("http-500", "after", "charge"), "fail", frozenset({"duplicate-effect"}))
LATER = Said(Trial("http-500", "after", "charge", probe=True), "pass")


def compared(*said, design=DESIGN):
    return compare(design, {"default": Swept(said)})


def texts(comparison):
    return [disagreement.text for disagreement in comparison.disagreements]


def test_a_right_sweep_agrees():
    comparison = compared(BEFORE, AFTER, LATER, Said(Trial("http-500", "after", IDLE), "pass"))
    assert texts(comparison) == []
    assert comparison.counts["default"] == {"pass": 1, "fail": 1, "extra": 2}


@pytest.mark.parametrize(
    ("said", "text"),
    [
        ([BEFORE, Said(AFTER.trial, "pass")], "pass, but the model says fail (duplicate-effect)"),
        ([replace(AFTER, trial=BEFORE.trial), AFTER], "but the model says pass"),
        ([BEFORE, replace(AFTER, checks=frozenset({"lost-effect"}))], "fail (lost-effect), but"),
        ([BEFORE, replace(AFTER, checks=AFTER.checks | {"wrong-effect"})], "wrong-effect), but"),
        ([BEFORE, replace(AFTER, flaky=True)], "flaky"),
        ([BEFORE], "after charge: the sweep has no such trial"),
        ([BEFORE, AFTER, AFTER], "after charge: the model has no such trial"),
        ([BEFORE, AFTER, Said(Trial("http-500", "after", "ack"), "pass")], "model has no such"),
        ([BEFORE, AFTER, Said(LATER.trial, "fail", frozenset({"stalled-worker"}))], "says pass"),
    ],
)
def test_a_wrong_sweep_disagrees(said, text):
    [found] = compared(*said).disagreements
    assert text in found.text
    assert found.fault == "http-500"


def test_a_recovery_that_is_killed_must_be_disconnected_too():
    killed, cut = (
        Said(Trial("kill", "after", "claim", then=Trial(fault, "after", REAP)), "pass")
        for fault in ("kill", "disconnect")
    )
    assert texts(compared(BEFORE, AFTER, killed, cut)) == []
    assert texts(compared(BEFORE, AFTER, killed)) == [
        f"default: {cut.trial}: the sweep has no such trial"
    ]


def test_a_worker_that_fails_once_may_be_called_flaky():
    once = replace(DESIGN, key="lapses")
    assert texts(compared(BEFORE, replace(AFTER, flaky=True), design=once)) == []


def test_a_problem_of_the_sweep_disagrees():
    swept = Swept((BEFORE, AFTER), ("the clean run did not repeat",))
    assert texts(compare(DESIGN, {"default": swept})) == ["default: the clean run did not repeat"]


def test_an_inconclusive_trial_is_counted_apart_with_its_reason():
    comparison = compared(BEFORE, Said(AFTER.trial, "inconclusive", reason="it never fired"))
    assert texts(comparison) == []
    assert comparison.counts["default"] == {"pass": 1, "inconclusive": 1}
    assert comparison.doubts == ["default: http-500 after charge: it never fired"]


def test_a_pass_disagrees_where_the_fault_could_not_be_tried():
    said = Said(Trial("race", "after", "ack"), "pass")
    found = texts(compared(said, design=Design(crew="pidfile", faults=("race",))))
    assert "default: race after ack: pass, but the model says inconclusive" in found


def test_the_modes_must_agree_even_where_the_model_allows_either():
    design, trial = Design(payload="zero-last"), Trial("kill", "after", "zero")
    one = Said(trial, "fail", AFTER.checks)
    other = replace(one, checks=one.checks | {"wrong-effect"})
    comparison = compare(design, {"default": Swept((one,)), "plain": Swept((other,))})
    assert [text for text in texts(comparison) if "kill after zero" in text] == [
        "modes: kill after zero: default says fail (duplicate-effect), "
        "and plain fail (duplicate-effect, wrong-effect)"
    ]


@pytest.mark.parametrize(
    ("counts", "passes"),
    [
        ({"pass": 100, "inconclusive": 1}, True),
        ({"pass": 99, "inconclusive": 1}, False),
        ({"pass": 99, "inconclusive": 1, "untried": 50, "extra": 50}, False),
        ({"pass": 10, "untried": 10}, True),
        ({}, False),
    ],
)
def test_a_run_needs_trials_and_under_one_in_a_hundred_inconclusive(counts, passes):
    both = {"default": Counter({"pass": 1000}), "plain": Counter(counts)}
    assert conclude([Comparison(DESIGN, both)], 0) is passes


def test_one_disagreement_fails_the_run():
    right = Swept((BEFORE, AFTER))
    agreeing = compare(DESIGN, {"default": right, "plain": right})
    assert conclude([agreeing], 0)
    assert not conclude([agreeing, compared(BEFORE)], 0)
