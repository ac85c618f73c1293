import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_fixture_refuses_ways_out_of_the_machine():
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolated += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("a test of blocking needs `unshare --net` and `ip`")
    tests = Path(__file__).with_name("isolated_guard.py")
    command = [*isolated, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
