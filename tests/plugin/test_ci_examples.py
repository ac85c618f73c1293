"""The workflows of docs/ci.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

DOC = Path(__file__).parents[2] / "docs/ci.md"
WORKFLOWS = {t.info: t.content for t in MarkdownIt().parse(DOC.read_text()) if t.type == "fence"}


def commands(name):
    """Each is folded over two lines."""
    found = re.findall(r">-\n +(crashsweep .*)\n +(.*)", WORKFLOWS[f"yaml name={name}"])
    return [" ".join(lines) for lines in found]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_github_workflow():
    text = WORKFLOWS["yaml name=github"]
    done = subprocess.run(["actionlint", "-"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="the workflows ask for the virtual clock")
def test_the_gate_is_inconclusive_until_it_has_every_shard(project):
    def shell(command, **variables):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "summary.md", **variables}
        del env["PYTEST_CURRENT_TEST"]
        return subprocess.run(["sh", "-c", command], env=env, cwd=project.path).returncode

    project.target(horizon="10s")
    (github_sweep, github_gate), (gitlab_sweep, gitlab_gate) = map(commands, ("github", "gitlab"))
    narrow = " -n 1 --network builtin --point 'provider *'"

    assert shell(github_sweep + narrow, SHARD="1", SHARDS="2") == 0
    assert shell(gitlab_gate) == 3
    assert shell(gitlab_sweep + narrow, CI_NODE_INDEX="2", CI_NODE_TOTAL="2") == 1
    assert shell(github_gate) == 1
    for name in ("summary.md", "report/junit.xml", "report/index.html"):
        assert "duplicate-effect" in (project.path / name).read_text()
