"""Where a lane's servers and Toxiproxy run: in local processes, or in containers.

Clients and the docker SDK are slow to import, so each is imported where it is first needed.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Protocol

from crashsweep.model.errors import CannotRun
from crashsweep.model.target import Service
from crashsweep.rig import binaries
from crashsweep.rig.host import Host
from crashsweep.rig.local import LocalHost, LocalPostgresHost
from crashsweep.rig.network import BuiltinNetwork, Network
from crashsweep.rig.server import Server

BackendName = Literal["docker", "local"]
NetworkChoice = Literal["auto", "toxiproxy", "builtin"]


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def server(self, service: Service) -> Server:
        """A server that is not yet started."""
        ...

    def network(self, asked: NetworkChoice) -> Network:
        """A network that is started."""
        ...

    def pids(self) -> list[int]:
        """The main processes of its containers, which are no descendants of this process."""
        ...

    def close(self) -> None:
        """End everything that it made."""
        ...


def choose_backend(asked: Literal["auto", "docker", "local"]) -> BackendName:
    if asked == "docker":
        raise CannotRun("no container engine answers; use --backend local")
    return "local"


def prepare(
    backend: BackendName, services: Sequence[Service], progress: Callable[[str], None]
) -> None:
    """Install what is missing. Called once, before any lane starts."""
    for service in services:
        if service.image:
            progress(f"{service.name} runs as a local process, not as the image {service.image}")
        binaries.provide(service, progress)


def open_backend(
    name: BackendName, folder: Path, env: Mapping[str, str], marker: Mapping[str, str]
) -> Backend:
    """`env` is the clock's, for the stores only. `marker` goes on every process and container."""
    return LocalBackend(folder, env, marker)


def remove_containers(run: str) -> None:
    """Remove what a run that was killed left in the engine, if there is one."""


class LocalBackend:
    name = "local"

    def __init__(self, folder: Path, env: Mapping[str, str], marker: Mapping[str, str]) -> None:
        self._folder = folder.absolute()
        self._env = env
        self._marker = marker
        self._made = ExitStack()

    def server(self, service: Service) -> Server:
        server: Server
        if service.name == "postgres":
            from crashsweep.rig.postgres import Postgres

            server = Postgres(service, self._host(service))
        else:
            from crashsweep.rig.redis import Redis

            server = Redis(service, self._host(service))
        self._made.callback(server.stop)
        return server

    def network(self, asked: NetworkChoice) -> Network:
        if asked == "builtin":
            return BuiltinNetwork()
        if binary := binaries.find_toxiproxy():
            from crashsweep.rig.toxiproxy import QUIET, LoopbackDaemon, ToxiproxyNetwork

            host = LocalHost([str(binary)], self._folder, {**QUIET, **self._marker})
            network = ToxiproxyNetwork(LoopbackDaemon(host, self._folder))
            self._made.callback(network.stop)
            return network
        try:
            return self._network_without_binary()
        except CannotRun:
            if asked == "toxiproxy":
                raise
            return BuiltinNetwork()

    def pids(self) -> list[int]:
        return []

    def close(self) -> None:
        self._made.close()

    def _host(self, service: Service) -> Host:
        binary = binaries.provide(service, lambda _: None)
        if service.name == "postgres":
            return LocalPostgresHost(binary, self._folder, self._env, self._marker)
        return LocalHost([str(binary.path)], self._folder, {**self._env, **self._marker})

    def _network_without_binary(self) -> Network:
        raise CannotRun(f"Toxiproxy was not found. {binaries.how_to_get_toxiproxy()}")
