"""BSON, and MongoDB's messages."""

import struct
import uuid
from collections.abc import Mapping
from typing import Any

import bson
from bson.codec_options import CodecOptions, DatetimeConversion

from crashsweep.stores import values

Document = dict[str, Any]
REPLY, QUERY, MSG = 1, 2004, 2013
# Length, id, the id that it answers, opcode.
HEADER = struct.Struct("<iiii")
CHECKSUM, MORE_TO_COME = 1, 2
OPTIONS: CodecOptions[Document] = CodecOptions(
    tz_aware=True,
    unicode_decode_error_handler="backslashreplace",
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
)


def decode(data: bytes) -> Document:
    return bson.decode(data, OPTIONS)


def framed(opcode: int, body: bytes, *, number: int = 0, answers: int = 0) -> bytes:
    return HEADER.pack(HEADER.size + len(body), number, answers, opcode) + body


def msg_body(document: Mapping[str, Any], flags: int = 0) -> bytes:
    return struct.pack("<IB", flags & ~CHECKSUM, 0) + bson.encode(document)


def read_msg(body: bytes) -> tuple[int, Document]:
    """The flags of an OP_MSG, and its command with each sequence of documents put in its place."""
    flags, at = int.from_bytes(body[:4], "little"), 4
    command: Document = {}
    sequences: Document = {}
    while at < len(body) - 4 * (flags & CHECKSUM):
        end = at + 1 + int.from_bytes(body[at + 1 : at + 5], "little")
        if body[at] == 0:
            command = decode(body[at + 1 : end])
        else:
            name, _, documents = body[at + 5 : end].partition(b"\0")
            sequences[name.decode()] = bson.decode_all(documents, OPTIONS)
        at = end
    return flags, command | sequences


def plain(value: object) -> Any:
    """An id is the text that a driver prints for it."""
    match value:
        case bson.Binary() if value.subtype in (3, 4) and len(value) == 16:
            return str(uuid.UUID(bytes=bytes(value)))
        case bson.Decimal128():
            return values.plain(value.to_decimal())
        case bson.Int64():
            return int(value)
        case bson.DBRef():
            return plain(value.as_doc())
        case bson.Timestamp():
            return value.time
        case list():
            return [plain(item) for item in value]
        case dict():
            return {key: plain(item) for key, item in value.items()}
    return values.plain(value)
