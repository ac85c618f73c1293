"""The smallest clients for Postgres, Redis and HTTP. Any failure is an `OSError`."""

import _socket  # `socket` takes as long to import as the rest of the start.
import os

DEADLINE = 20


class Link:
    def __init__(self, variable: str) -> None:
        self.url = os.environ[variable]
        self.socket: _socket.socket | None = None
        self.buffer = b""

    def send(self, data: bytes) -> None:
        if not self.socket:
            self.socket = _socket.socket()
            self.socket.settimeout(DEADLINE)
            self.socket.connect(("127.0.0.1", int(self.url.split(":")[-1].split("/")[0])))
            self.greet()
        self.socket.sendall(data)

    def greet(self) -> None:
        pass

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket, self.buffer = None, b""

    def take(self, size: int) -> bytes:
        while len(self.buffer) < size:
            self._fill()
        taken, self.buffer = self.buffer[:size], self.buffer[size:]
        return taken

    def until(self, end: bytes) -> str:
        while end not in self.buffer:
            self._fill()
        taken, _, self.buffer = self.buffer.partition(end)
        return taken.decode()

    def _fill(self) -> None:
        if not (self.socket and (data := self.socket.recv(65536))):
            raise ConnectionError("closed")
        self.buffer += data


class Postgres(Link):
    def greet(self) -> None:
        user, name = self.url.split("/")[2].split("@")[0].split(":")[0], self.url.split("/")[3]
        body = f"\0\3\0\0user\0{user}\0database\0{name.split('?')[0]}\0\0".encode()
        self.send((len(body) + 4).to_bytes(4) + body)
        self._row()

    def ask(self, sql: str) -> list[str]:
        """The last row of the answer, or nothing."""
        self.send(b"Q" + (len(sql) + 5).to_bytes(4) + sql.encode() + b"\0")
        return self._row()

    def _row(self) -> list[str]:
        row: list[str] = []
        while True:
            kind, body = self.take(1), self.take(int.from_bytes(self.take(4)) - 4)
            if kind == b"Z":
                return row
            if kind == b"E" or (kind == b"R" and any(body)):
                raise ConnectionError(body)
            if kind == b"D":
                row, rest = [], body[2:]
                while rest:
                    end = 4 + int.from_bytes(rest[:4])
                    row, rest = [*row, rest[4:end].decode()], rest[end:]


class Redis(Link):
    def ask(self, *words: object) -> list[str]:
        """The answer's values, without the nulls."""
        parts = "".join(f"${len(str(word))}\r\n{word}\r\n" for word in words)
        self.send(f"*{len(words)}\r\n{parts}".encode())
        return self._values()

    def _values(self) -> list[str]:
        line = self.until(b"\r\n")
        kind, rest = line[0], line[1:]
        if kind == "-":
            raise ConnectionError(rest)
        if rest == "-1":
            return []
        if kind == "*":
            return [value for _ in range(int(rest)) for value in self._values()]
        return [self.until(b"\r\n") if kind == "$" else rest]


def post(path: str, body: str, key: str | None) -> bool:
    """Whether the answer was a replay. A 400 says that the key was used, so the call is done."""
    link = Link("PROVIDER_URL")
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    headers += f"\r\nIdempotency-Key: {key}" if key else ""
    try:
        link.send(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head = link.until(b"\r\n\r\n").lower()
        link.take(int(head.partition("content-length:")[2].split()[0]))
    finally:
        link.close()
    if int(head[9:12]) > 400:
        raise ConnectionError(head[9:12])
    return "idempotent-replayed: true" in head
