"""The harness's own connection. A driver's threads would look at the server by themselves."""

import socket
from collections.abc import Iterator, Mapping
from typing import Any

from bson.raw_bson import RawBSONDocument

from crashsweep.hosting.host import PATIENCE
from crashsweep.stores.mongodb import documents
from crashsweep.stores.mongodb.documents import HEADER, MSG
from crashsweep.system.sockets import Address


class Refusal(Exception):
    pass


class Client:
    """Its documents keep their bytes, so that each can be put back exactly."""

    def __init__(self, address: Address) -> None:
        self._socket = socket.create_connection(address, timeout=PATIENCE)
        self._reader = self._socket.makefile("rb")

    def call(self, database: str, command: Mapping[str, Any]) -> Mapping[str, Any]:
        body = documents.msg_body({**command, "$db": database})
        self._socket.sendall(documents.framed(MSG, body))
        if len(head := self._reader.read(HEADER.size)) < HEADER.size:
            raise ConnectionError("it closed the connection")
        body = self._reader.read(HEADER.unpack(head)[0] - HEADER.size)
        answer = RawBSONDocument(body[5:], _RAW)
        for error in answer.get("writeErrors", () if answer["ok"] else [answer]):
            raise Refusal(error["errmsg"])
        return answer

    def cursor(self, database: str, command: Mapping[str, Any]) -> Iterator[RawBSONDocument]:
        cursor = self.call(database, command)["cursor"]
        yield from cursor["firstBatch"]
        while cursor["id"]:
            more = {"getMore": cursor["id"], "collection": cursor["ns"].partition(".")[2]}
            cursor = self.call(database, more)["cursor"]
            yield from cursor["nextBatch"]

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


_RAW: Any = documents.OPTIONS.with_options(document_class=RawBSONDocument)
