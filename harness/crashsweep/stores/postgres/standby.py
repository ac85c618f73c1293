"""Makes one Postgres connection behave as a standby's would.

The server's own setting is only a default for new transactions. It spares one that has begun, and
one that asks for READ WRITE.
"""

import re

from crashsweep.wire.dialect import Standby


def _message(tag: bytes, body: bytes = b"") -> bytes:
    return tag + (len(body) + 4).to_bytes(4) + body


# Named, and with no Sync, so that it joins the client's next batch and replaces nothing of its own.
_NAME = b"crashsweep\0"
_DEMOTE = (
    _message(b"P", _NAME + b"SET TRANSACTION READ ONLY\0\0\0")
    + _message(b"B", _NAME + _NAME + bytes(6))
    + _message(b"E", _NAME + bytes(4))
    + _message(b"C", b"P" + _NAME)
    + _message(b"C", b"S" + _NAME)
    + _message(b"H")
)
_DEMOTED = _message(b"1") + _message(b"2") + _message(b"C", b"SET\0") + _message(b"3") * 2

_READ_WRITE = re.compile(rb"(?i)(\b(?:BEGIN|TRANSACTION)\b[ A-Z,]*\bREAD +)WRITE\b")


def _without_read_write(data: bytes) -> bytes:
    """As long as the original, so that no message's length changes."""
    return _READ_WRITE.sub(rb"\1ONLY ", data)


STANDBY = Standby(_DEMOTE, _DEMOTED, _without_read_write)
