"""The link between the relay and a server, and the damage that a fault can do to it."""

from typing import Protocol


class Link(Protocol):
    """The path of one connection."""

    @property
    def address(self) -> tuple[str, int]:
        """Where the relay connects."""

    def silence(self) -> bool:
        """Drop all data and keep the sockets open. False leaves that to the relay."""

    def cut(self) -> None:
        """Close the connection, as the relay then does too."""

    def split(self) -> None:
        """Deliver requests to the server in small packets."""

    def close(self) -> None:
        """The connection is over."""


class Network(Protocol):
    @property
    def name(self) -> str: ...

    def link(self, upstream: tuple[str, int]) -> Link: ...

    def alive(self) -> bool: ...

    def stop(self) -> None: ...


class DirectLink:
    """No proxy in the path: the relay does the damage itself."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address

    def silence(self) -> bool:
        return False

    def cut(self) -> None:
        pass

    def split(self) -> None:
        pass

    def close(self) -> None:
        pass


class BuiltinNetwork:
    name = "builtin"

    def link(self, upstream: tuple[str, int]) -> Link:
        return DirectLink(upstream)

    def alive(self) -> bool:
        return True

    def stop(self) -> None:
        pass
