"""CONTRIBUTING.md's fault and check, each one function and one line, in a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

from markdown_it import MarkdownIt

from tests.servers import ROOT
from tests.targets import CHARGE, write


def test_a_fault_and_a_check_each_take_one_function_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "harness", tmp_path / "harness") / "crashsweep"
    blocks = MarkdownIt().parse((ROOT / "CONTRIBUTING.md").read_text())
    edits = [(b.info.split()[1].split("="), b.content) for b in blocks if "=" in b.info]
    assert [how for (how, _), _ in edits] == ["append", "into"] * 2
    for (how, where), code in edits:
        name, _, table = where.partition(":")
        source, start = (package / name).read_text(), f"\n{table} = {{\n"
        if how == "into":
            assert (code.count("\n"), source.count(start)) == (1, 1)
        line = start + textwrap.indent(code, "    ")
        (package / name).write_text(source.replace(start, line) if table else f"{source}\n\n{code}")

    accept = '[[accept]]\ncheck = "late-effect"\nfault = "pause"\nwhen = "before"\nreason = "known"'
    target = write(tmp_path, tables=f"[fault.pause]\nduration = 40\n{accept}", faults=["pause"])
    command = [sys.executable, "-m", "crashsweep", "run", target, "--point", CHARGE, "-n", "1"]
    command += ["--backend", "local", "--json", tmp_path / "report.json"]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(package.parent)}, check=True)

    trials = json.loads((tmp_path / "report.json").read_text())["trials"]
    said = {t["id"]: [(f["message"], f["accepted"]) for f in t["findings"]] for t in trials}
    assert said[f"pause before {CHARGE}"] == [("POST /charges came 40 s late", "known")]
    assert said[f"pause after {CHARGE}"] == []
