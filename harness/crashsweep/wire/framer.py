"""The interface between a protocol and the relay.

A framer follows one connection. It cuts each direction's bytes into pieces, in order, so that the
relay can stop at the one moment that matters. Joined, the pieces are the original bytes.
"""

from typing import NamedTuple, Protocol

from crashsweep.model.exchange import Reply, Request

MAX_MESSAGE = 256 * 2**20
MAX_VALUE = 16 * 2**10


class WireError(Exception):
    """The bytes are not this protocol, or a message is over the limit."""


class Outgoing(NamedTuple):
    """Bytes for the server. With a `request`, they are the message that makes the server act."""

    data: bytes
    request: Request | None = None


class Incoming(NamedTuple):
    """Bytes for the client. With a `reply`, they are all of it that the client still awaits.

    `request` is the very object that the matching `Outgoing` carried.
    """

    data: bytes
    request: Request | None = None
    reply: Reply | None = None


class Framer(Protocol):
    def from_client(self, data: bytes) -> list[Outgoing]: ...

    def from_server(self, data: bytes) -> list[Incoming]: ...

    def server_closed(self) -> list[Incoming]:
        """Give up what is still buffered, such as a fatal error that no prompt follows."""
        ...
