"""A container as a `Host`.

Where the engine allows it, the container joins our network and its program listens on loopback.
A published port would put the engine's proxy in the path, and the clock cannot see that one work.
"""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import Mount
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from crashsweep.clock.virtual.shared import why_refused
from crashsweep.hosting.docker.daemon import Engine
from crashsweep.hosting.host import PATIENCE, Host, ends
from crashsweep.hosting.program import Program
from crashsweep.model.errors import HarnessFailure, ServersKeepRealTime
from crashsweep.system import processes as system
from crashsweep.system.sockets import LOOPBACK, Port

_NOBODY = 65534
# LD_PRELOAD under another name: only the server is to be on the virtual clock.
PRELOAD = "CRASHSWEEP_PRELOAD"
# Set in a container whose data is to be copied in. Its first start then ends at once.
SEEDED = "CRASHSWEEP_SEEDED"
# Any user can make it, and it outlives a restart of the container.
_DATA = "/tmp/crashsweep-data"


@dataclass(frozen=True)
class Site:
    """What the containers of one lane have in common."""

    engine: Engine
    folder: Path
    watch: Callable[[int], None] | None


class ContainerHost(Host):
    """With no `program`, the image starts as it would by itself."""

    def __init__(
        self, site: Site, name: str, image: str, program: Program | None, env: Mapping[str, str]
    ) -> None:
        self._site, self._engine = site, site.engine
        self._image, self._program, self._user = image, program, program and program.user
        self._env = {PRELOAD if key == "LD_PRELOAD" else key: env[key] for key in env}
        self._name = f"crashsweep-{name}-{secrets.token_hex(4)}"
        self._port = Port()
        self._seed: Path | None = None
        self._created = self._started = False
        self.data = _DATA if program and program.initialiser else "/tmp"
        self.interface = "0.0.0.0" if self._engine.apart else LOOPBACK

    def fill(self, seed: Path | None) -> None:
        self._seed = seed

    def save(self, seed: Path) -> None:
        with self._engine.guard(f"copy the data of {self._name}"), seed.open("wb") as archive:
            archive.writelines(self._engine.api.get_archive(self._name, self.data)[0])

    def launch(self, arguments: Sequence[str]) -> None:
        with self._engine.guard(f"start {self._image}"):
            self._started = True
            if self._created:
                self._engine.api.start(self._name)
            else:
                self._create(arguments)
            self.pid = _visible_pid(self._engine.api.inspect_container(self._name))
        if self.pid and self._site.watch:
            self._site.watch(self.pid)

    def ready(self) -> None:
        if PRELOAD not in self._env:
            return
        try:
            if self.pid:
                os.kill(self.pid, 0)
        except PermissionError as error:
            raise ServersKeepRealTime(
                f"the virtual clock cannot wake {self._image}: {why_refused(error.errno)}"
            ) from None
        except ProcessLookupError:
            raise HarnessFailure(f"{self._image} stopped by itself") from None
        try:
            loaded = Path(f"/proc/{self.pid}/maps").read_bytes()
        except OSError:
            raise ServersKeepRealTime(
                f"the processes of {self._image} cannot be seen from here, so the virtual clock "
                "cannot wake them; --backend local has it"
            ) from None
        if os.fsencode(self._env[PRELOAD].split()[0]) not in loaded:
            raise ServersKeepRealTime(
                f"the image {self._image} cannot load the virtual clock, which needs glibc "
                "2.28 or later, or musl"
            )

    def move(self) -> None:
        self._discard()
        super().move()

    def alive(self) -> bool:
        if not self._started:
            return False
        if self.pid:
            return system.living(self.pid)
        with self._engine.guard(f"look at {self._name}"), suppress(NotFound):
            return bool(self._engine.api.inspect_container(self._name)["State"]["Running"])
        return False

    def output(self) -> str:
        with suppress(HarnessFailure), self._engine.guard("give a log"):
            if self.pid and not self.alive():
                # The engine may not yet have read the last words.
                self._engine.api.wait(self._name, timeout=PATIENCE)
            return ends(self._engine.api.logs(self._name))
        return ""

    def kill(self) -> None:
        if not self._started:
            return
        with self._engine.guard(f"kill {self._name}"), suppress(NotFound):
            # It is refused if the container has stopped by itself, and then the wait is over too.
            with suppress(APIError):
                self._engine.api.kill(self._name)
            self._engine.api.wait(self._name, timeout=PATIENCE)
        self._started, self.pid = False, None

    def remove(self) -> None:
        self._port.release()
        self._discard()

    def _discard(self) -> None:
        if self._created:
            self._engine.remove(self._name)
        self._created = self._started = False
        self.pid = None

    def _create(self, arguments: Sequence[str]) -> None:
        container: Any = DockerContainer(self._image)
        container.with_name(self._name).with_command(list(arguments)).with_kwargs(**self._options())
        container.with_envs(**{**self._env, "TZ": "UTC", SEEDED: "1" if self._seed else ""})
        if self._engine.apart:
            # `with_bind_ports` has no way to name an interface, and publishes on all of them.
            container.ports[f"{self._port.number}/tcp"] = self.address
        self._created, api = True, self._engine.api
        with _without_ryuk(), closing(container.get_docker_client().client):
            container.start()
        if self._seed:
            api.wait(self._name, timeout=PATIENCE)
            with self._seed.open("rb") as archive:
                api.put_archive(self._name, str(PurePosixPath(self.data).parent), archive)
            api.start(self._name)

    def _options(self) -> dict[str, Any]:
        options = {
            "entrypoint": self._program and _entrypoint(self._program, self.data),
            "user": self._user,
            # Without this, testcontainers may join the network of a container that we are in.
            "network": None,
            "labels": self._engine.labels(self._site.folder),
            # A health check would be a client that no trial started.
            "healthcheck": {"test": ["NONE"]},
            # Other drivers may send the log elsewhere, and keep none to show.
            "log_config": {"type": "json-file"},
        }
        return options if self._engine.apart else options | self._sharing()

    def _sharing(self) -> dict[str, Any]:
        """Our network, folder and user: the clock signals the server and reads its /proc."""
        user, group = (os.geteuid(), os.getegid()) if os.geteuid() else (_NOBODY, _NOBODY)
        folder = self._site.folder
        # A server may refuse a user that has no name.
        passwd = folder / f"{self._name}.passwd"
        name = self._user or "server"
        passwd.write_text(f"root:x:0:0::/:/bin/sh\n{name}:x:{user}:{group}::/tmp:/bin/sh\n")
        passwd.chmod(0o644)
        return {
            "network_mode": "host",
            "user": f"{user}:{group}",
            "mounts": [
                Mount(str(folder), str(folder), "bind"),
                Mount("/etc/passwd", str(passwd), "bind", read_only=True),
            ],
            # SELinux would keep the container out of the folder.
            "security_opt": ["label=disable"],
        }


