"""From the statements of one connection, or of one session, to its operations."""

from typing import Literal, NamedTuple

from crashsweep.model.exchange import Command, Message
from crashsweep.wire.values import Commands

Role = Literal["begin", "commit", "rollback", "copy", "deallocate", "work"]


class Statement(NamedTuple):
    """One statement, with comments removed and white space collapsed."""

    text: str
    role: Role

    @property
    def chains(self) -> bool:
        return self.text.upper().endswith(" AND CHAIN")


class Transaction:
    """Turns the statements that the client runs into requests.

    It goes by the SQL, because a request is named before the server answers it.
    """

    def __init__(self) -> None:
        self.explicit = False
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
            self.explicit = True
        elif role in ("commit", "rollback"):
            if self._has_work:
                self.closes = "COMMIT" if role == "commit" else self.closes or "ROLLBACK"
                self._closed += self._earlier.items
            self._forget()
            self._mark = len(self._batch.items)
            self.explicit = statement.chains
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
            request = Message(tuple(commands), pending=self.explicit)
        if self.explicit:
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
        if not self._touched and is_open != self.explicit:
            self.explicit = is_open
            self._forget()

    def _forget(self) -> None:
        self._has_work = False
        if self._texts:
            self._earlier = Commands()
            self._texts = set()


class Sessions:
    """Transactions that belong to a session, whose requests may come on any connection."""

    def __init__(self) -> None:
        self._work: dict[str, Commands] = {}
        self._ended: set[str] = set()

    def begin(self, session: str) -> None:
        self._work[session] = Commands()
        self._ended.discard(session)

    def run(self, session: str, commands: tuple[Command, ...]) -> Message:
        if session in self._ended or session not in self._work:
            self.begin(session)
        for command in commands:
            self._work[session].add(command)
        return Message(commands, pending=True, session=session)

    def end(self, session: str, last: Command, *, commits: bool) -> Message:
        """The same each time, since a client asks again for an answer that was lost."""
        self._ended.add(session)
        work = self._work.get(session, Commands()).items
        return Message(
            _each_once([*work, last]), "COMMIT" if commits else "ROLLBACK", session=session
        )


def _each_once(commands: list[Command]) -> tuple[Command, ...]:
    """A repeat that no earlier request has shown adds its parameters, so that no id is lost."""
    args: dict[str, list[str]] = {}
    for command in commands:
        args.setdefault(command.text, []).extend(command.args)
    return tuple(Command(text, tuple(values)) for text, values in args.items())
