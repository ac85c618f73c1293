"""The lane's side of the shim's hold on the network. `shim/network.c` has the other."""

import ipaddress
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from crashsweep.clock.virtual import audit, native
from crashsweep.model.target import Target
from crashsweep.provider.routes import hosts_of
from crashsweep.system.sockets import LOOPBACK

_FIRST_STAND_IN = ipaddress.IPv4Address("25.255.0.1")
_ANY = "0.0.0.0"
_MAIL_PORTS = (25, 465, 587, 2525)


class Confinement:
    def __init__(self, target: Target, folder: Path, shim: Path | None) -> None:
        """`shim` is the clock's copy, if there is a clock."""
        self._target, self._hosts = target, sorted(hosts_of(target))
        self._shim = shim or Path(shutil.copy(native.SHIM, folder / "confined.so"))
        self._refusals, self._callers = folder / "refused", folder / "callers"
        written_in = [service.address[0] for service in target.services if service.address]
        names = [name for name in dict.fromkeys([*written_in, *self._hosts]) if not _number(name)]
        self._stand_ins = {name: str(_FIRST_STAND_IN + at) for at, name in enumerate(names)}
        # For resolvers that read it themselves, such as c-ares.
        self._hosts_file = folder / "hosts"
        with self._hosts_file.open("wb") as file, suppress(OSError):
            file.writelines(f"{ip} {name}\n".encode() for name, ip in self._stand_ins.items())
            file.write(Path("/etc/hosts").read_bytes())
        for path in (self._refusals, self._callers):
            path.touch()
            path.chmod(0o666)
        self._unread = self._callers.open(errors="replace")
        self._last_caller: dict[str, str] = {}

    def env(self, ports: Mapping[str, int]) -> dict[str, str]:
        """For a process that has those relay ports."""
        return {
            "LD_PRELOAD": f"{self._shim} {os.environ.get('LD_PRELOAD', '')}".strip(),
            "CRASHSWEEP_REFUSED": str(self._refusals),
            "CRASHSWEEP_HOSTS": str(self._hosts_file),
            "CRASHSWEEP_NAMES": " ".join(self._stand_ins),
            "CRASHSWEEP_ROUTES": " ".join("{}:{}>{}".format(*way) for way in self._routes(ports)),
        }

    @property
    def tracing(self) -> dict[str, str]:
        """With this as well, it tells of its callers."""
        return {"CRASHSWEEP_CALLERS": str(self._callers)}

    def reset(self) -> None:
        for path in (self._refusals, self._callers):
            path.write_bytes(b"")
        self._unread.seek(0)
        self._last_caller.clear()

    def refused(self) -> tuple[str, str] | None:
        """The first host and port that a process of this run was refused."""
        host, _, port = self._refusals.read_text(errors="replace").partition("\n")[0].partition(" ")
        return (host, port) if port else None

    def escaped(self, pids: Iterable[int]) -> str | None:
        """The name of one of those processes that the shim has no hold on."""
        names = (audit.name_if_unshimmed(pid, self._shim.name, clocks=False) for pid in pids)
        return next(filter(None, names), None)

    def caller(self, port: int) -> str:
        """The file and line that last wrote to the socket with that port, or nothing."""
        self._last_caller.update(line.rstrip("\n").partition(" ")[::2] for line in self._unread)
        place = self._last_caller.get(str(port), "")
        return place.removeprefix(f"{self._target.folder}/").removeprefix("./")

    def _routes(self, ports: Mapping[str, int]) -> Iterator[tuple[str, int, int]]:
        for service in self._target.services:
            if service.address:
                yield self._address(service.address[0]), service.address[1], ports[service.name]
        yield from ((_ANY, port, ports["mail"]) for port in _MAIL_PORTS if "mail" in ports)
        yield from ((self._address(host), 0, ports["provider"]) for host in self._hosts)
        yield from ((_ANY, port, 0) for port in self._target.direct)

    def _address(self, host: str) -> str:
        return _number(host) or self._stand_ins[host]


def _number(host: str) -> str | None:
    """To the shim, all of loopback is one address."""
    with suppress(ValueError):
        address = ipaddress.IPv4Address(LOOPBACK if host == "localhost" else host)
        return LOOPBACK if address.is_loopback else str(address)
    return None
