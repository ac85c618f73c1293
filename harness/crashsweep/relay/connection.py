"""One connection through the relay. It forwards the original bytes, and can hold an operation."""

import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from os.path import commonprefix
from typing import NamedTuple, Protocol

from crashsweep.model.errors import HarnessFailure
from crashsweep.model.exchange import Message, Reply
from crashsweep.provider.tunnel import Tunnel
from crashsweep.relay.endpoint import Endpoint
from crashsweep.relay.network import Link
from crashsweep.system.loop import Loop
from crashsweep.wire.dialect import Dialect, Standby
from crashsweep.wire.framer import Framer, Incoming, Outgoing, WireError
from crashsweep.wire.http import HTTP, HttpFramer

# Past this many bytes waiting in one direction, the sender is made to wait.
JAM = 4 * 2**20
_NO_REPLY = Reply("empty", "")


class Ends(NamedTuple):
    process: str
    role: str
    service: str


class Watcher(Protocol):
    """Sees each operation. Returning True holds it, and all behind it, until `release`.

    `sending` comes before the server sees a call or a send. `answered` comes before the client sees
    a reply or a push, and once a send has gone.
    """

    def opened(self, connection: "Connection") -> None: ...

    def sending(self, connection: "Connection", message: Message) -> bool: ...

    def answered(self, connection: "Connection", message: Message, reply: Reply) -> bool: ...

    def defer(self, connection: "Connection") -> None:
        """Something is held, to be released once everything sleeps."""

    def garbled(self, connection: "Connection", error: WireError) -> None: ...

    def closed(self, connection: "Connection") -> None: ...


