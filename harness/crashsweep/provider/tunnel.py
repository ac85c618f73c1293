"""HTTPS to a vendor's host, ended here: a throwaway CA, and the proxy's side of CONNECT.

This module opens no socket, so nothing can be forwarded to a real host.
"""

import os
import shutil
import ssl
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from crashsweep.provider.message import LOOPBACK, host_name

PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")
CA_VARIABLES = (
    "SSL_CERT_FILE",  # httpx, urllib, Go
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)
MAX_CONNECT = 64 * 2**10

_CONNECT = b"CONNECT "
_TLS_HANDSHAKE = 0x16


class Authority:
    """Vouches for the declared hosts. Its files go in `folder`; its private key stays in memory."""

    def __init__(self, hosts: Collection[str], folder: Path) -> None:
        self.hosts = frozenset(name for host in hosts if (name := host_name(host)))
        self.refused: list[str] = []
        self.distrusted: list[str] = []
        self.disclosure: str | None = None
        self._certificate = folder.absolute() / "ca.pem"
        self._site = folder.absolute() / "site"
        if not self.hosts:
            return

        import trustme

        authority = trustme.CA(organization_name="crashsweep")
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*sorted(self.hosts)).configure_cert(self.context)
        self.context.set_alpn_protocols(["http/1.1"])
        # A ticket that the client never reads turns its close into a reset.
        self.context.num_tickets = 0
        folder.mkdir(parents=True, exist_ok=True)
        self._certificate.write_bytes(authority.cert_pem.bytes())

        if any("stripe" in host.split(".") for host in self.hosts):
            self._site.mkdir(exist_ok=True)
            shutil.copy(Path(__file__).with_name("injected.py"), self._site / "sitecustomize.py")
            self.disclosure = (
                "Python processes ran with an injected sitecustomize, which makes stripe-python "
                "trust this run's CA and then runs your own sitecustomize, if you have one."
            )

    def admit(self, host: str) -> bool:
        """A host that is not declared is refused, and remembered."""
        if host not in (*self.hosts, *self.refused):
            self.refused.append(host)
        return host in self.hosts

    def distrusted_by(self, host: str) -> None:
        if host not in self.distrusted:
            self.distrusted.append(host)

    def reset(self) -> None:
        self.refused.clear()
        self.distrusted.clear()

    def env(self, proxy_url: str, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables to lay over `inherited`."""
        env = dict.fromkeys(PROXY_VARIABLES, proxy_url) | {"NO_PROXY": ",".join(LOOPBACK)}
        # Clients differ on which spelling wins, so an inherited one must not survive in either.
        env |= {name.lower(): value for name, value in env.items()}
        env["NODE_USE_ENV_PROXY"] = "1"
        if self.hosts:
            env |= dict.fromkeys(CA_VARIABLES, str(self._certificate))
        if self.disclosure:
            paths = (str(self._site), inherited.get("PYTHONPATH"))
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return env

    def tunnel(self) -> "Tunnel":
        return Tunnel(self)


class Tunnel:
    """One client's connection. Unless it starts with CONNECT, its bytes pass through unchanged.

    Once `closed` is set, send what `receive` returned and close the connection.
    """

    def __init__(self, authority: Authority) -> None:
        self.host: str | None = None
        self.closed = False
        self._authority = authority
        self._stage: Literal["opening", "connected", "plain", "handshake", "secure"] = "opening"
        self._buffer = b""

    def receive(self, data: bytes) -> tuple[bytes, bytes]:
        """Returns plain HTTP for the provider, and bytes to send straight back to the client."""
        plain = answer = b""
        if self._stage == "opening" and not self.closed:
            data, answer = self._open(data)
        if self.closed or not data:
            return plain, answer
        if self._stage == "connected":
            # Node asks for a tunnel for http:// as well.
            self._stage = self._start_tls() if data[0] == _TLS_HANDSHAKE else "plain"
        if self._stage == "plain":
            return data, answer
        plain = self._decrypt(data)
        return plain, answer + self._outgoing.read()

    def send(self, plain: bytes) -> bytes:
        """The provider's bytes, as the client must get them."""
        if self._stage != "secure":
            return plain
        # The client may already have ended the session.
        with suppress(ssl.SSLError):
            self._tls.write(plain)
        return self._outgoing.read()

    def _open(self, data: bytes) -> tuple[bytes, bytes]:
        """Returns what follows the CONNECT request, and the answer to it."""
        self._buffer += data
        if not _CONNECT.startswith(self._buffer[: len(_CONNECT)]):
            self._stage = "plain"
            data, self._buffer = self._buffer, b""
            return data, b""
        head, complete, rest = self._buffer.partition(b"\r\n\r\n")
        if len(head) > MAX_CONNECT:
            return b"", self._refuse("431 Request Header Fields Too Large")
        if not complete:
            return b"", b""

        authority = head.splitlines()[0].split(b" ")[1].decode("ascii", "backslashreplace")
        self.host = host_name(authority) or authority
        if not self._authority.admit(self.host):
            return b"", self._refuse("403 Host not declared in the crashsweep target")
        self._stage, self._buffer = "connected", b""
        return rest, b"HTTP/1.1 200 Connection established\r\n\r\n"

    def _refuse(self, status: str) -> bytes:
        self.closed = True
        return f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()

    def _start_tls(self) -> Literal["handshake"]:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = self._authority.context.wrap_bio(self._incoming, self._outgoing, True)
        return "handshake"

    def _decrypt(self, data: bytes) -> bytes:
        self._incoming.write(data)
        plain = bytearray()
        try:
            if self._stage == "handshake":
                self._tls.do_handshake()
                self._stage = "secure"
            while chunk := self._tls.read(2**16):
                plain += chunk
            # The client has said goodbye, and asyncio's waits to hear it back.
            self._tls.unwrap()
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            pass
        except ssl.SSLError:
            self.closed = True
            if self._stage == "handshake" and self.host:
                self._authority.distrusted_by(self.host)
        return bytes(plain)
