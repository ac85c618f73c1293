"""The link between the relay and a server. With no proxy on it, the relay does all damage."""

from crashsweep.system.sockets import Address


class Link:
    """The path of one connection."""

    def __init__(self, address: Address) -> None:
        # Where the relay connects.
        self.address = address

    def silence(self) -> bool:
        """Drop all data and keep the sockets open. False leaves that to the relay."""
        return False

    def cut(self) -> None:
        """Close the connection, as the relay then does too."""

    def split(self) -> None:
        """Deliver requests to the server in small packets."""

    def close(self) -> None:
        """The connection is over."""


class Network:
    name = "builtin"

    def link(self, upstream: Address) -> Link:
        return Link(upstream)

    def alive(self) -> bool:
        return True
