"""The SMTP framer. The one operation is the end of a message: only then can mail be sent."""

import re
from collections import deque

from crashsweep.model.exchange import Command, Message, Reply
from crashsweep.wire.dialect import Dialect, describe_call
from crashsweep.wire.framer import Framer, Incoming, Outgoing, WireError
from crashsweep.wire.stream import Stream
from crashsweep.wire.values import Sample, Values, as_text, clip

_END_OF_DATA = b"\r\n.\r\n"
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_ADDRESS = re.compile(rb"[^:]*+:\s*+<?([^>\s]*)")
_CHUNK = re.compile(rb"BDAT (\d{1,18})( LAST)?\s*", re.IGNORECASE)
_STATUS = re.compile(rb"[2-5]\d\d(?:[ -]|\Z)")
_CALL = re.compile(rb"\breq_(\d{1,18})\b")


class SmtpFramer(Framer):
    def __init__(self) -> None:
        self._client = Stream("SMTP", "client")
        self._server = Stream("SMTP", "server")
        # Every line of the client's draws one reply, and the greeting comes first.
        self._awaited: deque[Message | bytes] = deque([b""])
        self._in_data = False
        # The size of the BDAT chunk that comes next, and whether it is the last.
        self._chunk: tuple[int, bool] | None = None
        self._reset()

    def _reset(self) -> None:
        self._sender = ""
        self._recipients = Values()
        self._message = Sample()

    def from_client(self, data: bytes) -> list[Outgoing]:
        self._client.feed(data)
        pieces: list[Outgoing] = []
        while True:
            if self._in_data:
                piece = self._read_data()
            elif self._chunk:
                piece = self._read_chunk(*self._chunk)
            else:
                piece = self._read_command()
            if piece is None:
                return pieces
            pieces.append(piece)

    def from_server(self, data: bytes) -> list[Incoming]:
        stream = self._server
        stream.feed(data)
        pieces = []
        while (line := stream.line()) is not None:
            if not _STATUS.match(line):
                raise stream.unexpected(line)
            if line[3:4] != b"-":
                pieces.append(self._answer(stream.take(), int(line[:3])))
        return pieces

    def server_closed(self) -> list[Incoming]:
        rest = self._server.drain()
        return [Incoming(rest)] if rest else []

    def _read_command(self) -> Outgoing | None:
        stream = self._client
        if _CONTROL.match(stream.data):
            raise stream.unexpected(stream.data)
        if (line := stream.line()) is None:
            return None
        if _CONTROL.search(line):
            raise stream.unexpected(line)
        if chunk := _CHUNK.fullmatch(line):
            self._chunk = int(chunk[1]), bool(chunk[2])
            stream.check_size(self._chunk[0])
            return self._read_chunk(*self._chunk)
        verb = bytes(line.partition(b" ")[0][:16].upper())
        address = _ADDRESS.match(line)
        if verb == b"MAIL" and address:
            self._reset()
            self._sender = as_text(address[1])
        elif verb == b"RCPT" and address:
            self._recipients.add(as_text(address[1]))
        elif verb in (b"RSET", b"HELO", b"EHLO"):
            self._reset()
        self._in_data = verb == b"DATA"
        self._awaited.append(verb)
        return Outgoing(stream.take())

    def _read_data(self) -> Outgoing | None:
        stream = self._client
        if stream.data.startswith(b".\r\n"):
            stream.at = 3
        elif (found := stream.data.find(_END_OF_DATA, stream.at)) >= 0:
            stream.at = found + len(_END_OF_DATA)
        else:
            stream.at = max(len(stream.data) - len(_END_OF_DATA), 0)
            return None
        self._in_data = False
        data = stream.take()
        self._message.add(data[:-3].removeprefix(b".").replace(b"\r\n.", b"\r\n"))
        return Outgoing(data, self._request())

    def _read_chunk(self, size: int, last: bool) -> Outgoing | None:
        stream = self._client
        if len(stream.data) < stream.at + size:
            return None
        self._message.add(stream.data[stream.at : stream.at + size])
        stream.at += size
        self._chunk = None
        if last:
            return Outgoing(stream.take(), self._request())
        self._awaited.append(b"BDAT")
        return Outgoing(stream.take())

    def _request(self) -> Message:
        args = (self._sender, clip(", ".join(self._recipients.items)), self._message.text())
        request = Message((Command("SMTP", args),))
        self._awaited.append(request)
        self._reset()
        return request

    def _answer(self, data: bytes, status: int) -> Incoming:
        asked = self._awaited.popleft() if self._awaited else b""
        if isinstance(asked, Message):
            call = _CALL.search(data)
            number = int(call[1]) if call else None
            reply = Reply("data" if status < 400 else "error", str(status), call=number)
            return Incoming(data, asked, reply)
        if asked == b"STARTTLS" and status == 220:
            raise WireError("the SMTP server accepted STARTTLS, which hides every operation")
        if asked == b"DATA" and status != 354 and self._in_data:
            self._in_data = False
            self._client.at = 0
        return Incoming(data)


SMTP = Dialect(SmtpFramer, describe_call)
