"""Real processes under one virtual clock, which the test moves."""

import os
import subprocess
import sys
from pathlib import Path

from crashsweep.clock.virtual.idle import IdleDetector
from crashsweep.clock.virtual.shared import Role, SharedTime

PROGRAMS = Path(__file__).with_name("programs")
# Real seconds. Only a failing test waits this long.
PATIENCE = 60

Process = subprocess.Popen[str]


class Lab:
    def __init__(self, folder: Path) -> None:
        self.detector = IdleDetector()
        self.page = SharedTime(folder, self.detector)
        self._started: list[Process] = []

    def start(self, *command: str | Path, role: Role | None = "worker") -> Process:
        """With no role, the process keeps real time."""
        process = subprocess.Popen(
            command,
            env={**os.environ, **(self.page.env(role) if role else {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def python(self, source: str, role: Role | None = "worker") -> Process:
        return self.start(sys.executable, "-uSc", source, role=role)

    def settle(self) -> None:
        assert self.detector.settle(-1, PATIENCE) == "asleep", self.detector.running()

    def step(self, seconds: float) -> None:
        self.settle()
        self.page.advance(seconds)
        if self.page.wake("server"):
            self.settle()
        self.page.wake("worker")
        self.settle()

    def finish(self, process: Process) -> str:
        """Step from deadline to deadline until the process exits, and return what it printed."""
        self.settle()
        while process.poll() is None:
            dues = [self.page.next_due("worker"), self.page.next_due("server")]
            assert any(dues), "everything sleeps, and nothing has a virtual deadline"
            assert self.page.now() < 1e6, "the process does not end"
            self.step(min(due for due in dues if due) - self.page.now())
        assert process.returncode == 0
        assert process.stdout
        return process.stdout.read().strip()

    def close(self) -> None:
        for process in self._started:
            with process:
                process.kill()
        self.page.close()
        self.detector.close()


def hear(process: Process) -> str:
    assert process.stdout
    return process.stdout.readline().strip()


def tell(process: Process) -> None:
    assert process.stdin
    os.write(process.stdin.fileno(), b"\n")
