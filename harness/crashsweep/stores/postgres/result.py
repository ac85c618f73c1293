"""Sums up what Postgres answered to one batch."""

import struct

from crashsweep.model.exchange import Reply
from crashsweep.stores.postgres.session import Portal, read_string
from crashsweep.stores.postgres.types import read_row
from crashsweep.wire.values import Values, as_text, clip, count

_FIELD = struct.Struct("!6xI6xH")


def read_columns(body: bytes) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The types and the formats in a RowDescription."""
    oids, formats = [], []
    at = 2
    for _ in range(struct.unpack_from("!H", body)[0]):
        at = body.index(0, at) + 1
        oid, form = _FIELD.unpack_from(body, at)
        at += _FIELD.size
        oids.append(oid)
        formats.append(form)
    return tuple(oids), tuple(formats)


def read_error(body: bytes) -> str:
    fields = {field[:1]: field[1:] for field in body.split(b"\0", 32)}
    return clip(as_text(fields.get(b"C", b"") + b" " + fields.get(b"M", b"")), 200)


class Result:
    def __init__(self) -> None:
        self._values = Values()
        self._rows = 0
        self._solid = False
        # The last tag that has a row count, and the last that has none.
        self._counted = ""
        self._other = ""

    def row(self, body: bytes, portal: Portal) -> None:
        self._rows += 1
        if self._values.room > 0 or not self._solid:
            _, solid = read_row(body, 0, portal.prepared.columns, portal.formats, self._values)
            self._solid |= solid

    def copied(self, body: bytes) -> None:
        if self._values.room > 0:
            self._values.add(as_text(body))

    def suspended(self) -> None:
        self._counted = count(self._rows, "row")

    def completed(self, body: bytes) -> None:
        tag = as_text(read_string(body, 0)[0][:64])
        verb, _, rest = tag.partition(" ")
        rows = rest.rpartition(" ")[2]
        if not rows.isdigit():
            self._other = tag
        elif verb in ("SELECT", "FETCH") and (self._rows or rows == "0"):
            self._counted = count(self._rows, "row")
        else:
            self._solid |= rows != "0"
            self._counted = f"{verb} {rows}"

    def reply(self, error: str | None) -> Reply:
        values = tuple(self._values.items)
        if error is not None:
            return Reply("error", error, values)
        empty = not self._solid and bool(self._counted or self._rows)
        return Reply("empty" if empty else "data", self._counted or self._other or "OK", values)
