"""Everything that one lane owns: servers, the network, the provider and the clock."""

import math
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from crashsweep.clock.clock import Clock, RealClock, VirtualClock
from crashsweep.clock.virtual import native
from crashsweep.clock.virtual.idle import IdleDetector, unavailable
from crashsweep.hosting.choose import Backend, open_backend
from crashsweep.hosting.rooted import RootedBackend
from crashsweep.hosting.workspace import USED_CONTAINERS, Workspace
from crashsweep.lane.environment import addresses, base_environment
from crashsweep.lane.messages import SandboxConfig, SetupSnapshot
from crashsweep.model.baseline import IdleProfile
from crashsweep.model.errors import CannotRun, HarnessFailure, NeedsRealClock, ServersKeepRealTime
from crashsweep.model.images import APP
from crashsweep.model.target import Target, fill
from crashsweep.provider.authority import PROXY_VARIABLES, Authority
from crashsweep.provider.ledger import Ledger, stripe_of
from crashsweep.provider.routes import hosts_of, known_hosts, resolve, routes_of
from crashsweep.provider.server import ProviderServer
from crashsweep.provider.stripe import events as stripe
from crashsweep.relay.callers import Callers
from crashsweep.relay.confinement import Confinement
from crashsweep.relay.connection import Watcher
from crashsweep.relay.relay import Relay
from crashsweep.relay.toxiproxy import open_network
from crashsweep.stores.base import Stored
from crashsweep.stores.registry import keep_secrets_of, server_on
from crashsweep.system import processes
from crashsweep.system.loop import Loop
from crashsweep.system.sockets import Port
from crashsweep.wire.http import HTTP
from crashsweep.wire.smtp import SMTP
from crashsweep.workers.image import ImageLauncher
from crashsweep.workers.launcher import Launcher
from crashsweep.workers.local import LocalLauncher
from crashsweep.workers.warm import WarmLauncher

HOUR, DAY, WEEK = 3600, 86_400, 604_800
# Tuesday, 09:00:07 UTC. Unix time began on a Thursday.
START = 5 * DAY + 9 * HOUR + 7.0


