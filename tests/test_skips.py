"""CI cannot be green by skipping."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SKIPS = {
    "test_running": "import pytest\ndef test_it(): pytest.skip('Node is not installed')",
    "test_collecting": "import pytest\npytest.importorskip('absent')",
}
HARMLESS = {
    "tests/containers/test_it": "import pytest\ndef test_it(): pytest.skip('no engine')",
    "test_xfail": "import pytest\ndef test_it(): pytest.xfail('known')\ndef test_ok(): pass",
}


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("CRASHSWEEP_STRICT_SKIPS", "1")
    monkeypatch.delenv("PRIVATE_ENGINE", raising=False)
    shutil.copy(ROOT / "conftest.py", pytester.path)
    return lambda *words: pytester.runpytest_subprocess("--disable-plugin-autoload", *words)


@pytest.mark.parametrize("words", [(), ("-p", "xdist.plugin", "-n1")], ids=["alone", "xdist"])
def test_a_skip_that_is_not_listed_fails_the_run(pytester, run, words):
    pytester.makepyfile(**SKIPS, **HARMLESS)
    result = run(*words)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines_random(
        [
            "NOT ALLOWED test_running.py::test_it: Node is not installed",
            "NOT ALLOWED test_collecting.py: could not import 'absent'*",
        ]
    )


def test_a_listed_skip_passes_only_while_its_reason_holds(pytester, run, monkeypatch):
    pytester.makepyfile(**HARMLESS)
    result = run()
    assert result.ret == pytest.ExitCode.OK
    result.stdout.fnmatch_lines(["1 allowed: they run again under the private engine"])
    monkeypatch.setenv("PRIVATE_ENGINE", "1")
    assert run().ret == pytest.ExitCode.TESTS_FAILED


def test_the_examples_fail_when_every_one_is_skipped(tmp_path):
    command = [sys.executable, "-m", "scenarios.examples", "bullmq-close-drops-lock"]
    env = {"PATH": str(tmp_path), "CRASHSWEEP_PACKAGES": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert "0 passed, 0 failed" in done.stdout, done.stderr
    assert done.returncode == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the private engine needs Linux")
@pytest.mark.parametrize(("unshare", "status"), [("false", 77), ("true", 1), (None, 1)])
def test_the_private_engine_is_excused_by_the_kernel_but_not_by_a_failed_download(
    tmp_path, unshare, status
):
    if os.geteuid():
        pytest.skip("only root can start the private engine")
    real = ("bash", "dirname", "flock", "mkdir", "realpath", "rm", "tail", "uname")
    tools = {name: name for name in real}
    tools |= {"apt-get": "false", "dpkg": "false", "micromamba": "false", "unshare": unshare}
    for name, program in tools.items():
        if program:
            (tmp_path / name).symlink_to(shutil.which(program))
    env = {"PATH": str(tmp_path), "PRIVATE_ENGINE_CACHE": str(tmp_path / "cache")}
    done = subprocess.run([ROOT / "tests/containers/private-engine", "true"], env=env, check=False)
    assert done.returncode == status
