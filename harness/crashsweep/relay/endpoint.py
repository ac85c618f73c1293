"""One socket of the relay, with its send buffer."""

import socket
from collections.abc import Callable

from crashsweep.system.loop import READ, WRITE, Loop
from crashsweep.system.sockets import acknowledge_now

CHUNK = 256 * 1024


class Endpoint:
    """Calls `received` with each chunk and then with b"" at the end, and `drained` after a jam."""

    def __init__(
        self,
        loop: Loop,
        sock: socket.socket,
        received: Callable[[bytes], None],
        drained: Callable[[], None],
    ) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop, self._socket = loop, sock
        self._received, self._drained = received, drained
        self._unsent = bytearray()
        self._events = 0
        self._paused = self._finishing = self.closed = False
        self._update()

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, data: bytes) -> None:
        if not self.closed and data:
            self._unsent += data
            self._flush()

    def pause(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            self._update()

    def finish(self) -> None:
        """Close once all is sent."""
        self._finishing = True
        self._flush()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.forget(self._socket.fileno())
            self._socket.close()
            self._unsent.clear()

    def _flush(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # The peer is gone. Reading will say so, after whatever it sent first.
            self._unsent.clear()
        if self._finishing and not self._unsent:
            self.close()
        self._update()

    def _update(self) -> None:
        events = (0 if self._paused or self._finishing else READ) | (WRITE if self._unsent else 0)
        if events != self._events and not self.closed:
            self._events = events
            self._loop.watch(self._socket.fileno(), events, self._ready)

    def _ready(self, events: int) -> None:
        if events & WRITE and self._unsent:
            self._flush()
            if not self._unsent:
                self._drained()
        if events & READ and not self.closed:
            try:
                data = self._socket.recv(CHUNK)
                acknowledge_now(self._socket)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self.close()
            self._received(data)
