"""What pytest does with a target file before any trial runs."""

import json

import pytest

CASES = '[case.refused]\nrefuse = { "POST /charges" = 422 }\n'
ACCEPT = '[[accept]]\ncheck = "duplicate-effect"\nfault = "kill"\nreason = "known"\n'
PLUGIN = ("-p", "crashsweep.plugin")
USES_CHAOS = "def test_named(chaos): pass\ndef test_plain(): pass"


def collected(project, *arguments):
    result = project.run("--collect-only", "-q", *arguments)
    return [line for line in result.outlines if "::" in line]


def test_there_is_an_item_for_each_case_and_fault_and_nothing_starts(project):
    project.target(CASES + ACCEPT, faults=["kill", "timeout"])
    assert collected(project) == [
        "crashsweep.toml::default::kill",
        "crashsweep.toml::default::timeout",
        "crashsweep.toml::refused::kill",
        "crashsweep.toml::refused::timeout",
        "crashsweep.toml::accepts",
    ]
    assert project.recordings == 0
    assert not (project.path / ".crashsweep").exists()


def test_only_target_files_are_collected(project):
    for name in ("pay.crashsweep.toml", "notcrashsweep.toml", "crashsweep.toml.bak"):
        project.target(name=name)
    assert collected(project) == ["pay.crashsweep.toml::default::kill"]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["-k", "timeout and refused"], ["refused::timeout"]),
        (["crashsweep.toml::refused::kill"], ["refused::kill"]),
        (["-m", "not crashsweep"], ["test_plain"]),
        (
            ["-m", "crashsweep", "-k", "not refused and not kill"],
            ["default::timeout", "test_named"],
        ),
    ],
)
def test_items_are_selected_as_tests_are(project, arguments, names):
    project.target(CASES, faults=["kill", "timeout"])
    project.pytester.makepyfile(test_own=USES_CHAOS)
    found = collected(project, "--strict-markers", *arguments)
    assert [line.partition("::")[2] for line in found] == names


def test_a_flag_beats_the_ini_file_which_beats_the_target(project):
    project.target()
    project.ini("crashsweep_fault = freeze race")
    assert collected(project) == [f"crashsweep.toml::default::{f}" for f in ("freeze", "race")]
    assert collected(project, "--crashsweep-fault=outage") == ["crashsweep.toml::default::outage"]


def test_settings_are_read_from_pyproject(project):
    project.target()
    (project.path / "tox.ini").unlink()
    project.pytester.makepyprojecttoml(
        '[tool.pytest]\ncrashsweep_fault = ["race"]\ncrashsweep_lanes = 2'
    )
    assert collected(project) == ["crashsweep.toml::default::race"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--crashsweep-fault=kil", "*'kil' is not a fault*kill*"),
        ("--crashsweep-clock=virtul", "*--crashsweep-clock: 'virtul'*virtual*"),
        ("--crashsweep-horizon=soon", "*--crashsweep-horizon:*soon*"),
        ("--override-ini=crashsweep_lanes=0", "*lanes*'0' is not a number of lanes*"),
        ("--override-ini=crashsweep_strict=maybe", "*crashsweep_strict*maybe*"),
    ],
)
def test_a_bad_setting_is_a_usage_error(project, argument, message):
    project.target()
    result = project.run(argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'wroker = "x"', "*crashsweep.toml*wroker*worker*"),
        (b"worker = ", "*crashsweep.toml*"),
        (b"\xff\xfe\x00", "*crashsweep.toml*UTF-8*"),
    ],
)
def test_a_bad_target_file_is_a_collection_error_without_a_traceback(project, content, message):
    (project.path / "crashsweep.toml").write_bytes(content)
    result = project.run()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*ERROR collecting crashsweep.toml*", message])
    assert ".py" not in result.stdout.str()


REPORT_MODULES = """
import json, sys

def pytest_unconfigure():
    with open("modules.json", "w") as file:
        json.dump(sorted(sys.modules), file)
"""


def modules_of(project, *arguments):
    project.pytester.makeconftest(REPORT_MODULES)
    assert project.pytester.runpytest_subprocess("--disable-plugin-autoload", *arguments).ret == 0
    return set(json.loads((project.path / "modules.json").read_text()))


def test_a_run_that_does_not_use_the_plugin_imports_four_small_modules(project):
    project.pytester.makeini("[pytest]")
    project.pytester.makepyfile("def test_plain(): pass")
    assert modules_of(project, *PLUGIN) - modules_of(project) == {
        "crashsweep",
        "crashsweep.plugin",
        "crashsweep.provider",
        "crashsweep.provider.fixture",
    }


def test_collection_imports_neither_the_engine_nor_a_client(project):
    project.target()
    modules = modules_of(project, *PLUGIN, "--collect-only")
    assert "crashsweep.plugin.collect" in modules
    assert not modules & {"crashsweep.sweep", "crashsweep.lane", "psycopg", "redis", "docker"}
