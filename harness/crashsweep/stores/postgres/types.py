"""Postgres parameters and columns as text, so that a job's id reads the same in either format."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from crashsweep.wire.framer import MAX_VALUE
from crashsweep.wire.values import Values, as_text, clip

UNKNOWN = 0
BYTEA = 17
_UUID_AND_ITS_ARRAY = (2950, 2951)
_EPOCH = datetime(2000, 1, 1)
_MAX_DEPTH = 8
_INT32 = struct.Struct("!i").unpack_from
_HEX = re.compile(rb"\\x[0-9a-fA-F]*+")
_COPY_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
_ESCAPED_HEX = re.compile(r"\\?(\\x(?:[0-9a-f]{2}){4,})")
_BARE_UUID = re.compile(r"[0-9a-fA-F]{32}")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def from_text(raw: bytes, oid: int) -> str:
    if oid in (BYTEA, UNKNOWN) and len(raw) % 2 == 0 and _HEX.fullmatch(raw):
        digits = raw[2:]
        if len(digits) > 8 * MAX_VALUE:
            digits = digits[: 4 * MAX_VALUE] + digits[-4 * MAX_VALUE :]
        return as_text(bytes.fromhex(digits.decode()))
    if oid in _UUID_AND_ITS_ARRAY:
        # psycopg sends a UUID without its dashes.
        return clip(_BARE_UUID.sub(lambda found: str(UUID(found[0])), as_text(raw)))
    return as_text(raw)


def from_binary(raw: bytes, oid: int, depth: int = 0) -> str:
    """Never fails: a value that does not fit its type is shown as bytes."""
    try:
        decode = _DECODERS.get(oid)
        return clip(decode(raw) if decode else _guess(raw, depth))
    except (ValueError, ArithmeticError, struct.error):
        return as_text(raw)


def from_copy(raw: bytes) -> str:
    """The rows of a COPY. The binary format names no types, so values are told by their look."""
    if not raw.startswith(_COPY_SIGNATURE):
        return clip(
            _ESCAPED_HEX.sub(lambda found: from_text(found[1].encode(), BYTEA), as_text(raw))
        )
    values = Values()
    with suppress(ValueError, struct.error):
        at = len(_COPY_SIGNATURE) + 8 + _INT32(raw, len(_COPY_SIGNATURE) + 4)[0]
        while 0 < at < len(raw) - 2 and values.room > 0:
            at, _ = read_row(raw, at, (), (1,), values)
    return clip("\t".join(values.items))


def _integer(raw: bytes) -> int:
    if len(raw) not in (2, 4, 8):
        raise ValueError("not an integer")
    return int.from_bytes(raw, signed=True)


def _timestamp(raw: bytes) -> str:
    micros = _integer(raw)
    if abs(micros) >= 2**63 - 1:
        return "infinity" if micros > 0 else "-infinity"
    return str(_EPOCH + timedelta(microseconds=micros))


def _interval(raw: bytes) -> str:
    micros, days, months = struct.unpack("!qii", raw)
    return f"{months} mons {days} days {micros / 1e6} secs"


def _numeric(raw: bytes) -> str:
    length, weight, sign, scale = struct.unpack_from("!HhHH", raw)
    if special := {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}.get(sign):
        return special
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f"!{length}H", raw, 8))
    number = Decimal(f"{'-' if sign else ''}{digits or 0}E{4 * (weight + 1 - length)}")
    return f"{number:.{scale}f}"


_DECODERS: dict[int, Callable[[bytes], str]] = {
    16: lambda raw: "f" if raw == b"\0" else "t",
    # bytea, "char", name, text, json, xml, unknown, char, varchar, void
    **dict.fromkeys((BYTEA, 18, 19, 25, 114, 142, 705, 1042, 1043, 2278), as_text),
    # bigint, smallint, integer, oid
    **dict.fromkeys((20, 21, 23, 26), lambda raw: str(_integer(raw))),
    700: lambda raw: f"{struct.unpack('!f', raw)[0]:.7g}",
    701: lambda raw: repr(struct.unpack("!d", raw)[0]),
    1082: lambda raw: str(_EPOCH.date() + timedelta(days=_integer(raw))),
    1083: lambda raw: str((_EPOCH + timedelta(microseconds=_integer(raw))).time()),
    1114: _timestamp,
    1184: lambda raw: re.sub(r"(?<=\d)$", "+00", _timestamp(raw)),
    1186: _interval,
    1700: _numeric,
    2950: lambda raw: str(UUID(bytes=raw)),
    3802: lambda raw: as_text(raw[1:]),
}


def _guess(raw: bytes, depth: int) -> str:
    """Arrays and composites name the types of their parts. Other values are told by their look."""
    if raw.startswith(b"\0\0") and len(raw) >= 12 and depth < _MAX_DEPTH:
        for decode in (_array, _composite):
            try:
                return decode(raw, depth + 1)
            except (ValueError, struct.error):
                continue
    if raw[:2] in (b"\1{", b"\1[", b'\1"') and raw[-1:] in b'}]"' and len(raw) not in (2, 4, 8):
        return as_text(raw[1:])
    if len(raw) in (2, 4, 8) and not _is_text(raw):
        return str(_integer(raw))
    if len(raw) == 16 and not _is_text(raw):
        return str(UUID(bytes=raw))
    if raw in (b"\0", b"\1"):
        return "f" if raw == b"\0" else "t"
    return as_text(raw)


def _is_text(raw: bytes) -> bool:
    # One nine-digit job id in forty happens to be four printable bytes, led by a sign or a digit.
    if len(raw) == 4 and _integer(raw) in range(10**8, 10**9) and not raw.isdigit():
        return False
    try:
        return not _CONTROL.search(raw.decode())
    except UnicodeDecodeError:
        return False


def _array(raw: bytes, depth: int) -> str:
    dimensions, has_nulls, oid = struct.unpack_from("!IIi", raw)
    if dimensions > 6 or has_nulls > 1 or oid <= 0:
        raise ValueError("not an array")
    sizes = struct.unpack_from(f"!{2 * dimensions}I", raw, 12)[::2]
    at = 12 + 8 * dimensions
    total = 1 if sizes else 0
    for size in sizes:
        total *= size
    parts = Values()
    while len(parts.items) < total and parts.room > 0:
        at = _part(raw, at, oid, depth, parts)
    if parts.room > 0 and at != len(raw):
        raise ValueError("not an array")
    items = parts.items
    for size in reversed(sizes[1:] if items else ()):
        items = ["{" + ",".join(items[i : i + size]) + "}" for i in range(0, len(items), size)]
    return "{" + ",".join(items) + "}"


def _composite(raw: bytes, depth: int) -> str:
    parts = Values()
    at = 4
    while len(parts.items) < _INT32(raw)[0] and parts.room > 0:
        at = _part(raw, at + 4, _INT32(raw, at)[0], depth, parts)
    if parts.room > 0 and at != len(raw):
        raise ValueError("not a composite")
    return "(" + ",".join(parts.items) + ")"


def _part(raw: bytes, at: int, oid: int, depth: int, parts: Values) -> int:
    """Add the length-prefixed value at `at`, and return where it ends."""
    (size,) = _INT32(raw, at)
    end = at + 4 + max(size, 0)
    if size < -1 or end > len(raw):
        raise ValueError("a part is cut short")
    parts.add("NULL" if size < 0 else from_binary(raw[at + 4 : end], oid, depth))
    return end


def read_row(
    body: bytes, at: int, oids: tuple[int, ...], formats: tuple[int, ...], into: Values
) -> tuple[int, bool]:
    """Read a counted list of values, as Bind and DataRow hold.

    Returns where it ends, and whether any value is not NULL.
    """
    (length,) = struct.unpack_from("!H", body, at)
    at += 2
    solid = False
    for index in range(length):
        (size,) = _INT32(body, at)
        at += 4
        if size < 0:
            into.add("NULL")
            continue
        solid = True
        if into.room > 0:
            oid = oids[index] if index < len(oids) else UNKNOWN
            # No format means text, and a single one applies to every value.
            binary = formats and formats[min(index, len(formats) - 1)]
            into.add((from_binary if binary else from_text)(body[at : at + size], oid))
        at += size
    if at > len(body):
        raise ValueError("a value is cut short")
    return at, solid
