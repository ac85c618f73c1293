"""The smallest clients for the stores and for HTTP. Any failure is an `OSError`."""

import _socket  # `socket` takes as long to import as the rest of the start.
import os

DEADLINE = 20


class Link:
    def __init__(self, variable: str) -> None:
        self.url = os.environ.get(variable, "")
        self.socket: _socket.socket | None = None
        self.buffer = b""

    def send(self, data: bytes) -> None:
        if not self.socket:
            self.socket = _socket.socket()
            self.socket.settimeout(DEADLINE)
            self.socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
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


class Mysql(Link):
    def greet(self) -> None:
        self._packet()
        # The newer protocol, a database, a plugin, and several statements. There is no password.
        flags = (0xB8209).to_bytes(4, "little")
        self._say(
            flags + bytes(4) + b"\x2d" + bytes(23) + b"app\0\0app\0caching_sha2_password\0", 1
        )
        while self._packet()[0]:
            self._say(b"", 3)

    def ask(self, sql: str) -> list[str]:
        """The last row of the answer, or nothing. Every value is short."""
        self._say(b"\3" + sql.encode(), 0)
        row, status = list[str](), 8
        while status & 8:
            if (packet := self._packet())[0]:
                for _ in range(packet[0] + 1):
                    self._packet()
                while (packet := self._packet())[0] != 0xFE:
                    row = []
                    while packet:
                        end = 1 + packet[0]
                        row, packet = [*row, packet[1:end].decode()], packet[end:]
            status = packet[3]
        return row

    def _say(self, body: bytes, number: int) -> None:
        self.send(len(body).to_bytes(3, "little") + bytes([number]) + body)

    def _packet(self) -> bytes:
        if (body := self.take(int.from_bytes(self.take(4)[:3], "little")))[0] == 0xFF:
            raise ConnectionError(body)
        return body


class Rabbitmq(Link):
    """One channel, one queue, and no heartbeats."""

    QUEUE = b"\0\0\4jobs"
    # That of the message which this connection holds.
    tag = b""

    def greet(self) -> None:
        self.send(b"AMQP\0\0\x09\1")
        self._frame()
        self._call(10, 11, bytes(4) + b"\5PLAIN\0\0\0\x0c\0guest\0guest\5en_US", channel=0)
        self._say(10, 31, b"\0\1\0\2\0\0\0\0", channel=0)
        self._call(10, 40, b"\1/\0\0", channel=0)
        self._call(20, 10, b"\0")
        self._call(85, 10, b"\0")

    def close(self) -> None:
        super().close()
        self.tag = b""

    def declare(self) -> None:
        self._call(50, 10, self.QUEUE + b"\2" + bytes(4))

    def publish(self, job: str) -> None:
        self._say(60, 40, b"\0\0\0\4jobs\0")
        self._write(2, b"\0\x3c\0\0" + len(job).to_bytes(8) + bytes(2))
        self._write(3, job.encode())
        if self._frame()[3] != 80:
            raise ConnectionError("the publish was not confirmed")

    def get(self, *, no_ack: bool) -> str | None:
        if (answer := self._call(60, 70, self.QUEUE + bytes([no_ack])))[3] != 71:
            return None
        self.tag = b"" if no_ack else answer[4:12]
        self._frame()
        return self._frame().decode()

    def ack(self) -> None:
        if tag := self.tag:
            self.tag = b""
            self._say(60, 80, tag + b"\0")

    def _call(self, kind: int, method: int, body: bytes, channel: int = 1) -> bytes:
        self._say(kind, method, body, channel)
        return self._frame()

    def _say(self, kind: int, method: int, body: bytes, channel: int = 1) -> None:
        self._write(1, kind.to_bytes(2) + method.to_bytes(2) + body, channel)

    def _write(self, kind: int, body: bytes, channel: int = 1) -> None:
        self.send(bytes([kind, 0, channel]) + len(body).to_bytes(4) + body + b"\xce")

    def _frame(self) -> bytes:
        head = self.take(7)
        body = self.take(int.from_bytes(head[3:]) + 1)[:-1]
        if head[0] == 1 and body[:4] in (b"\0\x14\0\x28", b"\0\x0a\0\x32"):
            raise ConnectionError(body)
        return body


