"""Every wait lasts 1,000 virtual seconds, and ends as it would on the real clock."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.clock.lab import PROGRAMS, Lab, Process
from tests.clock.programs.waits import LONG, WAITS

NODE_WAITS = re.findall(
    r'^  "?([\w.]+)"?(?:: |\(done\) \{)', (PROGRAMS / "waits.js").read_text(), re.M
)
C_WAITS = re.findall(r'WAIT\("(.+?)"', (PROGRAMS / "waits.c").read_text())


def assert_waits_long(lab: Lab, process: Process) -> None:
    assert float(lab.finish(process)) == pytest.approx(LONG, abs=0.1)
    assert lab.page.now() == pytest.approx(LONG, abs=0.1)


@pytest.mark.parametrize("wait", WAITS)
def test_python_waits_in_virtual_time(lab: Lab, wait: str) -> None:
    assert_waits_long(lab, lab.start(sys.executable, "-S", PROGRAMS / "waits.py", wait))


@pytest.mark.parametrize("wait", NODE_WAITS)
def test_node_waits_in_virtual_time(lab: Lab, node: str, wait: str) -> None:
    assert_waits_long(lab, lab.start(node, PROGRAMS / "waits.js", wait))


@pytest.mark.parametrize("wait", C_WAITS)
def test_c_waits_in_virtual_time(lab: Lab, compiled: Callable[[str], Path], wait: str) -> None:
    assert_waits_long(lab, lab.start(compiled("waits"), wait))
