"""Loopback ports, and where a process has connected to."""

import os
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
Address = tuple[str, int]


class Port:
    """A free loopback port.

    On Linux it stays bound, without listening. The kernel then gives it to nobody else, even while
    its server is down, yet a server that sets SO_REUSEADDR can listen on it.
    """

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.bind((LOOPBACK, 0))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.number: int = self._socket.getsockname()[1]
        if sys.platform != "linux":
            self.release()

    def release(self) -> None:
        self._socket.close()


def acknowledge_now(sock: socket.socket) -> None:
    """A delayed ACK stalls a client on a kernel timer, which looks like sleep to the clock."""
    if sys.platform == "linux":
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def has_at_most(pids: Iterable[int], count: int) -> bool:
    """Whether those processes surely have no more TCP sockets. `peers` costs 100 times as much."""
    if sys.platform != "linux":
        return False
    try:
        files = [file for pid in pids for file in Path(f"/proc/{pid}/fd").iterdir()]
        held = {name: file for file in files if (name := file.readlink().name)[:7] == "socket:"}
        kinds = [os.getxattr(file, "system.sockprotoname") for file in held.values()]
    except OSError:
        return False
    return sum(b"TCP" in kind for kind in kinds) <= count


def peers(pids: Iterable[int]) -> set[Address]:
    """The addresses that those processes have TCP connections to, other than their own ports."""
    links = []
    for pid in pids:
        with suppress(OSError, psutil.Error):
            links += psutil.Process(pid).net_connections("tcp")
    own = {link.laddr.port for link in links if link.laddr}
    served = {link.laddr.port for link in links if link.laddr and not link.raddr}
    return {
        (link.raddr.ip.removeprefix("::ffff:"), link.raddr.port)
        for link in links
        if link.laddr and link.raddr
        if link.raddr.port not in own and link.laddr.port not in served
    }