class Sandbox:
    def __init__(
        self,
        target: Target,
        config: SandboxConfig,
        workspace: Workspace,
        setup: SetupSnapshot | None,
    ) -> None:
        self.target, self.config, self._workspace = target, config, workspace
        self.real = config.clock == "real"
        # Steps may make timers late.
        self.fast = not (self.real or config.exact)
        self.stores_down = 0
        self.loop = Loop()
        self.warm = None if self.real else WarmLauncher(self.loop, workspace.folder)
        self.launcher: Launcher = self.warm or LocalLauncher(self.loop)
        self.image: ImageLauncher | None = None
        if target.image and config.images:
            self.launcher = self.image = ImageLauncher(
                self.launcher, target.image, config.images.held[APP]
            )
            # The app's processes inherit what the image sets, and may not be root's.
            os.environ.clear()
            os.environ.update({"HOME": self.image.account.home, **config.images.held[APP].env})
        self._ports: dict[tuple[str, str], Port] = {}
        self._idle = None if unavailable() else IdleDetector()
        self.clock: Clock = RealClock(self.loop, self._idle)
        if not self.real:
            if self._idle is None:
                raise NeedsRealClock(unavailable())
            self.clock = VirtualClock(self.loop, self._idle, workspace.folder)
        # The same time of the week in every sweep, so that scheduled tasks fall the same way.
        weeks = math.ceil((time.time() + DAY - START) / WEEK)
        self.epoch = setup.epoch if setup else weeks * WEEK + START
        # What each store holds after `setup`, read when that is first restored.
        self.start: dict[str, dict[str, Stored]] = {}
        self.clock.reset(self.epoch)
        self._began = self.clock.now()

        self.ledger = Ledger(target, self.elapsed, self.clock.wall)
        self.provider = ProviderServer(self.ledger, target, self.clock.later)
        routes = routes_of(target)
        self._mail = any(route.name == "SMTP" for route in routes)
        # By store and topic, the routes whose effects are records.
        self.stored_effects = {(route.store, route.path): route for route in routes if route.store}
        self.webhooks = [replace(h, after=resolve(h.after, routes).name) for h in target.webhooks]
        shim = self.clock.shim
        if self._idle and not shim:
            shim = Path(shutil.copy(native.SHIM, workspace.folder / "confined.so"))
        self.confinement = Confinement(target, workspace.folder, self.loop, shim)
        self.callers = Callers(workspace.folder, target.folder)
        keep_secrets_of(target, os.environ)
        self._web_ports: list[Port] = []
        # For the app's own files. Each run finds it empty.
        self.scratch = workspace.folder / "scratch"
        self._empty_scratch()

        self._backend = self._open_backend()
        self.servers = {each.name: server_on(self._backend, each) for each in target.services}
        with self.clock.flowing():
            for name, server in self.servers.items():
                server.start(setup.folder / name if setup else None)
            self._dialects = {name: server.dialect() for name, server in self.servers.items()}
        self.authority = Authority(
            hosts_of(target),
            workspace.folder,
            known=known_hosts(target),
            beside_others=bool(target.direct),
            injecting=not shim,
        )
        self.network = open_network(self._backend, config.network)
        self._watch_servers()
        self._prove_servers()

    def elapsed(self) -> float:
        """Seconds since the run began."""
        return self.clock.now() - self._began

    def begin(
        self, snapshot: str | None, refuse: Mapping[str, int], *, at: float = 0, later: float = 0
    ) -> None:
        """Put the stores, the provider and the clock as they were `at` seconds into a run."""
        wall, self.stores_down = self.epoch + later + at, 0
        self.clock.reset(wall)
        with self.clock.flowing():
            for server in self.servers.values() if snapshot else ():
                server.restore(snapshot or "")
            if snapshot and not self.start:
                self.start = {name: server.contents({}) for name, server in self.servers.items()}
            self.provider.reset()
        self.clock.reset(wall)
        self._watch_servers()
        self.ledger.reset(refuse)
        self.authority.reset()
        self.confinement.reset()
        self.callers.reset()
        if snapshot and any(self.scratch.iterdir()):
            self._empty_scratch()
        self._began = self.clock.now() - at

    def assume(self, profile: IdleProfile) -> None:
        """For the runs to come."""
        for name, server in self.servers.items():
            server.assume(profile.late_readers.get(name, frozenset()))

    def start_runs_from_now(self) -> None:
        """What `setup` has stored must lie in every run's past."""
        self.epoch = math.ceil(self.clock.wall() / 10) * 10 + 7

    def crash(self, store: str, keep_data: bool) -> None:
        self.stores_down += 1
        with self.clock.flowing():
            self.servers[store].crash(keep_data=keep_data)

    def recover(self, store: str) -> None:
        with self.clock.flowing():
            self.servers[store].recover()
        self._watch_servers()
        self.stores_down -= 1

    def refuse_writes(self, store: str, refuse: bool) -> None:
        with self.clock.flowing():
            self.servers[store].refuse_writes(refuse)

    def deliver_again(self, store: str) -> bool:
        with self.clock.flowing():
            return self.servers[store].deliver_again()

    def rebalance(self) -> list[str]:
        """Gives the stores that had a consumer to take its partitions from."""
        with self.clock.flowing():
            return [name for name, server in self.servers.items() if server.rebalance()]

    def catch_up(self) -> bool:
        """Tend each store that is behind, and tell the ledger of new records that are effects."""
        wall, servers = self.clock.wall(), () if self.stores_down else self.servers.items()
        behind = {name: server for name, server in servers if server.is_behind(wall)}
        for name, server in behind.items():
            with self.clock.flowing():
                records = server.catch_up(wall)
            for place, record in records:
                if route := self.stored_effects.get((name, place)):
                    self.ledger.witness(route, record)
        return bool(behind)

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
        upstreams = {n: (s.host.address, self._dialects[n]) for n, s in self.servers.items()}
        upstreams["provider"] = self.provider.http_address, HTTP
        if self._mail:
            upstreams["mail"] = self.provider.smtp_address, SMTP
        return Relay(
            self.loop, self.network, upstreams, watcher, self.authority, self.clock, self._ports
        )

    def web_port(self, index: int) -> int:
        while len(self._web_ports) <= index:
            self._web_ports.append(Port())
        return self._web_ports[index].number

    def surroundings(
        self, ports: Mapping[str, int], own: Mapping[str, str], names: Mapping[str, str]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The environment of a process with those ports, and the names that its command may use."""
        target = self.target
        found = {**names, "scratch": str(self.scratch), **addresses(ports, target.services)}
        env = base_environment(found, target.env_file, target.services)
        if self.webhooks and stripe_of(target):
            given = next((hook.secret for hook in self.webhooks if hook.secret), None)
            secret = given or target.env_file.get(stripe.SECRET_VARIABLE, stripe.SECRET)
            env[stripe.SECRET_VARIABLE] = found["webhook_secret"] = secret
        env |= {name: fill(value, found) for name, value in own.items()}
        loose = not self.confinement.whole
        # A proxy of the caller's, on this machine, would forward to real hosts.
        inherited = any(env.get(n) or env.get(n.lower()) for n in PROXY_VARIABLES)
        proxied = self.authority.hosts or ((loose or inherited) and not target.direct)
        env |= self.authority.env(found["provider_url"] if proxied else None, env)
        if proxied and not loose:
            # A guard against SSRF would refuse a proxy on loopback.
            env["no_proxy"] = env["NO_PROXY"] = "*"
        env |= self.confinement.env(ports)
        return {**env, **self.clock.env("worker"), **self._workspace.marker}, found

    def _open_backend(self) -> Backend:
        config, folder, marker = self.config, self._workspace.folder, self._workspace.marker
        virtual = None if self.real else self.clock.env("server")
        if config.images:
            return RootedBackend(config.images, folder, marker, virtual)
        if config.backend == "docker":
            (folder / USED_CONTAINERS).touch()
        watch = self._idle.watch if self._idle else None
        return open_backend(config.backend, folder, marker=marker, virtual=virtual, watch=watch)

    def _empty_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)
        # The image's user must be able to write here, and to the socket for warm starts.
        if self.image:
            for path in (self.scratch, *self.scratch.parent.glob("copies")):
                os.chown(path, self.image.account.user, self.image.account.group)

    def _watch_servers(self) -> None:
        """Containers are not our descendants, so the clock must be told of them."""
        for pid in self._backend.pids() if self._idle else ():
            assert self._idle
            self._idle.watch(pid)

    def check(self) -> None:
        """Raise if the run that has just ended cannot be trusted."""
        if not self.stores_down:
            for name, server in self.servers.items():
                if not server.host.alive():
                    raise HarnessFailure(f"{name} stopped by itself")
            if not self.network.alive():
                raise HarnessFailure("Toxiproxy stopped by itself")
        if self.provider.errors:
            raise CannotRun(f"the fake provider failed: {self.provider.errors[0]}")
        self.check_refusals()
        if self.authority.distrusted:
            raise CannotRun(
                f"the client of {self.authority.distrusted[0]} rejected the harness's certificate. "
                "Give it the CA file that SSL_CERT_FILE names."
            )

    def check_refusals(self) -> None:
        if hosts := [*self.ledger.undeclared_hosts, *self.authority.refused]:
            raise CannotRun(
                f"a request for the host {hosts[0]!r} was refused, since no [route] or "
                "[provider] names it. Declare it: nothing is ever forwarded to a real host."
            )
        if refused := self.confinement.refused():
            host, port = refused
            raise CannotRun(
                f"a connection to the host {host!r} was refused, on port {port}: nothing is ever "
                f'forwarded to a real host. For an API, declare a route such as [route."POST '
                f'https://{host}/PATH"]; for mail, [route.SMTP]; for a store, set address = '
                f'"{host}:{port}" under its [service.NAME].'
            )

    def reap(self) -> None:
        """Collect the orphans that were adopted and have died."""
        if self.warm:
            self.warm.tidy()
        ours = {server.host.pid for server in self.servers.values()}
        for pid in processes.children(os.getpid()):
            if pid not in ours and not processes.living(pid):
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)

    def _prove_servers(self) -> None:
        if self.real:
            return
        # Far enough from the real time that agreement cannot be chance.
        self.clock.reset(self.epoch - 2 * HOUR)
        for name, server in self.servers.items():
            with self.clock.flowing():
                seen = server.now()
            if server.host.pid is None or abs(seen - self.clock.wall()) > 60:
                raise ServersKeepRealTime(f"{name} does not see virtual time")
        self.clock.reset(self.epoch)
