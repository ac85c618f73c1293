"""One HTTP/1.1 connection to the provider."""

import asyncio
from collections.abc import Callable
from typing import Protocol, cast

import h11

from crashsweep.provider.fields import MAX_BODY
from crashsweep.provider.ledger import Answer, Ledger
from crashsweep.provider.message import Request, Response
from crashsweep.provider.replies import error, phrase

MAX_HEAD = 2**20


class Desk(Protocol):
    """What a connection needs from its server."""

    ledger: Ledger

    def track(self, transport: asyncio.Transport, *, opened: bool) -> None: ...
    def submit(self, request: Request, deliver: Callable[[Answer], None]) -> None:
        """The request reaches the ledger at once. `deliver` is called on a later turn."""


class HttpConnection(asyncio.Protocol):
    """A request is submitted as its last byte is read, so a close that follows cannot undo it."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        self._head: h11.Request | None = None
        self._body = bytearray()
        self._size = 0
        self._answering = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._desk.track(self._transport, opened=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._desk.track(self._transport, opened=False)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._read()

    def eof_received(self) -> bool:
        self.data_received(b"")
        # A client that has only stopped writing still gets its answer.
        return True

    def _read(self) -> None:
        while not self._answering and not self._transport.is_closing():
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError as problem:
                # A request that was cut off is not answered: its client has gone.
                if not self._http.trailing_data[1]:
                    self._write(error(problem.error_status_hint, "bad_request", str(problem)))
                self._transport.close()
                return
            if isinstance(event, h11.Request):
                self._head, self._size = event, 0
                if self._http.they_are_waiting_for_100_continue:
                    self._send(h11.InformationalResponse(status_code=100, headers=[]))
            elif isinstance(event, h11.Data):
                self._size += len(event.data)
                if self._size <= MAX_BODY:
                    self._body += event.data
            elif isinstance(event, h11.EndOfMessage):
                self._submit()
            elif isinstance(event, h11.ConnectionClosed):
                self._transport.close()
            else:
                return

    def _submit(self) -> None:
        head, too_large = self._head, self._size > MAX_BODY
        assert head is not None
        request = Request.of(
            head.method.decode(),
            head.target.decode(errors="replace"),
            [(name.decode(), value.decode("latin-1")) for name, value in head.headers],
            b"" if too_large else bytes(self._body),
        )
        self._body.clear()
        self._answering = True
        if too_large:
            message = f"The fake provider takes bodies of up to {MAX_BODY >> 20} MiB."
            self._deliver(self._desk.ledger.reject(request, 413, message))
        elif request.method == "CONNECT":
            self._deliver(self._desk.ledger.reject(request, 405, "This port opens no tunnels."))
        else:
            self._desk.submit(request, self._deliver)

    def _deliver(self, answer: Answer) -> None:
        if self._transport.is_closing():
            return
        self._write(answer.response)
        if self._http.our_state is not h11.DONE:
            self._transport.close()
            return
        self._http.start_next_cycle()
        self._head, self._answering = None, False
        self._read()

    def _write(self, response: Response) -> None:
        status, empty = response.status, response.status in (204, 304)
        headers = response.raw_headers
        if not empty:
            headers.append((b"Content-Length", b"%d" % len(response.body)))
        if self._head and self._head.method == b"HEAD":
            empty = True
        self._send(
            h11.Response(status_code=status, headers=headers, reason=phrase(status)),
            h11.Data(b"" if empty else response.body),
            h11.EndOfMessage(),
        )

    def _send(self, *events: h11.Event) -> None:
        self._transport.write(b"".join(self._http.send(event) or b"" for event in events))
