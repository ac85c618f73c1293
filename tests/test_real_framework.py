"""RQ, at its pinned release and with its default timers, swept through the command."""

import subprocess
import sys

import pytest

from crashsweep.report import jsonfile
from scenarios.examples import prepare
from tests.targets import CHARGE, found

SWEEP = ("--fault", "kill", "--point", "provider*", "--clock", "virtual", "--backend", "local")


@pytest.mark.skipif(sys.platform != "linux", reason="the virtual clock needs Linux")
@pytest.mark.parametrize(
    ("target", "status", "findings"),
    [
        ("crashsweep.toml", 1, {"duplicate-effect": [f"kill after {CHARGE}"]}),
        ("hardened.crashsweep.toml", 0, {}),
    ],
    ids=["shipped", "hardened"],
)
def test_rq_charges_twice_unless_it_sends_a_key(tmp_path, target, status, findings):
    folder, env = prepare("rq-retry")
    saved = tmp_path / "report.json"
    command = [sys.executable, "-P", "-m", "crashsweep", "run", target, *SWEEP, "-n", "1"]
    command += ["--json", saved, "--output", tmp_path]
    done = subprocess.run(command, cwd=folder, env=env, check=False)
    assert (done.returncode, found(jsonfile.read(saved))) == (status, findings)
