"""What a Postgres connection remembers: statements, portals, and the open transaction."""

import struct
from dataclasses import dataclass
from typing import Literal, TypeVar

from crashsweep.model.exchange import Command, Message
from crashsweep.stores.postgres.statements import Statement, statements
from crashsweep.stores.postgres.types import read_row
from crashsweep.wire.values import Commands, Values, as_text

# Portals vanish unannounced when a transaction ends, so old names are forgotten instead.
MAX_NAMES = 10_000
T = TypeVar("T")


@dataclass(slots=True)
class Prepared:
    statements: tuple[Statement, ...]
    parameters: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()


@dataclass(slots=True)
class Portal:
    prepared: Prepared
    args: tuple[str, ...] = ()
    formats: tuple[int, ...] = ()


def read_string(body: bytes, at: int) -> tuple[bytes, int]:
    end = body.index(0, at)
    return body[at:end], end + 1


def read_numbers(body: bytes, at: int, code: Literal["H", "I"]) -> tuple[tuple[int, ...], int]:
    (length,) = struct.unpack_from("!H", body, at)
    numbers = struct.unpack_from(f"!{length}{code}", body, at + 2)
    return numbers, at + 2 + length * (2 if code == "H" else 4)


class Names:
    """Resolves statement and portal names. A reused statement sends no SQL."""

    def __init__(self) -> None:
        self._prepared: dict[bytes, Prepared] = {}
        self._portals: dict[bytes, Portal] = {}

    def parse(self, body: bytes) -> None:
        name, at = read_string(body, 0)
        sql, at = read_string(body, at)
        oids, _ = read_numbers(body, at, "I")
        _remember(self._prepared, name, Prepared(statements(sql), oids))

    def bind(self, body: bytes) -> None:
        portal, at = read_string(body, 0)
        name, at = read_string(body, at)
        formats, at = read_numbers(body, at, "H")
        prepared = self.prepared(name)
        args = Values()
        at, _ = read_row(body, at, prepared.parameters, formats, args)
        results, _ = read_numbers(body, at, "H")
        _remember(self._portals, portal, Portal(prepared, tuple(args.items), results))

    def close(self, body: bytes) -> None:
        name, _ = read_string(body, 1)
        (self._prepared if body.startswith(b"S") else self._portals).pop(name, None)

    def prepared(self, name: bytes) -> Prepared:
        if prepared := self._prepared.get(name):
            _remember(self._prepared, name, prepared)
        # SQL's own PREPARE and DECLARE share these names without passing through Parse and Bind.
        return prepared or _stand_in("EXECUTE", name)

    def portal(self, name: bytes) -> Portal:
        return self._portals.get(name) or Portal(_stand_in("FETCH", name))


def _stand_in(verb: str, name: bytes) -> Prepared:
    return Prepared((Statement(f"{verb} {as_text(name[:64])}".strip(), "work"),))


def _remember(table: dict[bytes, T], name: bytes, value: T) -> None:
    table.pop(name, None)
    table[name] = value
    if len(table) > MAX_NAMES:
        del table[next(iter(table))]


class Transaction:
    """Turns the statements that the client runs into requests.

    It goes by the SQL, because a request is named before the server answers it.
    """

    def __init__(self) -> None:
        self._explicit = False
        self._has_work = False
        # The open transaction's statements from earlier requests, each text once.
        self._earlier = Commands()
        self._texts: set[str] = set()
        self._start_batch()

    def _start_batch(self) -> None:
        self._batch = Commands()
        # Where in the batch the open transaction begins.
        self._mark = 0
        self._closed: list[Command] = []
        self._touched = False
        self.closes: Literal["COMMIT", "ROLLBACK"] | None = None

    def run(self, statement: Statement, args: tuple[str, ...] = ()) -> None:
        self._touched = True
        role = statement.role
        if role == "begin":
            self._explicit = True
        elif role in ("commit", "rollback"):
            if self._has_work:
                self.closes = "COMMIT" if role == "commit" else self.closes or "ROLLBACK"
                self._closed += self._earlier.items
            self._forget()
            self._mark = len(self._batch.items)
            self._explicit = statement.chains
        elif role != "deallocate":
            self._has_work = True
            self._batch.add(Command(statement.text, args))

    def copied(self, data: str) -> None:
        """Give the batch's COPY the rows that were sent for it."""
        items = self._batch.items
        for index, command in enumerate(items):
            if command.text[:4].upper() == "COPY" and not command.args:
                items[index] = Command(command.text, (data,))
                return

    def end_batch(self) -> Message | None:
        commands = self._batch.items
        request = None
        if self.closes:
            request = Message(_each_once(self._closed + commands), closes=self.closes)
        elif commands:
            request = Message(tuple(commands), pending=self._explicit)
        if self._explicit:
            for command in commands[self._mark :]:
                if command.text not in self._texts and self._earlier.room > 0:
                    self._texts.add(command.text)
                    self._earlier.add(command)
        else:
            self._forget()
        self._start_batch()
        return request

    def correct(self, *, is_open: bool) -> None:
        """Take the server's word, as an error may have kept a BEGIN or a COMMIT from running."""
        if not self._touched and is_open != self._explicit:
            self._explicit = is_open
            self._forget()

    def _forget(self) -> None:
        self._has_work = False
        if self._texts:
            self._earlier = Commands()
            self._texts = set()


def _each_once(commands: list[Command]) -> tuple[Command, ...]:
    """A repeat that no earlier request has shown adds its parameters, so that no id is lost."""
    args: dict[str, list[str]] = {}
    for command in commands:
        args.setdefault(command.text, []).extend(command.args)
    return tuple(Command(text, tuple(values)) for text, values in args.items())
