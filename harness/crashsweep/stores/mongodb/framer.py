"""MongoDB's framer.

    a command                            a call, or a send if it asks for no reply
    a further reply to the same command  a push
    `hello`, and a driver's upkeep       no operation

`hello` names the members of the replica set, which a driver then connects to.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import bson
from bson.errors import BSONError

from crashsweep.model.exchange import Message
from crashsweep.stores.mongodb import documents
from crashsweep.stores.mongodb.commands import command_of, reply_of
from crashsweep.stores.mongodb.documents import HEADER, MORE_TO_COME, MSG, QUERY, REPLY, Document
from crashsweep.stores.transaction import Sessions
from crashsweep.system.sockets import LOOPBACK
from crashsweep.wire.dialect import Opening
from crashsweep.wire.framer import Framer, Incoming, Outgoing, PassingError
from crashsweep.wire.stream import Stream

_UPKEEP = re.compile(
    r"hello|ismaster|ping|buildinfo|sasl\w+|authenticate|endsessions|refreshsessions|killcursors"
)
_ENDS = {"commitTransaction": True, "abortTransaction": False}
_MALFORMED = (BSONError, ValueError, KeyError, TypeError, StopIteration, struct.error)
# Where an OP_REPLY's document begins.
_PAST_CURSOR = 20
_WRITE_CONFLICT = {
    "code": 112,
    "codeName": "WriteConflict",
    "errmsg": "Write conflict during plan execution and yielding is disabled. Please retry.",
    "errorLabels": ["TransientTransactionError"],
}
_STEPPED_DOWN = {
    "code": 11602,
    "codeName": "InterruptedDueToReplStateChange",
    "errmsg": "operation was interrupted",
}


@dataclass
class Seen:
    """What the connections to one server have in common."""

    transactions: Sessions = field(default_factory=Sessions)
    # By session, each open transaction's `lsid`; and its start, once the clock has been asked.
    open: dict[str, Document] = field(default_factory=dict)
    began: dict[str, float] = field(default_factory=dict)
    # An index may have been made or changed.
    indexed: bool = True

    def close(self, session: str) -> None:
        self.open.pop(session, None)
        self.began.pop(session, None)


class MongodbOpening(Opening):
    """A message begins with the lowest byte of its length, which may be that of a handshake."""

    telling = HEADER.size

    def tls_from(self, first: bytes) -> int | None:
        return None if HEADER.unpack_from(first)[3] in (MSG, QUERY) else super().tls_from(first)


class MongodbFramer(Framer):
    def __init__(self, seen: Seen | None = None) -> None:
        self._seen = seen or Seen()
        self._client, self._server = Stream("MongoDB", "client"), Stream("MongoDB", "server")
        self._port: int | None = None
        # By the id that the next reply will answer. The upkeep has no message.
        self._awaited: dict[int, tuple[Document, Message | None]] = {}
        self._errors: dict[int, Document] = {}

    def reached_at(self, port: int) -> None:
        self._port = port

    def from_client(self, data: bytes) -> list[Outgoing]:
        pieces = []
        try:
            for number, _, opcode, whole in _messages(self._client, data, (MSG, QUERY)):
                flags, request = (
                    documents.read_msg(whole[HEADER.size :]) if opcode == MSG else (0, {})
                )
                message = self._message(request) if request else None
                if not flags & MORE_TO_COME:
                    self._awaited[number] = request, message
                pieces.append(Outgoing(whole, _sent(message) if flags & MORE_TO_COME else message))
        except _MALFORMED:
            raise self._client.garbage("a command is malformed") from None
        return pieces

    def from_server(self, data: bytes) -> list[Incoming]:
        try:
            return [self._answer(*each) for each in _messages(self._server, data, (MSG, REPLY))]
        except _MALFORMED:
            raise self._server.garbage("a reply is malformed") from None

    def server_closed(self) -> list[Incoming]:
        return [Incoming(rest)] if (rest := self._server.drain()) else []

    def forwarded(self, piece: Outgoing) -> None:
        request, message = self._awaited.get(HEADER.unpack_from(piece.data)[1], ({}, None))
        if message and message.session:
            if message.closes or request.get("startTransaction"):
                self._seen.close(message.session)
            if request.get("startTransaction"):
                self._seen.open[message.session] = request["lsid"]

    def failing(self, piece: Outgoing) -> PassingError | None:
        """A write conflict, which aborts the transaction; outside one, an election."""
        number = HEADER.unpack_from(piece.data)[1]
        request, message = self._awaited.get(number, ({}, None))
        if not message:
            return None
        instead: Document = {"ping": 1, "$db": "admin"}
        labels = ["RetryableWriteError"] * ("txnNumber" in request)
        labels += ["ResumableChangeStreamError"] * ("getMore" in request and "maxTimeMS" in request)
        self._errors[number] = _STEPPED_DOWN | {"errorLabels": labels}
        if message.session and not message.closes:
            whose = {name: request[name] for name in ("lsid", "txnNumber", "autocommit")}
            instead = {"abortTransaction": 1, "$db": "admin", **whose}
            self._errors[number] = _WRITE_CONFLICT
            self._seen.close(message.session)
        body = documents.msg_body(instead)
        return PassingError(documents.framed(MSG, body, number=number), lambda answer: answer)

    def _message(self, request: Document) -> Message | None:
        verb = next(iter(request))
        if _UPKEEP.fullmatch(verb.lower()):
            return None
        command, transactions = command_of(request), self._seen.transactions
        if "autocommit" not in request:
            return Message((command,))
        session = request["lsid"]["id"].hex()
        if verb in _ENDS:
            return transactions.end(session, command, commits=_ENDS[verb])
        if request.get("startTransaction"):
            transactions.begin(session)
        return transactions.run(session, (command,))

    def _answer(self, number: int, answers: int, opcode: int, whole: bytes) -> Incoming:
        request, message = self._awaited.pop(answers)
        body = whole[HEADER.size :]
        if opcode == REPLY:
            answer = self._readdressed(documents.decode(body[_PAST_CURSOR:]))
            body = body[:_PAST_CURSOR] + bson.encode(answer)
            return Incoming(documents.framed(opcode, body, number=number, answers=answers))
        flags, answer = documents.read_msg(body)
        if flags & MORE_TO_COME:
            self._awaited[number] = request, message and Message(message.commands, kind="push")
        self._seen.indexed |= not request.keys().isdisjoint({"createIndexes", "collMod"})
        if answers in self._errors or (not message and "setName" in answer):
            error = self._errors.pop(answers, None)
            answer = {"ok": 0.0, **error} if error else self._readdressed(answer)
            body = documents.msg_body(answer, flags)
            whole = documents.framed(opcode, body, number=number, answers=answers)
        return Incoming(whole, message, reply_of(answer)) if message else Incoming(whole)

    def _readdressed(self, hello: Document) -> Document:
        address = f"{LOOPBACK}:{self._port}"
        ours = {"hosts": [address], "primary": address, "me": address} if self._port else {}
        return hello | {name: value for name, value in ours.items() if name in hello}


def _sent(message: Message | None) -> Message | None:
    return message and replace(message, kind="send")


def _messages(
    stream: Stream, data: bytes, opcodes: tuple[int, int]
) -> Iterator[tuple[int, int, int, bytes]]:
    """Each whole one: its id, the id that it answers, its opcode and its bytes."""
    stream.feed(data)
    while len(stream.data) >= HEADER.size:
        size, number, answers, opcode = HEADER.unpack_from(stream.data)
        if opcode not in opcodes or size <= HEADER.size:
            raise stream.unexpected(stream.data)
        stream.check_size(size)
        if len(stream.data) < size:
            return
        stream.at = size
        yield number, answers, opcode, stream.take()
