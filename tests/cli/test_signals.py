import ctypes
import json
import os
import signal
import sys

import pytest

from tests.processes import watched
from tests.targets import TINY, write


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_second_signal_costs_neither_the_report_nor_the_clean_up(tmp_path):
    os.mkfifo(tmp_path / "peer")
    tell = 'test "$CRASHSWEEP_PROCESS" = "worker 2" && echo started > peer'
    write(tmp_path, worker=["sh", "-c", f"{tell}; exec {' '.join(TINY)}"])
    with watched(tmp_path) as world:
        run = world.start("run", "--fault", "kill", "-n", "1", "--json", "r.json")
        # A second worker starts in the midst of a trial, while the command waits for its result.
        assert (tmp_path / "peer").read_text() == "started\n"
        world.note_family(run)
        # Stopped, it gets both at once: the second lands while the first is being handled.
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
        for number in (signal.SIGINT, signal.SIGTERM):
            assert ctypes.CDLL(None).tgkill(run.pid, run.pid, number) == 0
        run.send_signal(signal.SIGCONT)
        out, errors = run.communicate()
        assert "Traceback" not in errors, errors
        assert world.left() == []
    assert (run.returncode, "interrupted, with" in out) == (3, True)
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "inconclusive"
    [kept] = tmp_path.glob(".crashsweep/**/unfinished/*")
    assert {"history.jsonl", "worker-1.log"} <= {file.name for file in kept.iterdir()}
