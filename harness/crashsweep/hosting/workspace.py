"""A lane's scratch folder, and the clean-up of those that a killed run left behind."""

import fcntl
import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from crashsweep.hosting.choose import remove_containers
from crashsweep.model.errors import CannotRun
from crashsweep.system import processes as system
from crashsweep.system.processes import RUN_MARKER, signal_each

PREFIX = "crashsweep-run-"
USED_CONTAINERS = "containers"
_open: list["Workspace"] = []


def _root() -> Path:
    # Not gettempdir(): it writes a file as a probe, which a SIGKILL can leave behind.
    root = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    # LD_PRELOAD cannot name a path with a space or a colon, and a server may be another user.
    open_to_all = os.access(root, os.W_OK) and all(
        folder.stat().st_mode & 0o001 for folder in (root, *root.parents)
    )
    return root if open_to_all and not {" ", ":"} & set(str(root)) else Path("/tmp")


class Workspace:
    """The folder is locked for as long as its owner lives, however that ends."""

    def __init__(self) -> None:
        while True:
            self.folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=_root()))
            # Another run may take it for abandoned before it is locked.
            if (lock := _lock(self.folder)) is not None:
                break
        self._lock = lock
        _open.append(self)
        self.folder.chmod(0o755)
        self.marker = {RUN_MARKER: str(self.folder)}

    def close(self) -> None:
        if self in _open:
            _remove(self.folder)
            _open.remove(self)
            os.close(self._lock)


class SharedFolder:
    """A folder that several processes use under one name. The last of them removes it."""

    def __init__(self, name: str) -> None:
        self.folder = _root() / f"{PREFIX}{name}"
        while True:
            self.folder.mkdir(mode=0o755, exist_ok=True)
            with suppress(FileNotFoundError):
                self._lock = os.open(self.folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
                if os.fstat(self._lock).st_nlink:
                    break
                os.close(self._lock)
        if os.fstat(self._lock).st_uid != os.geteuid():
            raise CannotRun(f"{self.folder} belongs to another user")

    def close(self) -> None:
        os.close(self._lock)
        remove_abandoned()


def close_all() -> None:
    for workspace in list(_open):
        workspace.close()


def remove_abandoned() -> None:
    for folder in _root().glob(f"{PREFIX}*"):
        if (lock := _lock(folder)) is not None:
            _remove(folder)
            os.close(lock)


def _lock(folder: Path) -> int | None:
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
    except OSError:
        return None
    with suppress(OSError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if folder.stat().st_uid == os.geteuid():
            return fd
    os.close(fd)
    return None


def _remove(folder: Path) -> None:
    """End every process that carries the folder's marker, with its descendants, then the folder."""
    if (folder / USED_CONTAINERS).exists():
        remove_containers(str(folder))
    give_up = time.monotonic() + 10
    while (pids := _marked(folder)) and time.monotonic() < give_up:
        signal_each(pids, signal.SIGSTOP)
        pids = system.family(pids)
        signal_each(pids, signal.SIGKILL)
        while any(map(system.living, pids)) and time.monotonic() < give_up:
            time.sleep(0.002)
    shutil.rmtree(folder, ignore_errors=True)


def _marked(folder: Path) -> list[int]:
    """Processes that show the marker, and those that wiped it but still map the clock's files."""
    inside = os.fsencode(f"{folder}/")
    found = []
    for pid in psutil.pids():
        if pid == os.getpid():
            continue
        marker = system.variable(pid, RUN_MARKER)
        if marker == str(folder):
            found.append(pid)
        elif marker is None and system.variable(pid, "PATH") is None:
            with suppress(OSError):
                if inside in Path(f"/proc/{pid}/maps").read_bytes():
                    found.append(pid)
    return found
