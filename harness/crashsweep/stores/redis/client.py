"""One kept connection to Redis, whose replies are the same under every version of redis-py."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import redis

Command = Sequence[str | bytes | int]

REPLY_SECONDS = 10.0


class Client:
    def __init__(self, address: Callable[[], tuple[str, int]]) -> None:
        self._address = address
        self._connection: Any = None

    def call(self, *command: str | bytes | int) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Send all, then read all. The first error is raised."""
        connection = self._connected()
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            return [connection.read_response() for _ in commands]
        except BaseException:
            # Unread replies would be taken for those of the next call.
            self.close()
            raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.disconnect()

    def _connected(self) -> Any:
        # Redis writes to an idle client only to end it, as its `timeout` setting does.
        with contextlib.suppress(redis.ConnectionError):
            if self._connection and not self._connection.can_read():
                return self._connection
        self.close()
        host, port = self._address()
        options: dict[str, Any] = {"host": host, "port": port, "socket_timeout": REPLY_SECONDS}
        if "protocol" in inspect.signature(redis.Redis.__init__).parameters:
            options["protocol"] = 2
        connect: Callable[..., Any] = redis.Connection
        self._connection = connect(**options)
        return self._connection
