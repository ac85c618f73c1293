"""One direction of a connection: the bytes that have arrived and are not yet handed on."""

from crashsweep.wire.framer import MAX_MESSAGE, WireError

MAX_LINE = 2**20
_TLS_HANDSHAKE = b"\x16\x03"


class Stream:
    """`data[:at]` is understood and still held; the rest is yet to be read.

    Nothing is read twice, so the cost is linear however the bytes are split.
    """

    __slots__ = ("_searched", "at", "data", "protocol", "sender")

    def __init__(self, protocol: str, sender: str) -> None:
        self.protocol = protocol
        self.sender = sender
        self.data = bytearray()
        self.at = 0
        self._searched = 0

    def feed(self, chunk: bytes) -> None:
        self.check_size(len(self.data) + len(chunk))
        self.data += chunk

    def take(self) -> bytes:
        """Hand on what is understood."""
        piece = bytes(memoryview(self.data)[: self.at])
        del self.data[: self.at]
        self.at = 0
        return piece

    def drain(self) -> bytes:
        """Hand on everything."""
        self.at = len(self.data)
        self._searched = 0
        return self.take()

    def line(self) -> bytearray | None:
        """Read the next line, without its end, once it is whole."""
        end = self.data.find(b"\n", self.at + self._searched)
        if (end if end >= 0 else len(self.data)) - self.at > MAX_LINE:
            raise self.garbage(f"a line is over the limit of {MAX_LINE // 2**20} MB")
        if end < 0:
            self._searched = len(self.data) - self.at
            return None
        line = self.data[self.at : end].removesuffix(b"\r")
        self.at = end + 1
        self._searched = 0
        return line

    def check_size(self, size: int) -> None:
        if size > MAX_MESSAGE:
            raise WireError(
                f"the {self.protocol} {self.sender} sent a message of {size} bytes or more, "
                f"over the limit of {MAX_MESSAGE // 2**20} MB"
            )

    def garbage(self, why: str) -> WireError:
        if self.data.startswith(_TLS_HANDSHAKE):
            why = "it began a TLS handshake; connect without TLS"
        return WireError(f"the {self.sender} does not speak {self.protocol}: {why}")

    def unexpected(self, seen: bytes | bytearray) -> WireError:
        return self.garbage(f"it sent {bytes(seen[:24])!r}")
