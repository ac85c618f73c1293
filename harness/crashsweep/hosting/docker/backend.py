"""The backend whose servers are containers."""

from collections.abc import Callable, Mapping
from pathlib import Path

from crashsweep.hosting.backend import LocalBackend
from crashsweep.hosting.docker import images, programs
from crashsweep.hosting.docker.daemon import Engine
from crashsweep.hosting.docker.host import ContainerHost, Site
from crashsweep.hosting.host import QUIET_TOXIPROXY, Host
from crashsweep.lane.rig import NeedsRealClock
from crashsweep.model.target import Service


class ContainerBackend(LocalBackend):
    """Only the hosts differ from the local backend's."""

    def __init__(
        self,
        engine: Engine,
        folder: Path,
        env: Mapping[str, str],
        marker: Mapping[str, str],
        watch: Callable[[int], None] | None = None,
    ) -> None:
        super().__init__(folder, env, marker)
        self._site = Site(engine, self._folder, watch)
        self._hosts: list[Host] = []
        self._made.callback(engine.close)
        if env and engine.apart:
            self.close()
            raise NeedsRealClock(
                f"{engine.apart}, so the virtual clock cannot reach its containers; "
                "--backend local has it"
            )

    @property
    def name(self) -> str:
        return "docker"

    def pids(self) -> list[int]:
        return [host.pid for host in self._hosts if host.pid]

    def _host(self, service: Service) -> Host:
        return self._container(images.of(service), programs.STORES[service.name], self._env)

    def _toxiproxy_host(self) -> Host | None:
        # It opens a port for each connection and calls the provider, so it needs our loopback.
        engine, image = self._site.engine, images.toxiproxy_image()
        if engine.apart or not images.present(engine, image):
            return super()._toxiproxy_host()
        return self._container(image, programs.TOXIPROXY, QUIET_TOXIPROXY)

    def _container(self, image: str, program: programs.Program, env: Mapping[str, str]) -> Host:
        host = ContainerHost(self._site, image, program, {**env, **self._marker})
        self._hosts.append(host)
        return host
