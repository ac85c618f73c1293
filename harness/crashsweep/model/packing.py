"""Seeing into compressed and base64 payloads, where a job's id would otherwise be hidden."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache

# How gzip starts, and zlib at each level.
MAGIC = (b"\x1f\x8b\x08", b"x\x9c", b"x\x01", b"x\xda", b"x^")
# The same in base64.
MAGIC_IN_BASE64 = ("H4sI", "eJ", "eAE", "eAH", "eN", "eF")
_MAX_UNPACKED = 256 * 2**10
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{12,}(?:(?:\r?\n|\\n)[A-Za-z0-9+/_-]+)*")
_LINE_BREAK = re.compile(r"\r?\n|\\n")


def inflated(raw: bytes | bytearray) -> bytes | bytearray:
    """The content of gzip or zlib data, as far as it goes. Other bytes stay as they are."""
    if not raw.startswith(MAGIC):
        return raw
    try:
        return zlib.decompressobj(wbits=47).decompress(raw, _MAX_UNPACKED) or raw
    except zlib.error:
        return raw


def from_base64(text: str) -> str | None:
    """What the whole of `text` encodes, in either alphabet, and inflated."""
    bare = _LINE_BREAK.sub("", text).rstrip("=")
    if not _BASE64.fullmatch(bare):
        return None
    try:
        raw = base64.b64decode(bare + "==", altchars=b"-_" if re.search("[-_]", bare) else None)
    except binascii.Error:
        return None
    return inflated(raw).decode(errors="replace")


@lru_cache(maxsize=256)
def _encoded_in(text: str) -> str:
    return "\n".join(filter(None, map(from_base64, _BASE64.findall(text))))


def unpacked(text: str) -> str:
    """The text, and after it whatever the base64 in it says."""
    inner = _encoded_in(text[:_MAX_UNPACKED])
    return f"{text}\n{inner}" if inner else text


def in_base64(text: str) -> Iterator[str]:
    """How `text` reads inside longer base64, at each of its three alignments."""
    raw = text.encode()
    for shift in range(3):
        encoded = base64.b64encode(b"\0" * shift + raw).decode()
        yield encoded[-(-shift * 4 // 3) : (shift + len(raw)) * 4 // 3]
