"""Servers as processes of this machine."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from crashsweep.hosting import binaries
from crashsweep.hosting.host import QUIET_TOXIPROXY, Host, patiently
from crashsweep.hosting.program import Program
from crashsweep.model.errors import RigFailure
from crashsweep.model.target import Service
from crashsweep.system import processes
from crashsweep.system.sockets import Port

# The rest of the caller's environment stays out: a port named there would move the server.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LOCALE_ARCHIVE")
_PR_SET_PDEATHSIG = 1
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


def _environment(extra: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, "LC_ALL": "C", "TZ": "UTC", **extra}


class LocalHost(Host):
    def __init__(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], user: str | None = None
    ) -> None:
        self._command, self._env, self._account = list(command), env, binaries.account(user)
        self._home = Path(tempfile.mkdtemp(prefix=f"{Path(command[0]).name}-", dir=folder))
        self._home.chmod(0o755)
        self._data = self._home / "data"
        self.data, self._log, self._port = str(self._data), self._home / "server.log", Port()
        self._process: subprocess.Popen[bytes] | None = None

    def fill(self, seed: Path | None) -> None:
        if seed:
            shutil.copytree(seed, self._data, copy_function=shutil.copyfile)
        else:
            self._data.mkdir()

    def save(self, seed: Path) -> None:
        shutil.copytree(self._data, seed, copy_function=shutil.copyfile)

    def launch(self, arguments: Sequence[str]) -> None:
        self._process = self._spawn([*self._command, *arguments], self._env)
        self.pid = self._process.pid

    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def output(self) -> str:
        with contextlib.suppress(OSError):
            return "\n".join(self._log.read_text(errors="replace").splitlines()[-15:])
        return ""

    def kill(self) -> None:
        if process := self._process:
            _kill_family(process)
            self._process = self.pid = None

    def remove(self) -> None:
        self.kill()
        self._port.release()
        shutil.rmtree(self._home, ignore_errors=True)

    def _spawn(self, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        account = self._account
        try:
            with self._log.open("wb") as log:
                return subprocess.Popen(
                    command,
                    cwd=self._home,
                    env=_environment(env),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    user=account[0] if account else None,
                    group=account[1] if account else None,
                    extra_groups=[] if account else None,
                    preexec_fn=_dying_with_us(),
                )
        except OSError as error:
            raise RigFailure(f"cannot start {command[0]}: {error}") from error


class LocalBackend:
    """Gives each server of a lane a host, and ends them all."""

    def __init__(
        self, folder: Path, marker: Mapping[str, str], virtual: Mapping[str, str] | None
    ) -> None:
        self.folder, self.virtual = folder.absolute(), virtual is not None
        self._marker, self._clock = marker, virtual or {}
        self._made = contextlib.ExitStack()

    def host(self, program: Program, service: Service) -> Host:
        binary = binaries.provide(program, service, lambda _: None)
        if program.local:
            return program.local(binary, self.folder, self._clock, self._marker)
        env = {**self._clock, **self._marker}
        return LocalHost([str(binary.path)], self.folder, env, program.user)

    def toxiproxy_host(self) -> Host | None:
        if binary := binaries.find_toxiproxy():
            return LocalHost([str(binary)], self.folder, {**QUIET_TOXIPROXY, **self._marker})
        return None

    def pids(self) -> list[int]:
        """The main processes of its containers, which are no descendants of this process."""
        return []

    def at_close(self, end: Callable[[], None]) -> None:
        self._made.callback(end)

    def close(self) -> None:
        self._made.close()


def _dying_with_us() -> Callable[[], None] | None:
    """What a new process runs so that the kernel kills it when this one ends, however that is."""
    # The kernel watches the thread that forked, and any other may end before the process does.
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def ask() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        if os.getppid() != parent:
            os._exit(1)

    return ask


def _kill_family(parent: subprocess.Popen[bytes]) -> None:
    """Kill a server and its children, which may each lead a session of their own."""
    if parent.poll() is not None:
        return
    # While it is stopped it can neither fork nor reap, so each id below stays its child's.
    parent.send_signal(signal.SIGSTOP)
    children: list[int] = []
    try:
        for _ in patiently("a server to stop"):
            if processes.status(parent.pid) in _STILL:
                break
        children = processes.children(parent.pid)
        processes.signal_each(children, signal.SIGKILL)
        for _ in patiently("a server's processes to end"):
            if not any(map(processes.living, children)):
                break
    finally:
        parent.kill()
        parent.wait()
    # A subreaper inherits them.
    for child in children:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, os.WNOHANG)
