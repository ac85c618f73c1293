"""Kafka's encoding, from a short description of a message's fields.

A field is `name:type`, and an array `name[fields]` or `name[:type]`. A name may end in the versions
that have it, as `@3-` or `@0-12`. The types are those of `struct`, and `s` for a string, `y` for
bytes and `u` for a UUID.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

Fields = dict[str, Any]
_TOKEN = re.compile(r"(\w*)(?:@(\d+)-(\d*))?(?::(\w)|(\[))|\]")
_NUMBERS = {kind: struct.Struct(f"!{kind}") for kind in "bhiq"}


@dataclass(frozen=True)
class Field:
    name: str
    # A type, or the fields of an array's items.
    kind: "str | tuple[Field, ...]"


@cache
def fields_of(description: str, version: int) -> tuple[Field, ...]:
    def parse(tokens: Iterator[re.Match[str]]) -> Iterator[Field]:
        for token in tokens:
            if token[0] == "]":
                return
            field = Field(token[1], token[4] or tuple(parse(tokens)))
            if int(token[2] or 0) <= version <= int(token[3] or version):
                yield field

    return tuple(parse(_TOKEN.finditer(description)))


class Reader:
    """In a `flexible` version, lengths are varints and each structure ends in tagged fields."""

    def __init__(self, data: bytes, at: int = 0, *, flexible: bool = False) -> None:
        self._data, self.at, self.flexible = data, at, flexible

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.at:
            raise ValueError("it ends too soon")
        self.at += size
        return self._data[self.at - size : self.at]

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self.take(1)[0]) & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a varint does not end")

    def signed(self) -> int:
        number = self.unsigned()
        return (number >> 1) ^ -(number & 1)

    def tags(self) -> None:
        for _ in range(self.unsigned() if self.flexible else 0):
            self.unsigned()
            self.take(self.unsigned())

    def read(self, fields: tuple[Field, ...]) -> Fields:
        """A description may leave out the last fields of a message, but not those of an item."""
        return {field.name: self.value(field.kind) for field in fields}

    def value(self, kind: str | tuple[Field, ...]) -> Any:
        if isinstance(kind, str) and kind in _NUMBERS:
            return _NUMBERS[kind].unpack(self.take(_NUMBERS[kind].size))[0]
        if kind == "u":
            return self.take(16)
        size = self.unsigned() - 1 if self.flexible else self.value("h" if kind == "s" else "i")
        if isinstance(kind, tuple):
            return [self._item(kind) for _ in range(size)]
        data = self.take(max(size, 0))
        return data.decode(errors="replace") if kind == "s" else data

    def _item(self, fields: tuple[Field, ...]) -> Any:
        item = self.read(fields)
        if "" in item:
            return item[""]
        self.tags()
        return item


def write(fields: tuple[Field, ...], values: Mapping[str, Any], *, flexible: bool) -> bytes:
    """A number that is not given is zero, and anything else null."""

    def one(kind: str | tuple[Field, ...], value: Any) -> bytes:
        if isinstance(kind, str) and kind in _NUMBERS:
            return _NUMBERS[kind].pack(value or 0)
        if kind == "u":
            return bytes(value or 16)
        value = value.encode() if isinstance(value, str) else value
        size = -1 if value is None else len(value)
        head = _unsigned(size + 1) if flexible else one("h" if kind == "s" else "i", size)
        if isinstance(kind, str):
            return head + (value or b"")
        if not kind[0].name:
            return head + b"".join(one(kind[0].kind, item) for item in value or ())
        return head + b"".join(write(kind, item, flexible=flexible) for item in value or ())

    return b"".join(one(field.kind, values.get(field.name)) for field in fields) + b"\0" * flexible


def _unsigned(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _unsigned(number >> 7)
    )
