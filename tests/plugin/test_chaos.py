"""The `chaos` fixture, and users' own checks. The inner tests share two recordings."""

HOOK = """
def the_hooks_check(history):
    if history.id == "kill after redis LREM claimed":
        return "from the hook"

def pytest_crashsweep_checks(target):
    assert target.name == "crashsweep.toml"
    return [the_hooks_check]
"""

PASSING = """
import pytest
from crashsweep import kill

TARGET, CHARGE, KEY = "crashsweep.toml", "provider POST /charges", {"KEY": "1"}

def test_a_trial(chaos):
    trial = chaos.trial(TARGET, kill(after="provider *"), env=KEY)
    assert [(f.when, f.point) for f in trial.faults] == [("after", CHARGE)]
    assert (len(trial.effects("POST /charges")), trial.ending) == (1, "complete")
    trial.assert_ok()

def test_own_checks_return_yield_or_assert(chaos):
    def returns(history):
        return "returned"

    def yields(history):
        yield f"{len(history.effects())} effect"

    def asserts_none(history):
        assert not history.effects(), "asserted"

    checks = [returns, yields, asserts_none, lambda history: None]
    trial = chaos.trial(TARGET, kill(before=CHARGE), env=KEY, checks=checks)
    assert trial.verdict == "fail"
    assert [(f.check, f.message) for f in trial.findings] == [
        ("returns", "returned"), ("yields", "1 effect"), ("asserts-none", "asserted")
    ]

def test_the_hooks_checks_apply(chaos):
    trial = chaos.trial(TARGET, kill(after="redis LREM claimed"), env=KEY)
    assert [f.message for f in trial.findings] == ["from the hook"]

def test_a_sweep(chaos):
    swept = chaos.sweep(TARGET, faults=["kill"], points=[CHARGE])
    assert [trial.verdict for trial in swept.trials] == ["pass", "fail"]
    with pytest.raises(AssertionError, match="window  after provider POST /charges"):
        swept.assert_ok()

def test_a_search(chaos):
    swept = chaos.explore(TARGET, faults=["kill"], seed=1, max_faults=1, budget="10 min")
    assert swept.verdict == "fail"
    assert swept.findings
"""

FAILING = """
from crashsweep import kill

def test_duplicate(chaos):
    chaos.trial("crashsweep.toml", kill(after="provider POST /charges")).assert_ok()

def test_point(chaos):
    chaos.trial("crashsweep.toml", kill(after="provider POST /refunds"))

def test_not_a_fault(chaos):
    chaos.trial("crashsweep.toml", "kill")

def test_file(chaos):
    chaos.sweep("missing.crashsweep.toml")

def test_case(chaos):
    chaos.trial("crashsweep.toml", kill(after="*"), case="defualt")

def test_nothing_swept(chaos):
    assert not chaos.sweep("crashsweep.toml", points=["no such point"]).findings

def test_no_faults(chaos):
    chaos.explore("crashsweep.toml", max_faults=0)
"""


def test_trials_sweeps_searches_and_own_checks(project):
    project.target()
    project.pytester.makeconftest(HOOK)
    project.pytester.makepyfile(**{"tests/test_named": PASSING})

    project.run("tests").assert_outcomes(passed=5)
    assert project.recordings == 2


def test_the_hooks_checks_apply_to_a_collected_target(project):
    project.target(key=True)
    project.pytester.makeconftest(HOOK)

    result = project.run("--crashsweep-point=redis LREM claimed")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["FAILED the-hooks-check: from the hook"])


def test_failures_and_mistakes_show_none_of_the_plugins_code(project):
    project.target()
    project.pytester.makepyfile(test_named=FAILING)

    result = project.run("test_named.py")
    result.assert_outcomes(failed=7)
    result.stdout.fnmatch_lines(
        [
            "E*FAILED duplicate-effect: POST /charges took effect twice",
            "BAD USAGE no point fits 'kill after provider POST /refunds'*",
            "    provider POST /charges",
            "BAD USAGE 'kill' is not a fault, such as*",
            "BAD USAGE *missing.crashsweep.toml*",
            "BAD USAGE *has no case 'defualt'*default*",
            "INCONCLUSIVE *no trial was selected*",
            "BAD USAGE max_faults is 0*",
        ]
    )
    assert "crashsweep/plugin" not in result.stdout.str()
    assert "During handling" not in result.stdout.str()
