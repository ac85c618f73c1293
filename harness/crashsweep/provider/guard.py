"""Keeps this process's Python sockets on this machine, and remembers what it refused."""

import errno
import functools
import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

# How many arguments each has when its last is an address. Their audit events come too late: by
# then a name in the address has been looked up.
_METHODS = {"connect": 1, "connect_ex": 1, "sendto": 2, "sendmsg": 4}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_PROXY_PORTS = {"http": 80, "https": 443}
_SOCKS_PORT = 1080

_guards: list["Guard"] = []


class Guard:
    def __init__(self, direct: Callable[[], set[int]]) -> None:
        self._direct = direct
        self._refused: list[str] = []

    @contextmanager
    def mounted(self) -> Iterator[None]:
        _hear_lookups()
        with ExitStack() as stack:
            for name in _METHODS:
                stack.enter_context(mock.patch.object(socket.socket, name, self._guarded(name)))
            _guards.append(self)
            stack.callback(_guards.remove, self)
            yield

    def take(self) -> list[str]:
        """What was refused since the last call."""
        taken = [self._refused.pop(0) for _ in range(len(self._refused))]
        return list(dict.fromkeys(taken))

    def look_up(self, host: str, port: object = None) -> None:
        if _is_here(host):
            return
        number = int(_text(port)) if _text(port).isdecimal() else 0
        # With no port to go by, it may be for a direct one. The connection is still checked.
        if number in self._direct() or (self._direct() and port in (None, 0)):
            return
        what = f"{host}:{_text(port)}" if port else f"a lookup of {host}"
        raise socket.gaierror(socket.EAI_NONAME, self._refuse(what))

    def _guarded(self, name: str) -> Callable[..., Any]:
        real = getattr(socket.socket, name)

        def method(sock: socket.socket, *args: Any) -> Any:
            inet = sock.family in (socket.AF_INET, socket.AF_INET6)
            if inet and len(args) >= _METHODS[name] and (what := self._barred(args[-1])):
                message = self._refuse(what)
                if name == "connect_ex":
                    return errno.ECONNREFUSED
                raise ConnectionRefusedError(errno.ECONNREFUSED, message)
            return real(sock, *args)

        return method

    def _barred(self, address: object) -> str | None:
        if not isinstance(address, tuple) or len(address) < 2 or address[1] in self._direct():
            return None
        host, port = _text(address[0]), address[1]
        where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if not _is_here(host):
            return where
        proxy = _local_proxies().get(port)
        return proxy and f"{where}, the proxy in {proxy}"

    def _refuse(self, what: str) -> str:
        self._refused.append(
            f"the provider refused {what}: it answers only httpx and httpx2. Use a full sweep for "
            "another client, or provider.direct(PORT) for a port that may be reached"
        )
        return self._refused[-1]


@functools.cache
def _hear_lookups() -> None:
    """A hook also hears a function that was imported by name. It cannot be removed."""

    def hear(event: str, args: tuple[Any, ...]) -> None:
        if not _guards:
            return
        if event in ("socket.getaddrinfo", "socket.gethostbyname"):
            if _number(_text(args[0])) is None:
                _guards[-1].look_up(_text(args[0]), *args[1:2])
        elif event == "socket.gethostbyaddr":
            _guards[-1].look_up(_text(args[0]))
        elif event == "socket.getnameinfo":
            _guards[-1].look_up(_text(args[0][0]))

    sys.addaudithook(hear)


def _local_proxies() -> dict[int, str]:
    """The variable that names each, by port."""
    found = {}
    for name in (*_PROXIES, *map(str.upper, _PROXIES)):
        value = os.environ.get(name, "")
        with suppress(ValueError):
            url = urlsplit(value if "://" in value else f"http://{value}")
            if url.hostname and _is_here(url.hostname):
                found[url.port or _PROXY_PORTS.get(url.scheme, _SOCKS_PORT)] = name
    return found


def _is_here(host: str) -> bool:
    if (number := _number(host)) is not None:
        return number.is_loopback or number.is_unspecified
    name = host.lower().rstrip(".")
    # Mail and logging libraries look up the machine's own name.
    return name in ("", "localhost", socket.gethostname().lower()) or name.endswith(".localhost")


def _number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