class Connection:
    def __init__(
        self,
        loop: Loop,
        client: socket.socket,
        link: Link,
        ends: Ends,
        dialect: Dialect,
        watcher: Watcher,
        tunnel: Tunnel | None,
    ) -> None:
        self.process, self.role, self.service = ends
        self.dialect = dialect
        self.client_port: int = 0
        with suppress(OSError):
            self.client_port = client.getpeername()[1]
        self._link, self._watcher, self._tunnel = link, watcher, tunnel
        # That of HTTP must know its tunnel's host.
        self._framer: Framer | None = None if tunnel and dialect is HTTP else dialect.framer()
        if self._framer:
            self._framer.reached_at(client.getsockname()[1])
        self._outgoing: deque[Outgoing] = deque()
        # None marks the place of a held reply.
        self._incoming: deque[bytes | None] = deque()
        self._held_request: Outgoing | None = None
        self._queued = 0
        # The server has closed it; and how often the client has written to it.
        self.dropped, self.writes = False, 0
        self._silent = self._proxy_drops = self._over = self._hung_up = False
        # Takes bytes for the client, and calls `deliver` with them later.
        self._carrier: Callable[[Connection, bytes], None] | None = None
        self._standby: Standby | None = None
        # The answer to a request of the relay's own, as far as it has yet to come.
        self._own_answer = b""
        # Takes the server's answer to what it was sent in place of a request.
        self._aside: bytearray | None = None
        try:
            server = socket.create_connection(link.address, timeout=10)
        except OSError as error:
            client.close()
            link.close()
            raise HarnessFailure(f"the relay could not reach {self.service}: {error}") from None
        self._client = Endpoint(loop, client, self._from_client, self._throttle)
        self._server = Endpoint(loop, server, self._from_server, self._throttle)
        watcher.opened(self)

    @property
    def open(self) -> bool:
        """The process still has its end."""
        return not self._client.closed

    @property
    def withholding(self) -> bool:
        """A reply is held or lost, so the process is still waiting for it."""
        return self._silent or (bool(self._incoming) and self._incoming[0] is None)

    @property
    def holds_a_send(self) -> bool:
        """The process awaits no reply to what is held, and may have gone on."""
        message = self._held_request and self._held_request.message
        return bool(message and message.kind == "send")

    @property
    def in_transaction(self) -> bool:
        return self._framer is not None and self._framer.in_transaction

    @property
    def finished(self) -> bool:
        return self._over and self._client.closed and self._server.closed

    def release(self) -> None:
        """Let the held operation go on."""
        if self._held_request is not None:
            self._forward([self._held_request])
            self._held_request = None
            self._send_requests()
            if self._hung_up:
                self._from_client(b"")
        elif self._incoming and self._incoming[0] is None:
            self._incoming.popleft()
            self._send_replies()

    def stand_by(self, on: bool) -> None:
        """While on, the process cannot ask for a transaction that writes."""
        self._standby = self.dialect.standby if on else None

    def demote(self) -> None:
        """Make the open transaction read-only, with no word to the process."""
        if standby := self.dialect.standby:
            self._own_answer = standby.demoted
            self._server.send(standby.demote)

    async def fail(self, until: Callable[[Callable[[], object]], Awaitable[object]]) -> bool:
        """Answer the held request with a passing error of its server's, if it can have one."""
        held = self._held_request
        if not (held and self._framer and (error := self._framer.failing(held))):
            return False
        answer = self._aside = bytearray()
        self._server.send(error.instead)
        await until(lambda: answer or not error.instead or self._over)
        self._aside = self._held_request = None
        if reply := error.reply(bytes(answer)):
            self._from_server(reply)
        self._send_requests()
        return True

    def silence(self) -> None:
        """Lose all data from now on, and tell neither side."""
        self._silent = True
        self._proxy_drops = self._link.silence()
        if self._proxy_drops and self._held_request:
            self._server.send(self._held_request.data)
        self._discard()

    def cut(self) -> None:
        """Close the connection under both sides, losing what is held."""
        self._discard()
        if not self._over:
            self._link.cut()
        self.close()

    def cut_midway(self) -> None:
        """Let the head of a held HTTP reply through, and half of its body."""
        head, gap, body = b"".join(filter(None, self._incoming)).partition(b"\r\n\r\n")
        self._discard()
        self.deliver(head + gap + body[: len(body) // 2])
        self._server.close()
        self.deliver(b"")

    def slow_down(self, carrier: Callable[["Connection", bytes], None]) -> None:
        self._carrier = carrier
        if not self._over:
            self._link.split()

    def pulse(self, seconds: float) -> bool:
        """A peer may skip a heartbeat in any one step, and the other may count by the clock."""
        blocked = (
            self._over or self._silent or self._held_request or self._incoming or self._carrier
        )
        if blocked or not self._framer:
            return False
        of_server, of_client = self._framer.pulse(seconds)
        self._server.send(of_client)
        if of_server:
            self.deliver(of_server)
        return bool(of_server or of_client)

    def say(self, data: bytes) -> None:
        """Send the tunnel's own bytes to the process."""
        self._client.send(data)

    def deliver(self, data: bytes) -> None:
        """Send to the process. b"" is the end of the stream."""
        if not data:
            self._client.finish()
            self._end()
        elif not self._client.closed:
            self._client.send(self._tunnel.send(data) if self._tunnel else data)

    def close(self) -> None:
        self._client.close()
        self._server.close()
        self._end()

    def _discard(self) -> None:
        self._outgoing.clear()
        self._incoming.clear()
        self._held_request, self._queued = None, 0
        self._throttle()

    def _end(self) -> None:
        if not self._over:
            self._over = True
            self._link.close()
            if self._framer:
                self._framer.ended()
            self._watcher.closed(self)

    def _from_client(self, data: bytes) -> None:
        if self._silent:
            if self._proxy_drops:
                self._server.send(data)
        elif data:
            self.writes += 1
            self._parse_requests(data)
        elif self.holds_a_send:
            # The process is done with it, and the kernel would still deliver it.
            self._hung_up = True
        else:
            self._discard()
            self._server.finish()
            self._end()

    def _parse_requests(self, data: bytes) -> None:
        if self._tunnel:
            data, answer = self._tunnel.receive(data)
            self._client.send(answer)
            if self._tunnel.closed and not data:
                self._server.close()
                self.deliver(b"")
            if not data:
                return
            self._framer = self._framer or HttpFramer(host=self._tunnel.host)
        assert self._framer
        try:
            self._outgoing.extend(self._framer.from_client(data))
        except WireError as error:
            self._refuse(error)
            return
        self._queued += len(data)
        self._send_requests()

    def _send_requests(self) -> None:
        batch = []
        while self._outgoing and self._held_request is None:
            piece = self._outgoing.popleft()
            if piece.message and self._watcher.sending(self, piece.message):
                self._held_request = piece
            elif piece.wakes_another:
                self._held_request = piece
                self._watcher.defer(self)
            else:
                batch.append(piece)
        self._forward(batch)
        self._throttle()

    def _forward(self, pieces: list[Outgoing]) -> None:
        data = b"".join(piece.data for piece in pieces)
        self._server.send(self._standby.rewrite(data) if self._standby else data)
        for piece in pieces:
            assert self._framer
            self._framer.forwarded(piece)
            if piece.message and piece.message.kind == "send":
                self._watcher.answered(self, piece.message, _NO_REPLY)

    def _from_server(self, data: bytes) -> None:
        if self._silent:
            return
        if self._aside is not None and data:
            self._aside += data
            return
        self.dropped = not (data or self._over)
        if own := commonprefix([self._own_answer, data]):  # noqa: RUF071
            self._own_answer, data = self._own_answer[len(own) :], data[len(own) :]
            if not data:
                return
        pieces: list[Incoming] = []
        try:
            if self._framer:
                pieces = self._framer.from_server(data) if data else self._framer.server_closed()
        except WireError as error:
            self._refuse(error)
            return
        for piece in pieces:
            message, reply = piece.message, piece.reply
            if message and reply and self._watcher.answered(self, message, reply):
                self._incoming.append(None)
            if piece.data:
                self._incoming.append(piece.data)
        if not data:
            self._incoming.append(b"")
        self._queued += len(data)
        self._send_replies()

    def _send_replies(self) -> None:
        while self._incoming and (data := self._incoming[0]) is not None:
            self._incoming.popleft()
            if self._carrier:
                self._carrier(self, data)
            else:
                self.deliver(data)
        self._throttle()

    def _throttle(self) -> None:
        if self._held_request is None and not self._incoming:
            self._queued = 0
        self._client.pause(self._queued + self._server.backlog > JAM)
        self._server.pause(self._queued + self._client.backlog > JAM)

    def _refuse(self, error: WireError) -> None:
        self._watcher.garbled(self, error)
        self.close()
