"""The user's commands as processes of this machine: each is a tree, with its output."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from crashsweep.model.errors import CannotRun
from crashsweep.model.secrets import redact
from crashsweep.system import go
from crashsweep.system import processes as system
from crashsweep.system.loop import READ, Loop
from crashsweep.system.processes import RUN_MARKER, signal_each
from crashsweep.workers.launcher import Launch, Process

PROCESS_MARKER = "CRASHSWEEP_PROCESS"
# What a copy for warm starts calls itself.
COPY = "crashsweep-copy"
KEPT_OUTPUT = 256 * 1024


class Output:
    """Reads a pipe, and keeps the end of what came."""

    def __init__(self, loop: Loop, *also: bytearray) -> None:
        self._loop = loop
        self._fd, self.writer = os.pipe()
        self.data = bytearray()
        self._sinks = (self.data, *also)
        os.set_blocking(self._fd, False)
        loop.watch(self._fd, READ, self._ready)

    def drain(self) -> None:
        # A pipe holds 64 KiB unless its writer asks for more, and a flood must not keep us here.
        for _ in range(16):
            if not self._read():
                return

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.forget(self._fd)
            os.close(self._fd)
            self._fd = -1

    def _ready(self, _events: int) -> None:
        self._read()

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, 65536) if self._fd >= 0 else b""
        except BlockingIOError:
            return False
        if not chunk:
            self.close()
        for sink in self._sinks:
            sink += chunk
            del sink[:-KEPT_OUTPUT]
        return bool(chunk)


class LocalLauncher:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def start(self, launch: Launch) -> Process:
        return LocalProcess(self._loop, launch)


class Main(Protocol):
    pid: int

    def poll(self) -> int | None: ...

    def wait(self) -> int | None: ...

    def send_signal(self, number: int, /) -> None: ...


def _preparation(launch: Launch) -> Callable[[], None] | None:
    """The shim hands a Go program to the clock's tracer, but nothing has loaded the shim yet."""
    page, name = launch.env.get("CRASHSWEEP_CLOCK"), launch.command[0]
    folders = [""] if "/" in name else os.get_exec_path(launch.env)
    found = (shutil.which(launch.outside(Path(folder, name))) for folder in folders)
    if not (page and (program := next(filter(None, found), None)) and go.is_go(Path(program))):
        return launch.prepare

    def prepare() -> None:
        go.ask_to_be_traced(Path(page))
        if launch.prepare:
            launch.prepare()

    return prepare


class LocalProcess:
    def __init__(
        self, loop: Loop, launch: Launch, fork: Callable[[int, int], Main] | None = None
    ) -> None:
        """`fork` makes the main process, with those two outputs, in place of the command."""
        self.launch, self.warm = launch, fork is not None
        self._log = bytearray()
        self._outputs = (Output(loop, self._log), Output(loop, self._log))
        self.frozen = self.ended = False
        try:
            self._main = (fork or self._execute)(*(output.writer for output in self._outputs))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self._close_outputs()
            cause = error.strerror if isinstance(error, OSError) else error
            what = f"`{redact(shlex.join(launch.command))}` in {launch.folder}"
            raise CannotRun(f"{launch.role} cannot start: {what}: {cause}") from None
        finally:
            for output in self._outputs:
                os.close(output.writer)
        self._born = system.born(self._main.pid) or 0

    @property
    def status(self) -> int | None:
        return self._main.poll()

    def pids(self) -> list[int]:
        roots = [self._main.pid] if self.status is None else []
        if not self.ended:
            # Once the group is empty, its number may come to be a stranger's.
            roots += system.unadopted(self._main.pid)
        strays = [pid for pid in system.children(os.getpid()) if self._owns(pid)]
        return [pid for pid in system.family(roots + strays) if system.living(pid)]

    def signal_main(self, number: int) -> None:
        number = self._meant(number)
        if not self.launch.as_pid_1 or system.heeds(self._main.pid, number):
            self._main.send_signal(number)

    def signal_all(self, number: int) -> None:
        deaf = self.launch.as_pid_1 and number == signal.SIGTERM
        others = [pid for pid in self.pids() if not deaf or pid != self._main.pid]
        signal_each(others, self._meant(number))
        if deaf:
            self.signal_main(number)

    def freeze(self) -> list[int]:
        """Stop the tree, again and again until no process has forked behind our back."""
        stopped: list[int] = []
        while fresh := [pid for pid in self.pids() if pid not in stopped]:
            signal_each(fresh, signal.SIGSTOP)
            stopped += fresh
        self.frozen = True
        return stopped

    def thaw(self) -> None:
        self.signal_all(signal.SIGCONT)
        self.frozen = False

    def kill(self) -> None:
        if self.ended:
            return
        pids = self.freeze()
        signal_each(pids, signal.SIGKILL)
        self._main.wait()
        for pid in pids:
            # Parents come first, so by its turn each is ours to wait for.
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        self.ended = True
        self._close_outputs()

    def printed(self) -> str:
        self._outputs[0].drain()
        return self._outputs[0].data.decode(errors="replace")

    def log(self) -> str:
        for output in self._outputs:
            output.drain()
        return redact(self._log.decode(errors="replace"))

    def _meant(self, number: int) -> int:
        return self.launch.stop_signal if number == signal.SIGTERM else number

    def _execute(self, output: int, errors: int) -> Main:
        launch = self.launch
        return subprocess.Popen(
            launch.command,
            cwd=launch.outside("."),
            env={**launch.env, **launch.watched, PROCESS_MARKER: launch.name},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
            preexec_fn=_preparation(launch),
        )

    def _close_outputs(self) -> None:
        for output in self._outputs:
            output.drain()
            output.close()

    def _owns(self, pid: int) -> bool:
        """Whether a child of the lane is an orphan of this tree."""
        if pid == self._main.pid or system.name(pid) == COPY or not system.living(pid):
            return False
        if marker := system.variable(pid, PROCESS_MARKER):
            return marker == self.launch.name
        with suppress(OSError):
            if os.getsid(pid) == self._main.pid:
                return True
        # Every server carries the run's marker. An orphan that shows neither has wiped its
        # environment, and letting it live through a kill would be a false pass.
        younger = (system.born(pid) or -1) >= self._born
        return younger and not system.variable(pid, RUN_MARKER) and system.living(pid)