@contextmanager
def _without_ryuk() -> Iterator[None]:
    """Ryuk publishes a port on every interface. We find what a run has left by its labels."""
    before, testcontainers_config.ryuk_disabled = testcontainers_config.ryuk_disabled, True
    try:
        yield
    finally:
        testcontainers_config.ryuk_disabled = before


def _entrypoint(program: Program, data: str) -> list[str]:
    """An image's own may start the server twice, and picks its user. This needs only `sh`."""
    missing = f"the image has no {' or '.join(program.names)} on PATH"
    # A loader may end a program whose preloaded library it cannot link, so that is tried first.
    script = f"""
        server=$({program.finding}) || {{ echo '{missing}'; exit 1; }}
        data={data}
        if [ ! -d $data ]; then
            [ -z "${SEEDED}" ] || exit 0
            {program.initialiser or ":"} || exit
        fi
        if [ -n "${PRELOAD}" ] && (export LD_PRELOAD="${PRELOAD}"; {program.asking}) >/dev/null 2>&1
        then export LD_PRELOAD="${PRELOAD}"
        fi
        {program.prelude}
        exec "$server" "$@"
    """
    return ["sh", "-c", script, "sh"]


def _visible_pid(container: Mapping[str, Any]) -> int | None:
    """The engine's number for the main process, if it means the same process here."""
    pid: int = container["State"]["Pid"]
    with suppress(OSError):
        if container["Id"] in Path(f"/proc/{pid}/cgroup").read_text():
            return pid
    return None
