"""Where Postgres is found, and how its data folder is made on this machine or in an image."""

import contextlib
import ctypes
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from crashsweep.hosting.binaries import cache_folder
from crashsweep.hosting.host import PATIENCE
from crashsweep.hosting.local import LocalHost
from crashsweep.hosting.program import SEEDED, Binary, InImage, Program
from crashsweep.model.errors import RigFailure

USER = PASSWORD = "postgres"
DATABASE = "app"

# Small WAL segments make a data folder quick to copy.
_INITDB = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync", "--wal-segsize=1")
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_IPC_RMID = 0
_CLUSTER = "/tmp/crashsweep-data"
# A published port's clients do not come from the container's own loopback.
_MAKE_CLUSTER = f"""
    if [ ! -d {_CLUSTER} ]; then
        [ -z "${SEEDED}" ] || exit 0
        initdb {shlex.join(_INITDB)} --locale=C.UTF-8 {_CLUSTER} >/dev/null || exit
        echo 'host all all all trust' >>{_CLUSTER}/pg_hba.conf
    fi
"""


class LocalPostgres(LocalHost):
    """Adds what only Postgres needs: initdb, an account that is not root, and System V memory."""

    def __init__(
        self, binary: Binary, folder: Path, env: Mapping[str, str], marker: Mapping[str, str]
    ) -> None:
        no_io_workers = ["-c", "io_method=sync"] if binary.version >= (18,) else []
        super().__init__([str(binary.path), *no_io_workers], folder, {**env, **marker}, USER)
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
        if account := self._account:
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

    def _initdb(self) -> None:
        initdb = self._binary.with_name("initdb")
        command = [str(initdb), *_INITDB, f"--locale={_LOCALE}", self.data]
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
        key = repr((str(self._binary), build.st_mtime_ns, build.st_size, _INITDB, _LOCALE))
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


PROGRAM = Program(
    names=("postgres",),
    version=r"\(PostgreSQL\) ([\d.]+)",
    # DROP DATABASE ... FORCE came with it.
    oldest=(13,),
    package="postgresql",
    image="postgres",
    tag="17",
    # Debian, RHEL, Alpine, Homebrew and Postgres.app keep the server off PATH.
    folders=(
        *("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "usr/libexec/postgresql*"),
        *("opt/homebrew/opt/postgresql*/bin", "usr/local/opt/postgresql*/bin"),
        "Applications/Postgres.app/Contents/Versions/*/bin",
    ),
    locator=("pg_config", "--bindir"),
    companion="initdb",
    user=USER,
    local=LocalPostgres,
    in_image=InImage(_CLUSTER, _MAKE_CLUSTER),
)
