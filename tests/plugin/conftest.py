import json
import shutil
import sys
from pathlib import Path

import pytest

# pytester forgets the modules that a run imports, so each run would import these again.
import crashsweep.plugin.chaos
import crashsweep.plugin.collect
import crashsweep.sweep.explore  # noqa: F401

# The other plugins of this environment take longer to import than a trial takes to run.
PLUGIN = ("--disable-plugin-autoload", "-p", "crashsweep.plugin")
INI = """
[pytest]
crashsweep_backend = local
crashsweep_network = builtin
crashsweep_lanes = 1
"""


class Project:
    """A repository with the tiny worker. Its `setup` adds a line to `recordings`."""

    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        shutil.copy(Path(__file__).with_name("tiny_worker.py"), self.path / "worker.py")
        self.ini()

    def ini(self, *lines):
        self.pytester.makeini(INI + "\n".join(lines))

    def target(self, tables="", *, key=False, faults=("kill",), name="crashsweep.toml", **top):
        worker = [sys.executable, "-S", "worker.py"]
        keys = {
            "worker": worker,
            "enqueue": [*worker, "{job}"],
            "setup": ["sh", "-c", "echo >> recordings"],
            "services": ["redis"],
            "faults": faults,
            **top,
        }
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        lines += ["[env]", 'REDIS_PORT = "{redis_port}"', 'PROVIDER_PORT = "{provider_port}"']
        lines += ['KEY = "1"'] if key else []
        lines += [] if "[route." in tables else ['[route."POST /charges"]', 'idempotency = "key"']
        (self.path / name).write_text("\n".join([*lines, tables]))

    def run(self, *arguments):
        return self.pytester.runpytest(*PLUGIN, *arguments)

    def run_apart(self, *arguments):
        return self.pytester.runpytest_subprocess(*PLUGIN, *arguments)

    @property
    def recordings(self):
        path = self.path / "recordings"
        return len(path.read_text()) if path.exists() else 0


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    return Project(pytester)
