"""The comparison of an example's report with its expected result."""

import pytest

from crashsweep.model.result import Problem, Report
from scenarios.examples import Sweep
from scenarios.examples.compare import mismatches

TWICE = "duplicate-effect: with no fault at all"


@pytest.mark.parametrize(
    ("expected", "wrong"),
    [
        (["duplicate-effect"], []),
        ([], [TWICE]),
        (["lost-effect"], [TWICE, "missed lost-effect"]),
    ],
)
def test_a_failed_clean_run_must_be_the_one_expected(expected, wrong):
    report = Report("virtual", "local", "builtin", problems=(Problem("target", "fail", TWICE),))
    assert list(mismatches(Sweep("affected", "fail", problems=expected), report)) == wrong
