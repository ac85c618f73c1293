"""Record batches, in each compression."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import cramjam

from crashsweep.stores.kafka.codec import Reader
from crashsweep.wire.values import as_text

# First offset, length, leader's epoch, format, checksum, attributes, last offset less the first,
# two times, the producer with its epoch and sequence, and the number of records.
_HEAD = struct.Struct("!qiibIhiqqqhii")
_CHECKED_FROM, _TRANSACTIONAL, _CONTROL = 21, 0x10, 0x20
_XERIAL = b"\x82SNAPPY\0"
_CASTAGNOLI = [
    reduce(lambda crc, _: (crc >> 1) ^ (0x82F63B78 * (crc & 1)), range(8), byte)
    for byte in range(256)
]


@dataclass(frozen=True)
class Record:
    offset: int
    key: str
    body: str
    headers: tuple[tuple[str, str], ...]

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.body, self.key, *(value for _, value in self.headers))))

    @property
    def row(self) -> dict[str, Any]:
        given = {"body": self.body, "key": self.key, "headers": dict(self.headers)}
        return {name: value for name, value in given.items() if value or name == "body"}


class Batch:
    def __init__(self, data: bytes) -> None:
        self.data = data
        head = _HEAD.unpack_from(data)
        self.first, _, _, magic, _, self._attributes, last, _, _, self.producer, *_ = head
        if magic != 2:
            raise ValueError(f"its records are in the format {magic}")
        self.end: int = self.first + last + 1
        self.transactional = bool(self._attributes & _TRANSACTIONAL)
        # It marks the end of a transaction.
        self.control = bool(self._attributes & _CONTROL)

    @cached_property
    def records(self) -> list[Record]:
        count = 0 if self.control else _HEAD.unpack_from(self.data)[-1]
        reader = Reader(_inflated(self._attributes & 7, self.data[_HEAD.size :]))

        def text() -> str:
            return as_text(reader.take(max(reader.signed(), 0)))

        def record() -> Record:
            # Its length, its attributes and its time.
            reader.signed(), reader.take(1), reader.signed()
            offset, key, body = self.first + reader.signed(), text(), text()
            return Record(
                offset, key, body, tuple((text(), text()) for _ in range(reader.signed()))
            )

        return [record() for _ in range(count)]

    @cached_property
    def anonymous(self) -> bytes:
        """As a producer with no id and no transaction would send it."""
        head = list(_HEAD.unpack_from(self.data))
        head[0], head[5], head[9:12] = 0, self._attributes & ~_TRANSACTIONAL, (-1, -1, -1)
        return _sealed(head, self.data[_HEAD.size :])


def batches(data: bytes) -> Iterator[Batch]:
    """The last of a fetch may be cut short, and is then not delivered."""
    at = 0
    while (end := at + 12 + int.from_bytes(data[at + 8 : at + 12])) <= len(data):
        yield Batch(data[at:end])
        at = end


def one_empty_record() -> bytes:
    record = b"\x0c\0\0\0\x01\x01\0"
    return _sealed([0, _HEAD.size - 12 + len(record), 0, 2, 0, 0, 0, 0, 0, -1, -1, -1, 1], record)


def _sealed(head: list[int], body: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in _HEAD.pack(*head)[_CHECKED_FROM:] + body:
        crc = _CASTAGNOLI[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return _HEAD.pack(*head[:4], crc ^ 0xFFFFFFFF, *head[5:]) + body


def _inflated(compression: int, data: bytes) -> bytes:
    try:
        if compression == 2:
            return b"".join(bytes(cramjam.snappy.decompress_raw(each)) for each in _blocks(data))
        codec = {0: None, 1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}[compression]
        return bytes(codec.decompress(data)) if codec else data
    except (cramjam.DecompressionError, KeyError) as error:
        raise ValueError(f"its records cannot be decompressed: {error}") from None


def _blocks(snappy: bytes) -> Iterator[bytes]:
    """Java's client writes blocks behind a header, and librdkafka one bare block."""
    reader = Reader(snappy, 16)
    if not snappy.startswith(_XERIAL):
        yield snappy
        return
    while reader.at < len(snappy):
        yield reader.value("y")
