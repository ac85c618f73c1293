"""A slice of `make oracle`, against real servers."""

from dataclasses import replace

import pytest

from tests.oracle.compare import compare, examine
from tests.oracle.design import Design
from tests.oracle.fixed import regressions
from tests.oracle.model import trials
from tests.oracle.search import drawn
from tests.oracle.sweeps import sweep

WORKERS, SEED = 3, 1


def assert_agrees(comparison):
    found = [disagreement.text for disagreement in comparison.disagreements]
    assert [*found, *comparison.doubts] == [], comparison.design.to_json()
    owed = len(list(trials(comparison.design)))
    assert {c["pass"] + c["fail"] + c["untried"] for c in comparison.counts.values()} == {owed}


@pytest.mark.parametrize(
    "index", [pytest.param(n, marks=[pytest.mark.slow] * (n != 2)) for n in range(WORKERS)]
)
def test_a_drawn_worker_is_judged_as_the_model_says(index):
    assert_agrees(examine(drawn(WORKERS, SEED)[index], ["default"]))


@pytest.mark.parametrize("design", regressions(), ids=Design.to_json)
def test_a_worker_that_was_once_misjudged_is_judged_rightly_in_both_modes(design):
    assert_agrees(examine(design))


def test_a_real_sweep_disagrees_with_the_model_of_another_worker():
    keyless = Design(faults=("http-500",))
    sweeps = {"default": sweep(keyless, "default")}
    assert_agrees(compare(keyless, sweeps))
    [found] = compare(replace(keyless, key="job"), sweeps).disagreements
    assert "fail (duplicate-effect), but the model says pass" in found.text
