"""Servers as processes of this machine."""

import contextlib
import ctypes
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from crashsweep.hosting.binaries import Binary, cache_folder, postgres_account
from crashsweep.hosting.host import INITDB, LOOPBACK, PATIENCE, Port, polls
from crashsweep.model.errors import RigFailure

# The rest of the caller's environment stays out: PGPORT or PGDATA there would move the server.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LOCALE_ARCHIVE")
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_IPC_RMID = 0
_PR_SET_PDEATHSIG = 1


def _environment(extra: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, "LC_ALL": "C", "TZ": "UTC", **extra}


class LocalHost:
    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._command = list(command)
        self._env = env
        self._home = Path(tempfile.mkdtemp(prefix=f"{Path(command[0]).name}-", dir=folder))
        self._home.chmod(0o755)
        self._data = self._home / "data"
        self._log = self._home / "server.log"
        self._port = Port()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> tuple[str, int]:
        return LOOPBACK, self._port.number

    @property
    def listen(self) -> tuple[str, int]:
        return self.address

    @property
    def data(self) -> str:
        return str(self._data)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def fill(self, seed: Path | None) -> None:
        if seed:
            shutil.copytree(seed, self._data, copy_function=shutil.copyfile)
        else:
            self._data.mkdir()

    def save(self, seed: Path) -> None:
        shutil.copytree(self._data, seed, copy_function=shutil.copyfile)

    def launch(self, arguments: Sequence[str]) -> None:
        self._process = self._spawn([*self._command, *arguments], self._env)

    def ready(self) -> None:
        pass

    def move(self) -> None:
        taken, self._port = self._port, Port()
        taken.release()

    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def output(self) -> str:
        with contextlib.suppress(OSError):
            return "\n".join(self._log.read_text(errors="replace").splitlines()[-15:])
        return ""

    def kill(self) -> None:
        if process := self._process:
            _kill_family(process)
            self._process = None

    def remove(self) -> None:
        self.kill()
        self._port.release()
        shutil.rmtree(self._home, ignore_errors=True)

    def _account(self) -> tuple[int, int] | None:
        return None

    def _spawn(self, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        account = self._account()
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


class LocalPostgresHost(LocalHost):
    """Adds what only Postgres needs: initdb, an account that is not root, and System V memory."""

    def __init__(
        self, binary: Binary, folder: Path, env: Mapping[str, str], marker: Mapping[str, str]
    ) -> None:
        no_io_workers = ["-c", "io_method=sync"] if binary.version >= (18,) else []
        super().__init__([str(binary.path), *no_io_workers], folder, {**env, **marker})
        self._binary = binary.path
        self._marker = marker
        self._lock = self._data / "postmaster.pid"
        self._disowned: int | None = None

    def fill(self, seed: Path | None) -> None:
        cached = self._cached_cluster()
        source = seed or (cached if cached.is_dir() else None)
        super().fill(source)
        self._lock.unlink(missing_ok=True)
        self._data.chmod(0o700)
        if account := self._account():
            for path in (self._data, *self._data.rglob("*")):
                os.chown(path, *account)
        if not source:
            self._initdb()
            self._keep(cached)

    def ready(self) -> None:
        self._disown_shared_memory()

    def kill(self) -> None:
        super().kill()
        self._disown_shared_memory()
        self._lock.unlink(missing_ok=True)

    def _account(self) -> tuple[int, int] | None:
        return postgres_account()

    def _initdb(self) -> None:
        initdb = self._binary.with_name("initdb")
        command = [str(initdb), *INITDB, f"--locale={_LOCALE}", self.data]
        self._process = process = self._spawn(command, self._marker)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        self.kill()
        if process.returncode:
            raise RigFailure(
                f"{initdb} failed. Its user must be able to enter {self._home}.\n{self.output()}"
            )

    def _cached_cluster(self) -> Path:
        build = self._binary.stat()
        key = repr((str(self._binary), build.st_mtime_ns, build.st_size, INITDB, _LOCALE))
        return cache_folder() / "initdb" / hashlib.sha256(key.encode()).hexdigest()[:16]

    def _keep(self, cached: Path) -> None:
        # The rename shows other lanes all of it or none. A cache that is read-only costs only time.
        with contextlib.suppress(OSError):
            cached.parent.parent.mkdir(parents=True, exist_ok=True)
            cached.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                self.save(Path(scratch, "data"))
                Path(scratch, "data").rename(cached)

    def _disown_shared_memory(self) -> None:
        """Have the kernel free the server's one System V segment when its last process ends.

        No setting turns that segment off, and it would outlive a SIGKILL until the next reboot.
        """
        with contextlib.suppress(OSError, IndexError, ValueError):
            segment = int(self._lock.read_text().splitlines()[6].split()[1])
            if segment != self._disowned:
                ctypes.CDLL(None).shmctl(segment, _IPC_RMID, None)
                self._disowned = segment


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
    """Kill a server and its children, which in Postgres each lead a session of their own."""
    if parent.poll() is not None:
        return
    # While it is stopped it can neither fork nor reap, so each id below stays its child's.
    parent.send_signal(signal.SIGSTOP)
    children: list[int] = []
    try:
        for _ in polls("a server to stop"):
            if _state(parent.pid) in "TtZ":
                break
        children = _children(parent.pid)
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        for _ in polls("a server's processes to end"):
            if all(_state(child) == "Z" for child in children):
                break
    finally:
        parent.kill()
        parent.wait()
    # A subreaper inherits them.
    for child in children:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, os.WNOHANG)


def _state(pid: int) -> str:
    """The state's letter. A process that is gone counts as a zombie."""
    if sys.platform != "linux":
        return _ask("ps", "-o", "state=", "-p", str(pid)).strip()[:1] or "Z"
    return (_stat(pid) or ["Z"])[0]


def _children(pid: int) -> list[int]:
    if sys.platform != "linux":
        return [int(child) for child in _ask("pgrep", "-P", str(pid)).split()]
    everyone = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())
    return [child for child in everyone if _stat(child)[1:2] == [str(pid)]]


def _stat(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def _ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout
