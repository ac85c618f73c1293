"""Runs of the command that are interrupted, and what they leave behind."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil

from crashsweep.system import processes as system


class Watched:
    """Each process of the run inherits a temporary folder that no other run has."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch
        self.env = {**os.environ, "TMPDIR": str(scratch), "WATCHED": uuid.uuid4().hex}
        self.seen = {}

    def start(self, *words):
        command = [sys.executable, "-m", "crashsweep", *words, "--backend", "local"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes)

    def note_family(self, process):
        """Servers rewrite their environment, so they are known by descent."""
        for pid in system.family([process.pid]):
            self.seen[pid] = system.born(pid)

    def processes(self):
        marked = [p for p in psutil.pids() if self._marked(p)]
        noted = [pid for pid, born in self.seen.items() if born and system.born(pid) == born]
        return [pid for pid in {*marked, *noted} if system.living(pid)]

    def left(self):
        return [*self.processes(), *self.scratch.iterdir()]

    def _marked(self, pid):
        return system.variable(pid, "WATCHED") == self.env["WATCHED"]


def lane_megabytes():
    """The peak memory of the biggest lane that this process has open."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in system.children(os.getpid()))
    return max(int(s.partition("VmHWM:")[2].split()[0]) for s in statuses if "VmHWM" in s) / 1024


@contextmanager
def watched(folder):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        yield Watched(folder, Path(scratch))