class Kafka(Link):
    """One partition of one topic, read from the offset that its group has committed."""

    GROUP, JOBS = b"\0\1g", b"\0\0\0\1\0\4jobs\0\0\0\1\0\0\0\0"
    # That of the record which it holds, and of the next.
    past = b""

    def declare(self) -> None:
        self._ask(19, 2, self.JOBS[:10] + b"\0\0\0\1\0\1" + bytes(8) + b"\0\0\x75\x30\0")

    def publish(self, job: str) -> None:
        record = b"\0\0\0\1" + bytes([2 * len(job)]) + job.encode() + b"\0"
        body = bytes(22) + b"\xff" * 14 + b"\0\0\0\1" + bytes([2 * len(record)]) + record
        crc = 0xFFFFFFFF
        for byte in body:
            crc ^= byte
            for _ in range(8):
                crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
        batch = bytes(4) + b"\2" + (crc ^ 0xFFFFFFFF).to_bytes(4) + body
        batch = bytes(8) + len(batch).to_bytes(4) + batch
        asked = b"\xff\xff\xff\xff\0\0\x75\x30" + self.JOBS + len(batch).to_bytes(4) + batch
        self._checked(self._ask(0, 3, asked))

    def get(self, *, no_ack: bool) -> str | None:
        offset = max(int.from_bytes(self._ask(9, 1, self.GROUP + self.JOBS)[18:26], signed=True), 0)
        most = b"\0\0\0\1"
        asked = b"\xff" * 4 + bytes(8) + most + b"\0" + self.JOBS + offset.to_bytes(8) + most
        batch = self._checked(self._ask(1, 4, asked)[4:])[44:]
        self.past = (offset + 1).to_bytes(8) if batch else b""
        return batch[67:-1].decode() if batch else None

    def ack(self) -> None:
        nobody = b"\xff" * 4 + bytes(2) + b"\xff" * 8
        if self.past:
            self._checked(self._ask(8, 2, self.GROUP + nobody + self.JOBS + self.past + bytes(2)))

    def _ask(self, key: int, version: int, body: bytes) -> bytes:
        request = key.to_bytes(2) + version.to_bytes(2) + bytes(6) + body
        self.send(len(request).to_bytes(4) + request)
        return self.take(int.from_bytes(self.take(4)))[4:]

    def _checked(self, answer: bytes) -> bytes:
        if any(error := answer[18:20]):
            raise ConnectionError(error)
        return answer


class Mongodb(Link):
    def ask(self, command: dict) -> dict:
        body = bytes(5) + _bson(command | {"$db": "app"})
        self.send((len(body) + 16).to_bytes(4, "little") + bytes(8) + b"\xdd\7\0\0" + body)
        answer = _document(self.take(int.from_bytes(self.take(4), "little") - 4)[17:])
        if "errmsg" in answer or "writeErrors" in answer:
            raise ConnectionError(answer)
        return answer


def _bson(document: dict) -> bytes:
    body = b""
    for name, value in document.items():
        if isinstance(value, list):
            kind, data = 4, _bson({str(at): item for at, item in enumerate(value)})
        elif isinstance(value, dict):
            kind, data = 3, _bson(value)
        elif isinstance(value, str):
            kind, data = 2, (len(value) + 1).to_bytes(4, "little") + value.encode() + b"\0"
        else:
            kind, data = (8, b"\1") if value is True else (18, value.to_bytes(8, "little"))
        body += bytes([kind]) + name.encode() + b"\0" + data
    return (len(body) + 5).to_bytes(4, "little") + body + b"\0"


def _document(data: bytes) -> dict:
    """Whole numbers and documents are read, and an array as a document. The rest stays bytes."""
    found, rest = {}, data[4:]
    while kind := rest[0]:
        name, _, rest = rest[1:].partition(b"\0")
        size = int.from_bytes(rest[:4], "little")
        size = {2: size + 4, 3: size, 4: size, 5: size + 5, 7: 12, 8: 1, 10: 0, 16: 4}.get(kind, 8)
        value, rest = rest[:size], rest[size:]
        number = int.from_bytes(value, "little") if kind in (16, 18) else value
        found[name.decode()] = _document(value) if kind in (3, 4) else number
    return found


def post(path: str, body: str, key: str | None) -> bool:
    """Whether the answer was a replay. A 400 says that the key was used, and a 422 refuses."""
    link = Link("PROVIDER_URL")
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    headers += f"\r\nIdempotency-Key: {key}" if key else ""
    try:
        link.send(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head = link.until(b"\r\n\r\n").lower()
        link.take(int(head.partition("content-length:")[2].split()[0]))
    finally:
        link.close()
    if int(head[9:12]) not in (200, 201, 400, 422):
        raise ConnectionError(head[9:12])
    return "idempotent-replayed: true" in head
