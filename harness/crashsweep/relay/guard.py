"""The kernel's hold on where a process sends: to the relay, to this machine, or nowhere."""

import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from crashsweep.relay.resolver import Resolver
from crashsweep.system import intercept
from crashsweep.system.intercept import CONNECT, SENDMMSG, SENDMSG, SENDTO, Numbers
from crashsweep.system.sockets import LOOPBACK, Address

ANY = "0.0.0.0"
# An address, a port and a relay's port. Zero is any port, or no relay.
Way = tuple[str, int, int]
_DNS, _MESSAGE_SIZE, _MOST_MESSAGES = 53, 64, 1024
# These look names up for their callers.
_DAEMONS = (b"/nscd/socket", b"/io.systemd.Resolve")


@dataclass(frozen=True)
class Guard:
    ways: Sequence[Way]
    resolver: Resolver
    refuse: Callable[[str, int], None]
    calls: ClassVar[tuple[Numbers, ...]] = (CONNECT, SENDTO, SENDMSG, SENDMMSG)

    def see(self, pid: int, call: Numbers, arguments: list[int]) -> int:
        fd, at, count = arguments[0] % 2**32, arguments[1], arguments[2] % 2**32
        places = [(arguments[4], arguments[5] % 2**32) if call == SENDTO else (at, count)]
        if call in (SENDMSG, SENDMMSG):
            heads = range(min(count, _MOST_MESSAGES) if call == SENDMMSG else 1)
            places = [
                struct.unpack("QI", intercept.read(pid, at + n * _MESSAGE_SIZE, 12)) for n in heads
            ]
        errors = (self._steer(pid, fd, *place) for place in places if all(place))
        return next(filter(None, errors), 0)

    def _steer(self, pid: int, fd: int, at: int, size: int) -> int:
        given = intercept.read(pid, at, min(size, 128)).ljust(28, b"\0")
        [family], [port] = struct.unpack_from("H", given), struct.unpack_from(">H", given, 2)
        if family == socket.AF_UNIX:
            return errno.ENOENT if given[2:].partition(b"\0")[0].endswith(_DAEMONS) else 0
        if family not in (socket.AF_INET, socket.AF_INET6):
            return 0
        six = ipaddress.IPv6Address(given[8:24])
        ip = (
            ipaddress.IPv4Address(given[4:8])
            if family == socket.AF_INET
            else six.ipv4_mapped or six
        )
        host = LOOPBACK if ip.is_loopback or ip.is_unspecified else str(ip)
        stream = b"TCP" in os.getxattr(f"/proc/{pid}/fd/{fd}", "system.sockprotoname")
        if not (to := self._destination(host, port, stream=stream)):
            self.refuse(host, port)
            return errno.ECONNREFUSED
        if to != (host, port):
            mapped = b"" if family == socket.AF_INET else bytes(14) + b"\xff\xff"
            intercept.write(
                pid, at + 2, struct.pack(">H", to[1]) + mapped + socket.inet_aton(to[0])
            )
        return 0

    def _destination(self, host: str, port: int, *, stream: bool) -> Address | None:
        name = self.resolver.name_of(host)
        for address, wanted, relay in self.ways:
            if address in (ANY, host) and wanted in (0, port) and (stream or not relay):
                return (LOOPBACK, relay) if relay else (_true_address(name, host), port)
        if port == _DNS:
            return None if stream else (LOOPBACK, self.resolver.port)
        if host == LOOPBACK or _is_own(host):
            return host, port
        return None if stream else (LOOPBACK, self.resolver.nowhere)


def _true_address(name: str | None, host: str) -> str:
    """For a port under `direct`."""
    return socket.gethostbyname(name) if name else host


def _is_own(host: str) -> bool:
    ip = ipaddress.ip_address(host)
    family = socket.AF_INET if ip.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        # A broadcast address can be bound too, but not then connected to.
        probe.bind((host, 0))
        probe.connect((host, 9))
        return not ip.is_multicast and bool(probe.getsockname()[0] == host)
    return False
