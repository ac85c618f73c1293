"""Where a lane's servers and Toxiproxy run: in local processes, or in containers.

Clients and the docker SDK are slow to import, so each is imported where it is first needed.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Literal, Protocol

from crashsweep.hosting import binaries
from crashsweep.hosting.docker import images
from crashsweep.hosting.docker.daemon import find_engine
from crashsweep.hosting.host import QUIET_TOXIPROXY, Host
from crashsweep.hosting.local import LocalHost, LocalPostgresHost
from crashsweep.model.errors import CannotRun, RigFailure
from crashsweep.model.target import Service
from crashsweep.relay.network import BuiltinNetwork, Network
from crashsweep.stores.base import Server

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
    if asked == "local":
        return "local"
    try:
        find_engine().close()
    except CannotRun:
        if asked == "docker":
            raise
        return "local"
    return "docker"


def prepare(
    backend: BackendName,
    services: Sequence[Service],
    progress: Callable[[str], None],
    network: NetworkChoice = "auto",
) -> None:
    """Install or pull what is missing. Called once, before any lane starts."""
    if backend == "docker":
        with closing(find_engine()) as engine:
            engine.remove_abandoned()
            images.provide(engine, services, progress, toxiproxy=network != "builtin")
        return
    for service in services:
        if service.image:
            progress(f"{service.name} runs as a local process, not as the image {service.image}")
        binaries.provide(service, progress)


def open_backend(
    name: BackendName,
    folder: Path,
    env: Mapping[str, str],
    marker: Mapping[str, str],
    watch: Callable[[int], None] | None = None,
) -> Backend:
    """`env` is the clock's, for the stores only. `marker` goes on every process and container.

    `watch` is told of each container's main process as it starts. Until the clock knows of it, a
    server that sleeps while it starts is woken only by a time-out of real seconds.
    """
    if name == "local":
        return LocalBackend(folder, env, marker)
    from crashsweep.hosting.docker.backend import ContainerBackend

    return ContainerBackend(find_engine(), folder, env, marker, watch)


def remove_containers(run: str) -> None:
    """Remove the containers of the run that had this folder, if their engine still answers."""
    with suppress(CannotRun, RigFailure), closing(find_engine()) as engine:
        engine.remove_run(run)


class LocalBackend:
    def __init__(self, folder: Path, env: Mapping[str, str], marker: Mapping[str, str]) -> None:
        self._folder = folder.absolute()
        self._env = env
        self._marker = marker
        self._made = ExitStack()

    @property
    def name(self) -> str:
        return "local"

    def server(self, service: Service) -> Server:
        server: Server
        if service.name == "postgres":
            from crashsweep.stores.postgres.server import Postgres

            server = Postgres(service, self._host(service))
        else:
            from crashsweep.stores.redis.server import Redis

            server = Redis(service, self._host(service), rewinds=bool(self._env))
        self._made.callback(server.stop)
        return server

    def network(self, asked: NetworkChoice) -> Network:
        if asked != "builtin" and (host := self._toxiproxy_host()):
            from crashsweep.relay.toxiproxy import Daemon, ToxiproxyNetwork

            network = ToxiproxyNetwork(Daemon(host, self._folder))
            self._made.callback(network.stop)
            return network
        if asked == "toxiproxy":
            raise CannotRun(f"Toxiproxy was not found. {binaries.how_to_get_toxiproxy()}")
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

    def _toxiproxy_host(self) -> Host | None:
        if binary := binaries.find_toxiproxy():
            return LocalHost([str(binary)], self._folder, {**QUIET_TOXIPROXY, **self._marker})
        return None
