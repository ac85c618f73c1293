"""Bounded text for what an operation carries, so that a huge value costs the history little."""

from collections.abc import Callable

from crashsweep.model.exchange import Command
from crashsweep.model.packing import inflated
from crashsweep.wire.framer import MAX_VALUE

# Characters kept for one list of values or commands. Each item also costs `_ITEM`, which bounds
# their number.
MAX_TOTAL = 256 * 2**10
_ITEM = 32
_GAP = "..."


def clip(text: str, limit: int = MAX_VALUE) -> str:
    """Keep the head and the tail: an envelope has its id at one end or the other."""
    if len(text) <= limit:
        return text
    half = (limit - len(_GAP)) // 2
    return text[:half] + _GAP + text[-half:]


def as_text(raw: bytes | bytearray) -> str:
    raw = inflated(raw)
    if len(raw) > 2 * MAX_VALUE:
        raw = raw[:MAX_VALUE] + raw[-MAX_VALUE:]
        return clip(_decode(raw[:MAX_VALUE]) + _GAP + _decode(raw[MAX_VALUE:]))
    return clip(_decode(raw))


def _decode(raw: bytes | bytearray) -> str:
    return raw.decode("utf-8", "backslashreplace")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


class Values:
    """The first values of an operation. Callers look at `room` to skip needless decoding."""

    __slots__ = ("items", "room")

    def __init__(self) -> None:
        self.items: list[str] = []
        self.room = MAX_TOTAL

    def add(self, value: str) -> None:
        if self.room > 0:
            self.items.append(value)
            self.room -= len(value) + _ITEM


class Commands:
    """The first commands of a batch or a transaction."""

    __slots__ = ("items", "room")

    def __init__(self) -> None:
        self.items: list[Command] = []
        self.room = MAX_TOTAL

    def add(self, command: Command) -> None:
        if self.room > 0:
            self.items.append(command)
            sizes = len(command.text) + sum(map(len, command.args))
            self.room -= sizes + _ITEM * (1 + len(command.args))


class Sample:
    """The two ends of one value that arrives in parts."""

    __slots__ = ("_kept",)

    def __init__(self) -> None:
        self._kept = bytearray()

    def add(self, part: bytes | bytearray) -> None:
        self._kept += part
        if len(self._kept) > 8 * MAX_VALUE:
            del self._kept[2 * MAX_VALUE : -2 * MAX_VALUE]

    def text(self, decode: Callable[[bytes], str] = as_text) -> str:
        return decode(bytes(self._kept))
