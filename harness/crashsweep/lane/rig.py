"""Everything that one lane owns: servers, the network, the provider and the clock."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crashsweep.clock.clock import Clock, RealClock, VirtualClock
from crashsweep.clock.virtual.idle import IdleDetector, unavailable
from crashsweep.hosting.backend import open_backend
from crashsweep.model.errors import CannotRun, RigFailure
from crashsweep.model.target import Target, fill
from crashsweep.provider.ledger import Ledger, routes_of
from crashsweep.provider.server import ProviderServer
from crashsweep.provider.tunnel import Authority, hosts_of
from crashsweep.relay.connection import Watcher
from crashsweep.relay.relay import Relay
from crashsweep.stores.base import Server, Stored
from crashsweep.system import processes as system
from crashsweep.system.loop import Loop
from crashsweep.system.workspace import USED_CONTAINERS, Workspace
from crashsweep.workers.environment import addresses, base_environment

HOUR, DAY, WEEK = 3600, 86_400, 604_800
# Tuesday, 09:00:07 UTC. Unix time began on a Thursday.
START = 5 * DAY + 9 * HOUR + 7.0


class NeedsRealClock(CannotRun):
    """Something does not see virtual time. The message says what."""


@dataclass(frozen=True)
class RigConfig:
    clock: Literal["virtual", "real"]
    backend: Literal["docker", "local"]
    network: Literal["auto", "toxiproxy", "builtin"]
    # Every timer fires on time.
    exact: bool = False


@dataclass(frozen=True)
class SetupSnapshot:
    """What `setup` left, for other lanes to start from."""

    folder: Path
    # The Unix time at which every run begins, on the virtual clock.
    epoch: float


class Rig:
    def __init__(
        self, target: Target, config: RigConfig, workspace: Workspace, seed: SetupSnapshot | None
    ) -> None:
        self.target, self._workspace, self.exact = target, workspace, config.exact
        self.loop = Loop()
        self._gate = None if unavailable() else IdleDetector()
        self.clock: Clock = RealClock(self.loop, self._gate)
        if config.clock == "virtual":
            if self._gate is None:
                raise NeedsRealClock(unavailable())
            self.clock = VirtualClock(self.loop, self._gate, workspace.folder)
        # The same time of the week in every sweep, so that scheduled tasks fall the same way.
        weeks = math.ceil((time.time() + DAY - START) / WEEK)
        self.epoch = seed.epoch if seed else weeks * WEEK + START
        # What each store holds after `setup`, read when that is first restored.
        self.start: dict[str, dict[str, Stored]] = {}
        self.clock.reset(self.epoch)
        self._began = self.clock.now()

        self.ledger = Ledger(target, self.elapsed, self.clock.wall)
        self.provider = ProviderServer(self.ledger, target, self.clock.later)
        hosts = hosts_of(target)
        self.authority = Authority(hosts, workspace.folder) if hosts else None
        self._mail = any(route.name == "SMTP" for route in routes_of(target))

        if config.backend == "docker":
            (workspace.folder / USED_CONTAINERS).touch()
        self._backend = open_backend(
            config.backend,
            workspace.folder,
            self.clock.env("server"),
            workspace.marker,
            self._gate.watch if self._gate else None,
        )
        self.servers: dict[str, Server] = {s.name: self._backend.server(s) for s in target.services}
        with self.clock.flowing():
            for name, server in self.servers.items():
                server.start(seed.folder / name if seed else None)
        self.network = self._backend.network(config.network)
        self.watch_servers()
        self._prove_servers()

    def elapsed(self) -> float:
        """Seconds since the run began."""
        return self.clock.now() - self._began

    def begin(
        self, snapshot: str | None, wall: float, refuse: Mapping[str, int], at: float
    ) -> None:
        """Put the stores, the provider and the clock as they were `at` seconds into a run."""
        self.clock.reset(wall)
        with self.clock.flowing():
            for server in self.servers.values() if snapshot else ():
                server.restore(snapshot or "")
            if snapshot and not self.start:
                self.start = {name: server.contents({}) for name, server in self.servers.items()}
            self.provider.reset()
        self.clock.reset(wall)
        self.watch_servers()
        self.ledger.reset(refuse)
        if self.authority:
            self.authority.refused.clear()
            self.authority.distrusted.clear()
        self._began = self.clock.now() - at

    def snapshot(self, name: str) -> None:
        with self.clock.flowing():
            for server in self.servers.values():
                server.snapshot(name)

    def export(self, folder: Path) -> SetupSnapshot:
        with self.clock.flowing():
            for name, server in self.servers.items():
                server.export(folder / name)
        return SetupSnapshot(folder, self.epoch)

    def relay(self, watcher: Watcher) -> Relay:
        upstreams = {name: server.upstream for name, server in self.servers.items()}
        upstreams["provider"] = self.provider.http_address
        if self._mail:
            upstreams["mail"] = self.provider.smtp_address
        return Relay(self.loop, self.network, upstreams, watcher, self.authority)

    def surroundings(
        self, ports: Mapping[str, int], own: Mapping[str, str], names: Mapping[str, str]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The environment of a process with those ports, and the names that its command may use."""
        found = addresses(ports, self.servers)
        env = base_environment(found)
        found = {**names, **found}
        env |= {name: fill(value, found) for name, value in own.items()}
        if self.authority:
            env |= self.authority.env(found["provider_url"], env)
        return {**env, **self.clock.env("worker"), **self._workspace.marker}, found

    def watch_servers(self) -> None:
        """Containers are not our descendants, so the gate must be told of them."""
        for pid in self._backend.pids() if self._gate else ():
            assert self._gate
            self._gate.watch(pid)

    def check(self) -> None:
        for name, server in self.servers.items():
            if not server.alive():
                raise RigFailure(f"{name} stopped by itself")
        if not self.network.alive():
            raise RigFailure("Toxiproxy stopped by itself")

    def reap(self) -> None:
        """Collect the orphans that were adopted and have died."""
        ours = {server.pid for server in self.servers.values()}
        for pid in system.children(os.getpid()):
            if pid not in ours and not system.living(pid):
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)

    def _prove_servers(self) -> None:
        if self.clock.name == "real":
            return
        # Far enough from the real time that agreement cannot be chance.
        self.clock.reset(self.epoch - 2 * HOUR)
        for name, server in self.servers.items():
            with self.clock.flowing():
                seen = server.now()
            if server.pid is None or abs(seen - self.clock.wall()) > 60:
                raise NeedsRealClock(f"{name} does not see virtual time")
        self.clock.reset(self.epoch)
