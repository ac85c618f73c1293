"""The command loads the checks that pytest would."""

import subprocess
import sys

import pytest

from tests.cli.test_commands import QUICK, crashsweep
from tests.targets import CHARGE, write

ONE_POINT = ("--fault", "kill", "--point", CHARGE, "-n", "1")
COMMANDS = {
    "run": ("run", *ONE_POINT),
    "replay": ("replay", f"kill after {CHARGE}"),
    "explore": ("explore", "--fault", "kill", "--max-faults", "1", "--seed", "1"),
}
HOOK = "def pytest_crashsweep_checks():\n    return [never]\n"
NAMING = (
    "def pytest_crashsweep_checks(target):\n    return [lambda history: __file__]\n"
    "print('imported', __file__)\n"
)
LOAD = (
    "import sys, pathlib, crashsweep.cli.checks as c; "
    "c.load_checks(pathlib.Path(sys.argv[1]).absolute(), lambda text: None)"
)


def files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_check_from_a_package_above_fails_the_trial(tmp_path, command):
    texts = {
        "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["src"]',
        "conftest.py": "raise RuntimeError('this one has no checks')",
        "src/rules.py": "WHY = 'not on a Sunday'",
        "suite/__init__.py": "",
        "suite/own.py": "from rules import WHY\ndef never(history): yield WHY",
        "suite/conftest.py": f"from .own import never\n{HOOK}",
        "suite/shop/README": "",
    }
    files(tmp_path, texts)
    write(tmp_path / "suite/shop")
    done = crashsweep(tmp_path / "suite/shop", *COMMANDS[command], *QUICK)
    assert (done.returncode, "never: not on a Sunday" in done.stdout) == (1, True), done
    assert "checks from ../conftest.py: never\n" in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_check_that_raises_is_named_and_the_run_is_not_green(tmp_path, command):
    write(tmp_path)
    files(tmp_path, {"conftest.py": f"def never(history):\n    yield {{}}['total']\n{HOOK}"})
    done = crashsweep(tmp_path, *COMMANDS[command], *QUICK)
    told = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 3
    assert "the check never raised KeyError: 'total' (conftest.py:2)" in told


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"import absent\n{HOOK}", "No module named 'absent' (conftest.py:1)"),
        (f"def (\n{HOOK}", "SyntaxError"),
        (f"import pytest\npytest.importorskip('absent')\n{HOOK}", "Skipped"),
        (HOOK, "NameError: name 'never' is not defined (conftest.py:2)"),
        (f"never = 3\n{HOOK}", "must return a list of functions"),
    ],
    ids=["import", "syntax", "skip", "hook", "not a function"],
)
def test_a_broken_conftest_is_bad_usage_before_anything_starts(tmp_path, text, message):
    write(tmp_path)
    files(tmp_path, {"conftest.py": text})
    done = crashsweep(tmp_path, "run", *ONE_POINT, *QUICK)
    assert (done.returncode, message in done.stderr) == (2, True), done
    assert "recording" not in done.stderr


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({}, 2),
        ({"a/b/pytest.ini": ""}, 1),
        ({"setup.py": ""}, 3),
        ({"a/b/pyproject.toml": "", "setup.py": ""}, 1),
        ({"a/b/pyproject.toml": "", "a/tox.ini": "[tox]", "setup.cfg": "[tool:pytest]"}, 3),
    ],
    ids=["nothing", "pytest.ini", "setup.py", "pyproject.toml", "sections"],
)
def test_the_search_stops_where_pytests_does(tmp_path, texts, expected):
    files(tmp_path, {f"{folder}/conftest.py": NAMING for folder in (".", "a", "a/b")} | texts)
    target = write(tmp_path / "a/b")

    def imported(*words):
        command = [sys.executable, *words, str(target)]
        out = subprocess.run(command, cwd=tmp_path / "a", capture_output=True, text=True).stdout
        return [line for line in out.splitlines() if line.startswith("imported")]

    by_pytest = imported(
        "-m", "pytest", "--disable-plugin-autoload", "-p", "crashsweep.plugin", "--co", "-s"
    )
    assert imported("-c", LOAD) == by_pytest
    assert len(by_pytest) == expected
