"""A worker's tree, as it is found where there is no /proc and no subreaper."""

import os
import select
import signal
from contextlib import suppress

from crashsweep.hosting.host import PATIENCE, patiently
from crashsweep.system import processes as system
from crashsweep.system.loop import Loop
from crashsweep.workers.launcher import Launch
from crashsweep.workers.local import LocalLauncher


def test_off_linux_a_child_whose_wrapper_has_exited_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "LINUX", False)
    # The child holds this pipe open for as long as it lives.
    os.mkfifo(tmp_path / "alive")
    command = ["sh", "-c", "sh -c 'echo $$; exec sleep 600' >alive; echo done"]
    process = LocalLauncher(Loop()).start(
        Launch("worker 1", "worker", command, tmp_path, os.environ)
    )
    with (tmp_path / "alive").open() as alive:
        child = int(alive.readline())
        try:
            process.signal_main(signal.SIGTERM)
            for _ in patiently("the wrapper to exit"):
                if process.status is not None:
                    break
            assert process.pids() == [child]
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
            raise
        process.kill()
        assert select.select([alive], [], [], PATIENCE)[0]
        assert alive.read() == ""
