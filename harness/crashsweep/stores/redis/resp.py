"""RESP2 and RESP3 readers. Each resumes where the last chunk ended."""

import hashlib
import re

from crashsweep.wire.stream import Stream
from crashsweep.wire.values import Values, as_text, clip, count

MAX_DEPTH = 10_000
ARRAY, PUSH, MAP, ATTRIBUTE, VERBATIM = b"*>%|="
ERRORS = b"-!"
_BLOBS = b"$=!"
_AGGREGATES = b"*~>%|"
_TYPES = _BLOBS + _AGGREGATES + b"+-:,(#_"
_ZEROS = (b"0", b"f", b"-0", b"0.0")
_END_CURSORS = (b"0", b"0-0")
_SCRIPTED = ("EVAL", "EVAL_RO")
_INLINE_WORD = re.compile(rb""" "((?:[^"\\]|\\.)*+)"? | '([^']*+)'? | (\S+) """, re.VERBOSE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class _Reader:
    def __init__(self, sender: str) -> None:
        self.stream = Stream("Redis", sender)
        # The length of the string whose header has been read, or -1.
        self._size = -1

    def _length(self, line: bytearray) -> int:
        digits = line[1:]
        if digits == b"-1":
            return -1
        if not digits.isdigit() or len(digits) > 18:
            raise self.stream.unexpected(line)
        length = int(digits)
        self.stream.check_size(length)
        return length

    def _blob(self) -> bytearray | None:
        stream = self.stream
        end = stream.at + self._size
        if len(stream.data) < end + 2:
            return None
        if not stream.data.startswith(b"\r\n", end):
            raise stream.garbage("a string is longer than its header says")
        blob = stream.data[stream.at : end]
        stream.at = end + 2
        self._size = -1
        return blob


class CommandReader(_Reader):
    def __init__(self) -> None:
        super().__init__("client")
        self._words = Values()
        self._missing = 0

    def read(self) -> list[str] | None:
        """The next command's words, once it is whole. A blank line has none."""
        stream = self.stream
        while True:
            if self._size < 0:
                if stream.at == len(stream.data):
                    return None
                if not self._missing and _CONTROL.match(stream.data, stream.at):
                    raise stream.unexpected(stream.data[stream.at :])
                if (line := stream.line()) is None:
                    return None
                if not self._missing:
                    if not line.startswith(b"*"):
                        return self._inline(line)
                    self._missing = max(self._length(line), 0)
                    if not self._missing:
                        return []
                    continue
                self._size = self._length(line) if line.startswith(b"$") else -1
                if self._size < 0:
                    raise stream.unexpected(line)
            if (blob := self._blob()) is None:
                return None
            self._add(blob)
            self._missing -= 1
            if not self._missing:
                return self._finish()

    def _inline(self, line: bytearray) -> list[str]:
        if _CONTROL.search(line) or not line[:1].isascii():
            raise self.stream.unexpected(line)
        for parts in _INLINE_WORD.findall(line):
            self._add(b"".join(parts))
        return self._finish()

    def _add(self, word: bytes | bytearray) -> None:
        words = self._words
        if not words.items:
            words.add(as_text(word.upper()))
        elif len(words.items) == 1 and words.items[0] in _SCRIPTED:
            words.add(hashlib.sha1(word, usedforsecurity=False).hexdigest())
        elif words.room > 0:
            words.add(as_text(word))

    def _finish(self) -> list[str]:
        words, self._words = self._words.items, Values()
        return words


class Value:
    """One reply or push, flattened."""

    __slots__ = ("substance", "summary", "type", "values")

    def __init__(self) -> None:
        self.type = 0
        self.summary = ""
        self.values = Values()
        # How many of its parts are something other than nil, zero or a finished cursor.
        self.substance = 0


class ReplyReader(_Reader):
    def __init__(self) -> None:
        super().__init__("server")
        self._message = Value()
        self._type = 0
        # For each open aggregate, how many parts it still lacks.
        self._missing: list[int] = []
        # The depths of open attributes, which annotate a value and are no part of it.
        self._attributes: list[int] = []
        self._after_cursor = False

    def read(self) -> Value | None:
        """The next message, once it is whole."""
        stream = self.stream
        while True:
            if self._size < 0:
                if stream.at == len(stream.data):
                    return None
                self._type = stream.data[stream.at]
                if self._type not in _TYPES:
                    raise stream.unexpected(stream.data[stream.at :])
                if (line := stream.line()) is None:
                    return None
                if not self._header(line):
                    continue
            else:
                if (blob := self._blob()) is None:
                    return None
                self._string(blob[4:] if self._type == VERBATIM else blob)
            if self._count_part():
                message, self._message = self._message, Value()
                self._after_cursor = False
                return message

    def _header(self, line: bytearray) -> bool:
        """Take in a line, and say whether it is a whole part."""
        kind = self._type
        if kind in b"+-":
            self._string(line[1:])
        elif kind in b":,(#":
            self._note(as_text(line[1:41]), solid=line[1:] not in _ZEROS)
        elif kind == ord("_") or (length := self._length(line)) < 0:
            self._note("nil", solid=False)
        elif kind in _BLOBS:
            self._size = length
            return False
        else:
            return self._aggregate(length)
        return True

    def _aggregate(self, length: int) -> bool:
        if self._type == ATTRIBUTE:
            if not length:
                return False
            self._attributes.append(len(self._missing))
        else:
            # A cursor is told from a stored "0" by the list that follows it.
            self._message.substance -= self._after_cursor
            self._note(count(length, "item"), solid=False)
            if not length:
                return True
        if len(self._missing) >= MAX_DEPTH:
            raise self.stream.garbage(f"a reply is nested deeper than the limit of {MAX_DEPTH}")
        self._missing.append(length * 2 if self._type in (MAP, ATTRIBUTE) else length)
        return False

    def _string(self, raw: bytearray) -> None:
        if self._attributes:
            return
        values = self._message.values
        text = as_text(raw) if values.room > 0 else ""
        if self._type in ERRORS:
            self._note(clip(text, 200), solid=True)
            return
        values.add(text)
        self._note("" if self._missing else clip(text, 40), solid=True)
        self._after_cursor = raw in _END_CURSORS

    def _note(self, summary: str, *, solid: bool) -> None:
        self._after_cursor = False
        if self._attributes:
            return
        self._message.substance += solid
        if not self._missing:
            self._message.type = self._type
            self._message.summary = summary

    def _count_part(self) -> bool:
        """Close the aggregates that the last part filled, and say whether the message is whole."""
        missing = self._missing
        while missing:
            missing[-1] -= 1
            if missing[-1]:
                return False
            missing.pop()
            if self._attributes and self._attributes[-1] == len(missing):
                self._attributes.pop()
                return False
        return True
