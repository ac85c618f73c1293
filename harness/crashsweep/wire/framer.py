"""The interface between a protocol and the relay.

A framer follows one connection. It cuts each direction's bytes into pieces, in order, so that the
relay can stop at the one moment that matters. Joined, the pieces are the original bytes, but for
what a server says of itself that would lead the client past the relay.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from crashsweep.model.exchange import Message, Reply

MAX_MESSAGE = 256 * 2**20
MAX_VALUE = 16 * 2**10


class WireError(Exception):
    """The bytes are not this protocol, or a message is over the limit."""


class Outgoing(NamedTuple):
    """Bytes for the server. With a `message`, a call or a send, they are what makes it act."""

    data: bytes
    message: Message | None = None
    # Their answer goes to a thread that is waiting already, which would then race the sender.
    wakes_another: bool = False


class Incoming(NamedTuple):
    """Bytes for the client. With a `reply`, they are all of it that the client still awaits.

    `message` is then the call that they answer, with the same id, or a push that they deliver.
    """

    data: bytes
    message: Message | None = None
    reply: Reply | None = None


class PassingError(NamedTuple):
    """How a request gets an error of its server's own, and has no effect."""

    # What the server is sent in its place, if anything; and the reply, from the answer to that.
    instead: bytes
    reply: Callable[[bytes], bytes]


class Framer(Protocol):
    # By the server's last word, a transaction is open and has not failed.
    in_transaction: bool = False

    def reached_at(self, port: int) -> None:
        """The client has connected to that port of the relay, and must come back to it."""
        return

    def from_client(self, data: bytes) -> list[Outgoing]: ...

    def from_server(self, data: bytes) -> list[Incoming]: ...

    def server_closed(self) -> list[Incoming]:
        """Give up what is still buffered, such as a fatal error that no prompt follows."""

    def forwarded(self, piece: Outgoing) -> None:
        """The piece has gone to the server. One that a fault has held may never go."""
        return

    def failing(self, piece: Outgoing) -> PassingError | None:
        """For a piece that is held, and will never be forwarded. None if it cannot fail so."""
        return None

    def ended(self) -> None:
        """The server knows that the connection is over."""
        return

    def pulse(self, seconds: float) -> tuple[bytes, bytes]:
        """The heartbeats that the server and the client would have sent, had time not jumped."""
        return b"", b""
