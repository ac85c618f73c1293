"""Stands in for every name server, and takes the datagrams that must go nowhere."""

import ipaddress
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from crashsweep.system.loop import READ, Loop
from crashsweep.system.sockets import LOOPBACK

# A guard against SSRF takes these for public, yet the Internet has no route to them. The shim
# numbers the declared names in the same way, and others from there on.
_DECLARED, _OTHERS = ipaddress.IPv4Address("25.255.0.1"), ipaddress.IPv4Address("25.255.128.1")
_HEAD = struct.Struct(">6H")
_ANSWER, _NO_SUCH_NAME, _A = 0x8580, 3, b"\0\1\0\1"


class Resolver:
    def __init__(self, loop: Loop, declared: Sequence[str]) -> None:
        self.declared = {name: str(_DECLARED + at) for at, name in enumerate(declared)}
        self._addresses = dict(self.declared)
        self._server, self._sink = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        for each in (self._server, self._sink):
            each.bind((LOOPBACK, 0))
            each.setblocking(False)
        self.port: int = self._server.getsockname()[1]
        self.nowhere: int = self._sink.getsockname()[1]
        loop.watch(self._server.fileno(), READ, self._ready)

    def name_of(self, address: str) -> str | None:
        return next((name for name, its in [*self._addresses.items()] if its == address), None)

    def _ready(self, _events: int) -> None:
        with suppress(OSError, IndexError, struct.error):
            query, asker = self._server.recvfrom(512)
            self._server.sendto(self._answer(query), asker)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], _HEAD.size
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode(errors="replace").lower())
            at += 1 + length
        name, question = ".".join(labels), query[_HEAD.size : at + 5]
        name = next((glob for glob in self.declared if fnmatchcase(name, glob)), name)
        flags, records = _ANSWER, []
        # A client tries its search domains first.
        if name not in self.declared and name.startswith(tuple(f"{n}." for n in self.declared)):
            flags |= _NO_SUCH_NAME
        elif question.endswith(_A):
            address = self._addresses.setdefault(name, str(_OTHERS + len(self._addresses)))
            records = [b"\xc0\x0c" + _A + struct.pack(">IH", 60, 4) + socket.inet_aton(address)]
        head = _HEAD.pack(_HEAD.unpack_from(query)[0], flags, 1, len(records), 0, 0)
        return b"".join([head, question, *records])
